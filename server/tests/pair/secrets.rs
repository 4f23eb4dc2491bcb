//! No secret reaches a log, an unsealed row or a core dump.

use std::fs;

use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use twinsign_client::{KeyInfo, KeyKind};

use crate::harness::*;

/// The master key, the witness's salt, the key share, the presignatures and the PEM keys.
async fn secrets_of(daemon: &Daemon, key: &KeyInfo, role: u8) -> Vec<Vec<u8>> {
    let master = hex::decode(fs::read(daemon.dir.join("master.key")).unwrap()).unwrap();
    let witness =
        fs::read(fs::read_dir(&daemon.witness_dir).unwrap().next().unwrap().unwrap().path())
            .unwrap();
    let derive = |key: &[u8], purpose, salt: &[u8]| {
        *blake3::keyed_hash(&blake3::derive_key(purpose, key), salt).as_bytes()
    };
    let open = |key: [u8; 32], aad: &[u8], sealed: &[u8]| {
        let (nonce, msg) = sealed.split_first_chunk::<24>().unwrap();
        XChaCha20Poly1305::new(&key.into()).decrypt(nonce.into(), Payload { msg, aad }).unwrap()
    };
    let blob = async |column: &str| {
        daemon.query::<Vec<u8>>(&format!("SELECT {column} LIMIT 1")).await.remove(0)
    };

    let certificate = blob("certificate FROM keys").await;
    let lengths = [0, certificate.len() as u64].map(u64::to_be_bytes);
    let row =
        [&key.canonical_bytes()[..], &[1, 0], lengths.as_flattened(), &certificate, b"[]"].concat();
    let share = open(
        derive(&master, "twinsign key shares v1", &[]),
        &row,
        &blob("sealed FROM shares").await,
    );
    let peer = daemon.config().peers[0].name.to_string().into_bytes();
    let (id, epoch) = (
        blob("id FROM presignature_batches ORDER BY rowid").await,
        blob("epoch FROM presignature_batches").await,
    );
    let binding = [id, epoch, vec![IDLE_DEPTH as u8, role], peer].concat();
    let pools_key = derive(&master, "twinsign presignatures v1", &witness[32..64]);
    let batch = open(
        derive(&pools_key, "twinsign presignatures of a share v1", &share[..98]),
        &binding,
        &blob("presignatures FROM presignature_batches ORDER BY rowid").await,
    );

    let mut secrets = vec![master.clone(), witness[32..64].into(), share[..32].into()];
    // Each presignature ends with its share of the key.
    secrets.extend(
        batch.chunks(batch.len() / IDLE_DEPTH as usize).map(|half| half[half.len() - 32..].into()),
    );
    for file in ["identity.pem", "tls.key"] {
        secrets.push(
            fs::read_to_string(daemon.dir.join(file)).unwrap().lines().nth(1).unwrap().as_bytes()
                [32..]
                .into(),
        );
    }
    secrets
}

#[tokio::test]
async fn no_secret_is_in_the_most_detailed_log_or_in_the_data_directory() {
    let mut pair = Pair::init();
    (pair.p1.log_level, pair.p2.log_level) = ("trace", "trace");
    let pair = pair.started().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let secrets =
        [secrets_of(&pair.p1, &key, 0).await, secrets_of(&pair.p2, &key, 1).await].concat();
    pair.sign(&key, IDLE_DEPTH as usize).await;
    pair.stub(&pair.p1).batch_sign(pair.approved("key", hashes(1), -5)).await.unwrap_err();

    for daemon in [&pair.p1, &pair.p2] {
        let log = daemon.log();
        assert!(log.contains("TRACE") && log.contains("signing"));
        let data = hex::encode(daemon.copy_data().0.into_values().flatten().collect::<Vec<_>>());
        for secret in &secrets {
            let (start, listed) = (&secret[..8], format!("{:?}", &secret[..8]));
            let escaped = format!("{:?}", bytes::Bytes::copy_from_slice(start));
            let forms = [
                &hex::encode(start),
                &hex::encode_upper(start),
                listed.trim_matches(['[', ']']),
                &escaped[2..escaped.len() - 1],
            ];
            assert!(!forms.iter().any(|form| log.contains(form) || data.contains(form)));
        }
    }
}

#[tokio::test]
async fn a_daemon_cannot_dump_core() {
    let pair = Pair::start().await;
    let limits = fs::read_to_string(format!("/proc/{}/limits", pair.p1.pid())).unwrap();
    let core = limits.lines().find_map(|line| line.strip_prefix("Max core file size")).unwrap();
    assert_eq!(core.split_whitespace().collect::<Vec<_>>(), ["0", "0", "bytes"]);
}
