//! A container's own directories, and the files that it starts with.

use super::directories::{LISTABLE, Provided, SEARCHABLE, UserDirs, provide, provide_in, usable};
use super::job::Job;
use crate::error::{Context, Error, Exit, Result};
use crate::files::{self, Dir};
use crate::identity::Caller;
use nix::fcntl::OFlag;
use std::fs::File;

pub const SCRIPT_NAME: &str = "launch_container.sh";

/// A file of the NodeManager's, open for copying into the work directory.
pub struct Source {
    file: File,
    name: &'static str,
    mode: u32,
    exit: Exit,
    /// The NodeManager leaves the stores in place when it relaunches.
    replaces: bool,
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

/// Runs as the user. Returns the work directory, and the container's directory on each usable disk.
pub fn furnish<'a>(
    job: &'a Job,
    user_dirs: &UserDirs,
    sources: Vec<Source>,
) -> Result<(Dir, Vec<Provided<'a>>)> {
    let placement = &job.placement;
    // Hadoop 3.1 and 3.2 made it listable.
    let container_dir =
        |parent: Provided| provide_in(parent.open()?, &placement.container, &[SEARCHABLE, LISTABLE]);
    let container_dirs =
        user_dirs.application_dirs(placement).map(|dir| container_dir(dir?).exit(Exit::WORK_DIR));
    let container_dirs: Vec<_> = container_dirs.collect();

    let on_a_disk =
        placement.local_dirs.iter().position(|disk| *job.work_dir == disk.join(placement.container_dir()));
    let work_dir = match (on_a_disk, job.work_dir.parent().zip(job.work_dir.file_name())) {
        (Some(index), _) => container_dirs[index].as_ref().map_err(Error::clone)?.open(),
        (None, Some((parent, name))) => {
            Dir::open(parent).and_then(|parent| parent.child_or_make(name, SEARCHABLE))
        }
        (None, None) => Err(error!("the work directory cannot be the root")),
    };
    let work_dir = work_dir.exit(Exit::WORK_DIR)?;
    let container_dirs = usable(container_dirs)?;

    provide(&work_dir, "tmp", &[SEARCHABLE, LISTABLE]).exit(Exit::TMP_DIR)?;
    for name in ["private_slash_tmp", "private_var_slash_tmp"] {
        // These become a container's /tmp, whose files should not get the NodeManager's group.
        provide(&work_dir, name, &[SEARCHABLE])
            .and_then(|()| work_dir.child(name)?.set_mode(SEARCHABLE))
            .exit(Exit::TMP_DIR)?;
    }
    for Source { file, name, mode, exit, replaces } in sources {
        let cleared = if replaces { work_dir.remove_file(name) } else { Ok(()) };
        cleared.and_then(|()| work_dir.create(name, mode, file)).exit(exit)?;
    }
    Ok((work_dir, container_dirs))
}

/// Runs as root, and makes all that a runtime will mount. Returns the container's log directories.
#[cfg(feature = "images")]
pub fn furnish_for_image<'a>(
    job: &'a Job,
    sources: Vec<Source>,
    user: &crate::identity::Credentials,
    caller: &Caller,
) -> Result<Vec<Provided<'a>>> {
    let user_dirs = UserDirs::claim(&job.placement, user, caller);
    caller.act_as(user, || {
        let (_, container_dirs) = furnish(job, &user_dirs, sources)?;
        usable(container_dirs.iter().map(|dir| dir.open()?.child_or_make("sysfs", SEARCHABLE)))?;
        usable(user_dirs.0.iter().flatten().map(|dir| dir.child_or_make("filecache", SEARCHABLE)))
            .exit(Exit::USER_DIR)
    })?;
    super::directories::log_dirs(&job.placement, user, caller, false)
}
