//! Keys on Paillier, Paillier-EC and CL, and the life of the setups that they share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Status, Streaming};
use twinsign_client::{HashFunction, Item, KeyInfo, KeyKind, KeySpec, MtaId, new_request_id};
use twinsign_proto::v1::peer_service_client::PeerServiceClient;
use twinsign_proto::v1::{self, run_request, run_response};

use crate::harness::*;

/// With small pools, since each presignature takes a tenth of a second.
async fn start() -> (Pair, Tap) {
    let pair = Pair::init();
    pair.p1.edit_config("min = 16", "min = 2");
    let tap = Tap::insert(&pair.p1, &pair.p2).await;
    (pair.started().await, tap)
}

async fn create(pair: &Pair, key: &str, mta: MtaId, kind: KeyKind) -> KeyInfo {
    let args = ["key", "create", key, "--mta", mta.as_str(), "--signs", kind.as_str()];
    assert_eq!(pair.json(&args).await[0]["mta"], mta.as_str());
    pair.client().get_key(&name(key)).await.unwrap().info
}

/// Signs more than the pool holds, so that a new batch is made.
async fn sign_from_a_new_batch(pair: &Pair, key: &KeyInfo) {
    let client = pair.client();
    let count = client.get_key(&key.name).await.unwrap().presignatures + 1;
    let items = (0..count).map(|index| Item::message(HashFunction::Sha256, index.to_string()));
    for signed in client.sign_batch(&key.name, items.collect(), new_request_id()).await.unwrap() {
        assert_verifies(&key.public_key.0, &signed);
    }
}

fn count_pair_setups(tap: &Tap) -> impl Fn() -> usize + use<> {
    let begun = Arc::new(AtomicUsize::new(0));
    let count = begun.clone();
    tap.set(move |passing| {
        if let Passing::FromP1(_, request) = passing
            && let Some(run_request::Frame::PairSetup(_)) = request.frame
        {
            count.fetch_add(1, Ordering::Relaxed);
        }
        true
    });
    move || begun.load(Ordering::Relaxed)
}

async fn stored(daemon: &Daemon) -> Vec<Vec<u8>> {
    daemon.query("SELECT sealed FROM pair_setups").await
}

async fn assert_no_freeze(pair: &Pair) {
    assert_eq!([pair.p1.freezes().await, pair.p2.freezes().await], ["", ""]);
}

#[tokio::test]
async fn each_signs_for_both_kinds_of_key_on_one_setup_that_outlasts_a_crash() {
    let (mut pair, tap) = start().await;
    let (setups, mut keys) = (count_pair_setups(&tap), Vec::new());
    for mta in [MtaId::Paillier, MtaId::PaillierEc, MtaId::Cl] {
        for &kind in KeyKind::ALL {
            keys.push(create(&pair, &format!("{mta}-{kind}"), mta, kind).await);
        }
    }
    for key in &keys {
        sign_from_a_new_batch(&pair, key).await;
    }
    pair.p1.crash_and_restart().await;
    pair.p2.crash_and_restart().await;
    for key in keys.iter().step_by(2) {
        sign_from_a_new_batch(&pair, key).await;
    }
    assert_eq!((setups(), stored(&pair.p1).await.len(), stored(&pair.p2).await.len()), (3, 3, 3));
}

#[tokio::test]
async fn a_setup_shows_its_progress_and_holds_up_no_other_multiplication() {
    let (mut pair, tap) = start().await;
    // P2's seed never arrives.
    tap.set(|passing| {
        if let Passing::FromP2(Run::PairSetup, response) = passing
            && matches!(&response.frame, Some(run_response::Frame::Message(seed)) if seed.len() == 32)
        {
            response.frame = None;
        }
        true
    });
    let slow = create(&pair, "slow", MtaId::Cl, KeyKind::Hashes).await;
    let shown = async |pair: &Pair| {
        pair.json(&["status"]).await[0]["parties"][0]["setups_in_progress"].clone()
    };
    let is_stuck = async |pair: &Pair| {
        shown(pair).await[0]
            .as_str()
            .is_some_and(|line| line.starts_with("cl setup on secp256k1, stage 1 of 2"))
    };
    until("status shows the setup", async || is_stuck(&pair).await).await;

    let fast = create(&pair, "fast", MtaId::Ot, KeyKind::Hashes).await;
    pair.sign(&fast, 100).await;
    pair.client().refresh_key(&fast, new_request_id()).await.unwrap();
    assert!(is_stuck(&pair).await);

    tap.clear();
    pair.p2.crash_and_restart().await;
    pair.sign(&slow, 1).await;
    assert_eq!(shown(&pair).await, json!([]));
    assert_no_freeze(&pair).await;
}

