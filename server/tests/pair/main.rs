//! The real binaries, on localhost, with real TLS and SQLite.
#![cfg(test)]

mod access;
mod audit;
mod backups;
mod bad_input;
mod caps;
mod cli;
mod damage;
mod enrolment;
mod freezes;
mod gateway;
#[path = "../harness/mod.rs"]
mod harness;
mod import;
mod keys;
mod lifecycle;
mod limits;
mod link;
mod monitoring;
mod multiplications;
mod p256;
mod policy;
mod pools;
mod refresh;
mod reload;
mod retire;
mod retries;
mod rotation;
mod secrets;
mod signing;
mod stored;
mod transactions;
mod untrusted_entry;
