use elliptic_curve::PrimeField;
use elliptic_curve::scalar::IsHigh;

use super::CurveId;
use crate::Invalid;
use crate::curve::{parse_scalar, with_curve};

/// An ECDSA signature with a low s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature {
    pub r: [u8; 32],
    pub s: [u8; 32],
    /// Bit 0: the nonce point's y is odd. Bit 1: its x exceeded the group order.
    pub recovery_id: u8,
}

impl Signature {
    /// Reads DER or the compact form. Neither has a recovery id, so this gives every candidate.
    pub fn candidates(bytes: &[u8]) -> Result<[Self; 4], Invalid> {
        use secp256k1::ecdsa::Signature as Parsed;
        let compact = Parsed::from_der(bytes)
            .or_else(|_| Parsed::from_compact(bytes))
            .map_err(|_| Invalid::new("a signature must be DER, or r and s in 64 bytes"))?
            .serialize_compact();
        let half = |start: usize| std::array::from_fn(|index| compact[start + index]);
        Ok([0, 1, 2, 3].map(|recovery_id| Self { r: half(0), s: half(32), recovery_id }))
    }

    /// Other signers leave half of their signatures with a high s, which is just as valid.
    pub fn with_low_s(self, curve: CurveId) -> Self {
        with_curve!(curve, C => match parse_scalar::<C>(&self.s).filter(|s| s.is_high().into()) {
            Some(s) => Self { s: (-s).to_repr().into(), recovery_id: self.recovery_id ^ 1, ..self },
            None => self,
        })
    }

    /// r, then s.
    pub fn compact(&self) -> [u8; 64] {
        let mut bytes = [0; 64];
        bytes[..32].copy_from_slice(&self.r);
        bytes[32..].copy_from_slice(&self.s);
        bytes
    }

    /// The minimal ASN.1 DER form, which is the same for every 256-bit curve.
    pub fn der(&self) -> Vec<u8> {
        const SEQUENCE: u8 = 0x30;
        let body = [der_integer(&self.r), der_integer(&self.s)].concat();
        [&[SEQUENCE, body.len() as u8], &body[..]].concat()
    }
}

fn der_integer(value: &[u8; 32]) -> Vec<u8> {
    const INTEGER: u8 = 0x02;
    let digits = &value[value.iter().position(|&byte| byte != 0).unwrap_or(31)..];
    let sign: &[u8] = if digits[0] >= 0x80 { &[0] } else { &[] };
    [&[INTEGER, (sign.len() + digits.len()) as u8], sign, digits].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn der_agrees_with_libsecp256k1_at_every_length_and_sign() {
        for zeros in 0..32 {
            for first in [0x01, 0x7f, 0x80, 0xfe] {
                let mut r = [0x55; 32];
                r[..zeros].fill(0);
                r[zeros] = first;
                let signature = Signature { r, s: [0x11; 32], recovery_id: 0 };
                let theirs = secp256k1::ecdsa::Signature::from_compact(&signature.compact());
                assert_eq!(signature.der(), theirs.unwrap().serialize_der().to_vec());
            }
        }
    }
}
