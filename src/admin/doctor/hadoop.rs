//! Compares the executor's config with what `yarn-site.xml` makes the NodeManager ask for.

use super::user::User;
use super::{Findings, Node};
use crate::hadoop_config::{EXECUTOR, HadoopConfig, PLUGINS};
use container_executor::config::GROUP_KEY;
use container_executor::model::error::Result;
use container_executor::os::user::RunAsUser;

const EXECUTOR_CLASS: &str = "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor";
pub(super) const DEVICE_FRAMEWORK: &str = "yarn.nodemanager.pluggable-device-framework.enabled";
pub(super) const RUNTIMES: &str = "yarn.nodemanager.runtime.linux.allowed-runtimes";

pub(super) fn has_device_plugin(site: &HadoopConfig) -> bool {
    !site.list(PLUGINS).is_empty() || site.is_on(DEVICE_FRAMEWORK)
}

/// The account that every job runs as, unless each runs as its submitter.
pub(super) fn local_user(site: &HadoopConfig) -> Option<String> {
    let is_simple = site.trimmed("hadoop.security.authentication")?.eq_ignore_ascii_case("simple");
    let is_limited = is_simple && site.is_on(&format!("{EXECUTOR}.nonsecure-mode.limit-users"));
    site.get(&format!("{EXECUTOR}.nonsecure-mode.local-user")).filter(|_| is_limited)
}

pub(super) fn check(node: &Node, findings: &mut Findings) -> Result<()> {
    let Some(site) = node.site else { return Ok(()) };
    let key = "yarn.nodemanager.container-executor.class";
    if let Some(class) = site.trimmed(key).filter(|class| class.ends_with(".DefaultContainerExecutor")) {
        let problem = format!("{key} is {class}, which never calls the executor");
        findings.fault("executor-class", problem, site.set(key, EXECUTOR_CLASS));
    }
    if let Some(group) = site.trimmed(GROUP_KEY).filter(|group| *group != node.config.group) {
        findings.note(format_args!(
            "yarn-site.xml has the group {group:?}, but only the config's {:?} counts",
            node.config.group
        ));
    }
    check_local_user(node, site, findings);
    check_switches(node, site, findings);
    check_grace_period(node, site, findings);
    Ok(())
}

fn check_local_user(node: &Node, site: &HadoopConfig, findings: &mut Findings) {
    let Some(name) = local_user(site) else { return };
    if node.config.isolation.is_none() {
        findings.note(format_args!(
            "all jobs run as {name}, and can read each other's tokens and kill each other; to keep them apart, {}",
            node.set_in_config("isolation", "module.enabled=true")
        ));
    }
    let rules = &node.config.users;
    let Err(refusal) = RunAsUser::check(&name, rules, node.config_path) else { return };
    // Lifting a ban, or admitting the agent or another member of its group, would give every job the executor.
    let may_be_admitted = User::named(&name).is_some_and(|user| {
        user.uid != 0
            && !rules.banned.contains(&name)
            && node.user.is_none_or(|agent| agent.uid != user.uid)
            && node.group.is_none_or(|group| !user.groups.contains(&group))
    });
    let key = format!("{EXECUTOR}.nonsecure-mode.local-user");
    let remedy = if may_be_admitted {
        node.add_in_config("", "allowed.system.users", &name)
    } else if name != "nobody" {
        site.set(&key, "nobody")
    } else {
        site.set(&format!("{EXECUTOR}.nonsecure-mode.limit-users"), false)
    };
    findings.fault(
        "local-user",
        format_args!("every job would run as {name:?}, by {key}, and be refused: {refusal}"),
        remedy,
    );
}

/// What the NodeManager will ask for, and the config has off.
fn check_switches(node: &Node, site: &HadoopConfig, findings: &mut Findings) {
    let (config, module) = (node.config, "module.enabled");
    let listed = |key, item: &str| site.lists(key, item).then(|| format!("{item} in {key}"));
    let on = |key: &str| site.is_on(key).then(|| key.to_owned());
    let switches = [
        (listed(PLUGINS, "yarn.io/gpu"), config.gpu.is_some(), "gpu", module),
        (listed(PLUGINS, "yarn.io/fpga"), config.fpga.is_some(), "fpga", module),
        (on(DEVICE_FRAMEWORK), config.devices.is_some(), "devices", module),
        (listed(RUNTIMES, "docker"), config.docker.is_some(), "docker", module),
        (listed(RUNTIMES, "runc"), config.runc.is_some(), "runc", module),
        (
            on("yarn.nodemanager.resource.network.enabled"),
            config.features.traffic_control,
            "",
            "feature.tc.enabled",
        ),
    ];
    for (reason, is_on, section, key) in switches {
        if let Some(reason) = reason
            && !is_on
        {
            let what = if section.is_empty() { key.to_owned() } else { format!("the {section} module") };
            let problem = format!("yarn-site.xml has {reason}, but {what} is off in the config");
            findings.fault("module-off", problem, node.set_in_config(section, &format!("{key}=true")));
        }
    }
}

fn check_grace_period(node: &Node, site: &HadoopConfig, findings: &mut Findings) {
    let (key, resources) = ("yarn.nodemanager.sleep-delay-before-sigkill.ms", &node.config.resources);
    let Some(delay) = site.trimmed(key).and_then(|text| text.parse::<u64>().ok()) else { return };
    let (delay, grace) = (delay.div_ceil(1000), resources.stray_grace.as_secs());
    if resources.kill_strays && delay > grace.max(1) {
        findings.fault(
            "grace-period",
            format_args!("{key} gives a stopped job {delay} s to save its work, but the executor ends it after {grace} s"),
            node.set_in_config("resources", &format!("resources.stray-grace-seconds={}", delay.min(86_400))),
        );
    }
}
