//! Opens a container's mount sources, and checks what each path really led to.

use super::pins::Source;
use crate::config::Runtime;
use crate::config::values::Allowed;
use crate::model::devices::Target;
use crate::model::error::{Context, Result};
use crate::model::job::Placement;
use crate::os::files::{descriptor_path, walk};
use crate::os::machine::ThisMachine;
use crate::os::report;
use crate::os::session::Session;
use crate::policy::devices::AdminPolicy;
use crate::policy::mounts::{Bind, MountPolicy};
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag};
use nix::sys::stat::{fstat, fstatat};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

pub struct MountSources<'a> {
    policy: MountPolicy<'a>,
    devices: AdminPolicy,
    caller: u32,
    placement: &'a Placement,
}

impl<'a> MountSources<'a> {
    pub fn new(runtime: &Runtime, placement: &'a Placement, session: &Session) -> Result<Self> {
        let config = &session.config;
        let runtimes =
            [Some(runtime), config.docker.as_ref().map(|docker| &docker.runtime), config.runc.as_ref()];
        let runtimes: Vec<_> = runtimes.into_iter().flatten().collect();
        for entry in runtime.ro_mounts.iter().chain(&runtime.rw_mounts) {
            if let Allowed::Path(path) = entry
                && !path.exists()
            {
                report::warn(format_args!("the allowed mount {path} does not exist, and allows nothing"));
            }
        }
        let real = |path: &Path| {
            let found = path.canonicalize().if_exists().unless(Errno::ENOTDIR);
            found.map(Option::flatten).context(|| format!("cannot resolve {}", path.display()))
        };
        Ok(Self {
            policy: MountPolicy::new(
                &runtimes,
                &[session.executor.clone(), session.config_path.clone()],
                placement,
                real,
            )?,
            devices: AdminPolicy::resolve(config, &ThisMachine::default())?,
            caller: session.caller.uid.as_raw(),
            placement,
        })
    }

    pub fn check_device(&self, path: &Path, device: Target) -> Result<()> {
        match self.devices.key_refusing(device) {
            Some(key) => bail!("{} is the device {device}, which the config denies by {key}", path.display()),
            None => Ok(()),
        }
    }

    /// Call with the rights of whoever must be able to reach the source.
    pub fn open(&self, bind: &Bind) -> Result<Source> {
        let (fd, real_path) = open_path(&bind.source)?;
        let hidden = self.policy.check(&real_path, bind)?;
        // The call does not name the disks that the NodeManager has marked bad.
        let is_a_disk = match fstatat(&fd, "nmPrivate", AtFlags::AT_SYMLINK_NOFOLLOW) {
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES) => false,
            found => found.context(|| bind.source.display())?.st_uid == self.caller,
        };
        let is_hidden = hidden.iter().any(|hidden| hidden.dir.is_empty());
        ensure!(
            !is_a_disk || is_hidden,
            "the mount source {} has nmPrivate and other users' caches",
            bind.source
        );
        let stat = fstat(&fd).context(|| bind.source.display())?;
        Target::of_node(&stat).map_or(Ok(()), |device| self.check_device(&bind.source, device))?;
        Ok(Source { fd, stat, hidden })
    }

    /// The check before anything is made. It takes the launch's own directories for existing.
    pub fn preview(&self, bind: &Bind) -> Result<()> {
        let Placement { owner, application, local_dirs, log_dirs, .. } = self.placement;
        let error = match self.open(bind) {
            // The user may also not own them yet.
            Err(error) if error.is(Errno::ENOENT) || error.is(Errno::EACCES) => error,
            result => return result.map(drop),
        };
        let user_dirs = local_dirs.iter().map(|disk| (disk.join("usercache"), owner));
        let mut tops = user_dirs.chain(log_dirs.iter().map(|disk| (disk.to_path_buf(), application)));
        let found = tops.find_map(|(parent, top)| {
            let below = bind.source.strip_prefix(&parent).ok().filter(|below| below.starts_with(top))?;
            Some((parent, below))
        });
        let (parent, below) = found.ok_or(error)?;
        self.policy.check(&open_path(&parent)?.1.join(below), bind).map(drop)
    }
}

/// The kernel tells where the descriptor really is, whatever was renamed on the way there.
fn open_path(path: &Path) -> Result<(OwnedFd, PathBuf)> {
    let fd = walk::open_in_our_namespace(path, OFlag::O_PATH);
    let fd = fd.context(|| format!("cannot open the mount source {}", path.display()))?;
    let real_path =
        descriptor_path(&fd).read_link().context(|| format!("cannot resolve {}", path.display()))?;
    Ok((fd, real_path))
}
