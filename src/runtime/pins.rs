//! Holds each mount source fast between its check and its use.
//!
//! Most sources lie in directories that the job owns. So the runtime is never given their paths,
//! but those of bind mounts, made from the checked descriptors in a directory that is root's alone.

use super::mounts::{Bind, MountPolicy};
use crate::config::Runtime;
use crate::container::job::Placement;
use crate::devices::{AdminPolicy, Target, ThisMachine};
use crate::error::{Context, Result};
use crate::executor::Session;
use crate::files::{self, Dir, descriptor_path, walk};
use crate::report;
use crate::sys::mounts::make_tree_read_only;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::mount::{MsFlags, mount};
use nix::sys::stat::{FileStat, Mode, SFlag, fstat, fstatat};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

pub struct Sources<'a> {
    policy: MountPolicy<'a>,
    devices: AdminPolicy,
    caller: u32,
    placement: &'a Placement,
}

/// A source that passed.
pub struct Checked {
    fd: OwnedFd,
    stat: FileStat,
}

impl<'a> Sources<'a> {
    pub fn new(runtime: &Runtime, placement: &'a Placement, session: &Session) -> Result<Self> {
        let config = &session.config;
        let runtimes =
            [Some(runtime), config.docker.as_ref().map(|docker| &docker.runtime), config.runc.as_ref()];
        let runtimes: Vec<_> = runtimes.into_iter().flatten().collect();
        for entry in runtime.ro_mounts.iter().chain(&runtime.rw_mounts) {
            if let crate::config::values::Allowed::Path(path) = entry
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
            policy: MountPolicy::new(&runtimes, &session.own_files, placement, real)?,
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
    pub fn open(&self, bind: &Bind) -> Result<Checked> {
        let (fd, real_path) = hold(&bind.source)?;
        self.policy.check(&real_path, bind.is_writable)?;
        // The call does not name the disks that the NodeManager has marked bad.
        let is_a_disk = match fstatat(&fd, "nmPrivate", AtFlags::AT_SYMLINK_NOFOLLOW) {
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES) => false,
            found => found.context(|| bind.source.display())?.st_uid == self.caller,
        };
        ensure!(!is_a_disk, "the mount source {} has nmPrivate and other users' caches", bind.source);
        let stat = fstat(&fd).context(|| bind.source.display())?;
        Target::of_node(&stat).map_or(Ok(()), |device| self.check_device(&bind.source, device))?;
        Ok(Checked { fd, stat })
    }

    /// The check before anything is made. It takes the launch's own directories for existing.
    pub fn preview(&self, bind: &Bind) -> Result<()> {
        let Placement { owner, application, local_dirs, log_dirs, .. } = self.placement;
        let error = match self.open(bind) {
            // The user may also not own them yet.
            Err(error) if error.is(Errno::ENOENT) || error.is(Errno::EACCES) => error,
            result => return result.map(drop),
        };
        let user_dirs = local_dirs.iter().map(|disk| (disk, Path::new("usercache").join(owner)));
        let mut tops = user_dirs.chain(log_dirs.iter().map(|disk| (disk, PathBuf::from(&**application))));
        let found = tops.find_map(|(disk, top)| {
            Some((disk, bind.source.strip_prefix(disk).ok().filter(|below| below.starts_with(top))?))
        });
        let (disk, below) = found.ok_or(error)?;
        self.policy.check(&hold(disk)?.1.join(below), bind.is_writable)
    }
}

/// The kernel tells where the descriptor really is, whatever was renamed on the way there.
fn hold(path: &Path) -> Result<(OwnedFd, PathBuf)> {
    let fd = walk::open_in_our_namespace(path, OFlag::O_PATH);
    let fd = fd.context(|| format!("cannot open the mount source {}", path.display()))?;
    let real_path =
        descriptor_path(&fd).read_link().context(|| format!("cannot resolve {}", path.display()))?;
    Ok((fd, real_path))
}

fn set_propagation(target: &Path, kind: MsFlags) -> nix::Result<()> {
    mount(None::<&str>, target, None::<&str>, MsFlags::MS_REC | kind, None::<&str>)
}

impl Checked {
    /// Mounts it in `dir`, which only root can change, and returns the path for the runtime.
    pub fn pin(&self, bind: &Bind, dir: &Dir, number: usize) -> Result<PathBuf> {
        let name = number.to_string();
        match files::kind(&self.stat) {
            SFlag::S_IFDIR => drop(dir.make_dir(&name, 0o700)?),
            _ => drop(dir.create(&name, 0o600, std::io::empty())?),
        }
        let target = dir.path.join(&name);
        let pin = || {
            mount(
                Some(&descriptor_path(&self.fd)),
                &target,
                None::<&str>,
                MsFlags::MS_BIND | MsFlags::MS_REC,
                None::<&str>,
            )?;
            if !bind.is_shared {
                set_propagation(&target, MsFlags::MS_SLAVE)?;
            }
            if !bind.is_writable {
                // The runtimes' own "ro" may cover only the top mount.
                let pinned = openat(dir, name.as_str(), OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
                make_tree_read_only(pinned.as_fd()).unless(Errno::ENOSYS)?;
            }
            Ok::<_, crate::error::Error>(())
        };
        pin().context(|| format!("cannot pin the mount source {}", bind.source))?;
        Ok(target)
    }
}

/// Unmounts and removes every pin in `dir`.
#[cfg(feature = "docker")]
pub fn release(dir: &Dir) -> Result<()> {
    dir.entries()?.into_iter().try_for_each(|entry| {
        let target = dir.path.join(&entry.name);
        // Made private first, or unmounting would take the source's own submounts with it.
        let detached = set_propagation(&target, MsFlags::MS_PRIVATE)
            .and_then(|()| nix::mount::umount2(&target, nix::mount::MntFlags::MNT_DETACH));
        // EINVAL: the launch ended before it had mounted anything there.
        detached.unless(Errno::EINVAL).context(|| format!("cannot unmount {}", target.display()))?;
        files::tree::remove_entry(dir, &entry.name)
    })
}
