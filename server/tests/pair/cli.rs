use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::Value;
use twinsign_client::{HashFunction, KeyKind, Signature, Signed};

use crate::harness::*;

fn bytes(value: &Value) -> Vec<u8> {
    let text = value.as_str().unwrap();
    assert_eq!(text, text.to_lowercase());
    hex::decode(text).unwrap()
}

/// Gives the digest.
fn assert_signed(public_key: &[u8], result: &Value) -> [u8; 32] {
    let [digest, r, s] =
        ["digest", "r", "s"].map(|field| bytes(&result[field]).try_into().unwrap());
    let signature = Signature { r, s, recovery_id: result["recovery_id"].as_u64().unwrap() as u8 };
    assert_eq!(
        (bytes(&result["der"]), bytes(&result["compact"])),
        (signature.der(), signature.compact().into())
    );
    assert_verifies(public_key, &Signed { digest, signature });
    digest
}

#[tokio::test]
async fn keys_are_created_shown_and_listed() {
    let pair = Pair::start().await;
    assert!(pair.json(&["key", "list"]).await.is_empty());
    let wallet = pair
        .json(&["key", "create", "wallet", "--mta", "ot", "--curve", "secp256k1"])
        .await
        .remove(0);
    let texts = pair.json(&["key", "create", "texts", "--signs", "messages"]).await.remove(0);
    assert_eq!((&wallet["name"], &wallet["curve"]), (&"wallet".into(), &"secp256k1".into()));
    assert!(wallet["presignatures"].is_u64() && wallet["ethereum_address"].is_string());
    assert!(texts.get("xpub").is_none());

    let root: bip32::XPub = wallet["xpub"].as_str().unwrap().parse().unwrap();
    let theirs = root.derive_child(0.into()).unwrap().derive_child(7.into()).unwrap();
    let child = pair.json(&["key", "show", "wallet", "--path", "m/0/7"]).await.remove(0);
    assert_eq!(bytes(&child["public_key"]), theirs.to_bytes());
    assert_eq!(child["xpub"], theirs.to_string(bip32::Prefix::XPUB));

    let listed = pair.json(&["key", "list"]).await;
    let keys: Vec<_> = listed.iter().map(|key| &key["public_key"]).collect();
    assert_eq!(keys, [&texts["public_key"], &wallet["public_key"]]);
    for (args, cause) in [
        (&["key", "create", "wallet"][..], "ALREADY_EXISTS"),
        (&["key", "show", "absent"], "NOT_FOUND"),
        (&["key", "show", "wallet", "--path", "m/0'"], "hardened"),
        (&["key", "show", "texts", "--path", "m/0"], "no derived keys"),
        (&["key", "create", "x", "--curve", "ed25519"], "use secp256k1"),
    ] {
        assert_failed(&pair.cli(args, b"").await, cause);
    }
}

#[tokio::test]
async fn a_hash_is_signed_however_it_is_typed_and_then_verified() {
    let pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await.public_key.0;
    let (hash, other) = ("ab".repeat(32), "cd".repeat(32));
    let mut results = Vec::new();
    for typed in [hash.clone(), format!("0x{hash}"), hash.to_uppercase()] {
        results.extend(pair.json(&["sign", "key", &typed, "--request-id", "one"]).await);
    }
    assert_eq!(assert_signed(&key, &results[0]), [0xab; 32]);
    assert!(results.iter().all(|result| *result == results[0]));

    for (key, form) in [("key".into(), "der"), (hex::encode(key), "compact")] {
        let signature = results[0][form].as_str().unwrap();
        assert_eq!(
            pair.json(&["verify", &key, &hash, "--signature", signature]).await[0]["valid"],
            true
        );
        assert_failed(
            &pair.cli(&["verify", &key, &other, "--signature", signature], b"").await,
            "not valid",
        );
    }
    let depths = pair.depths().await;
    for (typed, cause) in
        [("", "0 bytes"), (&hash[2..], "31 bytes"), (&hash.repeat(2), "64 bytes"), ("xyz", "'x'")]
    {
        let output = pair.cli(&["sign", "key", typed], b"").await;
        assert_failed(&output, cause);
        assert_failed(&output, "INVALID_ARGUMENT");
        assert!(output.stdout.is_empty());
    }
    assert_failed(
        &pair.cli(&["sign", "key", &other, "--request-id", "one"], b"").await,
        "conflict",
    );
    assert_failed(
        &pair.cli(&["sign", "key", &other, "--hash", "keccak256"], b"").await,
        "cannot be used with",
    );
    assert_eq!(pair.depths().await, depths);
}

