//! Reads the daemons' audit logs, and checks them as it goes.

mod compare;

use std::io::BufRead;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

pub use compare::{Comparison, Difference, compare};
use twinsign_core::Invalid;
use twinsign_core::api::{IdentityKey, Name};
pub use twinsign_core::audit::{Chain, Event, Record, Span};
use twinsign_proto::v1;
use twinsign_proto::v1::audit_service_client::AuditServiceClient;

use crate::Error;
use crate::transport::{Channel, Remote};

/// Above the longest record, which is a batch of 1,024 of the longest paths.
const MAX_LINE_BYTES: u64 = 1 << 20;

/// One daemon's log. Each read goes on from the one before.
pub struct Log<'a> {
    remote: Remote,
    stub: AuditServiceClient<Channel>,
    chain: Chain<'a>,
    request: v1::ListAuditRecordsRequest,
    read: Option<(Span, String)>,
}

impl<'a> Log<'a> {
    /// `party` holds only the identity that must have signed it.
    pub fn new(remote: Remote, deployment: &'a Name, party: &'a [(Name, IdentityKey)]) -> Self {
        let (stub, chain) =
            (AuditServiceClient::new(remote.channel()), Chain::new(deployment, party));
        Self { remote, stub, chain, request: Default::default(), read: None }
    }

    pub fn party(&self) -> &Name {
        self.remote.name()
    }

    /// Leaves out the records up to `seq`.
    pub fn after(mut self, seq: u64) -> Self {
        self.request.after_seq = seq.cast_signed();
        self
    }

    /// Leaves out the records from this second on.
    pub fn before(mut self, time: u64) -> Self {
        self.request.before_time_seconds = time.cast_signed();
        self
    }

    /// Hands over pages of lines with their records, up to what is newest when the read starts.
    pub async fn read<E: From<Error>>(
        &mut self,
        mut page: impl FnMut(Vec<(String, Record)>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut newest = None;
        loop {
            let call = self.stub.list_audit_records(self.request);
            let reply = self
                .remote
                .within(Duration::from_secs(30), call)
                .await
                .map_err(Error::Rpc)?
                .into_inner();
            let newest = *newest.get_or_insert(reply.newest_seq);
            let party = self.remote.name().clone();
            let broken =
                |cause| Error::untrusted(format_args!("the log of {party} is broken: {cause}"));
            if reply.records.is_empty() {
                let complete =
                    self.request.after_seq >= newest || self.request.before_time_seconds != 0;
                return if complete {
                    Ok(())
                } else {
                    Err(broken(Invalid::new("it withholds records")).into())
                };
            }
            page(self.check_page(reply).map_err(broken)?)?;
            if self.request.after_seq >= newest {
                return Ok(());
            }
        }
    }

    fn check_page(
        &mut self,
        page: v1::ListAuditRecordsResponse,
    ) -> Result<Vec<(String, Record)>, Invalid> {
        let mut records = Vec::new();
        for line in page.records {
            let record = self.chain.push(&line)?.filter(|_| !line.contains(char::is_control));
            records.push((
                line,
                record.ok_or_else(|| Invalid::new("a page holds something other than a record"))?,
            ));
        }
        self.chain.push(&page.checkpoint)?;
        let span = self.chain.span()?;
        self.request.after_seq = span.end.seq.cast_signed();
        self.read = Some((span, page.checkpoint));
        Ok(records)
    }

    /// What was read, and the line that ends an export of it. `None` if there was nothing.
    pub fn finish(self) -> Option<(Span, String)> {
        self.read
    }
}

/// Checks an exported file as the next part of `chain`.
pub fn read_export(chain: &mut Chain, path: &Path) -> Result<(), Error> {
    let file = std::fs::File::open(path).map_err(|cause| Error::in_file(path, cause))?;
    let (mut reader, mut line) = (std::io::BufReader::new(file), String::new());
    for number in 1u64.. {
        let at_line = |cause: &dyn std::fmt::Display| {
            Error::in_file(path, format_args!("line {number}: {cause}"))
        };
        line.clear();
        if (&mut reader)
            .take(MAX_LINE_BYTES)
            .read_line(&mut line)
            .map_err(|cause| at_line(&cause))?
            == 0
        {
            break;
        }
        chain.push(&line).map_err(|cause| at_line(&cause))?;
    }
    Ok(())
}
