//! A container's directories on the NodeManager's disks.
//!
//! Root makes only the user's top directory on each disk, in a parent that the NodeManager owns.
//! All below it is the user's to swap at any moment, and is therefore made as the user.

use super::job::{Job, Placement};
use crate::error::{Context, Error, Exit, Result};
use crate::files::{self, Dir};
use crate::identity::{Caller, Credentials};
use crate::names::{AbsolutePath, Component};
use crate::report;
use nix::fcntl::OFlag;
use nix::sys::stat::FileStat;
use std::fs::File;
use std::path::Path;

/// The NodeManager's group may list it. The setgid bit passes that group on to all below.
const LISTABLE: u32 = 0o750;
const SETGID: u32 = 0o2000;
const SEARCHABLE: u32 = 0o710;
pub const SCRIPT_NAME: &str = "launch_container.sh";

/// The directories that root has handed to the user, or why it could not.
pub struct Claims {
    /// `usercache/<owner>` in each local directory.
    pub user_dirs: Vec<Result<Dir>>,
    /// `<application>` in each log directory.
    log_dirs: Vec<Result<Dir>>,
}

/// A file of the NodeManager's, open for copying into the work directory.
pub struct Source {
    file: File,
    name: &'static str,
    mode: u32,
    exit: Exit,
    /// The NodeManager leaves the stores in place when it relaunches.
    replaces: bool,
}

pub struct Workspace {
    pub work_dir: Dir,
    #[cfg_attr(not(feature = "images"), expect(dead_code))]
    pub container_dirs: Vec<Dir>,
    #[cfg_attr(not(feature = "docker"), expect(dead_code))]
    pub log_dirs: Vec<Dir>,
}

fn owned_by_caller(dir: Dir, caller: &Caller) -> Result<(Dir, FileStat)> {
    let stat = dir.stat()?;
    let (path, owner) = (dir.path.display(), stat.st_uid);
    ensure!(
        owner == caller.uid.as_raw(),
        "{path} is owned by uid {owner}, not by the NodeManager ({})",
        caller.uid
    );
    Ok((dir, stat))
}

/// Repeatable, so that simultaneous first launches of one user do not get in each other's way.
fn claim(parent: Dir, name: &Component, user: &Credentials, caller: &Caller) -> Result<Dir> {
    let (parent, parent_stat) = owned_by_caller(parent, caller)?;
    let (dir, _) = parent.child_or_make(name, LISTABLE)?;
    let stat = dir.stat()?;
    if (stat.st_uid, stat.st_gid) != (user.uid.as_raw(), caller.group.as_raw()) {
        ensure!(
            stat.st_dev == parent_stat.st_dev,
            "{} is a mount point with another owner",
            dir.path.display()
        );
        dir.set_owner(".", user.uid, caller.group)?;
    }
    if stat.st_mode & 0o7777 != SETGID | LISTABLE {
        dir.set_mode(SETGID | LISTABLE)?;
    }
    Ok(dir)
}

/// Makes a directory with the first of `modes`, or accepts one that has any of them.
fn provide(parent: &Dir, name: impl AsRef<Path>, modes: &[u32]) -> Result<Dir> {
    let (dir, is_new) = parent.child_or_make(name, modes[0])?;
    if !is_new {
        let mode = dir.stat()?.st_mode & 0o777;
        ensure!(
            modes.contains(&mode),
            "{} has mode {mode:o}, and must have {:o}",
            dir.path.display(),
            modes[0]
        );
    }
    Ok(dir)
}

/// One bad disk does not stop a job, but having no good one does.
pub fn usable(disks: impl IntoIterator<Item = Result<Dir>>) -> Result<Vec<Dir>> {
    let (mut good, mut bad) = (Vec::new(), Vec::new());
    disks.into_iter().for_each(|disk| disk.map(|dir| good.push(dir)).unwrap_or_else(|error| bad.push(error)));
    let last_error = bad.pop_if(|_| good.is_empty());
    bad.iter().for_each(|error| report::warn(format_args!("skipping a disk: {error}")));
    last_error.map_or(Ok(good), Err)
}

impl Claims {
    /// Runs as root. Links are followed in the disks' own paths only.
    pub fn make(placement: &Placement, user: &Credentials, caller: &Caller) -> Self {
        let user_dir = |disk: &AbsolutePath| {
            let (disk, _) = owned_by_caller(Dir::open(disk)?, caller)?;
            claim(disk.child("usercache")?, &placement.owner, user, caller)
        };
        let log_dir = |disk: &AbsolutePath| claim(Dir::open(disk)?, &placement.application, user, caller);
        Self {
            user_dirs: placement.local_dirs.iter().map(|disk| user_dir(disk).exit(Exit::USER_DIR)).collect(),
            log_dirs: placement.log_dirs.iter().map(log_dir).collect(),
        }
    }

