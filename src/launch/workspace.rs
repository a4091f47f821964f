//! A container's own directories, and the files that it starts with.

use super::directories::{
    LISTABLE, LogDirs, SEARCHABLE, UnopenedDir, UserDirs, ensure_dir, on_all_disks, usable,
};
use crate::model::error::{Context, Error, Exit, Result};
use crate::model::job::{Credentials, Job};
use crate::os::agent_files;
use crate::os::files::Dir;
use crate::os::identity::Caller;
use crate::os::session::Session;
use std::fs::File;

pub const SCRIPT_NAME: &str = "launch_container.sh";

/// The NodeManager's files, open for copying into the work directory.
pub struct Sources(Vec<(File, Destination)>);

struct Destination {
    name: &'static str,
    mode: u32,
    exit: Exit,
    /// The NodeManager leaves the stores in place when it relaunches.
    replaces: bool,
}

/// It holds descriptors on disks, and must be dropped before the wait.
pub struct Workspace<'a> {
    pub work_dir: Dir,
    /// Only for an image, whose user may be unable to reach them by their paths.
    #[cfg_attr(not(feature = "docker"), expect(dead_code))]
    pub log_dirs: Vec<UnopenedDir<'a>>,
}

impl Sources {
    pub fn open(job: &Job, caller: &Caller) -> Result<Self> {
        let to = |name, mode, exit, replaces| Destination { name, mode, exit, replaces };
        let mut wanted = vec![
            (&job.script, to(SCRIPT_NAME, 0o700, Exit::SCRIPT_COPY, false)),
            (&job.tokens, to("container_tokens", 0o600, Exit::TOKENS_COPY, false)),
        ];
        if let Some([keystore, truststore]) = &job.stores {
            wanted.push((keystore, to("yarn_provided.keystore", 0o600, Exit::KEYSTORE_COPY, true)));
            wanted.push((truststore, to("yarn_provided.truststore", 0o600, Exit::TRUSTSTORE_COPY, true)));
        }
        let sources = wanted.into_iter().map(|(path, destination)| {
            Ok((agent_files::open_source(path).exit(Exit::SOURCE_UNREADABLE)?, destination))
        });
        caller.act(|| sources.collect()).map(Self)
    }

    fn copy_to(self, work_dir: &Dir) -> Result<()> {
        for (file, Destination { name, mode, exit, replaces }) in self.0 {
            let cleared = if replaces { work_dir.remove_file(name) } else { Ok(()) };
            cleared.and_then(|()| work_dir.create(name, mode, file)).exit(exit)?;
        }
        Ok(())
    }
}

impl<'a> Workspace<'a> {
    /// `is_for_image` adds the directories that the NodeManager has Docker or runc mount.
    pub fn prepare(
        job: &'a Job,
        sources: Sources,
        is_for_image: bool,
        user: &Credentials,
        session: &Session,
    ) -> Result<Self> {
        let placement = &job.placement;
        let logs = || {
            let log_dirs = LogDirs::make(placement, user, session);
            session.caller.act_as(user, || log_dirs.container_dirs(&placement.container))
        };
        let local = || prepare_local_disks(job, sources, is_for_image, user, session);
        Ok(if is_for_image {
            Self { log_dirs: logs()?, work_dir: local()? }
        } else {
            Self { log_dirs: Vec::new(), work_dir: on_all_disks(placement, || logs().map(drop), local)? }
        })
    }
}

/// Returns the work directory.
fn prepare_local_disks(
    job: &Job,
    sources: Sources,
    is_for_image: bool,
    user: &Credentials,
    session: &Session,
) -> Result<Dir> {
    let user_dirs = UserDirs::make(&job.placement, user, session);
    session.caller.act_as(user, || {
        let (work_dir, container_dirs) = make_container_dirs(job, &user_dirs)?;
        make_tmp_dirs(&work_dir).exit(Exit::TMP_DIR)?;
        sources.copy_to(&work_dir)?;
        if is_for_image {
            usable(container_dirs.iter().map(|dir| dir.open()?.child_or_make("sysfs", SEARCHABLE)))?;
        }
        // It is mounted at the start, and a later localization may fill it.
        if is_for_image || session.config.isolation.is_some() {
            let file_caches = user_dirs.0.iter().flatten().map(|dir| dir.make_dir("filecache", SEARCHABLE));
            usable(file_caches).exit(Exit::USER_DIR)?;
        }
        Ok(work_dir)
    })
}

/// Returns the work directory, and the container's directory on each usable disk.
fn make_container_dirs<'a>(job: &'a Job, user_dirs: &UserDirs) -> Result<(Dir, Vec<UnopenedDir<'a>>)> {
    let placement = &job.placement;
    // Hadoop 3.1 and 3.2 made it listable.
    let make = |parent: UnopenedDir| {
        UnopenedDir::ensure(parent.open()?, &placement.container, &[SEARCHABLE, LISTABLE])
    };
    let application_dirs = user_dirs.application_dirs(placement, Exit::WORK_DIR);
    let container_dirs: Vec<_> = application_dirs.map(|dir| make(dir?).exit(Exit::WORK_DIR)).collect();

    let on_a_disk =
        placement.local_dirs.iter().position(|disk| *job.work_dir == disk.join(placement.container_dir()));
    let work_dir = match (on_a_disk, job.work_dir.parent().zip(job.work_dir.file_name())) {
        (Some(index), _) => container_dirs[index].as_ref().map_err(Error::clone)?.open(),
        (None, Some((parent, name))) => {
            Dir::open(parent).and_then(|parent| parent.child_or_make(name, SEARCHABLE))
        }
        (None, None) => Err(error!("the work directory cannot be the root")),
    };
    Ok((work_dir.exit(Exit::WORK_DIR)?, usable(container_dirs)?))
}

fn make_tmp_dirs(work_dir: &Dir) -> Result<()> {
    ensure_dir(work_dir, "tmp", &[SEARCHABLE, LISTABLE])?;
    for name in ["private_slash_tmp", "private_var_slash_tmp"] {
        ensure_dir(work_dir, name, &[SEARCHABLE])?;
        // These become a container's /tmp, whose files should not get the NodeManager's group.
        work_dir.child(name)?.set_mode(SEARCHABLE)?;
    }
    Ok(())
}
