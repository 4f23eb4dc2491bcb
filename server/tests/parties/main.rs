//! Three or more real daemons, of which any two sign.
#![cfg(test)]

mod caps;
mod cheats;
mod crashes;
mod failover;
#[path = "../harness/mod.rs"]
mod harness;
mod lifecycle;
mod replacement;
mod signing;
mod stopping;
