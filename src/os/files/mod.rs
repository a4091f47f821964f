//! Files and directories, held by descriptor so that what was checked is what is used.

mod dir;
pub mod tree;
pub mod walk;

pub use dir::{Dir, Entry};

use crate::model::error::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag};
use nix::sys::stat::{FileStat, Mode, SFlag, fstat};
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};

pub fn kind(stat: &FileStat) -> SFlag {
    SFlag::from_bits_truncate(stat.st_mode & libc::S_IFMT)
}

pub fn is_same_file(one: &FileStat, other: &FileStat) -> bool {
    (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino)
}

pub fn is_writable_by_others(stat: &FileStat) -> bool {
    stat.st_mode & 0o022 != 0
}

/// Unlike a comparison of device numbers, this also finds bind mounts.
pub fn is_mount_point(parent: impl AsFd, child: impl AsFd) -> nix::Result<bool> {
    // Renaming `.` always fails, and with EXDEV exactly when the mounts differ.
    match nix::fcntl::renameat(parent, ".", child, ".") {
        Err(Errno::EXDEV) => Ok(true),
        Err(Errno::EBUSY) | Ok(()) => Ok(false),
        Err(errno) => Err(errno),
    }
}

/// A path to the very file that `fd` holds, for calls that take no descriptor.
pub fn descriptor_path(fd: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd()).into()
}

/// Never waits for a FIFO or takes a terminal.
fn open_regular_at(dir: impl AsFd, name: &Path, flags: OFlag, mode: u32) -> Result<(File, FileStat)> {
    let flags = flags | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    let file = nix::fcntl::openat(dir, name, flags, Mode::from_bits_truncate(mode))?;
    let stat = fstat(&file)?;
    ensure!(kind(&stat) == SFlag::S_IFREG, "it is not a regular file");
    Ok((file.into(), stat))
}

pub fn open_regular(path: &Path, flags: OFlag) -> Result<(File, FileStat)> {
    open_regular_at(AT_FDCWD, path, flags, 0).context(|| format!("cannot open {}", path.display()))
}

pub fn read_at_most(file: &File, stat: &FileStat, limit: usize, path: &Path) -> Result<Vec<u8>> {
    let too_large = || error!("{} is larger than the limit of {} MiB", path.display(), limit >> 20);
    let size = usize::try_from(stat.st_size).ok().filter(|&size| size <= limit).ok_or_else(too_large)?;
    let mut bytes = Vec::with_capacity(size + 1);
    file.take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .context(|| format!("cannot read {}", path.display()))?;
    if bytes.len() > limit { Err(too_large()) } else { Ok(bytes) }
}
