//! Exported audit logs.

use std::sync::LazyLock;

use twinsign_core::api::Approval;
use twinsign_core::audit::{Approved, Chain, Checkpoint, Event, Freezer, Head};

use crate::text::assert_plain;
use crate::{grpc, identity, name};

/// The lines of a real log, without its checkpoint, and its head.
static LOG: LazyLock<(Vec<String>, Head)> = LazyLock::new(|| {
    let terms = grpc::approved_request().terms();
    let request =
        Approved { approval: Approval::new(&identity(1), &name("test"), &terms, 60), terms };
    let events = [
        Event::Signed {
            client: name("client"),
            request,
            signatures: vec!["00".into()],
            digests: Vec::new(),
        },
        Event::Frozen { scope: "all".into(), by: Freezer::Operator, client: None },
        Event::Pruned { through: Head::default() },
    ];
    let mut head = Head::default();
    (events.map(|event| head.append(1, event).unwrap()).into(), head)
});

/// Whatever verifies is a tail of the real log.
pub fn check(data: &[u8]) {
    let (deployment, parties) = (name("test"), [(name("p1"), identity(2).public())]);
    let (mut chain, mut accepted) = (Chain::new(&deployment, &parties), Vec::new());
    for line in String::from_utf8_lossy(data).lines() {
        match chain.push(line) {
            Ok(record) => accepted
                .extend(record.map(|_| line.trim_start_matches('\u{feff}').trim().to_owned())),
            Err(cause) => return assert_plain(&cause),
        }
    }
    if let Ok(span) = chain.span() {
        assert!(span.end == LOG.1 && LOG.0.ends_with(&accepted));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let checkpoint =
        Checkpoint::new(&name("test"), &name("p1"), &identity(2), LOG.1).line().unwrap();
    vec![format!("{}\n{checkpoint}\n", LOG.0.join("\n")).into()]
}
