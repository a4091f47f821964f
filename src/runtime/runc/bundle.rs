//! A container's directory in the run root, which one launch holds from start to end.

use crate::error::{Context, Result};
use crate::files::{Dir, Lock, tree};
use crate::names::{self, ContainerId};
use crate::report;
use nix::errno::Errno;
use nix::unistd::Pid;
use std::ffi::OsStr;
use std::fs::File;

pub const PID_FILE: &str = "pid";
const RUNTIME_PID_FILE: &str = "runtime-pid";
/// Only the C program has it here, and its launches take no lock.
const FOREIGN_ENTRY: &str = "rootfs";

/// Dropping it removes the directory.
pub struct Bundle<'a> {
    pub run_root: Dir,
    pub dir: Dir,
    name: &'a OsStr,
    _lock: Lock,
}

impl<'a> Bundle<'a> {
    /// Clears what a killed launch has left, once its container has ended too.
    pub fn claim(run_root: Dir, id: &'a ContainerId) -> Result<Self> {
        let name = OsStr::new(&***id);
        let dir = run_root.child_or_make(name, 0o700)?;
        match run_root.lock_child(name, &dir, false)? {
            Some(_lock) if !is_in_use(&dir)? => {
                tree::empty(&run_root, name).map(|()| Self { run_root, dir, name, _lock })
            }
            _ => bail!("{} exists: that container is still running", dir.path.display()),
        }
    }

    /// Call in the child that becomes the runtime, whose share in the lock ends then.
    pub fn record_runtime(&self) -> Result<()> {
        self.dir.create(RUNTIME_PID_FILE, 0o600, std::process::id().to_string().as_bytes()).map(drop)
    }

    /// The host pid of the container's first process, once the runtime has written it.
    pub fn pid(&self) -> Result<Option<Pid>> {
        pid_in(&self.dir, PID_FILE)
    }
}

impl Drop for Bundle<'_> {
    fn drop(&mut self) {
        tree::remove(&self.run_root, self.name).unwrap_or_else(report::warn);
    }
}

fn is_in_use(dir: &Dir) -> Result<bool> {
    let names_the_living = |file| pid_in(dir, file)?.map_or(Ok(false), is_alive);
    Ok(dir.has(FOREIGN_ENTRY)? || names_the_living(RUNTIME_PID_FILE)? || names_the_living(PID_FILE)?)
}

fn pid_in(dir: &Dir, file: &str) -> Result<Option<Pid>> {
    let text = std::fs::read_to_string(dir.path.join(file)).if_exists()?.unwrap_or_default();
    Ok(names::number(text.trim(), 2..=i32::MAX).ok().map(Pid::from_raw))
}

/// Unlike a signal, this tells a zombie from the living.
fn is_alive(pid: Pid) -> Result<bool> {
    let opened = File::open(format!("/proc/{pid}/mounts")).if_exists().unless(Errno::EINVAL)?;
    Ok(opened.flatten().is_some())
}
