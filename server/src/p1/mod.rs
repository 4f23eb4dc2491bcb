//! The entry role: it takes clients' requests, leads every run with a co-signer, and releases signatures.

mod canvass;
mod cosigner;
mod demand;
mod lane;
mod lineup;
mod preparation;
mod refill;
mod retire;
mod sign;
mod supply;
mod vouch;

use std::sync::Arc;

use futures_util::future::join_all;
use tonic::{Code, Status};
use twinsign_core::api::Name;
use twinsign_core::key::KeyInfo;

pub use self::cosigner::Cosigner;
pub use self::lineup::Lineup;
pub use self::vouch::Shortfall;
use crate::Reply;
use crate::keys::{Key, News, Slot};
use crate::link::PeerConnection;
use crate::node::Node;

pub struct P1 {
    pub node: Arc<Node>,
    /// The peers that we call, by name. The last party has none.
    pub cosigners: Vec<Arc<Cosigner>>,
}

impl P1 {
    pub fn cosigners_of(&self, key: &KeyInfo) -> Vec<&Cosigner> {
        let all = self.cosigners.iter().map(Arc::as_ref);
        all.filter(|cosigner| cosigner.session.shares(key)).collect()
    }

    pub fn cosigner(&self, name: &Name) -> Option<&Cosigner> {
        self.cosigners.iter().map(Arc::as_ref).find(|cosigner| cosigner.session.peer.name == *name)
    }

    pub async fn connection_to(&self, name: &Name) -> Reply<PeerConnection> {
        let uncalled = || {
            Status::failed_precondition(format!(
                "this daemon only co-signs for {name}; call {name}"
            ))
        };
        self.cosigner(name).ok_or_else(uncalled)?.link.connection().await
    }

    /// The pool that the key's next signature would come from.
    pub fn depth(&self, key: &Key) -> usize {
        let is_second_choice =
            |each: &&Cosigner| (each.link.check_up().is_err(), each.has_failed_lately());
        let cosigner = self.cosigners_of(&key.info).into_iter().min_by_key(is_second_choice);
        cosigner.map_or(0, |cosigner| self.node.pools.depth(&cosigner.session.pool_of(key)))
    }

    /// A confirmed key. If ours is still pending, a co-signer may know that it is finished.
    pub async fn key(&self, name: &Name) -> Reply<Arc<Key>> {
        if let Slot::Pending(key) = self.node.keys.slot(name).await? {
            let ask = async |cosigner: &Cosigner| {
                cosigner.link.impatient_connection()?.compare(std::slice::from_ref(name)).await
            };
            join_all(self.cosigners_of(&key.info).into_iter().map(ask).collect::<Vec<_>>()).await;
        }
        self.node.keys.get(name).await
    }

    /// Has the refill follow each change to a key, until dropped.
    pub fn follow_keys(self: Arc<Self>) -> impl Future<Output = ()> {
        let mut news = self.node.keys.listen();
        async move {
            while let Some(news) = news.recv().await {
                for Cosigner { supply, .. } in self.cosigners.iter().map(Arc::as_ref) {
                    match &news {
                        News::Stored(key) => supply.top_up(key),
                        News::Ended(epoch) => supply.forget(*epoch),
                    }
                }
            }
        }
    }
}

/// Whether a co-signer that fails with this cannot take part, rather than will not.
fn is_absence(failure: &Status) -> bool {
    matches!(failure.code(), Code::Unavailable | Code::NotFound | Code::OutOfRange)
}