#[tokio::test]
async fn a_setup_that_either_party_has_lost_is_made_again() {
    let (mut pair, tap) = start().await;
    let setups = count_pair_setups(&tap);
    let key = create(&pair, "key", MtaId::Cl, KeyKind::Hashes).await;
    pair.sign(&key, 1).await;
    for (index, loss) in [
        (0, Some("DELETE FROM pair_setups")),
        (1, Some("DELETE FROM pair_setups")),
        (0, Some("UPDATE pair_setups SET sealed = zeroblob(length(sealed))")),
        (1, None),
    ] {
        let (before, daemon) = (setups(), pair.party(index));
        daemon.stop().await;
        match loss {
            Some(sql) => drop(daemon.sql(sql).await),
            None => drop(succeeded(daemon.run(&["rotate-master-key"]).await)),
        }
        daemon.start().await;
        sign_from_a_new_batch(&pair, &key).await;
        assert!(setups() > before, "{index} {loss:?}");
    }
    assert_no_freeze(&pair).await;
}

#[tokio::test]
async fn a_refresh_renews_the_setup_of_its_own_multiplication_alone() {
    let (pair, tap) = start().await;
    let setups = count_pair_setups(&tap);
    let slow = create(&pair, "slow", MtaId::Cl, KeyKind::Hashes).await;
    let fast = create(&pair, "fast", MtaId::Ot, KeyKind::Hashes).await;
    pair.sign(&slow, 1).await;
    let before = [stored(&pair.p1).await, stored(&pair.p2).await];

    pair.client().refresh_key(&fast, new_request_id()).await.unwrap();
    sign_from_a_new_batch(&pair, &slow).await;
    assert_eq!(setups(), 1);

    // The second overtakes the setup that the first began.
    for _ in 0..2 {
        pair.json(&["key", "refresh", "slow"]).await;
    }
    let signed = pair.impatient_client().sign_batch(&slow.name, hashes(1), new_request_id()).await;
    assert_verifies(&slow.public_key.0, &signed.unwrap()[0]);
    for (daemon, before) in [&pair.p1, &pair.p2].into_iter().zip(before) {
        let now = stored(daemon).await;
        assert!(now.len() == 1 && now != before);
    }
    assert_no_freeze(&pair).await;
}

/// A refill stream to P2, driven by hand as P1.
struct Stream {
    frames: mpsc::UnboundedSender<v1::RunRequest>,
    incoming: Streaming<v1::RunResponse>,
}

impl Stream {
    async fn open(pair: &Pair) -> Self {
        let (frames, outgoing) = mpsc::unbounded_channel();
        let mut stub = PeerServiceClient::new(pair.p2.remote(&pair.p1.credentials()).channel());
        let incoming = stub.run(UnboundedReceiverStream::new(outgoing)).await.unwrap().into_inner();
        Self { frames, incoming }
    }

    /// Gives P2's next message, or nothing if it has finished.
    async fn send(&mut self, frame: run_request::Frame) -> Result<Vec<u8>, Status> {
        self.frames.send(v1::RunRequest { frame: Some(frame) }).unwrap();
        Ok(match self.incoming.message().await?.unwrap().frame {
            Some(run_response::Frame::Message(message)) => message.into(),
            _ => Vec::new(),
        })
    }

    /// P2's own greeting and point will do for ours.
    async fn with_base_ots(pair: &Pair) -> Self {
        use run_request::Frame::{Message, StreamSetup};
        let (mut stream, spec) = (Self::open(pair).await, Some(KeySpec::default().into()));
        let begin = StreamSetup(v1::StreamSetup { spec, pair_setup_id: vec![0; 16] });
        let greeting = stream.send(begin).await.unwrap();
        let point = stream.send(Message(greeting.into())).await.unwrap();
        assert!(stream.send(Message(point.repeat(256).into())).await.unwrap().is_empty());
        stream
    }

    async fn begin_presigning(mut self, key: &KeyInfo) -> Result<Vec<u8>, Status> {
        let (key_name, epoch) = (key.name.to_string(), key.epoch.0.into());
        self.send(run_request::Frame::Presign(v1::Presign { key_name, epoch, count: 1 })).await
    }
}

/// With a thief's copy of P2's stream secrets, P1 could read the new share from the next signature.
#[tokio::test]
async fn a_stream_from_before_a_refresh_serves_only_the_shares_of_its_time() {
    let pair = Pair::start().await;
    let untouched = pair.create("untouched", KeyKind::Hashes).await;
    let old = pair.create("refreshed", KeyKind::Hashes).await;
    let streams = join_all([(); 3].map(|()| Stream::with_base_ots(&pair))).await;
    let refreshed = pair.client().refresh_key(&old, new_request_id()).await.unwrap().info;
    let newer = pair.create("newer", KeyKind::Hashes).await;

    for (stream, key) in streams.into_iter().zip([&untouched, &refreshed, &newer]) {
        let outcome = stream.begin_presigning(key).await;
        if *key == untouched {
            assert!(!outcome.unwrap().is_empty());
        } else {
            assert_refused(outcome, Code::Aborted, "before a refresh");
        }
    }
}

