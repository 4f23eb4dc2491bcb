//! The page that Prometheus reads: the daemon's state now, and its activity so far.

use std::sync::atomic::AtomicU64;

use anyhow::Result;
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::Monitor;
use super::status::free_bytes;
use crate::freeze::Scope;
use crate::peer::Peer;

type Labels = Vec<(&'static str, String)>;

impl Monitor {
    pub(super) async fn metrics(&self) -> Result<String> {
        let (node, trust) = (&self.node, self.reloader.trust());
        let party = ("party".into(), node.me.name.to_string().into());
        let mut registry = Registry::with_prefix_and_labels("twinsign", [party].into_iter());
        let (ready, keys) =
            (self.check_ready().await.is_ok(), node.store.confirmed_key_count().await?);
        let freezes = node.freezes.list().await;

        let mut gauges = |name: &str, help: &str, series: Vec<(Labels, f64)>| {
            let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
            series.iter().for_each(|(labels, value)| _ = family.get_or_create(labels).set(*value));
            registry.register(name, help, family);
        };
        let role = if self.p1.cosigners.is_empty() { "p2" } else { "p1" };
        let build = vec![("version", env!("CARGO_PKG_VERSION").into()), ("role", role.into())];
        gauges("build_info", "Always 1", vec![(build, 1.0)]);
        let frozen = |kind: &str, is: fn(&&Scope) -> bool| {
            (vec![("scope", kind.into())], freezes.keys().filter(is).count() as f64)
        };
        let freezes = vec![
            frozen("all", |scope| matches!(scope, Scope::All)),
            frozen("caps", |scope| matches!(scope, Scope::Caps)),
            frozen("key", |scope| matches!(scope, Scope::Key(_))),
            frozen("peer", |scope| matches!(scope, Scope::Peer(_))),
            frozen("client", |scope| matches!(scope, Scope::Client(_))),
        ];
        gauges("freezes", "Freezes in force", freezes);
        let free = [("data", &*node.data_dir), ("backup", node.backups.dir())]
            .map(|(name, dir)| (vec![("dir", name.into())], free_bytes(dir) as f64));
        gauges("disk_free_bytes", "Room left", free.into());
        let mut expiries =
            vec![(vec![("certificate", "own".into())], trust.own.expires_at() as f64)];
        for (name, authority) in &trust.peers {
            let labels = vec![("certificate", "peer_ca".into()), ("peer", name.to_string())];
            expiries.push((labels, authority.expires_at() as f64));
        }
        gauges("certificate_expiry_timestamp_seconds", "When it runs out", expiries);
        let by_peer = |value: &dyn Fn(&Peer) -> f64| {
            node.peers
                .iter()
                .map(|peer| (vec![("peer", peer.name.to_string())], value(peer)))
                .collect()
        };
        let is_up = |peer: &Peer| self.check_link(peer).is_ok().into();
        gauges("link_up", "1 if the link to the peer is up", by_peer(&is_up));
        let out_of_step = |peer: &Peer| peer.keys_out_of_step() as f64;
        gauges(
            "keys_out_of_step",
            "Keys that the peer lacks or is behind on",
            by_peer(&out_of_step),
        );
        let skew = |peer: &Peer| peer.watch.skew_millis() as f64 / 1e3;
        gauges("peer_clock_skew_seconds", "The peer's lead", by_peer(&skew));

        for (name, help, value) in [
            ("ready", "1 if it can do its part of a signature", ready.into()),
            (
                "config_in_effect",
                "1 if it runs as its files say",
                self.reloader.is_in_effect().into(),
            ),
            ("keys", "Keys held", keys as f64),
            ("keys_without_backup", "Keys whose backup fails", node.backups.missing().count as f64),
            ("presignatures", "Presignatures in stock", node.pools.total_depth(&node.peers) as f64),
        ] {
            gauges(name, help, vec![(Vec::new(), value)]);
        }
        let failures = ConstCounter::new(node.store.commit_failures());
        registry.register("commit_failures", "Database commits that failed", failures);
        node.activity.register(&mut registry);

        let mut page = String::new();
        text::encode(&mut page, &registry)?;
        Ok(page)
    }
}
