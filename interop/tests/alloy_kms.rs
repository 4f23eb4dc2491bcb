//! alloy's AWS signer, on the AWS SDK for Rust, set up through the environment alone.

mod dev;

use alloy_signer::Signer;
use alloy_signer_aws::{AwsSigner, aws_sdk_kms};

#[test]
fn alloy_signs_through_the_gateway() {
    let dev = dev::Dev::start();
    dev.cli(&["key", "create", "hot"], b"");
    let kms = |field: &str| dev.details["kms"][field].as_str().unwrap();
    for (name, value) in [
        ("AWS_ENDPOINT_URL_KMS", kms("endpoint")),
        ("AWS_SHARED_CREDENTIALS_FILE", kms("credentials")),
        ("SSL_CERT_FILE", kms("ca")),
        ("AWS_REGION", "eu-west-1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("NO_PROXY", "127.0.0.1"),
    ] {
        // SAFETY: this is the program's only test, and it has started no thread.
        unsafe { std::env::set_var(name, value) };
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let config = aws_config::load_defaults(aws_config::BehaviorVersion::latest()).await;
        let client = aws_sdk_kms::Client::new(&config);
        for (id, path) in [("alias/hot", "m"), ("hot/0/7", "m/0/7")] {
            let signer = AwsSigner::new(client.clone(), id.into(), Some(1)).await.unwrap();
            let shown = dev.cli(&["key", "show", "hot", "--path", path], b"");
            assert_eq!(shown["ethereum_address"], signer.address().to_string());
            for message in 0..8u8 {
                let signature = signer.sign_message(&[message]).await.unwrap();
                assert_eq!(
                    signature.recover_address_from_msg([message]).unwrap(),
                    signer.address()
                );
            }
        }
        let missing = client.get_public_key().key_id("cold").send().await.unwrap_err();
        assert!(missing.into_service_error().is_not_found_exception());
    });
}
