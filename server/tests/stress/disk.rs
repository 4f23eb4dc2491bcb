//! A small file system of its own for a data directory, so that it can really fill up.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use crate::harness::Daemon;

pub struct Disk(PathBuf);

impl Disk {
    /// `None` without the right to mount.
    pub fn mount(daemon: &Daemon) -> Option<Self> {
        let dir = daemon.dir.join("data");
        fs::create_dir(&dir).unwrap();
        let mounted = Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=256m", "tmpfs"])
            .arg(&dir)
            .output();
        mounted.is_ok_and(|output| output.status.success()).then(|| Self(dir))
    }

    /// Full until the file is dropped.
    pub fn fill(&self) -> File {
        let (filler, mut len) = (tempfile::tempfile_in(&self.0).unwrap(), 0);
        while let free @ 1.. =
            rustix::fs::statvfs(&self.0).map(|disk| disk.f_bavail * disk.f_frsize).unwrap()
        {
            let step = free.min(8 << 20);
            len += rustix::fs::fallocate(&filler, rustix::fs::FallocateFlags::empty(), len, step)
                .map_or(0, |()| step);
        }
        filler
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        Command::new("umount").arg("--lazy").arg(&self.0).status().unwrap();
    }
}
