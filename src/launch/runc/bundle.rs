//! A container's directory in the run root, with the runtime's config and pid file.

use crate::model::error::{Context, Result};
use crate::model::names::{self, ContainerId};
use crate::os::files::{Dir, tree};
use crate::os::processes;
use nix::unistd::Pid;
use std::ffi::OsStr;

pub const PID_FILE: &str = "pid";
const RUNTIME_PID_FILE: &str = "runtime-pid";
/// Only the C program has it here, and its launches take no lock.
const FOREIGN_ENTRY: &str = "rootfs";

pub struct Bundle(pub Dir);

impl Bundle {
    /// A runtime outlives an executor that is killed, and with it the container's lock.
    pub fn refuse_if_in_use(run_root: &Dir, id: &ContainerId) -> Result<()> {
        let Some(bundle) = run_root.child(id).if_exists()?.map(Self) else { return Ok(()) };
        let is_alive = |file| bundle.pid_in(file)?.map_or(Ok(false), processes::is_alive);
        let is_in_use = bundle.0.has(FOREIGN_ENTRY)? || is_alive(RUNTIME_PID_FILE)? || is_alive(PID_FILE)?;
        ensure!(!is_in_use, "{} exists: that container is still running", bundle.0.path.display());
        Ok(())
    }

    /// Clears what a killed launch has left.
    pub fn make(run_root: &Dir, id: &ContainerId) -> Result<Self> {
        Self::remove(run_root, id)?;
        run_root.child_or_make(id, 0o700).map(Self)
    }

    pub fn remove(run_root: &Dir, id: &ContainerId) -> Result<()> {
        tree::remove(run_root, OsStr::new(&***id))
    }

    /// Call in the child that becomes the runtime.
    pub fn record_runtime(&self) -> Result<()> {
        self.0.create(RUNTIME_PID_FILE, 0o600, std::process::id().to_string().as_bytes()).map(drop)
    }

    /// The host pid of the container's first process, once the runtime has written it.
    pub fn pid(&self) -> Result<Option<Pid>> {
        self.pid_in(PID_FILE)
    }

    fn pid_in(&self, file: &str) -> Result<Option<Pid>> {
        let text = std::fs::read_to_string(self.0.path.join(file)).if_exists()?.unwrap_or_default();
        Ok(names::number(text.trim(), 2..=i32::MAX).ok().map(Pid::from_raw))
    }
}
