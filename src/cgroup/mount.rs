//! `--mount-cgroups`: mounts v1 controllers and gives the NodeManager its hierarchy in them.

use super::Cgroup;
use crate::error::{Context, Exit, Result};
use crate::files::{Dir, descriptor_path, walk};
use crate::identity::{self, Caller};
use crate::names::{AbsolutePath, HierarchyName};
use crate::subprocess;
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};

/// Any other mount option could name a program for the kernel to run as root.
const CONTROLLERS: [&str; 15] = [
    "blkio",
    "cpu",
    "cpuacct",
    "cpuset",
    "debug",
    "devices",
    "freezer",
    "hugetlb",
    "memory",
    "misc",
    "net_cls",
    "net_prio",
    "perf_event",
    "pids",
    "rdma",
];

#[derive(Debug, PartialEq)]
pub struct Request {
    controllers: String,
    dir: AbsolutePath,
}

impl Request {
    /// `cpu,cpuacct=/sys/fs/cgroup/cpu`
    pub fn parse(text: &str) -> Result<Self> {
        let (controllers, dir) =
            text.split_once('=').ok_or_else(|| error!("{text:?} is not CONTROLLERS=DIRECTORY"))?;
        if let Some(unknown) = controllers.split(',').find(|name| !CONTROLLERS.contains(name)) {
            return Err(error!("{unknown:?} is not a cgroup controller").exit(Exit::INVALID_COMMAND));
        }
        Ok(Self {
            controllers: controllers.to_owned(),
            dir: AbsolutePath::parse(dir).exit(Exit::INVALID_COMMAND)?,
        })
    }

    /// The hierarchy is made first, through a mount that only a child sees. So whenever this
    /// fails or is killed, the directory is still empty and the call can be repeated.
    pub(crate) fn carry_out(&self, hierarchy: &HierarchyName, caller: &Caller) -> Result<()> {
        subprocess::in_child(|| {
            subprocess::keep_mounts_private()?;
            self.mount(caller)?.map_or(Ok(()), |parent| self.delegate(&parent, hierarchy, caller))
        })?;
        self.mount(caller).map(drop)
    }

    /// Returns the mount point's parent, or `None` if the controllers are in use in another combination.
    fn mount(&self, caller: &Caller) -> Result<Option<Dir>> {
        let check = || {
            let (parent, name) =
                self.dir.parent().zip(self.dir.file_name()).ok_or_else(|| error!("it is the root"))?;
            let parent = walk::trusting_links_of(parent, |owner| caller.trusts(owner))?;
            let target = parent.child(name)?;
            ensure!(caller.trusts(target.stat()?.st_uid), "it belongs to neither root nor the NodeManager");
            ensure!(super::Version::of(&target)?.is_none(), "it is a cgroup already");
            ensure!(target.entries()?.is_empty(), "it is not empty");
            Ok((parent, target))
        };
        let failed = || format!("cannot mount {} on {}", self.controllers, self.dir);
        let (parent, target) = check().context(failed).exit(Exit::INVALID_COMMAND)?;
        let mounted = mount(
            Some("none"),
            &descriptor_path(&target),
            Some("cgroup"),
            MsFlags::empty(),
            Some(&*self.controllers),
        );
        Ok(mounted.unless(Errno::EBUSY).context(failed)?.map(|()| parent))
    }

    fn delegate(&self, parent: &Dir, hierarchy: &HierarchyName, caller: &Caller) -> Result<()> {
        let top = Cgroup::new(parent.child(self.dir.file_name().unwrap_or_default())?)?;
        // Made as the caller, so that it is never there with another owner.
        let dir = caller.act(|| {
            identity::override_file_permissions()?;
            hierarchy.steps().iter().try_fold(top.dir, |dir, name| dir.child_or_make(name, 0o750))
        })?;
        let stat = dir.stat()?;
        if (stat.st_uid, stat.st_gid) != (caller.uid.as_raw(), caller.group.as_raw()) {
            return Err(error!("{} exists and is not the NodeManager's", dir.path.display())
                .exit(Exit::INVALID_COMMAND));
        }
        let mut files = dir.entries()?.into_iter().filter(|entry| entry.is_dir == Some(false));
        files.try_for_each(|file| dir.set_owner(file.name, caller.uid, caller.group))
    }
}
