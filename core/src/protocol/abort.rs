/// Why a run ended without a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Abort {
    /// The parties disagree on what they are running. Honest parties can, so it freezes nobody.
    #[error("the parties disagree on the identities, key or parameters of this run")]
    OutOfStep,
    /// This party's own stored data or arguments cannot be used.
    #[error("this party's own {0} cannot be used")]
    OwnFault(&'static str),
    /// The peer sent what no honest party sends. Each try can teach it one secret bit, so the
    /// caller must freeze it, and must not tell it which check failed.
    #[error("the peer failed a check: {0}")]
    Cheat(#[from] Check),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Check {
    #[error("field `{0}` is malformed")]
    Malformed(&'static str),
    #[error("an opening does not match its commitment")]
    Commitment,
    #[error("a proof of knowledge does not verify")]
    Proof,
    #[error("a dealt share is not on its dealer's line")]
    Share,
    #[error("the two survivors' parts do not add up to the share, so one of them is at fault")]
    Parts,
    #[error("the OT extension is inconsistent")]
    OtExtension,
    #[error("the Pedersen parameters are not proven to hide")]
    Pedersen,
    #[error("the Paillier modulus is not proven to be a Blum integer")]
    BlumModulus,
    #[error("the Paillier modulus is not proven to be free of small factors")]
    Factors,
    #[error("the proof for an encrypted input does not verify")]
    Encryption,
    #[error("the proof for an encrypted product does not verify")]
    Affine,
    #[error("the multiplication is inconsistent")]
    Multiplication,
    #[error("the re-sharing of the key is inconsistent")]
    Resharing,
    #[error("a joint key, nonce or point is zero")]
    Degenerate,
    #[error("the signature does not verify")]
    Signature,
    #[error("the signature on an epoch does not verify")]
    EpochSignature,
}

impl Check {
    pub(crate) fn unless(self, passed: bool) -> Result<(), Self> {
        if passed { Ok(()) } else { Err(self) }
    }
}
