//! `--mount-cgroups`: mounts v1 controllers and gives the NodeManager its hierarchy in them.

use crate::cgroup::{Cgroup, mount_table};
use crate::model::error::{Context, Exit, Result};
use crate::model::names::HierarchyName;
use crate::model::request::CgroupMount;
use crate::os::files::{Dir, descriptor_path, walk};
use crate::os::identity::{self, Caller};
use crate::os::{namespaces, report, subprocess};
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};

/// The hierarchy is made first, through a mount that only a child sees. So whenever this
/// fails or is killed, the directory is still empty and the call can be repeated.
pub fn run(request: &CgroupMount, hierarchy: &HierarchyName, caller: &Caller) -> Result<()> {
    let CgroupMount { controllers, dir } = request;
    let failed = || format!("cannot mount {controllers} on {dir}");
    let open = || open_mount_point(request, caller).context(failed).exit(Exit::INVALID_COMMAND);
    let target = open()?;
    if is_mounted_on(&target, controllers)? {
        return delegate(target, hierarchy, caller);
    }
    require_empty(target).context(failed).exit(Exit::INVALID_COMMAND)?;

    let options = bound_together_with(controllers)?;
    let mount = || {
        let target = require_empty(open()?).context(failed).exit(Exit::INVALID_COMMAND)?;
        let mounted =
            mount(Some("none"), &descriptor_path(&target), Some("cgroup"), MsFlags::empty(), Some(&*options));
        Ok::<_, crate::model::error::Error>(mounted.unless(Errno::EBUSY).context(failed)?.is_some())
    };
    subprocess::in_child(|| {
        namespaces::keep_mounts_private()?;
        if mount()? { delegate(open()?, hierarchy, caller) } else { Ok(()) }
    })?;
    if !mount()? {
        // The protocol counts this as success, and the NodeManager goes on to its other controllers.
        report::warn(format_args!("{}: cgroup v2 has them, or they are mounted apart", failed()));
    }
    Ok(())
}

fn open_mount_point(request: &CgroupMount, caller: &Caller) -> Result<Dir> {
    let (parent, name) =
        request.dir.parent().zip(request.dir.file_name()).ok_or_else(|| error!("it is the root"))?;
    let target = walk::trusting_links_of(parent, |owner| caller.trusts(owner))?.child(name)?;
    ensure!(caller.trusts(target.stat()?.st_uid), "it belongs to neither root nor the NodeManager");
    Ok(target)
}

/// A cgroup is never empty.
fn require_empty(dir: Dir) -> Result<Dir> {
    ensure!(dir.entries()?.is_empty(), "it is not empty");
    Ok(dir)
}

fn includes(list: &str, controllers: &str) -> bool {
    controllers.split(',').all(|controller| list.split(',').any(|listed| listed == controller))
}

fn is_mounted_on(dir: &Dir, controllers: &str) -> Result<bool> {
    let real_path = descriptor_path(dir).read_link().context(|| dir.path.display())?;
    let topmost = mount_table::read()?.into_iter().rfind(|entry| entry.mount_point == real_path);
    Ok(topmost.is_some_and(|entry| includes(&entry.options, controllers)))
}

/// The kernel answers EBUSY unless a controller that is in use is mounted with the very same others.
fn bound_together_with(controllers: &str) -> Result<String> {
    let trees = std::fs::read("/proc/self/cgroup").context(|| "cannot read /proc/self/cgroup")?;
    let trees = String::from_utf8_lossy(&trees);
    let mut lists = trees.lines().filter_map(|line| line.split(':').nth(1));
    Ok(lists.find(|list| includes(list, controllers)).unwrap_or(controllers).to_owned())
}

fn delegate(top: Dir, hierarchy: &HierarchyName, caller: &Caller) -> Result<()> {
    let top = Cgroup::new(top)?;
    // Made as the caller, so that it is never there with another owner.
    let dir = caller.act(|| {
        identity::raise(caps::Capability::CAP_DAC_OVERRIDE)?;
        hierarchy.steps().iter().try_fold(top.dir, |dir, name| dir.child_or_make(name, 0o750))
    })?;
    let stat = dir.stat()?;
    if (stat.st_uid, stat.st_gid) != (caller.uid.as_raw(), caller.group.as_raw()) {
        return Err(
            error!("{} exists and is not the NodeManager's", dir.path.display()).exit(Exit::INVALID_COMMAND)
        );
    }
    let mut files = dir.entries()?.into_iter().filter(|entry| entry.is_dir == Some(false));
    files.try_for_each(|file| dir.set_owner(file.name, caller.uid, caller.group))
}
