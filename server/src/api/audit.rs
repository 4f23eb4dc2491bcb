use std::sync::Arc;

use tonic::{Request, Response, Status};
use twinsign_proto::v1;
use twinsign_proto::v1::audit_service_server::AuditService;

use crate::Reply;
use crate::access::Caller;
use crate::node::Node;

pub struct AuditApi(pub Arc<Node>);

#[tonic::async_trait]
impl AuditService for AuditApi {
    async fn list_audit_records(
        &self,
        request: Request<v1::ListAuditRecordsRequest>,
    ) -> Reply<Response<v1::ListAuditRecordsResponse>> {
        let node = &self.0;
        Caller::auditor(node, &request).await?;
        let v1::ListAuditRecordsRequest { after_seq, before_time_seconds } = request.into_inner();
        let (Ok(after), Ok(before)) =
            (u64::try_from(after_seq), u64::try_from(before_time_seconds))
        else {
            return Err(Status::invalid_argument("a record's number and time are never negative"));
        };
        let page =
            node.store.audit_page(after, if before == 0 { u64::MAX } else { before }).await?;
        let checkpoint = match page.lines.is_empty() {
            true => String::new(),
            false => node
                .checkpoint(page.last)
                .line()
                .map_err(|cause| Status::internal(cause.to_string()))?,
        };
        Ok(Response::new(v1::ListAuditRecordsResponse {
            records: page.lines,
            checkpoint,
            newest_seq: page.newest_seq.cast_signed(),
        }))
    }
}
