//! Cheats on every field of every message, and expects the exact check to fail.
//!
//! The cases come from the layout that each message records as it is packed. A new field or
//! message is covered at once, and fails here until `expected` says which check guards it.

use super::*;

const COUNT: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
enum Stage {
    Setup,
    Presign,
    Online,
}

/// Who aborts, and why, when a well-formed field has the wrong value.
fn expected(stage: Stage, from: Role, path: &str) -> (Role, Abort) {
    use Role::{P1, P2};
    use Stage::*;
    let field = path.split('.').next().unwrap();
    let receiver = other(from);
    let (role, check) = match (stage, from, field) {
        (_, _, "parameters") => return (receiver, Abort::OutOfStep),
        // The parties end with different run ids, so the first check fails.
        (Setup, _, "nonce") => return (P2, Abort::OutOfStep),
        (Presign, _, "nonce") => (P1, Check::OtExtension),

        // Any point is a fair move in a base OT, but its sender no longer knows the seeds.
        (Setup, P1, "pairs") | (Setup, P2, "a_point") => (P1, Check::OtExtension),

        (Presign, P2, "mta") => (P1, Check::OtExtension),
        // f2 is in the transcript that keys the pads.
        (Presign, P2, "f2") | (Presign, P1, "mta") => (P2, Check::Multiplication),
        (Presign, P1, "resharings") => (P2, Check::Resharing),
        (Presign | Online, P1, "r1_points" | "proof") => (P2, Check::Proof),
        (Presign | Online, P2, "r2_points") => (P1, Check::Commitment),
        (Online, P2, "s2") => (P1, Check::Signature),
        _ => panic!("which check guards `{path}` from {from} in {stage:?}?"),
    };
    (role, check.into())
}

fn other(role: Role) -> Role {
    if role == Role::P1 { Role::P2 } else { Role::P1 }
}

/// Whether the cheat leaves something that is no point, no scalar, or too short.
fn is_malformed(cheat: Cheat, name: &str, len: usize) -> bool {
    let (is_point, is_scalar) =
        (len == 64, ["z", "r1", "cc", "eta", "s2", "corrections"].contains(&name));
    match cheat {
        Cheat::Truncate => true,
        Cheat::Saturate => is_point || is_scalar,
        Cheat::Change | Cheat::Zero => is_point,
        Cheat::Swap => false,
    }
}

/// From keygen to a signature. Runs with different `seed`s are the same up to `stage`.
fn flow(spec: KeySpec, stage: Stage, seed: u64, tamper: Tamper) -> Outcome<Vec<Signature>> {
    let rng = |now: Stage| seeded(10 * now as u64 + if now < stage { 0 } else { seed });
    let mut at = |now: Stage, from, message| {
        if now == stage { tamper(from, message) } else { honestly(from, message) }
    };
    let pair = pair(&mut seeded(99));
    let keys = keygen(&pair, spec, &mut seeded(98));
    let presigners = Some(set_up(
        &pair,
        spec.scheme,
        &mut |from, message| at(Stage::Setup, from, message),
        &mut rng(Stage::Setup),
    )?);
    let mut signers = Signers { pair, keys, presigners, rng: rng(Stage::Presign) };
    let mut batches =
        signers.presign(COUNT, &mut |from, message| at(Stage::Presign, from, message))?;
    if stage == Stage::Online {
        // Another run of the online step has other presignatures.
        signers.rng = rng(Stage::Online);
        batches = signers.presign(COUNT, &mut honestly)?;
    }
    signers
        .sign_with(batches, &messages(COUNT), &mut |from, message| at(Stage::Online, from, message))
}

fn record(spec: KeySpec, stage: Stage, seed: u64) -> Vec<(Role, Layout)> {
    let mut sent = Vec::new();
    let mut keep = |from, message: Packed| {
        let layout = Layout::of(message);
        let bytes = layout.bytes.clone();
        sent.push((from, layout));
        bytes
    };
    flow(spec, stage, seed, &mut keep).unwrap();
    sent
}

fn cheat_on_everything(kind: KeyKind, stage: Stage) {
    for &curve in CurveId::ALL {
        cheat_on_each_field(KeySpec { kind, scheme: Scheme { curve, mta: MtaId::Ot } }, stage);
    }
}

fn cheat_on_each_field(spec: KeySpec, stage: Stage) {
    let (messages, earlier) = (record(spec, stage, 1), record(spec, stage, 2));
    let outcome_with = |index: usize, forged: &[u8]| {
        let mut sent = 0..;
        let mut replace = |from, message| {
            if sent.next() == Some(index) { forged.to_vec() } else { honestly(from, message) }
        };
        flow(spec, stage, 1, &mut replace).err()
    };

    for (index, ((from, message), (_, earlier))) in messages.iter().zip(&earlier).enumerate() {
        let Layout { bytes, fields } = message;
        let malformed = |name| Some((other(*from), Check::Malformed(name).into()));
        assert_eq!(outcome_with(index, &[&bytes[..], &[0]].concat()), malformed("trailing bytes"));

        for (forgery, forged) in message.forgeries(earlier) {
            let Forgery { cheat, path, name, range } = &forgery;
            // Only the parameters are the same in two runs.
            if forged == *bytes {
                assert_eq!((*cheat, *name), (Cheat::Swap, "parameters"));
                continue;
            }
            let wanted = match is_malformed(*cheat, name, range.len()) {
                true => malformed(name),
                false => Some(expected(stage, *from, path)),
            };
            assert_eq!(outcome_with(index, &forged), wanted, "{forgery:?} from {from}");
        }

        if !bytes.is_empty() {
            let replayed = outcome_with(index, &earlier.bytes);
            let guards: Vec<_> = fields
                .iter()
                .map(|(path, _)| Some(expected(stage, *from, &path.join("."))))
                .collect();
            assert!(guards.contains(&replayed), "a replay of message {index} gave {replayed:?}");
        }
    }
}

#[test]
fn the_setup() {
    cheat_on_everything(KeyKind::Hashes, Stage::Setup);
}

#[test]
fn a_hashes_key() {
    cheat_on_everything(KeyKind::Hashes, Stage::Presign);
    cheat_on_everything(KeyKind::Hashes, Stage::Online);
}

#[test]
fn a_messages_key() {
    cheat_on_everything(KeyKind::Messages, Stage::Presign);
    cheat_on_everything(KeyKind::Messages, Stage::Online);
}
