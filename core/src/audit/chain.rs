use super::{Checkpoint, Event, Head, Record};
use crate::api::{IdentityKey, Name};
use crate::{Invalid, printable};

/// Checks one party's log, a line at a time, in constant memory.
pub struct Chain<'a> {
    deployment: &'a Name,
    parties: &'a [(Name, IdentityKey)],
    /// What the first record follows, and the last record.
    ends: Option<(Head, Head)>,
    checkpoint: Option<Checkpoint>,
    last_pruning: Head,
}

/// A stretch of a log that is unbroken, and that its party has signed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub party: Name,
    /// The record before the first.
    pub start: Head,
    pub end: Head,
    /// Whether it starts at record 1, or itself says that what came before was pruned.
    pub accounts_for_its_start: bool,
}

impl<'a> Chain<'a> {
    pub fn new(deployment: &'a Name, parties: &'a [(Name, IdentityKey)]) -> Self {
        Self { deployment, parties, ends: None, checkpoint: None, last_pruning: Head::default() }
    }

    /// Gives the record, or `None` for a checkpoint or a blank line.
    pub fn push(&mut self, line: &str) -> Result<Option<Record>, Invalid> {
        let line = line.trim_start_matches('\u{feff}').trim();
        let unreadable = |cause: serde_json::Error| {
            Invalid::new(format!("not a line of an audit log: {}", printable(&cause.to_string())))
        };
        if line.is_empty() {
            return Ok(None);
        }
        if line.starts_with(Checkpoint::LINE_START) {
            self.push_checkpoint(serde_json::from_str(line).map_err(unreadable)?)?;
            return Ok(None);
        }
        let record: Record = serde_json::from_str(line).map_err(unreadable)?;
        self.push_record(&record, line)
            .map_err(|cause| cause.within(format_args!("record {}", record.seq)))?;
        Ok(Some(record))
    }

    fn push_record(&mut self, record: &Record, line: &str) -> Result<(), Invalid> {
        let follows = Head { seq: record.seq.wrapping_sub(1), hash: record.previous };
        let (start, last) = self.ends.unwrap_or((follows, follows));
        if follows.seq != last.seq {
            let cause = format!(
                "it comes after record {}: records are missing, repeated or out of order",
                last.seq
            );
            return Err(Invalid::new(cause));
        }
        if follows != last {
            return Err(Invalid::new("the record before it was changed, or is from another log"));
        }
        if record
            .event
            .act()
            .is_some_and(|act| !act.approval.is_by_its_client(self.deployment, &act.terms))
        {
            return Err(Invalid::new("the client's approval does not cover this request"));
        }
        if let Event::Pruned { through } = record.event {
            self.last_pruning = through;
        }
        self.ends = Some((start, Head::of(record.seq, line)));
        Ok(())
    }

    fn push_checkpoint(&mut self, checkpoint: Checkpoint) -> Result<(), Invalid> {
        let party = &checkpoint.party;
        let pinned = self.parties.iter().find(|(name, _)| name == party);
        if !pinned.is_some_and(|(_, identity)| checkpoint.signed_by(self.deployment, identity)) {
            return Err(Invalid::new(format!(
                "the checkpoint is not signed by {party} of this config"
            )));
        }
        let (_, last) = self.ends.unwrap_or_default();
        if checkpoint.head != last {
            let cause = format!(
                "the checkpoint is not for record {}: that was changed, or records are missing",
                last.seq
            );
            return Err(Invalid::new(cause));
        }
        self.checkpoint = Some(checkpoint);
        Ok(())
    }

    /// Fails unless the last line so far was a checkpoint.
    pub fn span(&self) -> Result<Span, Invalid> {
        match (self.ends, self.checkpoint.clone()) {
            (Some((start, end)), Some(Checkpoint { head, party, .. })) if head == end => {
                Ok(Span { party, start, end, accounts_for_its_start: start == self.last_pruning })
            }
            _ => Err(Invalid::new(
                "the log does not end with its party's checkpoint, so it was cut short",
            )),
        }
    }
}
