//! A user's and an application's directories on the NodeManager's disks.
//!
//! Root makes only the user's top directory on each disk, in a parent that the NodeManager owns.
//! All below it is the user's to swap at any moment, and is therefore made as the user.

use super::job::Placement;
use crate::error::{Context, Error, Exit, Result};
use crate::files::{self, Dir};
use crate::identity::{Caller, Credentials};
use crate::names::{AbsolutePath, Component};
use crate::report;
use std::path::Path;

/// The NodeManager's group may list it. The setgid bit passes that group on to all below.
pub const LISTABLE: u32 = 0o750;
const SETGID: u32 = 0o2000;
pub const SEARCHABLE: u32 = 0o710;

/// `usercache/<owner>` in each local directory, which root has handed to the user, or why it could not.
pub struct UserDirs(pub Vec<Result<Dir>>);

/// A directory that is in place. Of those on all the disks, few are ever opened.
pub struct Provided<'a> {
    parent: Dir,
    name: &'a Component,
}

impl Provided<'_> {
    pub fn open(&self) -> Result<Dir> {
        self.parent.hold_child(self.name)
    }
}

fn owned_by_caller(dir: Dir, caller: &Caller) -> Result<Dir> {
    let stat = dir.stat()?;
    let (path, owner) = (dir.path.display(), stat.st_uid);
    ensure!(
        owner == caller.uid.as_raw(),
        "{path} is owned by uid {owner}, not by the NodeManager ({})",
        caller.uid
    );
    Ok(dir)
}

/// Repeatable, so that simultaneous first launches of one user do not get in each other's way.
fn claim(parent: Dir, name: &Component, user: &Credentials, caller: &Caller) -> Result<Dir> {
    let parent = owned_by_caller(parent, caller)?;
    let dir = parent.child_or_make(name, LISTABLE)?;
    let stat = dir.stat()?;
    if (stat.st_uid, stat.st_gid, stat.st_mode & 0o7777)
        != (user.uid.as_raw(), caller.group.as_raw(), SETGID | LISTABLE)
    {
        let is_mount = files::is_mount_point(&parent, &dir).context(|| dir.path.display())?;
        ensure!(!is_mount, "{} is a mount point with another owner or mode", dir.path.display());
        dir.set_owner(".", user.uid, caller.group)?;
        dir.set_mode(SETGID | LISTABLE)?;
    }
    Ok(dir)
}

/// Makes a directory with the first of `modes`, or accepts one that has any of them.
pub fn provide(parent: &Dir, name: impl AsRef<Path>, modes: &[u32]) -> Result<()> {
    if !parent.make_dir(&name, modes[0])? {
        let dir = parent.child(name)?;
        let mode = dir.stat()?.st_mode & 0o777;
        ensure!(
            modes.contains(&mode),
            "{} has mode {mode:o}, and must have {:o}",
            dir.path.display(),
            modes[0]
        );
    }
    Ok(())
}

/// Like [`provide`], for a directory that may be needed later.
pub fn provide_in<'a>(parent: Dir, name: &'a Component, modes: &[u32]) -> Result<Provided<'a>> {
    provide(&parent, name, modes).map(|()| Provided { parent, name })
}

/// One bad disk does not stop a job, but having no good one does.
pub fn usable<T>(disks: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let (mut good, mut bad) = (Vec::new(), Vec::new());
    disks.into_iter().for_each(|disk| disk.map(|dir| good.push(dir)).unwrap_or_else(|error| bad.push(error)));
    let last_error = bad.pop_if(|_| good.is_empty());
    bad.iter().for_each(|error| report::warn(format_args!("skipping a disk: {error}")));
    last_error.map_or(Ok(good), Err)
}

impl UserDirs {
    /// Runs as root. Links are followed in the disks' own paths only.
    pub fn claim(placement: &Placement, user: &Credentials, caller: &Caller) -> Self {
        let user_dir = |disk: &AbsolutePath| {
            let disk = owned_by_caller(Dir::open(disk)?, caller)?;
            claim(disk.child("usercache")?, &placement.owner, user, caller)
        };
        Self(placement.local_dirs.iter().map(|disk| user_dir(disk).exit(Exit::USER_DIR)).collect())
    }

    /// Runs as the user. One result for each local directory.
    pub fn application_dirs<'a>(
        &self,
        placement: &'a Placement,
    ) -> impl Iterator<Item = Result<Provided<'a>>> {
        self.0.iter().map(|user_dir| {
            let user_dir = user_dir.as_ref().map_err(Error::clone)?;
            let cache = user_dir.child_or_make("appcache", LISTABLE);
            cache
                .and_then(|cache| provide_in(cache, &placement.application, &[LISTABLE]))
                .exit(Exit::WORK_DIR)
        })
    }
}

/// Runs as root, and returns the container's directory on each usable log disk.
/// With `reset`, a wrong mode is put right instead of ruling the disk out.
pub fn log_dirs<'a>(
    placement: &'a Placement,
    user: &Credentials,
    caller: &Caller,
    reset: bool,
) -> Result<Vec<Provided<'a>>> {
    let claimed =
        placement.log_dirs.iter().map(|disk| claim(Dir::open(disk)?, &placement.application, user, caller));
    let claimed: Vec<_> = claimed.collect();
    let container_dir = |parent: Dir| {
        let name = &placement.container;
        if !reset {
            return provide_in(parent, name, &[LISTABLE]);
        }
        if !parent.make_dir(name, LISTABLE)? {
            parent.child(name)?.set_mode(SETGID | LISTABLE)?;
        }
        Ok(Provided { parent, name })
    };
    // In the NodeManager's group, or a change of mode would clear the setgid bit.
    let user = Credentials { uid: user.uid, gid: caller.group, groups: Vec::new() };
    caller.act_as(&user, || {
        usable(claimed.into_iter().map(|parent| container_dir(parent?).exit(Exit::LOG_DIR)))
    })
}
