//! Cheats on each proof: on every field, and with what only a dishonest prover holds.

mod challenges;
mod keys;
mod products;

use std::sync::{Arc, LazyLock};

use super::Paillier;
use super::proven::{Receiver, Sender};
use crate::curve::Secp256k1;
use crate::protocol::Check;
use crate::protocol::mta::Mta;
use crate::protocol::tests::{Cheat, Forgery, honestly, run, seeded};
use crate::protocol::transcript::Transcript;

type C = Secp256k1;

static SETUP: LazyLock<(Arc<Sender>, Arc<Receiver>)> = LazyLock::new(|| {
    let rng = &mut seeded(1);
    let sender = <Paillier as Mta<C>>::prepare_sender(context(0), rng);
    let receiver = <Paillier as Mta<C>>::prepare_receiver(context(0), rng);
    let (sender, receiver) = run(sender, receiver, &mut honestly, rng).unwrap();
    (sender.into(), receiver.into())
});

fn context(run: usize) -> Transcript {
    Transcript::new("test").with_number("run", run)
}

/// Zero and all ones are no units, and any other change to a field is left to `check`.
fn guarded_by(check: Check, forgery: &Forgery) -> Vec<Check> {
    let is_integer = ["z", "z_blinding", "v", "responses"].contains(&forgery.name);
    match forgery.cheat {
        Cheat::Zero | Cheat::Saturate if !is_integer => vec![Check::Malformed(forgery.name)],
        _ => vec![check],
    }
}
