//! Checks that the cgroups which the config and the NodeManager need exist, and hold a job in.

use super::hadoop::{has_device_plugin, set_in_site};
use super::{Findings, Node};
use crate::setup_cgroups::{self, EVENT_CONTROL, LINK_DIR};
use crate::yarn_site::CGROUPS;
use container_executor::cgroup::{Cgroup, Controller, Mount};
use container_executor::config::Config;
use container_executor::model::error::{Context, Result};
use container_executor::model::text::shell_word;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub(super) fn needed_by_config(config: &Config) -> BTreeSet<Controller> {
    let needs = [
        (config.has_device_module(), Controller::Devices),
        (config.resources.pids_max.is_some(), Controller::Pids),
        (config.resources.swap_max.is_some(), Controller::Memory),
    ];
    needs.into_iter().filter_map(|(is_needed, controller)| is_needed.then_some(controller)).collect()
}

pub(super) fn check(node: &Node, findings: &mut Findings) -> Result<()> {
    for mount in setup_cgroups::mounts(node.config)? {
        check_world_writable(&mount.0, findings)?;
    }
    let is_on = |key: &str| node.site.is_some_and(|site| site.is_on(key));
    if is_on(&format!("{CGROUPS}.mount")) {
        findings
            .notes
            .push("the NodeManager mounts the cgroups itself, so its hierarchy is not checked".to_owned());
        return Ok(());
    }

    let has_plugin = node.site.is_some_and(has_device_plugin);
    let mut needed = needed_by_config(node.config);
    needed.extend(has_plugin.then_some(Controller::Devices));
    needed.extend(is_on("yarn.nodemanager.resource.memory.enabled").then_some(Controller::Memory));
    needed.extend(is_on("yarn.nodemanager.resource.cpu.enabled").then_some(Controller::Cpu));
    let mut trees_seen = BTreeSet::new();
    for controller in needed {
        let mount = match Mount::require(&node.config.cgroups, controller) {
            Ok(mount) => mount,
            Err(error) => {
                findings.fault(error, "mount the controller, or correct root under [cgroups]");
                continue;
            }
        };
        if trees_seen.insert(mount.0.stat.st_dev) {
            check_hierarchy(node, &mount, findings)?;
        }
        match controller {
            Controller::Devices => check_mount_path(node, &mount, has_plugin, findings),
            Controller::Memory if node.config.resources.swap_max.is_some() => {
                check_swap_accounting(node, &mount, findings)?
            }
            _ => {}
        }
    }
    Ok(())
}

fn check_hierarchy(node: &Node, mount: &Mount, findings: &mut Findings) -> Result<()> {
    let Some(hierarchy) = mount.hierarchy(&node.config.cgroups).if_exists()?.map(|hierarchy| hierarchy.0)
    else {
        let path = mount.0.dir.path.join(node.config.cgroups.hierarchy.to_path());
        // A NodeManager that owns the parent makes it when it starts.
        if node.user.is_none_or(|user| user.uid.as_raw() != mount.0.stat.st_uid) {
            findings
                .fault(format_args!("the hierarchy {} does not exist", path.display()), node.setup_cgroups());
        }
        return Ok(());
    };
    let path = hierarchy.dir.path.display();
    if let Some(user) = node.user.filter(|user| user.uid.as_raw() != hierarchy.stat.st_uid) {
        findings
            .fault(format_args!("the hierarchy {path} is not owned by {}", user.name), node.setup_cgroups());
    }
    let enabled = hierarchy.optional_controllers()?;
    let mut missing = setup_cgroups::controllers_to_enable(node.config, &mount.0)?;
    missing.retain(|name| !enabled.iter().any(|enabled| enabled == name));
    if !missing.is_empty() {
        findings.fault(
            format_args!("the hierarchy {path} lacks the controllers {}", missing.join(", ")),
            node.setup_cgroups(),
        );
    }
    Ok(())
}

fn check_swap_accounting(node: &Node, mount: &Mount, findings: &mut Findings) -> Result<()> {
    if let Some(hierarchy) = mount.hierarchy(&node.config.cgroups).if_exists()?.map(|hierarchy| hierarchy.0)
        && hierarchy.has(Controller::Memory)?
        && !hierarchy.accounts_for_swap()?
    {
        findings.fault(
            "the kernel does not account for swap, so resources.swap-max fails every launch",
            "boot with swapaccount=1",
        );
    }
    Ok(())
}

/// The NodeManager must find the same devices tree as the executor. On v2 it does only through a link.
fn check_mount_path(node: &Node, mount: &Mount, has_plugin: bool, findings: &mut Findings) {
    let top = &mount.0;
    let key = format!("{CGROUPS}.mount-path");
    let given = node.site.and_then(|site| site.get(&key)).map(PathBuf::from);
    let leads_there = |dir: &Path| dir.join("devices").canonicalize().is_ok_and(|path| path == top.dir.path);
    let (right, is_needed) = if mount.needs_devices_link() {
        let can_hold_link = |dir: &&PathBuf| dir.is_absolute() && !dir.starts_with("/sys");
        (
            given.as_ref().filter(can_hold_link).cloned().unwrap_or(LINK_DIR.into()),
            has_plugin || node.site.is_none(),
        )
    } else {
        // Without the property it finds the tree in the mount table.
        (node.config.cgroups.root.to_path_buf(), has_plugin && given.is_some())
    };
    if !is_needed || given.as_deref().is_some_and(leads_there) {
        return;
    }
    if !leads_there(&right) && mount.needs_devices_link() {
        let problem = format!(
            "this host has cgroup v2, and {} has no devices link for the device plugins",
            right.display()
        );
        match node.site {
            Some(_) => {
                findings.fault(problem, format!("{} --link-dir {}", node.setup_cgroups(), shell_word(&right)))
            }
            None => findings.notes.push(problem),
        }
    }
    if let Some(site) = node.site.filter(|_| given.as_ref() != Some(&right)) {
        let problem = format!(
            "with this {key}, the NodeManager does not find the devices cgroups at {}",
            top.dir.path.display()
        );
        findings.fault(problem, set_in_site(site, &key, right.display()));
    }
}

/// A job could move itself into any such cgroup of the tree, or lift its own limits.
fn check_world_writable(top: &Cgroup, findings: &mut Findings) -> Result<()> {
    let mut pending = vec![top.dir.path.clone()];
    while let Some(path) = pending.pop() {
        let Some(stat) = path.symlink_metadata().if_exists()? else { continue };
        if std::os::unix::fs::MetadataExt::mode(&stat) & 0o002 != 0 && !path.ends_with(EVENT_CONTROL) {
            let tree = shell_word(&top.dir.path);
            findings.fault(
                format_args!(
                    "{} is world-writable, so a job could leave its cgroup or change its limits",
                    path.display()
                ),
                format!("find {tree} -perm -o+w ! -name {EVENT_CONTROL} -exec chmod o-w {{}} +"),
            );
            break;
        }
        if stat.is_dir() {
            pending.extend(
                path.read_dir().if_exists()?.into_iter().flatten().flatten().map(|entry| entry.path()),
            );
        }
    }
    Ok(())
}
