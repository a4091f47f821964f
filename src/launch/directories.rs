//! A user's and an application's directories on the NodeManager's disks.
//!
//! Root makes only the user's top directory on each disk, in a parent that the NodeManager owns.
//! All below it is the user's to swap at any moment, and is therefore made as the user.

use crate::model::error::{Context, Error, Exit, Result};
use crate::model::job::{Credentials, Placement};
use crate::model::names::{AbsolutePath, Component};
use crate::os::files::{self, Dir, walk};
use crate::os::identity::Caller;
use crate::os::session::Session;
use crate::os::{report, subprocess, user};
use nix::errno::Errno;
use nix::sys::stat::FileStat;
use std::path::Path;

/// The NodeManager's group may list it. The setgid bit passes that group on to all below.
pub const LISTABLE: u32 = 0o750;
const SETGID: u32 = 0o2000;
pub const SEARCHABLE: u32 = 0o710;
/// With fewer log disks, a fork saves little or nothing.
const DISKS_WORTH_A_FORK: usize = 6;

/// `usercache/<owner>` in each local directory, which root has handed to the user, or why it could not.
pub struct UserDirs(pub Vec<Result<Dir>>);

/// `<application>` in each log directory, likewise.
pub struct LogDirs(Vec<Result<Dir>>);

/// A directory that is known to exist. Of those on all the disks, few ever have to be opened.
pub struct UnopenedDir<'a> {
    parent: Dir,
    name: &'a Component,
}

impl<'a> UnopenedDir<'a> {
    /// See [`ensure_dir`].
    pub fn ensure(parent: Dir, name: &'a Component, modes: &[u32]) -> Result<Self> {
        ensure_dir(&parent, name, modes).map(|()| Self { parent, name })
    }

    pub fn open(&self) -> Result<Dir> {
        self.parent.path_child(self.name)
    }
}

