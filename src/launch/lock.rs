//! One file for each container in `/run/container-executor`, which says who is in charge of it.
//!
//! The file carries two locks, both of which end with their holder:
//!
//! - `flock` is held by whoever looks after the container's cgroups: its launch, and then its sweeper.
//!   A file on which nobody holds it was left by an executor that was killed.
//! - An `fcntl` lock is held by a launch alone, and is taken first. It refuses a second launch,
//!   and tells the sweeper of an earlier one to hand the cgroups over.

use super::record::Record;
use crate::model::error::{Context, Result};
use crate::model::names::Component;
use crate::os::files::Dir;
use crate::os::report;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use std::fs::{File, TryLockError};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

pub const STATE_DIR: &str = "/run/container-executor";

pub struct ContainerLock {
    pub name: Component,
    pub file: File,
}

pub(super) fn whole_file(kind: libc::c_int) -> libc::flock {
    libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 }
}

fn state_dir() -> Result<Dir> {
    let dir = Dir::open("/run".as_ref())?.child_or_make(STATE_DIR.trim_prefix("/run/"), 0o700)?;
    let stat = dir.stat()?;
    ensure!(stat.st_uid == 0 && stat.st_mode & 0o077 == 0, "{STATE_DIR} must be open to root alone");
    Ok(dir)
}

impl ContainerLock {
    /// `None` if `/run` is read-only or full. That must not stop a job, which then runs without a sweeper.
    pub fn acquire(name: &Component) -> Result<Option<Self>> {
        loop {
            let file = match state_dir()
                .and_then(|dir| dir.open_file(name, OFlag::O_RDWR | OFlag::O_CREAT, 0o600))
            {
                Err(error) if error.is(Errno::EROFS) || error.is(Errno::ENOSPC) => {
                    report::warn(format_args!(
                        "what the container leaves running will not be ended: {error}"
                    ));
                    return Ok(None);
                }
                opened => opened?,
            };
            let taken = fcntl(&file, FcntlArg::F_OFD_SETLK(&whole_file(libc::F_WRLCK))).unless(Errno::EAGAIN);
            ensure!(taken.context(|| format!("cannot lock {name}"))?.is_some(), "{name} is still running");
            file.lock().context(|| format!("cannot lock {name}"))?;
            let lock = Self { name: name.clone(), file };
            if !lock.was_removed()? {
                return Ok(Some(lock));
            }
        }
    }

    /// Takes charge of the containers, other than `own`, that nobody looks after.
    pub fn abandoned(own: &Component) -> Result<impl Iterator<Item = Result<Self>>> {
        let dir = state_dir()?;
        let names =
            dir.entries()?.into_iter().filter_map(|entry| Component::parse(entry.name.to_str()?).ok());
        let take = move |name: Component| {
            let Some(file) = dir.open_file(&name, OFlag::O_RDWR, 0).if_exists()? else { return Ok(None) };
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(cause)) => {
                    return Err(cause).context(|| format!("cannot lock {name}"));
                }
            }
            let lock = Self { name, file };
            Ok((!lock.was_removed()? && !lock.is_wanted()?).then_some(lock))
        };
        Ok(names.filter(move |name| name != own).filter_map(move |name| take(name).transpose()))
    }

    fn was_removed(&self) -> Result<bool> {
        Ok(self.file.metadata().context(|| format!("cannot examine the lock of {}", self.name))?.nlink() == 0)
    }

    /// From now on, another launch of this container waits for us instead of being refused.
    pub fn allow_relaunch(&self) -> Result<()> {
        let released = fcntl(&self.file, FcntlArg::F_OFD_SETLK(&whole_file(libc::F_UNLCK)));
        released.map(drop).context(|| format!("cannot unlock {}", self.name))
    }

    /// Whether a launch is waiting to take over.
    pub fn is_wanted(&self) -> Result<bool> {
        let mut found = whole_file(libc::F_WRLCK);
        fcntl(&self.file, FcntlArg::F_OFD_GETLK(&mut found)).context(|| "cannot test a lock")?;
        Ok(found.l_type != libc::F_UNLCK as libc::c_short)
    }

    pub fn write_record(&self, record: &Record) -> Result<()> {
        let bytes = record.encode()?;
        self.file.write_all_at(&bytes, 0).context(|| format!("cannot write {STATE_DIR}/{}", self.name))
    }

    /// `None` if the container is not running. This needs no lock.
    pub fn read_record(name: &Component) -> Result<Option<Record>> {
        let bytes = std::fs::read(Path::new(STATE_DIR).join(name)).if_exists();
        Ok(bytes
            .context(|| format!("cannot read {STATE_DIR}/{name}"))?
            .and_then(|bytes| Record::decode(&bytes)))
    }

    /// Call when nothing is left of the container.
    pub fn remove(&self) -> Result<()> {
        let removed = std::fs::remove_file(Path::new(STATE_DIR).join(&self.name));
        removed.context(|| format!("cannot remove {STATE_DIR}/{}", self.name))
    }
}
