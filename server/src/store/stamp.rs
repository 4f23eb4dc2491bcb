//! Each commit stamps the database's header with a random number, and with the stamp before it.
//! That shows whether the database, its WAL and the witness are from the same moment.
//!
//! Offsets are those of SQLite's "Database File Format", sections 1.3 and 4.1.

use std::io::{self, Read, Seek, SeekFrom};

const DATABASE_HEADER_LEN: usize = 100;
const WAL_HEADER_LEN: usize = 32;
const FRAME_HEADER_LEN: usize = 24;

#[derive(Clone, Copy, Default)]
pub struct Stamp {
    /// The header's `user_version`.
    pub current: u32,
    /// The header's `application_id`.
    pub previous: u32,
}

impl Stamp {
    /// Whether this is the state that `stamp` names, or the one right after.
    pub fn is_at_or_just_after(self, stamp: u32) -> bool {
        self.current == stamp || self.previous == stamp
    }

    fn in_header(header: &[u8]) -> Self {
        Self { current: number(header, 60), previous: number(header, 68) }
    }
}

/// Whether the WAL starts from the state that the file is in, or passes through it. SQLite lays
/// any WAL over any file, and the result is then a corrupt database.
pub fn wal_fits(database: impl Read, mut wal: impl Read + Seek) -> io::Result<bool> {
    let Some(header) = read::<WAL_HEADER_LEN>(&mut wal)? else { return Ok(true) };
    let in_file = read::<DATABASE_HEADER_LEN>(database)?.map(|header| Stamp::in_header(&header));
    let frame_len = FRAME_HEADER_LEN as u64 + u64::from(number(&header, 8));

    let (mut offset, mut has_commits) = (WAL_HEADER_LEN as u64, false);
    // Frames with other salts are left over from before the last checkpoint.
    while let Some(frame) = read::<{ FRAME_HEADER_LEN + DATABASE_HEADER_LEN }>(&mut wal)?
        && frame[8..16] == header[16..24]
    {
        if number(&frame, 0) == 1 {
            let stamp = Stamp::in_header(&frame[FRAME_HEADER_LEN..]);
            if stamp.is_at_or_just_after(in_file.unwrap_or_default().current) {
                return Ok(true);
            }
            has_commits = true;
        }
        offset += frame_len;
        wal.seek(SeekFrom::Start(offset))?;
    }
    Ok(!has_commits)
}

/// `None` if the input ends first.
fn read<const N: usize>(input: impl Read) -> io::Result<Option<[u8; N]>> {
    let mut bytes = Vec::with_capacity(N);
    input.take(N as u64).read_to_end(&mut bytes)?;
    Ok(bytes.try_into().ok())
}

fn number(bytes: &[u8], offset: usize) -> u32 {
    u32::from_be_bytes(std::array::from_fn(|index| bytes[offset + index]))
}