/// Makes a directory with the first of `modes`, or accepts one that has any of them.
pub fn ensure_dir(parent: &Dir, name: impl AsRef<Path>, modes: &[u32]) -> Result<()> {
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

/// One bad disk does not stop a job, but having no good one does.
pub fn usable<T>(disks: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let (mut good, mut bad) = (Vec::new(), Vec::new());
    disks.into_iter().for_each(|disk| disk.map(|dir| good.push(dir)).unwrap_or_else(|error| bad.push(error)));
    let last_error = bad.pop_if(|_| good.is_empty());
    bad.iter().for_each(|error| report::warn(format_args!("skipping a disk: {error}")));
    last_error.map_or(Ok(good), Err)
}

/// Works on the log disks and on the local ones, at the same time if there are many.
pub fn on_all_disks<T>(
    placement: &Placement,
    logs: impl FnOnce() -> Result<()>,
    local: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if placement.log_dirs.len() < DISKS_WORTH_A_FORK {
        return logs().and_then(|()| local());
    }
    subprocess::beside_child(logs, local)
}

/// It may be the administrator's link to a larger disk. That gives the agent nothing new, since
/// it names the disks itself, and root acts only in a directory that the agent owns.
pub fn open_user_cache(disk: &Dir, caller: &Caller) -> Result<Dir> {
    match disk.child("usercache") {
        Err(error) if error.is(Errno::ENOTDIR) || error.is(Errno::ELOOP) => {
            let link = disk.path.join("usercache");
            let target = walk::trusting_links_of(&link, |owner| caller.trusts(owner));
            let target = target.and_then(|dir| owned_by_caller(dir.child(".")?, caller));
            target.context(|| format!("cannot follow the link {}", link.display()))
        }
        opened => opened,
    }
}

pub(super) fn owned_by_caller(dir: Dir, caller: &Caller) -> Result<Dir> {
    let (path, owner) = (dir.path.display(), dir.stat()?.st_uid);
    ensure!(
        owner == caller.uid.as_raw(),
        "{path} is owned by uid {owner}, not by the NodeManager ({})",
        caller.uid
    );
    Ok(dir)
}

/// Repeatable, so that simultaneous first launches of one user do not get in each other's way.
fn hand_to_user(parent: Dir, name: &Component, user: &Credentials, session: &Session) -> Result<Dir> {
    let caller = &session.caller;
    let parent = owned_by_caller(parent, caller)?;
    let dir = parent.child_or_make(name, LISTABLE)?;
    let stat = dir.stat()?;
    if (stat.st_uid, stat.st_gid, stat.st_mode & 0o7777)
        != (user.uid.as_raw(), caller.group.as_raw(), SETGID | LISTABLE)
    {
        let path = dir.path.display();
        let is_mount = files::is_mount_point(&parent, &dir).context(|| &path)?;
        ensure!(!is_mount, "{path} is a mount point with another owner or mode");
        ensure!(
            stat.st_uid == user.uid.as_raw() || may_change_hands(&parent, &stat, session)?,
            "{path} belongs to uid {}, who may not run jobs, and so is not handed to another user",
            stat.st_uid
        );
        dir.set_owner(".", user.uid, caller.group)?;
        dir.set_mode(SETGID | LISTABLE)?;
    }
    Ok(dir)
}

/// The agent chooses the name, and may own a parent that also holds `lost+found` or HDFS's blocks.
fn may_change_hands(parent: &Dir, stat: &FileStat, session: &Session) -> Result<bool> {
    let (caller, mode) = (&session.caller, stat.st_mode & 0o7777);
    let has_agents_group = stat.st_gid == caller.group.as_raw();
    if stat.st_uid == 0 {
        // Only as our own mkdir leaves it, in this call or in one that was killed.
        let has_inherited_group = mode & SETGID != 0 && stat.st_gid == parent.stat()?.st_gid;
        return Ok(mode & !SETGID == LISTABLE && (has_agents_group || has_inherited_group));
    }
    let was_made_for_a_job = has_agents_group && mode == SETGID | LISTABLE;
    Ok(caller.trusts(stat.st_uid)
        || was_made_for_a_job
        || user::may_run_jobs(stat.st_uid, &session.config.users)?)
}

impl UserDirs {
    /// Runs as root. Links are followed in the disks' own paths only.
    pub fn make(placement: &Placement, user: &Credentials, session: &Session) -> Self {
        let user_dir = |disk: &AbsolutePath| {
            let disk = owned_by_caller(Dir::open(disk)?, &session.caller)?;
            hand_to_user(open_user_cache(&disk, &session.caller)?, &placement.owner, user, session)
        };
        Self(placement.local_dirs.iter().map(|disk| user_dir(disk).exit(Exit::USER_DIR)).collect())
    }

    /// Runs as the user. One result for each local directory, with `exit` for a failure in this step.
    pub fn application_dirs<'a>(
        &self,
        placement: &'a Placement,
        exit: Exit,
    ) -> impl Iterator<Item = Result<UnopenedDir<'a>>> {
        self.0.iter().map(move |user_dir| {
            let cache = user_dir.as_ref().map_err(Error::clone)?.child_or_make("appcache", LISTABLE);
            cache.and_then(|cache| UnopenedDir::ensure(cache, &placement.application, &[LISTABLE])).exit(exit)
        })
    }
}

impl LogDirs {
    /// Runs as root.
    pub fn make(placement: &Placement, user: &Credentials, session: &Session) -> Self {
        let application_dir =
            |disk: &AbsolutePath| hand_to_user(Dir::open(disk)?, &placement.application, user, session);
        Self(placement.log_dirs.iter().map(application_dir).collect())
    }

    /// Runs as the user. Returns the container's directory on each usable disk.
    pub fn container_dirs(self, container: &Component) -> Result<Vec<UnopenedDir<'_>>> {
        let make = |parent| UnopenedDir::ensure(parent, container, &[LISTABLE]).exit(Exit::LOG_DIR);
        usable(self.0.into_iter().map(|parent| make(parent?)))
    }

    /// Runs as root. Like [`Self::container_dirs`], but a wrong mode is put right instead of ruling the disk out.
    pub fn reset_container_dirs(
        self,
        container: &Component,
        user: &Credentials,
        caller: &Caller,
    ) -> Result<()> {
        let reset = |parent: Dir| {
            if parent.make_dir(container, LISTABLE)? {
                Ok(())
            } else {
                parent.child(container)?.set_mode(SETGID | LISTABLE)
            }
        };
        // In the NodeManager's group, or a change of mode would clear the setgid bit.
        let user = Credentials { uid: user.uid, gid: caller.group, groups: Vec::new() };
        caller.act_as(&user, || usable(self.0.into_iter().map(|parent| reset(parent?))).map(drop))
    }
}
