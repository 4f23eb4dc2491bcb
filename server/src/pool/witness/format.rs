//! The witness file is a row of 32-byte records, so no write crosses a page and `kill -9` tears
//! none: the magic and the last commit's stamp, then the salt, then a slot for each batch.

pub const RECORD_LEN: usize = 32;
pub const MAGIC: &[u8; 16] = b"twinsign-wit-v1\n";
pub const FIRST_SLOT: u64 = 2;

pub struct Contents<'a> {
    pub stamp: u32,
    pub salt: &'a [u8; 32],
    /// A batch's id and its unspent bits. A slot with none is free.
    pub slots: Vec<([u8; 16], u64)>,
}

/// `None` if the file is new, or was never fully written.
pub fn parse(bytes: &[u8]) -> Option<Contents<'_>> {
    let [header, salt, slots @ ..] = bytes.as_chunks::<RECORD_LEN>().0 else { return None };
    let (magic, stamp) = split(header);
    (magic == *MAGIC).then(|| Contents {
        stamp: stamp as u32,
        salt,
        slots: slots.iter().map(split).collect(),
    })
}

pub fn record(tag: &[u8; 16], number: u64) -> [u8; RECORD_LEN] {
    let mut record = [0; RECORD_LEN];
    record[..16].copy_from_slice(tag);
    record[16..24].copy_from_slice(&number.to_le_bytes());
    record
}

fn split(record: &[u8; RECORD_LEN]) -> ([u8; 16], u64) {
    let number = u64::from_le_bytes(std::array::from_fn(|index| record[16 + index]));
    (std::array::from_fn(|index| record[index]), number)
}
