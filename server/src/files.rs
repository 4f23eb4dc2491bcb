//! Files and folders that only the daemon's user can read, and that survive a power cut.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(0o600);
    options
}

/// Creates the folder if need be, and checks that we can write to it.
pub fn ensure_private_dir(path: &Path) -> Result<()> {
    let prepare = || {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?;
        sync_dir(path.canonicalize()?.parent().unwrap_or(path))
    };
    prepare().with_context(|| {
        let (path, user) = (path.display(), rustix::process::geteuid().as_raw());
        format!("cannot write to {path} as user {user}; `chown -R {user} {path}` would allow it")
    })
}

/// Never replaces a file.
pub fn write_new(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let write = || {
        let mut file = private().create_new(true).open(path)?;
        file.write_all(contents.as_ref())?;
        sync_new(&file, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn sync_dir(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Makes both the contents and the name of a new file durable.
pub fn sync_new(file: &File, path: &Path) -> io::Result<()> {
    file.sync_all()?;
    sync_dir(path.canonicalize()?.parent().unwrap_or(path))
}

/// Makes a new file appear whole or not at all.
pub fn publish(path: &Path, contents: &[u8]) -> io::Result<()> {
    staged(path, contents)?.persist_noclobber(path)?;
    sync_dir(path.parent().unwrap_or(path))
}

/// Leaves either the old contents or the new.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    staged(path, contents)?.persist(path)?;
    sync_dir(path.parent().unwrap_or(path))
}

fn staged(path: &Path, contents: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(contents)?;
    file.as_file().sync_all().map(|()| file)
}
