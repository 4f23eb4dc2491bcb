//! Its messages are never serialised, and only one party assembles the signature.

use std::time::Instant;

use dkls23_secp256k1::Party;
use dkls23_secp256k1::protocols::re_key::re_key;
use dkls23_secp256k1::protocols::sign_session::SignSession;
use dkls23_secp256k1::protocols::signing::SignData;
use dkls23_secp256k1::protocols::{Abort, Parameters};
use k256::ecdsa::SigningKey;
use sha2::{Digest, Sha256};

use crate::driver::Result;
use crate::{Contender, Timing, verify};

const SIGNATURES: u32 = 16;

pub fn new() -> Result<Contender> {
    let key = SigningKey::from_slice(&rand::random::<[u8; 32]>())?;
    let parameters = Parameters { threshold: 2, share_count: 2 };
    let (parties, _) = re_key(
        &parameters,
        &rand::random::<[u8; 32]>(),
        key.as_nonzero_scalar().as_ref(),
        None,
        |_| String::new(),
    );
    Ok(Box::new(move || {
        let mut seconds = 0.0;
        for _ in 0..SIGNATURES {
            let (message, start) = (rand::random::<[u8; 32]>(), Instant::now());
            let signature = sign(&parties, Sha256::digest(message).into())
                .map_err(|abort| format!("{abort:?}"))?;
            seconds += start.elapsed().as_secs_f64();
            verify(&key.verifying_key().to_sec1_bytes(), &message, &signature)?;
        }
        // It takes the hash in its first round.
        Ok(Timing { offline: 0.0, online: seconds * 1e6 / f64::from(SIGNATURES) })
    }))
}

fn sign(parties: &[Party], message_hash: [u8; 32]) -> std::result::Result<Vec<u8>, Abort> {
    let id: [u8; 32] = rand::random();
    let start = |own: usize| {
        let counterparties = vec![parties[1 - own].party_index];
        SignSession::new(
            &parties[own],
            SignData { sign_id: id.into(), counterparties, message_hash },
        )
    };
    let ((mut a, from_a), (mut b, from_b)) = (start(0)?, start(1)?);
    let (from_a, from_b) = (a.phase2(&from_b)?, b.phase2(&from_a)?);
    let shares = [a.phase3(&from_b)?, b.phase3(&from_a)?];
    a.phase4(&shares, true).map(|signature| [signature.r, signature.s].concat())
}
