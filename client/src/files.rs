//! Files and folders that only their owner can read, and that survive a power cut.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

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
    prepare().with_context(|| cannot_write_to(path))
}

/// Whether [`ensure_private_dir`] would succeed.
pub fn check_writable(path: &Path) -> Result<()> {
    let resolved = resolve(path)?;
    let existing = resolved.ancestors().find(|each| each.exists()).unwrap_or(&resolved);
    // The dot makes a file fail.
    rustix::fs::access(existing.join("."), rustix::fs::Access::WRITE_OK)
        .with_context(|| cannot_write_to(existing))
}

fn cannot_write_to(path: &Path) -> String {
    let (path, user) = (path.display(), rustix::process::geteuid().as_raw());
    format!("cannot write to {path} as user {user}; `chown -R {user} {path}` would allow it")
}

/// Follows the links in as much of the path as exists.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let real = |base: &Path| Some(base.canonicalize().ok()?.join(path.strip_prefix(base).ok()?));
    Ok(path.ancestors().find_map(real).unwrap_or_else(|| path.clone()).components().collect())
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

/// Replaces a file, or the one that it links to, and gives it the owner and mode of `like`. So what
/// root changes stays readable for the daemon.
pub fn rewrite(path: &Path, contents: &str, like: &Path) -> Result<()> {
    let write = || {
        let path = resolve(path)?;
        let (file, like) = (staged(&path, contents.as_bytes())?, like.metadata()?);
        fchown(&file, Some(like.uid()), Some(like.gid()))?;
        file.as_file().set_permissions(like.permissions())?;
        file.persist(&path)?.sync_all()?;
        sync_dir(path.parent().unwrap_or(&path))
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn staged(path: &Path, contents: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(contents)?;
    file.as_file().sync_all().map(|()| file)
}

pub fn is_stdin(file: &Path) -> bool {
    file == Path::new("-")
}

/// For a file that a user names.
pub fn open(file: &Path) -> Result<Box<dyn Read + Send>> {
    if is_stdin(file) {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(file).with_context(|| format!("cannot open {}", file.display()))?))
}

/// Shows whether any of some files has been written or replaced since. Take it before reading them.
#[derive(Clone, Debug, Default)]
pub struct Snapshot(Vec<(PathBuf, Option<Version>)>);

/// The inode, the length, and the time of the last change.
type Version = (u64, u64, i64, i64);

impl Snapshot {
    pub fn with(mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        self.0.extend(paths.into_iter().map(|path| (path.as_ref().into(), version(path.as_ref()))));
        self
    }

    pub fn is_current(&self) -> bool {
        self.0.iter().all(|(path, seen)| version(path) == *seen)
    }
}

fn version(path: &Path) -> Option<Version> {
    fs::metadata(path).ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}
