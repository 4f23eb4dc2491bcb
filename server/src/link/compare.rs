//! P1's side of bringing two parties into step on their keys.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use tonic::Status;
use twinsign_core::api::Name;
use twinsign_proto::v1;

use super::PeerConnection;
use crate::compute::Priority;
use crate::keys::{differ, other_epoch};
use crate::{Reply, invalid};

pub const MAX_COMPARED: usize = 256;
const RECOMPARE_INTERVAL: Duration = Duration::from_secs(5);

impl PeerConnection {
    /// Whoever is behind on one of these keys catches up. Gives the peer's standing in those on
    /// which we still differ.
    pub async fn compare(&self, names: &[Name]) -> Reply<Vec<v1::Standing>> {
        let mut differences = Vec::new();
        for names in names.chunks(MAX_COMPARED) {
            let keys_of = |standings: &[v1::Standing]| -> Vec<Name> {
                standings.iter().flat_map(|each| each.key_name.parse()).collect()
            };
            let mut differing = self.exchange_standings(names, false).await?;
            if !differing.is_empty() {
                differing = self.exchange_standings(&keys_of(&differing), true).await?;
            }
            let mut out_of_step = self.session.peer.out_of_step.lock();
            names.iter().for_each(|name| _ = out_of_step.remove(name));
            out_of_step.extend(keys_of(&differing));
            differences.extend(differing);
        }
        Ok(differences)
    }

    /// Goes back to the keys that were out of step, until dropped. The more, the less often.
    pub async fn keep_comparing(&self) {
        loop {
            let (start, names) =
                (Instant::now(), Vec::from_iter(self.session.peer.out_of_step.lock().clone()));
            self.compare(&names).await.ok();
            tokio::time::sleep(RECOMPARE_INTERVAL.max(50 * start.elapsed())).await;
        }
    }

    /// Passes once both parties hold each of these keys in one epoch.
    pub async fn settle_epochs(&self, names: &[Name]) -> Reply<()> {
        for theirs in self.compare(names).await? {
            let (key, peer) = (
                self.session.key(&theirs.key_name.parse().map_err(invalid)?).await?,
                &self.session.peer.name,
            );
            if theirs.epoch.is_empty() {
                return Err(Status::not_found(format!(
                    "{peer}: there is no key {}",
                    key.info.name
                )));
            }
            if theirs.epoch != key.info.epoch.0 {
                return Err(other_epoch(&self.session, &key.info, &theirs.epoch));
            }
        }
        Ok(())
    }

    async fn exchange_standings(
        &self,
        names: &[Name],
        with_proofs: bool,
    ) -> Reply<Vec<v1::Standing>> {
        let mut keys = Vec::new();
        for name in names {
            let ours = self.session.standing(name).await?;
            keys.push(match with_proofs {
                true => ours,
                false => v1::Standing { certificate: Vec::new(), changes: Vec::new(), ..ours },
            });
        }
        let request = v1::CompareRequest { keys };
        let mut theirs =
            self.call(|mut stub| async move { stub.compare(request).await }).await?.keys;
        let mut asked: HashSet<_> = names.iter().map(Name::as_str).collect();
        theirs.retain(|each| asked.remove(&*each.key_name));

        let session = self.session.clone();
        let catch_up = async move {
            let mut differences = Vec::new();
            for theirs in theirs {
                if differ(&session.catch_up_with(&theirs).await?, &theirs) {
                    differences.push(theirs);
                }
            }
            Ok(differences)
        };
        self.session.node.detach(Priority::Foreground, catch_up).await
    }
}
