//! The gRPC API of twinsign, and the one place where its messages become validated types.

mod changes;
mod enums;
mod keys;
mod signing;

pub use changes::KeyChange;
use twinsign_core::Invalid;

/// The generated code of package `twinsign.v1`.
pub mod v1 {
    tonic::include_proto!("twinsign.v1");
}

/// For gRPC reflection.
pub const FILE_DESCRIPTOR_SET: &[u8] = tonic::include_file_descriptor_set!("descriptor");

/// Converts each element, and says which one is at fault.
pub fn convert_all<A, B: TryFrom<A, Error = Invalid>>(
    field: &str,
    list: Vec<A>,
) -> Result<Vec<B>, Invalid> {
    let convert = |(index, each)| {
        B::try_from(each).map_err(|cause| cause.within(format_args!("{field}[{index}]")))
    };
    list.into_iter().enumerate().map(convert).collect()
}

pub fn required<T>(field: &str, value: Option<T>) -> Result<T, Invalid> {
    value.ok_or_else(|| Invalid::new(format!("`{field}` is missing")))
}

fn not_negative(field: &str, value: i64) -> Result<u64, Invalid> {
    value.try_into().map_err(|_| Invalid::new(format!("`{field}` is negative")))
}
