//! The record of which presignatures are unspent, kept where no backup reaches.
//!
//! A database can be copied back, so nothing in it can say that a presignature is fresh. The
//! witness is a file on a memory-backed file system: it outlives a crash of the daemon, and is
//! gone after a reboot. It lists what may still be used, and holds the salt of the key that
//! seals the pools. Without it they are unreadable.

mod format;

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use rand::RngExt;
use twinsign_core::Secret;

use self::format::{FIRST_SLOT, MAGIC, RECORD_LEN};
use crate::compute::rng;
use crate::store::BatchId;
use twinsign_client::files;

pub struct Witness {
    /// `None` if the daemon's own memory is the witness.
    file: Option<File>,
    slots: Mutex<Slots>,
}

struct Slots {
    free: Vec<u64>,
    end: u64,
}

/// What the witness held at start.
pub struct Testimony {
    pub salt: Secret<[u8; 32]>,
    pub stamp: u32,
    pub batches: HashMap<BatchId, Entry>,
}

/// The witness's word on one batch. Only [`Witness::spend`] changes it.
pub struct Entry {
    slot: u64,
    unspent: u64,
}

impl Entry {
    /// Bit i is set while presignature i may be used.
    pub fn unspent(&self) -> u64 {
        self.unspent
    }
}

impl Witness {
    pub fn in_process() -> Self {
        Self::with(None)
    }

    fn with(file: Option<File>) -> Self {
        Self { file, slots: Mutex::new(Slots { free: Vec::new(), end: FIRST_SLOT }) }
    }

    pub fn check_dir(witness_dir: &Path) -> Result<()> {
        ensure!(
            is_memory_backed(witness_dir).with_context(|| witness_dir.display().to_string())?,
            "witness_dir must be on a memory-backed file system such as /dev/shm, or a restored \
             disk could bring spent presignatures back"
        );
        Ok(())
    }

    /// Opens and locks the witness of one data directory.
    pub fn open(witness_dir: &Path, data_dir: &Path) -> Result<Self> {
        let name = blake3::hash(data_dir.canonicalize()?.as_os_str().as_encoded_bytes()).to_hex();
        let path = witness_dir.join(format!("twinsign-{}.witness", &name[..32]));
        let open = || {
            Self::check_dir(witness_dir)?;
            let no_links = rustix::fs::OFlags::NOFOLLOW.bits().cast_signed();
            let file = files::private().create(true).custom_flags(no_links).open(&path)?;
            let metadata = file.metadata()?;
            ensure!(
                metadata.uid() == rustix::process::geteuid().as_raw()
                    && metadata.mode() & 0o077 == 0,
                "another user owns it or can open it; delete it, which only drops the pools"
            );
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    bail!("another twinsignd uses this data directory")
                }
                locked => locked?,
            }
            Ok(Self::with(Some(file)))
        };
        open().with_context(|| format!("cannot use the witness {}", path.display()))
    }

    /// `None` if the witness is new, or was never fully written.
    pub fn read(&self) -> io::Result<Option<Testimony>> {
        let Some(mut file) = self.file.as_ref() else { return Ok(None) };
        let mut bytes = Secret::new(Vec::new());
        file.read_to_end(&mut bytes)?;
        let Some(contents) = format::parse(&bytes) else { return Ok(None) };
        let mut slots = self.slots.lock();
        let mut batches = HashMap::new();
        for (slot, (id, unspent)) in (FIRST_SLOT..).zip(contents.slots) {
            slots.end = slot + 1;
            if unspent == 0 {
                slots.free.push(slot);
            } else {
                batches.insert(id, Entry { slot, unspent });
            }
        }
        Ok(Some(Testimony { salt: Secret::new(*contents.salt), stamp: contents.stamp, batches }))
    }

    /// Forgets every batch, and replaces the salt.
    pub fn reset(&self, stamp: u32) -> io::Result<Testimony> {
        let salt = Secret::new(rng().random::<[u8; 32]>());
        *self.slots.lock() = Slots { free: Vec::new(), end: FIRST_SLOT };
        if let Some(file) = &self.file {
            file.set_len(0)?;
            file.write_all_at(&*salt, RECORD_LEN as u64)?;
        }
        // Last, because the magic is what makes the file count.
        self.note_stamp(stamp)?;
        Ok(Testimony { salt, stamp, batches: HashMap::new() })
    }

    pub fn note_stamp(&self, stamp: u32) -> io::Result<()> {
        self.write(0, MAGIC, stamp.into())
    }

    pub fn add(&self, id: &BatchId, unspent: u64) -> io::Result<Entry> {
        let mut slots = self.slots.lock();
        let slot = slots.free.last().copied().unwrap_or(slots.end);
        self.write(slot, id, unspent)?;
        if slots.free.pop().is_none() {
            slots.end += 1;
        }
        Ok(Entry { slot, unspent })
    }

    /// Records `members` as spent. If that fails they are still withheld from this process.
    pub fn spend(&self, id: &BatchId, entry: &mut Entry, members: u64) -> io::Result<()> {
        if entry.unspent & members == 0 {
            return Ok(());
        }
        entry.unspent &= !members;
        self.write(entry.slot, id, entry.unspent)?;
        if entry.unspent == 0 {
            self.slots.lock().free.push(entry.slot);
        }
        Ok(())
    }

    fn write(&self, slot: u64, tag: &[u8; 16], number: u64) -> io::Result<()> {
        let record = format::record(tag, number);
        self.file
            .as_ref()
            .map_or(Ok(()), |file| file.write_all_at(&record, slot * RECORD_LEN as u64))
    }
}

fn is_memory_backed(dir: &Path) -> io::Result<bool> {
    const TMPFS: u64 = 0x0102_1994;
    const RAMFS: u64 = 0x8584_58f6;
    Ok(matches!(rustix::fs::statfs(dir)?.f_type as u64, TMPFS | RAMFS))
}
