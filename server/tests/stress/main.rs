//! Faults and overload on the real binaries. They have the machine to themselves: Cargo runs one
//! test program at a time, and `ALONE` one test.
#![cfg(test)]

mod cable;
mod disk;
mod faults;
#[path = "../harness/mod.rs"]
mod harness;
mod load;
mod overload;

static ALONE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