#[tokio::test]
async fn p2_makes_no_pair_setup_for_ot() {
    let pair = Pair::start().await;
    let begin = run_request::Frame::PairSetup(KeySpec::default().into());
    let outcome = Stream::open(&pair).await.send(begin).await;
    assert_refused(outcome, Code::InvalidArgument, "ot has no pair setup");
}

/// The older database may hold a setup that a refresh has since ended.
#[tokio::test]
async fn a_rollback_or_a_restore_deletes_the_stored_setups() {
    let (mut pair, _tap) = start().await;
    let key = create(&pair, "key", MtaId::Cl, KeyKind::Hashes).await;
    pair.sign(&key, 1).await;
    pair.p2.stop().await;
    let older = pair.p2.copy_data();
    pair.p2.start().await;
    let later = create(&pair, "later", MtaId::Ot, KeyKind::Hashes).await;
    pair.sign(&later, 1).await;
    pair.p1.stop().await;
    pair.p2.stop().await;

    pair.p2.restore_data(&older);
    assert_eq!(stored(&pair.p2).await.len(), 1);
    pair.p2.start().await;
    assert!(stored(&pair.p2).await.is_empty());

    pair.p2.stop().await;
    pair.p2.restore_data(&older);
    pair.p2.lose_witness();
    succeeded(pair.p2.restore(&pair.p2.backup_identity(), &pair.p2.backup_dir(), &[]).await);
    assert!(stored(&pair.p2).await.is_empty());
}

#[tokio::test]
async fn a_peer_that_refuses_every_setup_gives_an_error() {
    let (pair, tap) = start().await;
    tap.lose_with(Code::Aborted);
    tap.set(|passing| !matches!(passing, Passing::FromP2(Run::PairSetup, _)));
    let key = create(&pair, "key", MtaId::Cl, KeyKind::Hashes).await;
    assert_refused(Err::<(), _>(pair.refusal(&key).await), Code::Unavailable, "lost by the tap");
    tap.clear();
    pair.sign(&key, 1).await;
}

#[tokio::test]
async fn one_wrong_product_ends_a_paillier_ec_key_and_its_setup_for_good() {
    let (mut pair, tap) = start().await;
    let key = create(&pair, "key", MtaId::PaillierEc, KeyKind::Hashes).await;
    pair.sign(&key, 1).await;
    let before = stored(&pair.p2).await;
    tap.set(|passing| {
        if let Passing::FromP1(Run::Presign, request) = passing
            && let Some(run_request::Frame::Message(message)) = &mut request.frame
            && message.len() > 768
        {
            *message = [&message[..767], &[!message[767]], &message[768..]].concat().into();
        }
        true
    });
    pair.impatient_client().sign_batch(&key.name, hashes(20), new_request_id()).await.unwrap_err();
    tap.clear();
    until("P2 has dropped the setup", async || stored(&pair.p2).await.is_empty()).await;

    pair.p2.crash_and_restart().await;
    let reason =
        "peer.p1: failed a check in presigning: the re-sharing of the key is inconsistent\n";
    assert_eq!(pair.p2.freezes().await, reason);
    succeeded(pair.p2.run(&["unfreeze", "peer.p1"]).await);
    pair.ready().await;
    pair.sign(&key, 1).await;
    assert_ne!(stored(&pair.p2).await, before);
}

#[tokio::test]
async fn a_cheat_in_a_setup_freezes_the_peer_and_stores_nothing() {
    let (pair, tap) = start().await;
    tap.set(|passing| {
        if let Passing::FromP1(Run::PairSetup, request) = passing
            && let Some(run_request::Frame::Message(message)) = &mut request.frame
            && message.len() == 32
        {
            *message = vec![7; 32].into();
        }
        true
    });
    // The receipts may come before the freeze, or not at all.
    pair.cli(&["key", "create", "key", "--mta", "cl"], b"").await;
    let reason = "peer.p1: failed a check in setup: an opening does not match its commitment\n";
    until("P2 freezes P1", async || pair.p2.freezes().await == reason).await;
    assert!(stored(&pair.p1).await.is_empty() && stored(&pair.p2).await.is_empty());
}

#[tokio::test]
async fn an_imported_key_takes_a_multiplication_and_signs_a_file() {
    let (pair, _tap) = start().await;
    let import =
        pair.cli(&["--json", "key", "import", "key", "-", "--mta", "CL"], &[b'1'; 64]).await;
    assert_eq!(json_lines(&succeeded(import))[0]["mta"], "cl");
    let file: String = (0..10).map(|index| format!("{index:064x}\n")).collect();
    let sign = ["sign", "key", "--hashes", "-", "--request-id", "file"];
    let first = succeeded(pair.cli(&sign, file.as_bytes()).await);
    assert!(first.lines().map(|line| &line[..64]).eq(file.lines()));
    assert_eq!(succeeded(pair.cli(&sign, file.as_bytes()).await), first);
    assert_failed(
        &pair.cli(&["key", "create", "new", "--mta", "rsa"], b"").await,
        "paillier-ec or cl",
    );
}
