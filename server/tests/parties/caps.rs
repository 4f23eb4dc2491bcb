use tonic::Code;
use twinsign_client::KeyKind;

use crate::harness::payments::*;
use crate::harness::*;

#[tokio::test]
async fn going_from_pair_to_pair_does_not_multiply_a_cap() {
    let trio = Deployment::init_with(3);
    trio.daemons().for_each(|daemon| daemon.set_policy(&daily_cap(100)));
    let mut trio = trio.started().await;
    let key = trio.create("key", KeyKind::Hashes).await;
    assert_refused(
        submit(&trio.client(), &key, transfer(51)).await,
        Code::PermissionDenied,
        "this party allows 50",
    );
    submit(&trio.client(), &key, transfer(50)).await.unwrap();
    for pair in [[0, 2], [1, 2]] {
        trio.run_only(&pair).await;
        assert_refused(
            submit(&trio.client(), &key, transfer(1)).await,
            Code::PermissionDenied,
            "window_value",
        );
    }
}
