//! Packed bytes. Every field has a length that both sides know, so there are no tags, and
//! reading a value validates it.

use crypto_bigint::Uint;
use zeroize::Zeroize;

use super::{Abort, Check};
use crate::Secret;

pub(crate) trait Wire: Sized + Send + 'static {
    fn write(&self, out: &mut Writer);
    fn read(input: &mut Reader) -> Result<Self, Malformed>;
}

/// Names the field that could not be read.
pub(crate) struct Malformed(&'static str);

/// A message for the peer.
pub struct Packed {
    bytes: Vec<u8>,
    /// Where each field lies, from which the tests generate their cheats.
    #[cfg(test)]
    pub(crate) fields: Vec<(Vec<&'static str>, std::ops::Range<usize>)>,
}

impl Packed {
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

pub(crate) fn pack(value: &impl Wire) -> Packed {
    pack_with(|writer| value.write(writer))
}

pub(crate) fn pack_with(write: impl FnOnce(&mut Writer)) -> Packed {
    // Room for a share or a presignature, so that no copy is left behind by growth.
    let mut writer = Writer::with_capacity(512);
    write(&mut writer);
    writer.packed
}

pub(crate) fn pack_secret(value: &impl Wire) -> Secret<Vec<u8>> {
    Secret::new(pack(value).bytes)
}

/// `header`, then a value of up to a few kilobytes.
pub(crate) fn pack_large_secret(header: &[u8], value: &impl Wire) -> Secret<Vec<u8>> {
    let mut writer = Writer::with_capacity(4096);
    writer.bytes(header);
    value.write(&mut writer);
    Secret::new(writer.packed.bytes)
}

/// Reads the peer's message, in which every list has `count` entries.
pub(crate) fn unpack<T: Wire>(bytes: &[u8], count: usize) -> Result<T, Check> {
    let mut reader = Reader { rest: bytes, count, field: "message" };
    let value = T::read(&mut reader).map_err(|Malformed(field)| Check::Malformed(field))?;
    if !reader.rest.is_empty() {
        return Err(Check::Malformed("trailing bytes"));
    }
    Ok(value)
}

/// Reads what this party stored itself, so a fault is not the peer's.
pub(crate) fn unpack_own<T: Wire>(what: &'static str, bytes: &[u8]) -> Result<T, Abort> {
    unpack(bytes, 0).map_err(|_| Abort::OwnFault(what))
}

pub(crate) struct Writer {
    packed: Packed,
    #[cfg(test)]
    path: Vec<&'static str>,
}

impl Writer {
    fn with_capacity(capacity: usize) -> Self {
        Self {
            packed: Packed {
                bytes: Vec::with_capacity(capacity),
                #[cfg(test)]
                fields: Vec::new(),
            },
            #[cfg(test)]
            path: Vec::new(),
        }
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        #[cfg(test)]
        {
            let start = self.packed.bytes.len();
            self.packed.fields.push((self.path.clone(), start..start + bytes.len()));
        }
        self.packed.bytes.extend_from_slice(bytes);
    }

    pub fn field(&mut self, _name: &'static str, value: &impl Wire) {
        #[cfg(test)]
        self.path.push(_name);
        value.write(self);
        #[cfg(test)]
        self.path.pop();
    }
}

pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    count: usize,
    field: &'static str,
}

impl<'a> Reader<'a> {
    /// The size of the batch that this message is for.
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn bytes(&mut self, len: usize) -> Result<&'a [u8], Malformed> {
        self.rest.split_off(..len).ok_or(self.malformed())
    }

    pub fn field<T: Wire>(&mut self, name: &'static str) -> Result<T, Malformed> {
        self.field = name;
        T::read(self)
    }

    pub fn list<T: Wire>(&mut self, len: usize) -> Result<Vec<T>, Malformed> {
        (0..len).map(|_| T::read(self)).collect()
    }

    pub fn malformed(&self) -> Malformed {
        Malformed(self.field)
    }
}

impl<const N: usize> Wire for [u8; N] {
    fn write(&self, out: &mut Writer) {
        out.bytes(self);
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        input.bytes(N)?.try_into().map_err(|_| input.malformed())
    }
}

/// Big-endian, at its full width.
impl<const L: usize> Wire for Uint<L> {
    fn write(&self, out: &mut Writer) {
        out.bytes(&self.to_be_bytes());
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        input.bytes(Self::BYTES).map(Self::from_be_slice)
    }
}

/// One entry for each presignature of the batch.
impl<T: Wire> Wire for Vec<T> {
    fn write(&self, out: &mut Writer) {
        self.iter().for_each(|entry| entry.write(out));
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        input.list(input.count())
    }
}

/// Exactly `N` entries, whatever the batch.
pub(crate) struct Exactly<T, const N: usize>(pub Vec<T>);

impl<T: Wire, const N: usize> Wire for Exactly<T, N> {
    fn write(&self, out: &mut Writer) {
        self.0.write(out);
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        input.list(N).map(Self)
    }
}

impl<T: Wire + Zeroize> Wire for Secret<T> {
    fn write(&self, out: &mut Writer) {
        T::write(self, out);
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        T::read(input).map(Self::new)
    }
}

/// Packs a struct as its fields, in the order given.
macro_rules! impl_wire {
    ($name:ident $(<$C:ident $(, $M:ident)?>)? { $($field:ident),+ }) => {
        impl $(<$C: $crate::curve::Curve $(, $M: $crate::protocol::mta::Mta<$C>)?>)?
            $crate::protocol::Wire for $name $(<$C $(, $M)?>)?
        {
            fn write(&self, out: &mut $crate::protocol::Writer) {
                $(out.field(stringify!($field), &self.$field);)+
            }

            fn read(
                input: &mut $crate::protocol::Reader,
            ) -> Result<Self, $crate::protocol::Malformed> {
                Ok(Self { $($field: input.field(stringify!($field))?),+ })
            }
        }
    };
}
pub(crate) use impl_wire;

/// Packs a curve's scalars, which must be in range, and its points, which must be on the curve
/// and cannot be the identity.
macro_rules! impl_wire_for_curve {
    ($curve:ty, $scalar:ty, $affine:ty) => {
        const _: () = {
            use $crate::curve::{coordinates, from_coordinates, parse_scalar};
            use $crate::protocol::{Malformed, Reader, Wire, Writer};

            impl Wire for $scalar {
                fn write(&self, out: &mut Writer) {
                    out.bytes(&elliptic_curve::PrimeField::to_repr(self));
                }

                fn read(input: &mut Reader) -> Result<Self, Malformed> {
                    parse_scalar::<$curve>(&Wire::read(input)?).ok_or(input.malformed())
                }
            }

            impl Wire for $affine {
                fn write(&self, out: &mut Writer) {
                    out.bytes(coordinates::<$curve>(self).as_flattened());
                }

                fn read(input: &mut Reader) -> Result<Self, Malformed> {
                    let xy = [Wire::read(input)?, Wire::read(input)?];
                    from_coordinates::<$curve>(xy).ok_or(input.malformed())
                }
            }
        };
    };
}
pub(crate) use impl_wire_for_curve;

/// Two messages that travel as one.
impl<A: Wire, B: Wire> Wire for (A, B) {
    fn write(&self, out: &mut Writer) {
        self.0.write(out);
        self.1.write(out);
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        Ok((A::read(input)?, B::read(input)?))
    }
}

/// The empty message.
impl Wire for () {
    fn write(&self, _: &mut Writer) {}

    fn read(_: &mut Reader) -> Result<Self, Malformed> {
        Ok(())
    }
}