#[tokio::test]
async fn a_message_is_signed_byte_for_byte() {
    let pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Messages).await.public_key.0;
    let message = b"\xef\xbb\xbfpay\r\n\xff";
    let output = pair
        .cli(&["--json", "sign", "key", "--message", "-", "--hash", "keccak256"], message)
        .await;
    assert_eq!(
        assert_signed(&key, &json_lines(&succeeded(output))[0]),
        HashFunction::Keccak256.digest(message)
    );
    assert_failed(
        &pair.cli(&["sign", "key", "--message", "-"], &[0; (1 << 20) + 1]).await,
        "1048576 bytes",
    );
}

#[tokio::test]
async fn a_file_of_hashes_comes_back_in_order_and_the_same_on_a_rerun() {
    let pair = Pair::start().await;
    let key = pair
        .create("key", KeyKind::Hashes)
        .await
        .derive(&"m/3".parse().unwrap())
        .unwrap()
        .public_key()
        .0;
    let hashes: Vec<[u8; 32]> = (0..1500).map(|_| rand::random()).collect();
    let lines: String =
        hashes.iter().map(|hash| format!("0x{}\r\n", hex::encode_upper(hash))).collect();
    let (file, text) = (pair.dir.path().join("hashes.csv"), format!("\u{feff}hash\r\n\r\n{lines}"));
    std::fs::write(&file, &text).unwrap();

    let args =
        |file| ["--json", "sign", "key", "--path", "m/3", "--request-id", "run", "--hashes", file];
    let first = succeeded(pair.cli(&args(file.to_str().unwrap()), b"").await);
    let signed: Vec<_> =
        json_lines(&first).iter().map(|result| assert_signed(&key, result)).collect();
    assert_eq!(signed, hashes);
    assert_eq!(succeeded(pair.cli(&args("-"), text.as_bytes()).await), first);
}

#[tokio::test]
async fn a_bad_line_stops_a_file_before_any_signature_and_a_pipe_at_that_line() {
    let pair = Pair::start().await;
    pair.create("key", KeyKind::Hashes).await;
    let (file, hash) = (pair.dir.path().join("hashes"), "ab".repeat(32));
    let text = format!("{hash}\n{hash}\n{}\n{hash}\n", &hash[2..]);
    std::fs::write(&file, &text).unwrap();

    let output = pair.cli(&["sign", "key", "--hashes", file.to_str().unwrap()], b"").await;
    assert_failed(&output, "line 3: a hash must be 32 bytes");
    assert_eq!((output.stdout.len(), pair.depths().await), (0, [IDLE_DEPTH; 2]));

    let output = pair.cli(&["sign", "key", "--hashes", "-"], text.as_bytes()).await;
    assert_failed(&output, "stopped after 2 signatures: stdin: line 3");
    assert_eq!(output.stdout.lines().count(), 2);
}

#[tokio::test]
async fn a_pipe_gets_each_result_without_being_closed() {
    let pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await.public_key.0;
    let mut command = pair.cli_command(&["--json", "sign", "key", "--hashes", "-"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut results = BufReader::new(child.stdout.take().unwrap()).lines();
    for byte in 0..3 {
        writeln!(child.stdin.as_mut().unwrap(), "{}", hex::encode([byte; 32])).unwrap();
        assert_eq!(
            assert_signed(&key, &json_lines(&results.next().unwrap().unwrap())[0]),
            [byte; 32]
        );
    }
    assert!(child.wait().unwrap().success());
}

#[tokio::test]
async fn bench_reports_a_rate_and_latencies() {
    let pair = Pair::start().await;
    let report = pair.json(&["bench", "--seconds", "1", "--concurrency", "32"]).await.remove(0);
    let figure = |name: &str| report[name].as_f64().unwrap();
    assert!(
        figure("signatures") > figure("pool_at_start") && figure("signatures_per_second") > 0.0
    );
    assert!(0.0 < figure("p50_ms") && figure("p50_ms") <= figure("p99_ms"));
}

#[tokio::test]
async fn dev_prints_one_line_serves_and_cleans_up() {
    let mut dev = Command::new(TWINSIGND).arg("dev").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(dev.stdout.take().unwrap()).lines();
    let ready = json_lines(&lines.next().unwrap().unwrap()).remove(0);
    let config = ready["config"].as_str().unwrap();
    let cli = |args: &[&str]| {
        Command::new(cli_program()).env("TWINSIGN_CONFIG", config).arg("--json").args(args).output()
    };
    let outputs = [cli(&["key", "create", "key"]), cli(&["sign", "key", &"01".repeat(32)])];

    rustix::process::kill_process(
        rustix::process::Pid::from_child(&dev),
        rustix::process::Signal::TERM,
    )
    .unwrap();
    assert!(dev.wait().unwrap().success());
    let [key, signature] = outputs.map(|output| json_lines(&succeeded(output.unwrap())).remove(0));
    assert_signed(&bytes(&key["public_key"]), &signature);
    assert!(lines.next().is_none() && !std::fs::exists(config).unwrap());
}
