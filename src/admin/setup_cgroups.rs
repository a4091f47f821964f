//! `ce-admin setup-cgroups`: makes YARN's hierarchy, and hands it to the NodeManager's user alone.

use crate::hadoop_config::{CGROUPS, property_xml};
use container_executor::cgroup::{Cgroup, Controller, Hierarchy, Mount};
use container_executor::config::Config;
use container_executor::model::error::{Context, Result};
use container_executor::model::text::one_line;
use container_executor::os::files::{Dir, walk};
use container_executor::os::sys::accounts;
use nix::unistd::{Gid, Uid};
use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

pub const LINK_DIR: &str = "/run/yarn-cgroups";
/// Writable by all, by the kernel's design.
pub const EVENT_CONTROL: &str = "cgroup.event_control";

/// Each mounted tree once.
pub fn mounts(config: &Config) -> Result<Vec<Mount>> {
    let mut trees = BTreeMap::new();
    for name in Controller::ALL.map(Controller::name).into_iter().chain(["net_cls"]) {
        trees.extend(Mount::find_by_name(&config.cgroups, name)?.map(|mount| (mount.0.stat.st_dev, mount)));
    }
    Ok(trees.into_values().collect())
}

/// The NodeManager loses the last controller that it reads, so `pids` is needed even if unused.
pub fn controllers_to_enable(config: &Config, top: &Cgroup) -> Result<Vec<&'static str>> {
    let optional = ["cpuset", "io"].into_iter().filter(|_| config.resources.module_enabled);
    let offered = top.optional_controllers()?;
    let wanted = ["cpu", "memory", "pids"].into_iter().chain(optional);
    Ok(wanted.filter(|name| offered.iter().any(|offered| offered == name)).collect())
}

pub fn run(config: &Config, user: &str, link_dir: &Path) -> Result<()> {
    let account = accounts::account(user)?.ok_or_else(|| error!("there is no user {user:?}"))?;
    let group =
        accounts::group(&config.group)?.ok_or_else(|| error!("there is no group {:?}", config.group))?;
    let mounts = mounts(config)?;
    ensure!(!mounts.is_empty(), "no cgroup controller is mounted at or below {}", config.cgroups.root);

    let hierarchy_name = format!("/{}", config.cgroups.hierarchy.to_path().display());
    let mut properties = BTreeMap::from([
        ("hierarchy", hierarchy_name),
        ("mount", "false".to_owned()),
        ("mount-path", config.cgroups.root.to_string()),
    ]);
    for mount in &mounts {
        let top = &mount.0;
        if mount.needs_devices_link() {
            make_link(link_dir, &top.dir.path)?;
            properties.extend([
                ("mount-path", link_dir.display().to_string()),
                ("v2.enabled", "true".to_owned()),
                ("v2.mount-path", top.dir.path.display().to_string()),
            ]);
        }
        let hierarchy = mount.hierarchy_or_make(&config.cgroups)?.0;
        enable_controllers(config, top)?;
        delegate(&hierarchy, account.uid, group)?;
        eprintln!("{}", one_line(format_args!("Delegated {} to {user}.", hierarchy.dir.path.display())));
    }

    Hierarchy::update_protection(&config.cgroups)?;

    eprintln!("Put these in yarn-site.xml:");
    properties
        .iter()
        .try_for_each(|(name, value)| crate::show(property_xml(&format!("{CGROUPS}.{name}"), value)))
}

fn enable_controllers(config: &Config, top: &Cgroup) -> Result<()> {
    let controllers = controllers_to_enable(config, top)?;
    let enable = |cgroup: &Cgroup| {
        controllers
            .iter()
            .try_for_each(|name| cgroup.write("cgroup.subtree_control", format_args!("+{name}")))
    };
    enable(top)?;
    let mut cgroup = top.child(".")?;
    for name in config.cgroups.hierarchy.steps() {
        cgroup = cgroup.child(name)?;
        enable(&cgroup)?;
        // It would protect all that jobs use, at the cost of the node's other services.
        if controllers.contains(&"memory") && cgroup.read("memory.low")? == "max" {
            cgroup.write("memory.low", 0)?;
        }
    }
    Ok(())
}

fn delegate(hierarchy: &Cgroup, user: Uid, group: Gid) -> Result<()> {
    let dir = &hierarchy.dir;
    dir.set_owner(".", user, group)?;
    dir.set_mode(0o755)?;
    for file in
        dir.entries()?.into_iter().filter(|entry| entry.is_dir == Some(false) && entry.name != EVENT_CONTROL)
    {
        if hierarchy.is_delegated(&file.name.to_string_lossy()) {
            dir.set_owner(&file.name, user, group)?;
        } else {
            dir.set_owner(&file.name, 0.into(), 0.into())?;
        }
        let (path, mode) = (dir.path.join(&file.name), dir.stat_entry(&file.name)?.st_mode & 0o755);
        fs::set_permissions(&path, Permissions::from_mode(mode))
            .context(|| format!("cannot change {}", path.display()))?;
    }
    Ok(())
}

/// A NodeManager's device plugins know only v1, but take any directory named `devices` for it.
fn make_link(link_dir: &Path, tree: &Path) -> Result<()> {
    let make = || -> Result<()> {
        walk::root_controlled(link_dir.ancestors().find(|path| path.exists()).unwrap_or(link_dir))?;
        fs::create_dir_all(link_dir)?;
        let dir = Dir::open(link_dir)?;
        dir.remove_file("devices.tmp")?;
        symlink(tree, link_dir.join("devices.tmp"))?;
        dir.publish("devices")
    };
    make().context(|| format!("cannot make the devices link in {}", link_dir.display()))
}
