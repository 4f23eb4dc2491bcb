//! An exported log verifies only as its party wrote it.
#![cfg(test)]

use rand::SeedableRng;
use rand::rngs::StdRng;
use twinsign_core::api::{Approval, Identity, Item, Name, SignRequest};
use twinsign_core::audit::{Approved, Chain, Checkpoint, Event, Head, Span};

fn identity(seed: u64) -> Identity {
    Identity::generate(&mut StdRng::seed_from_u64(seed))
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn signed(approved: u8, logged: u8) -> Event {
    let terms = |hash| {
        SignRequest::new("id".parse().unwrap(), name("key"), vec![Item::hash([hash; 32])])
            .unwrap()
            .terms()
    };
    let approval = Approval::new(&identity(9), &name("test"), &terms(approved), 60);
    Event::Signed {
        client: name("client"),
        request: Approved { terms: terms(logged), approval },
        signatures: vec![],
        digests: vec![],
    }
}

/// As the holder of identity `signer` would write it.
fn export(signer: u64, events: Vec<Event>) -> Vec<String> {
    let mut head = Head::default();
    let mut lines: Vec<_> =
        events.into_iter().map(|event| head.append(5, event).unwrap()).collect();
    lines
        .push(Checkpoint::new(&name("test"), &name("p1"), &identity(signer), head).line().unwrap());
    lines
}

fn verify(lines: &[String]) -> Result<Span, String> {
    let (deployment, parties) = (name("test"), [(name("p1"), identity(1).public())]);
    let mut chain = Chain::new(&deployment, &parties);
    let pushed = lines.iter().try_for_each(|line| chain.push(line).map(drop));
    pushed.and_then(|()| chain.span()).map_err(|cause| cause.to_string())
}

#[test]
fn every_edit_is_found_and_named() {
    let log = export(1, (0..4).map(|hash| signed(hash, hash)).collect());
    assert_eq!(verify(&log).unwrap().end.seq, 4);
    let edited = |edit: fn(&mut Vec<String>)| {
        let mut lines = log.clone();
        edit(&mut lines);
        lines
    };
    for (lines, cause) in [
        (
            edited(|lines| lines[1] = lines[1].replace(r#""time":5"#, r#""time":6"#)),
            "record 3: the record before it was changed",
        ),
        (
            edited(|lines| lines[3] = lines[3].replace(r#""time":5"#, r#""time":6"#)),
            "not for record 4",
        ),
        (edited(|lines| drop(lines.remove(1))), "missing, repeated or out of order"),
        (edited(|lines| lines.swap(1, 2)), "missing, repeated or out of order"),
        (edited(|lines| drop(lines.remove(3))), "not for record 3"),
        (edited(|lines| lines.truncate(3)), "cut short"),
        (edited(|lines| lines[0].truncate(50)), "not a line of an audit log"),
        (log[4..].to_vec(), "not for record 0"),
        (export(2, vec![signed(0, 0)]), "not signed by p1"),
        // Not even the party can put words in a client's mouth.
        (export(1, vec![signed(0, 1)]), "approval does not cover"),
        ([&export(1, vec![signed(0, 0)])[..], &log[1..4]].concat(), "cut short"),
    ] {
        let error = verify(&lines).unwrap_err();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn a_log_that_starts_late_must_say_that_it_was_pruned() {
    let through = Head::of(1, &export(1, vec![signed(0, 0)])[0]);
    let log = export(1, vec![signed(0, 0), signed(1, 1), Event::Pruned { through }]);
    assert!(verify(&log[1..]).unwrap().accounts_for_its_start);
    assert!(!verify(&log[2..]).unwrap().accounts_for_its_start);
}

#[test]
fn an_export_saved_on_windows_verifies() {
    let log = export(1, vec![signed(0, 0), Event::RolledBack]);
    let text = format!("\u{feff}{}\r\n\r\n", log.join("\r\n"));
    assert_eq!(verify(&text.split('\n').map(String::from).collect::<Vec<_>>()), verify(&log));
}
