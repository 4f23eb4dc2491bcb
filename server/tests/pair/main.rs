//! The real binaries, on localhost, with real TLS and SQLite.
#![cfg(test)]

mod access;
mod bad_input;
mod cli;
mod gateway;
mod harness;
mod keys;
mod lifecycle;
mod link;
mod pools;
mod retries;
mod signing;
mod untrusted_entry;
