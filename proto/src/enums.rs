use twinsign_core::Invalid;
use twinsign_core::api::HashFunction;
use twinsign_core::key::{CurveId, KeyKind, KeyState, MtaId, Origin};

use crate::v1;

/// An enum of the core as protobuf's number for it.
pub(crate) trait Numbered: Sized {
    fn number(self) -> i32;

    /// An unknown number is an error: treating it as the default would sign something else.
    fn from_number(number: i32) -> Result<Self, Invalid>;
}

/// The first variant is what `UNSPECIFIED` means.
macro_rules! numbered {
    ($core:ident, $proto:ident, $default:ident $(, $variant:ident)*) => {
        impl Numbered for $core {
            fn number(self) -> i32 {
                match self {
                    Self::$default => v1::$proto::$default.into(),
                    $(Self::$variant => v1::$proto::$variant.into(),)*
                }
            }

            fn from_number(number: i32) -> Result<Self, Invalid> {
                match v1::$proto::try_from(number) {
                    Ok(v1::$proto::Unspecified | v1::$proto::$default) => Ok(Self::$default),
                    $(Ok(v1::$proto::$variant) => Ok(Self::$variant),)*
                    Err(_) => Err(Invalid::new(format!(
                        "{number} is no {} that this version knows",
                        stringify!($proto)
                    ))),
                }
            }
        }
    };
}

numbered!(CurveId, Curve, Secp256k1, P256);
numbered!(KeyKind, KeyKind, Hashes, Messages);
numbered!(MtaId, Mta, Ot, Paillier, PaillierEc, Cl);
numbered!(Origin, Origin, Generated, Imported);
numbered!(KeyState, KeyState, Enabled, Disabled, PendingDeletion, Deleted);
numbered!(HashFunction, HashFunction, Sha256, Sha256d, Keccak256);
