use std::sync::Arc;

use tonic::{Request, Response, Status};
use twinsign_core::api::Name;
use twinsign_core::audit::Head;
use twinsign_core::{Invalid, printable};
use twinsign_proto::v1;
use twinsign_proto::v1::admin_service_server::AdminService;

use crate::access::Caller;
use crate::compute::Priority;
use crate::freeze::{FrozenBy, Scope};
use crate::node::Node;
use crate::reload::Reloader;
use crate::{Reply, invalid};

pub struct AdminApi {
    pub node: Arc<Node>,
    pub reloader: Arc<Reloader>,
}

#[tonic::async_trait]
impl AdminService for AdminApi {
    async fn freeze(
        &self,
        request: Request<v1::FreezeRequest>,
    ) -> Reply<Response<v1::FreezeResponse>> {
        let (node, scope) = (self.node.clone(), request.get_ref().scope.parse().map_err(invalid)?);
        let client = Caller::freezer(&node, &request, &scope).await?;
        let by = client.map_or(FrozenBy::Operator, |client| FrozenBy::Client(client.name.clone()));
        // A typo must not look like a freeze.
        let is_known = match &scope {
            Scope::All | Scope::Caps => true,
            Scope::Key(name) => node.keys.slot(name).await?.key().is_some(),
            Scope::Peer(name) => node.peer(name).is_ok(),
            Scope::Client(name) => node.clients.all().iter().any(|client| client.name == *name),
        };
        if !is_known {
            return Err(Status::not_found(format!(
                "there is no {}",
                scope.to_string().replacen('.', " ", 1)
            )));
        }
        let freeze = async move {
            node.freeze(scope, by, printable(&request.get_ref().reason)).await;
            let peers = node.peers.iter().map(|peer| peer.name.to_string()).collect();
            Ok(Response::new(v1::FreezeResponse { peers }))
        };
        self.node.detach(Priority::Foreground, freeze).await
    }

    async fn unfreeze(
        &self,
        request: Request<v1::UnfreezeRequest>,
    ) -> Reply<Response<v1::UnfreezeResponse>> {
        Caller::operator(&self.node, &request).await?;
        let (node, scope) = (self.node.clone(), request.get_ref().scope.parse().map_err(invalid)?);
        self.node.detach(Priority::Foreground, async move { node.unfreeze(&scope).await }).await?;
        Ok(Response::new(v1::UnfreezeResponse {}))
    }

    async fn list_freezes(
        &self,
        request: Request<v1::ListFreezesRequest>,
    ) -> Reply<Response<v1::ListFreezesResponse>> {
        Caller::operator(&self.node, &request).await?;
        let freezes = self.node.freezes.list().await.into_iter();
        let freezes =
            freezes.map(|(scope, reason)| v1::Freeze { scope: scope.to_string(), reason });
        Ok(Response::new(v1::ListFreezesResponse { freezes: freezes.collect() }))
    }

    async fn reload(
        &self,
        request: Request<v1::ReloadRequest>,
    ) -> Reply<Response<v1::ReloadResponse>> {
        Caller::operator(&self.node, &request).await?;
        let reloader = self.reloader.clone();
        let reload = async move {
            reloader
                .reload()
                .await
                .map_err(|cause| Status::failed_precondition(format!("{cause:#}")))
        };
        let clients = self.node.detach(Priority::Foreground, reload).await?;
        Ok(Response::new(v1::ReloadResponse {
            clients: clients.iter().map(Name::to_string).collect(),
        }))
    }

    async fn prune_audit_log(
        &self,
        request: Request<v1::PruneAuditLogRequest>,
    ) -> Reply<Response<v1::PruneAuditLogResponse>> {
        Caller::operator(&self.node, &request).await?;
        let request = request.into_inner();
        let hash = Invalid::unless_sized("the hash", &request.hash).map_err(invalid)?;
        self.node.prune_audit_log(Head { seq: request.through_seq.cast_unsigned(), hash }).await?;
        Ok(Response::new(v1::PruneAuditLogResponse {}))
    }
}
