//! Checks the NodeManager's systemd unit, and the unit that keeps the hierarchy.

use super::{Findings, Node, cgroups};
use crate::binary::is_same_path;
use crate::hadoop_config::CGROUPS;
use crate::unit::{Unit, systemd_version};
use container_executor::model::error::Result;
use std::path::Path;

const KEEPER: &str = "yarn-cgroups.service";
/// From this version on, the options below no longer bring `NoNewPrivileges=` with them.
const SECCOMP_KEEPS_PRIVILEGES: u32 = 255;
/// Each with the value that switches it off.
const IMPLY_NO_NEW_PRIVILEGES: [(&str, &str); 14] = [
    ("LockPersonality", "no"),
    ("MemoryDenyWriteExecute", "no"),
    ("PrivateDevices", "no"),
    ("ProtectClock", "no"),
    ("ProtectHostname", "no"),
    ("ProtectKernelLogs", "no"),
    ("ProtectKernelModules", "no"),
    ("ProtectKernelTunables", "no"),
    ("RestrictNamespaces", "no"),
    ("RestrictRealtime", "no"),
    ("RestrictSUIDSGID", "no"),
    ("RestrictAddressFamilies", ""),
    ("SystemCallArchitectures", ""),
    ("SystemCallFilter", ""),
];
const LAUNCH_CAPABILITIES: [&str; 6] =
    ["cap_setuid", "cap_setgid", "cap_chown", "cap_dac_override", "cap_fowner", "cap_kill"];

pub(super) fn check(node: &Node, findings: &mut Findings) -> Result<()> {
    let node_manager_uses_cgroups =
        node.site.is_some_and(|site| !cgroups::used_by_node_manager(site).is_empty());
    let faults_before = findings.faults.len();
    if let Some(unit) = &node.node_manager.unit {
        check_options(node, unit, node_manager_uses_cgroups || node.config.has_device_module(), findings);
    }
    let has_no_new_privs =
        node.node_manager.process.as_ref().is_some_and(|process| process.status("NoNewPrivs") == "1");
    if has_no_new_privs && findings.faults.len() == faults_before {
        let problem = "the NodeManager runs with no_new_privs, which cancels the executor's setuid bit";
        findings.fault("no-new-privileges", problem, "start the NodeManager again without it");
    }
    let is_ours = |name: String| Path::new(name.trim_matches('/')) == node.config.cgroups.hierarchy.to_path();
    if let Some(site) = node.site
        && node_manager_uses_cgroups
        && !site.is_on(&format!("{CGROUPS}.mount"))
        && site.get(&format!("{CGROUPS}.hierarchy")).is_some_and(is_ours)
    {
        check_keeper(node, findings);
    }
    Ok(())
}

fn check_options(node: &Node, unit: &Unit, uses_cgroups: bool, findings: &mut Findings) {
    // An empty deny-list shows as a tilde, and one that systemctl cannot print as a word in brackets.
    let is_set = |option: &str| !matches!(unit.get(option), "" | "no" | "~" | "[unprintable]");
    let mut refuse = |option: &str, off: &str, effect: &str| {
        let problem = format!("{} has {option}, which {effect}", unit.name);
        findings.fault("unit-option", problem, unit.override_command(option, &format!("{option}={off}")));
    };
    let is_implied = !matches!(unit.get("User"), "" | "root" | "0")
        && systemd_version().is_some_and(|version| version < SECCOMP_KEEPS_PRIVILEGES);
    let implying = IMPLY_NO_NEW_PRIVILEGES.into_iter().filter(|_| is_implied);
    for (option, off) in
        implying.chain(["NoNewPrivileges", "PrivateUsers", "DynamicUser"].map(|option| (option, "no")))
    {
        if is_set(option) {
            refuse(option, off, "cancels the executor's setuid bit");
        }
    }
    if !is_implied && is_set("RestrictSUIDSGID") {
        refuse("RestrictSUIDSGID", "no", "keeps the executor from making a job's directories");
    }
    if !is_implied && is_set("PrivateDevices") && node.config.has_device_module() {
        refuse("PrivateDevices", "no", "hides the devices from every job");
    }
    let uses_namespaces = node.config.isolation.is_some() || node.config.runc.is_some();
    if !is_implied && is_set("RestrictNamespaces") && uses_namespaces {
        refuse("RestrictNamespaces", "no", "keeps the executor from making a job's namespaces");
    }
    if uses_cgroups && is_set("ProtectControlGroups") {
        refuse("ProtectControlGroups", "no", "makes the cgroups read-only");
    }
    let bounding_set: Vec<_> = unit.get("CapabilityBoundingSet").split(' ').collect();
    let mounts = uses_namespaces || node.config.docker.is_some();
    let mut needed =
        LAUNCH_CAPABILITIES.into_iter().chain((uses_cgroups || mounts).then_some("cap_sys_admin"));
    // Old versions show a number.
    if let Some(name) = needed.find(|name| !bounding_set.contains(name))
        && unit.get("CapabilityBoundingSet").parse::<u64>().is_err()
    {
        refuse("CapabilityBoundingSet", "~", &format!("takes {name} from the executor"));
    }
    if is_set("PrivateTmp") {
        findings.note(format_args!(
            "{} has PrivateTmp, so running jobs lose their /tmp when it stops",
            unit.name
        ));
    }
}

/// Cgroups end with a reboot, and on v1 systemd removes empty ones at a reload.
fn check_keeper(node: &Node, findings: &mut Findings) {
    let (Some(keeper), Some(user)) = (Unit::named(KEEPER), node.user) else {
        if systemd_version().is_some() {
            findings.note(format_args!(
                "{KEEPER} is not installed: see that something makes the hierarchy at each boot"
            ));
        }
        return;
    };
    let setting = |name: &str| {
        keeper.environment().find_map(|word| word.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default()
    };
    let start = format!("systemctl enable {KEEPER} && systemctl restart {KEEPER}");
    if setting("NODEMANAGER_USER") != user.name || !is_same_path(setting("CONFIG").as_ref(), node.config_path)
    {
        let wanted = format!(
            "Environment={:?} {:?}",
            format!("NODEMANAGER_USER={}", user.name),
            format!("CONFIG={}", node.config_path.display())
        );
        let problem = format!("{KEEPER} does not make the hierarchy for {} and this config", user.name);
        findings.fault(
            "yarn-cgroups",
            problem,
            format!("{} && {start}", keeper.override_command("node", &wanted)),
        );
    } else if keeper.get("UnitFileState") != "enabled" || keeper.get("SubState") != "running" {
        let problem = format!(
            "{KEEPER} is not enabled and running, so the hierarchy ends with a reboot or a reload of systemd"
        );
        findings.fault("yarn-cgroups", problem, start);
    }
}
