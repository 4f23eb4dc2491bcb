//! The real binaries, on localhost, with real TLS and SQLite.
#![cfg(test)]

mod access;
mod audit;
mod bad_input;
mod cli;
mod damage;
mod freezes;
mod gateway;
#[path = "../harness/mod.rs"]
mod harness;
mod keys;
mod lifecycle;
mod limits;
mod link;
mod pools;
mod retries;
mod secrets;
mod signing;
mod untrusted_entry;
