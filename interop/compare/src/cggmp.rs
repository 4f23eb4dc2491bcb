//! On GMP, with its CRT and multiexponentiation tables, and no reliable broadcast, which two
//! parties do not need. Its messages are never serialised.

use std::time::Instant;

use cggmp24::security_level::SecurityLevel128;
use cggmp24::supported_curves::Secp256k1;
use cggmp24::{DataToSign, ExecutionId, PartialSignature, trusted_dealer};
use rand_for_cggmp::thread_rng;
use sha2::Sha256;

use crate::driver::Result;
use crate::{Contender, Timing, verify};

pub fn new() -> Result<Contender> {
    // The dealer leaves each party the CRT form of its own parameters.
    let dealer = trusted_dealer::builder::<Secp256k1, SecurityLevel128>(2).enable_multiexp(true);
    let shares = dealer.generate_shares(&mut thread_rng())?;
    Ok(Box::new(move || {
        let (id, message, start) =
            (rand::random::<[u8; 32]>(), rand::random::<[u8; 32]>(), Instant::now());
        let presign = |own, party, share| {
            let signing = cggmp24::signing(ExecutionId::new(&id), own, &[0, 1], share)
                .enforce_reliable_broadcast(false);
            async move { signing.generate_presignature(&mut thread_rng(), party).await }
        };
        let halves = round_based::sim::run_with_setup(&shares, presign)?.into_iter();
        let (presignatures, public): (Vec<_>, Vec<_>) =
            halves.collect::<std::result::Result<_, _>>()?;
        let (offline, start) = (start.elapsed(), Instant::now());

        let digest = DataToSign::digest::<Sha256>(&message);
        let partials: Vec<_> =
            presignatures.into_iter().map(|own| own.issue_partial_signature(digest)).collect();
        let signature =
            PartialSignature::combine(&partials, &public[0], digest).ok_or("no signature")?;
        let (online, mut compact) = (start.elapsed(), [0; 64]);
        signature.normalize_s().write_to_slice(&mut compact);
        verify(&shares[0].shared_public_key.to_bytes(true), &message, &compact)?;
        Ok(Timing { offline: offline.as_secs_f64() * 1e6, online: online.as_secs_f64() * 1e6 })
    }))
}
