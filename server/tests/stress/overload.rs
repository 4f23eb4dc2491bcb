use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::task::JoinSet;
use tonic::Code;
use twinsign_client::{Client, KeyKind, new_request_id};

use crate::harness::*;

#[derive(Default)]
struct Counts {
    signed: AtomicU64,
    refused: AtomicU64,
}

#[tokio::test(flavor = "multi_thread")]
async fn under_ten_times_the_load_memory_is_flat_accepted_work_ends_and_others_get_their_turn() {
    let _alone = crate::ALONE.lock().await;
    let pair = Pair::init();
    let (second, _files) = pair.second_client();
    let pair = Arc::new(pair.started().await);
    let key = pair.create("key", KeyKind::Hashes).await;

    // More calls than the limit on calls, and each is sent again the moment that it is refused.
    let (counts, stub, mut flood) =
        (Arc::new(Counts::default()), pair.stub(&pair.p1), JoinSet::new());
    for _ in 0..1500 {
        let (pair, counts, mut stub) = (pair.clone(), counts.clone(), stub.clone());
        flood.spawn(async move {
            let mut request = pair.approved("key", hashes(16), 600);
            loop {
                match stub.batch_sign(request.clone()).await {
                    Ok(_) => {
                        counts.signed.fetch_add(1, Relaxed);
                        request = pair.approved("key", hashes(16), 600);
                    }
                    Err(status) if status.code() == Code::ResourceExhausted => {
                        counts.refused.fetch_add(1, Relaxed);
                    }
                    Err(status) => return status,
                }
            }
        });
    }

    let other = Client::new(&second).unwrap().with_retry_period(std::time::Duration::ZERO);
    let mut peaks = Vec::new();
    for phase in 1..=3 {
        while counts.signed.load(Relaxed) < 400 * phase {
            let signed = other.sign_batch(&key.name, hashes(1), new_request_id()).await.unwrap();
            assert_verifies(&key.public_key.0, &signed[0]);
            assert!(flood.try_join_next().map(|status| panic!("{status:?}")).is_none());
        }
        peaks.push([pair.p1.memory("VmHWM"), pair.p2.memory("VmHWM")]);
    }
    let (signed, refused) = (counts.signed.load(Relaxed), counts.refused.load(Relaxed));
    println!(
        "{signed} calls signed and {refused} refused; peak kB of P1 and P2 after each third: {peaks:?}"
    );
    assert!(refused >= 9 * signed);
    for (earlier, last) in peaks[1].into_iter().zip(peaks[2]) {
        assert!(last < (earlier * 4 / 3).min(300_000));
    }
}