    /// Runs as the user. One result for each local directory.
    pub fn application_dirs(&self, placement: &Placement) -> impl Iterator<Item = Result<Dir>> {
        self.user_dirs.iter().map(|user_dir| {
            let (cache, _) = user_dir
                .as_ref()
                .map_err(Error::clone)?
                .child_or_make("appcache", LISTABLE)
                .exit(Exit::WORK_DIR)?;
            provide(&cache, &placement.application, &[LISTABLE]).exit(Exit::WORK_DIR)
        })
    }

    /// Runs as the user. With `reset`, a wrong mode is put right instead of ruling the disk out.
    pub fn container_log_dirs(&self, placement: &Placement, reset: bool) -> Result<Vec<Dir>> {
        usable(self.log_dirs.iter().map(|log_dir| {
            let log_dir = log_dir.as_ref().map_err(Error::clone)?;
            let provide = || provide(log_dir, &placement.container, &[LISTABLE]).exit(Exit::LOG_DIR);
            match provide() {
                // Made anew if it is empty, since the user's chmod would clear the setgid bit.
                Err(error) if reset && error.errno.is_none() => {
                    match log_dir.remove_dir(&placement.container) {
                        Ok(()) => provide(),
                        Err(_) => log_dir
                            .child(&placement.container)?
                            .set_mode(SETGID | LISTABLE)
                            .and_then(|()| provide()),
                    }
                }
                result => result,
            }
        }))
    }

    /// Runs as the user, and makes all that a container needs to start.
    pub fn furnish(&self, job: &Job, sources: Vec<Source>) -> Result<Workspace> {
        let placement = &job.placement;
        // Hadoop 3.1 and 3.2 made it listable.
        let container_dir =
            |parent: &Dir, name| provide(parent, name, &[SEARCHABLE, LISTABLE]).exit(Exit::WORK_DIR);
        let container_dirs =
            self.application_dirs(placement).map(|dir| container_dir(&dir?, placement.container.as_ref()));
        let container_dirs: Vec<_> = container_dirs.collect();

        let on_a_disk = placement
            .local_dirs
            .iter()
            .position(|disk| *job.work_dir == disk.join(placement.container_dir()));
        let work_dir = match (on_a_disk, job.work_dir.parent().zip(job.work_dir.file_name())) {
            (Some(index), _) => container_dirs[index].as_ref().map_err(Error::clone)?.child("."),
            (None, Some((parent, name))) => {
                Dir::open(parent).and_then(|parent| Ok(parent.child_or_make(name, SEARCHABLE)?.0))
            }
            (None, None) => Err(error!("the work directory cannot be the root")),
        };
        let work_dir = work_dir.exit(Exit::WORK_DIR)?;
        let (container_dirs, log_dirs) =
            (usable(container_dirs)?, self.container_log_dirs(placement, false)?);

        provide(&work_dir, "tmp", &[SEARCHABLE, LISTABLE]).exit(Exit::TMP_DIR)?;
        for name in ["private_slash_tmp", "private_var_slash_tmp"] {
            // These become a container's /tmp, whose files should not get the NodeManager's group.
            provide(&work_dir, name, &[SEARCHABLE])
                .and_then(|dir| dir.set_mode(SEARCHABLE))
                .exit(Exit::TMP_DIR)?;
        }
        for Source { file, name, mode, exit, replaces } in sources {
            let cleared = if replaces { work_dir.remove_file(name) } else { Ok(()) };
            cleared.and_then(|()| work_dir.create(name, mode, file)).exit(exit)?;
        }
        Ok(Workspace { work_dir, container_dirs, log_dirs })
    }

    /// Runs as the user. The runtimes mount these, so they have to exist.
    #[cfg(feature = "images")]
    pub fn furnish_for_image(&self, job: &Job, sources: Vec<Source>) -> Result<Workspace> {
        let workspace = self.furnish(job, sources)?;
        usable(workspace.container_dirs.iter().map(|dir| Ok(dir.child_or_make("sysfs", SEARCHABLE)?.0)))?;
        let caches =
            self.user_dirs.iter().flatten().map(|dir| Ok(dir.child_or_make("filecache", SEARCHABLE)?.0));
        usable(caches).exit(Exit::USER_DIR)?;
        Ok(workspace)
    }
}

impl Source {
    /// Opened with the caller's rights, so that it cannot have us copy what it may not read.
    pub fn open_all(job: &Job, caller: &Caller) -> Result<Vec<Self>> {
        let mut wanted = vec![
            (&job.script, SCRIPT_NAME, 0o700, Exit::SCRIPT_COPY, false),
            (&job.tokens, "container_tokens", 0o600, Exit::TOKENS_COPY, false),
        ];
        if let Some([keystore, truststore]) = &job.stores {
            wanted.push((keystore, "yarn_provided.keystore", 0o600, Exit::KEYSTORE_COPY, true));
            wanted.push((truststore, "yarn_provided.truststore", 0o600, Exit::TRUSTSTORE_COPY, true));
        }
        let sources = wanted.into_iter().map(|(path, name, mode, exit, replaces)| {
            let (file, _) = files::open_regular(path, OFlag::O_RDONLY).exit(Exit::SOURCE_UNREADABLE)?;
            Ok(Self { file, name, mode, exit, replaces })
        });
        caller.act(|| sources.collect())
    }
}
