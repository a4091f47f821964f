//! A container's directory in the run root, which one launch holds from start to end.

use crate::error::{Context, Result};
use crate::files::{Dir, tree};
use crate::names::{self, ContainerId};
use crate::report;
use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};
use nix::unistd::Pid;
use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};

pub const PID_FILE: &str = "pid";
/// Only the C program has it here, and its launches take no lock.
const FOREIGN_ENTRY: &str = "rootfs";

/// Dropping it removes the directory.
pub struct Bundle<'a> {
    pub run_root: Dir,
    pub dir: Dir,
    name: &'a OsStr,
    _lock: Flock<OwnedFd>,
}

impl<'a> Bundle<'a> {
    /// Clears what a killed launch has left, once its container has ended too.
    pub fn claim(run_root: Dir, id: &'a ContainerId) -> Result<Self> {
        let name = OsStr::new(&***id);
        let (dir, _) = run_root.child_or_make(name, 0o700)?;
        let lock = Flock::lock(dir.as_fd().try_clone_to_owned()?, FlockArg::LockExclusiveNonblock);
        let lock = lock.map_err(|(_, errno)| errno).unless(Errno::EWOULDBLOCK);
        match lock.context(|| format!("cannot lock {}", dir.path.display()))? {
            Some(_lock) if !dir.has(FOREIGN_ENTRY)? && !pid_in(&dir)?.map_or(Ok(false), is_alive)? => {
                tree::empty(&run_root, name).map(|()| Self { run_root, dir, name, _lock })
            }
            _ => bail!("{} exists: that container is still running", dir.path.display()),
        }
    }

    /// The host pid of the container's first process, once the runtime has written it.
    pub fn pid(&self) -> Result<Option<Pid>> {
        pid_in(&self.dir)
    }
}

impl Drop for Bundle<'_> {
    fn drop(&mut self) {
        tree::remove(&self.run_root, self.name).unwrap_or_else(report::warn);
    }
}

fn pid_in(dir: &Dir) -> Result<Option<Pid>> {
    let text = std::fs::read_to_string(dir.path.join(PID_FILE)).if_exists()?.unwrap_or_default();
    Ok(names::number(text.trim(), 2..=i32::MAX).ok().map(Pid::from_raw))
}

/// Unlike a signal, this tells a zombie from the living.
fn is_alive(pid: Pid) -> Result<bool> {
    let opened = File::open(format!("/proc/{pid}/mounts")).if_exists().unless(Errno::EINVAL)?;
    Ok(opened.flatten().is_some())
}
