//! Compares the executor's config with the NodeManager's `yarn-site.xml`.

use super::{Findings, Node};
use crate::yarn_site::{CGROUPS, EXECUTOR, YarnSite};
use container_executor::config::GROUP_KEY;
use container_executor::model::devices::CardKind;
use container_executor::model::error::Result;
use container_executor::model::names::HierarchyName;
use container_executor::model::text::shell_word;
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const EXECUTOR_CLASS: &str = "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor";
const PLUGINS: &str = "yarn.nodemanager.resource-plugins";

pub(super) fn set_in_site(site: &YarnSite, name: &str, value: impl std::fmt::Display) -> String {
    format!("set {name}={value} in {}", site.path.display())
}

pub(super) fn has_device_plugin(site: &YarnSite) -> bool {
    !site.list(PLUGINS).is_empty() || site.is_on("yarn.nodemanager.pluggable-device-framework.enabled")
}

pub(super) fn check(node: &Node, findings: &mut Findings) -> Result<()> {
    let Some(site) = node.site else { return Ok(()) };
    check_identity(node, site, findings);
    check_switches(node, site, findings);
    check_cards(node, site, findings);
    check_directories(node, site, findings);
    Ok(())
}

fn check_identity(node: &Node, site: &YarnSite, findings: &mut Findings) {
    let class_key = "yarn.nodemanager.container-executor.class";
    match site.get(class_key) {
        Some(class) if class.ends_with("DefaultContainerExecutor") => {
            findings.fault(
                format_args!("{class_key} is {class}, which never calls the executor"),
                set_in_site(site, class_key, EXECUTOR_CLASS),
            );
        }
        None => {
            findings.notes.push(format!("{class_key} is unset; only {EXECUTOR_CLASS} calls the executor"))
        }
        Some(_) => {}
    }
    let path_key = format!("{EXECUTOR}.path");
    let is_ours = |path: &str| {
        path.contains("${") || Path::new(path).canonicalize().ok() == node.executor.canonicalize().ok()
    };
    if let Some(path) = site.get(&path_key).filter(|path| !is_ours(path)) {
        let executor = node.executor.display();
        findings.fault(
            format_args!("{path_key} is {path}, not {executor}"),
            set_in_site(site, &path_key, &executor),
        );
    }
    if let Some(group) = site.get(GROUP_KEY).filter(|group| *group != node.config.group) {
        let problem =
            format!("the group is {group:?} in yarn-site.xml and {:?} in the config", node.config.group);
        match node.group {
            Some(_) => findings.fault(problem, set_in_site(site, GROUP_KEY, &node.config.group)),
            None => findings.fault(problem, node.set_in_config("", &format!("{GROUP_KEY}={group}"))),
        }
    }

    let (key, ours) = (format!("{CGROUPS}.hierarchy"), node.config.cgroups.hierarchy.to_path());
    let theirs = site.get(&key).unwrap_or("/hadoop-yarn".to_owned());
    let differs = HierarchyName::parse(&theirs).ok().is_none_or(|name| name != node.config.cgroups.hierarchy);
    let is_used = node.config.features.terminal || has_device_plugin(site);
    if differs && (is_used || !super::cgroups::needed_by_config(node.config).is_empty()) {
        let problem = format!(
            "the cgroup hierarchy is {theirs} in yarn-site.xml and /{} in the config",
            ours.display()
        );
        findings.fault(problem, set_in_site(site, &key, format_args!("/{}", ours.display())));
    }
}

/// What the NodeManager will ask for, and the config has off.
fn check_switches(node: &Node, site: &YarnSite, findings: &mut Findings) {
    let (config, module) = (node.config, "module.enabled");
    let listed =
        |key, item: &str| (site.list(key).iter().any(|entry| entry == item), format!("{item} in {key}"));
    let on = |key: &str| (site.is_on(key), key.to_owned());
    let runtimes = "yarn.nodemanager.runtime.linux.allowed-runtimes";
    let switches = [
        (listed(PLUGINS, "yarn.io/gpu"), config.gpu.is_some(), "gpu", module),
        (listed(PLUGINS, "yarn.io/fpga"), config.fpga.is_some(), "fpga", module),
        (
            on("yarn.nodemanager.pluggable-device-framework.enabled"),
            config.devices.is_some(),
            "devices",
            module,
        ),
        (listed(runtimes, "docker"), config.docker.is_some(), "docker", module),
        (listed(runtimes, "runc"), config.runc.is_some(), "runc", module),
        (on(&format!("{CGROUPS}.mount")), config.features.mount_cgroups, "", "feature.mount-cgroup.enabled"),
        (
            on("yarn.nodemanager.resource.network.enabled"),
            config.features.traffic_control,
            "",
            "feature.tc.enabled",
        ),
    ];
    for ((_, reason), _, section, key) in
        switches.into_iter().filter(|((is_used, _), is_on, ..)| *is_used && !is_on)
    {
        let what = if section.is_empty() { key.to_owned() } else { format!("the {section} module") };
        let problem = format!("yarn-site.xml has {reason}, but {what} is off in the config");
        findings.fault(problem, node.set_in_config(section, &format!("{key}=true")));
    }
}

fn check_cards(node: &Node, site: &YarnSite, findings: &mut Findings) {
    for kind in CardKind::ALL {
        let section = kind.section();
        let Some(ours) = node.config.cards(kind).and_then(|cards| cards.allowed_minors.clone()) else {
            continue;
        };
        let (key, our_key) = (
            format!("{PLUGINS}.{section}.allowed-{section}-devices"),
            format!("{section}.allowed-device-minor-numbers"),
        );
        // A GPU is written index:minor.
        let minors = site
            .list(&key)
            .iter()
            .map(|card| card.rsplit(':').next()?.trim().parse().ok())
            .collect::<Option<BTreeSet<u32>>>();
        let show = |minors: &BTreeSet<u32>| minors.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        match minors.filter(|minors| !minors.is_empty()) {
            Some(theirs) if theirs != ours => findings.fault(
                format_args!(
                    "the {section} lists disagree: {key} has the minors {}, and {our_key} has {}",
                    show(&theirs),
                    show(&ours)
                ),
                node.set_in_config(section, &format!("{our_key}={}", show(&theirs))),
            ),
            None if site.list(PLUGINS).contains(&format!("yarn.io/{section}")) => {
                findings.notes.push(format!(
                    "{key} leaves the cards to discovery; calls fail if it finds one outside {our_key}"
                ));
            }
            _ => {}
        }
    }
}

fn check_directories(node: &Node, site: &YarnSite, findings: &mut Findings) {
    let Some(user) = node.user else { return };
    let disks = |key| {
        site.list(key)
            .into_iter()
            .map(|dir| Path::new(dir.strip_prefix("file://").unwrap_or(&dir)).to_owned())
    };
    let local = disks("yarn.nodemanager.local-dirs")
        .flat_map(|dir| [dir.clone(), dir.join("usercache"), dir.join("nmPrivate")]);
    // The NodeManager makes those that are missing.
    for dir in local.chain(disks("yarn.nodemanager.log-dirs")).filter(|dir| dir.is_absolute()) {
        if let Some(owner) =
            dir.metadata().ok().map(|stat| stat.uid()).filter(|&owner| owner != user.uid.as_raw())
        {
            let problem =
                format!("{} is owned by uid {owner}, and must be owned by {}", dir.display(), user.name);
            findings.fault(problem, format!("chown {} {}", shell_word(&user.name), shell_word(&dir)));
        }
    }
}
