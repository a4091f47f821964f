//! Checks that the config and the NodeManager agree about the node's cards, and that each is kept from some job.

use super::hadoop::DEVICE_FRAMEWORK;
use super::{Findings, Node};
use crate::accelerators::{self, Accelerator, Unit};
use crate::hadoop_config::{HadoopConfig, PLUGINS};
use container_executor::config::Cards;
use container_executor::model::devices::{
    CardKind, FAMILIES, Kind, Machine, Major, NVIDIA_CAPS, NVIDIA_MAJOR, NVIDIA_UVM, Pattern, Policy, Target,
};
use container_executor::model::error::Result;
use container_executor::os::machine::ThisMachine;
use container_executor::policy::devices::{AdminPolicy, card_major};
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

pub(super) fn check(node: &Node, findings: &mut Findings) -> Result<()> {
    let machine = ThisMachine::default();
    // The check of the device lists has reported what is wrong with them.
    let Ok(admin) = AdminPolicy::resolve(node.config, &machine).map(|admin| admin.merged()) else {
        return Ok(());
    };
    let cards = accelerators::find(&machine)?;
    check_lists(node, &admin, &machine, findings)?;
    for kind in CardKind::ALL {
        let Some(settings) = node.config.cards(kind) else { continue };
        let Ok(major) = card_major(kind, settings, &machine) else { continue };
        if !check_major(node, kind, major, &cards, &machine, findings)? {
            continue;
        }
        let Some(site) = node.site else { continue };
        let granted = node_managers_list(site, kind);
        check_agreement(node, site, kind, settings, granted.as_ref(), findings);
        if kind == CardKind::Gpu && !site.is_on(DEVICE_FRAMEWORK) {
            check_open_cards(
                node,
                site,
                major,
                granted.as_ref(),
                open_units(&cards, major, &admin),
                findings,
            );
        }
    }
    if let Some(major) =
        node.config.gpu.as_ref().and_then(|gpu| card_major(CardKind::Gpu, gpu, &machine).ok())
    {
        open_units(&cards, major, &admin).for_each(|unit| check_mode(unit, findings));
    }
    Ok(())
}

/// The cards, or in a major of slices their slices, that the administrator's lists leave open.
fn open_units<'a>(cards: &'a [Accelerator], major: u32, admin: &Policy) -> impl Iterator<Item = &'a Unit> {
    let units = cards.iter().flat_map(move |card| match card.slices.first() {
        Some(slice) if slice.nodes[0].major == major => &card.slices[..],
        _ => std::slice::from_ref(&card.whole),
    });
    units.filter(|unit| admin.refused(unit.nodes[0].target()).is_empty())
}

/// A wrong major denies the wrong devices, and leaves the right ones open. Returns whether it may be right.
fn check_major(
    node: &Node,
    kind: CardKind,
    major: u32,
    cards: &[Accelerator],
    machine: &dyn Machine,
    findings: &mut Findings,
) -> Result<bool> {
    let key = format!("{}.major-device-number", kind.section());
    let drivers: Vec<_> = machine.drivers()?.iter().filter(|driver| driver.0 == Kind::Char).collect();
    let names: Vec<_> =
        drivers.iter().filter(|driver| driver.1 == major).map(|driver| driver.2.as_str()).collect();
    let is_of_cards = FAMILIES.iter().any(|(name, fixed, _)| names.contains(name) || *fixed == Some(major));
    let has_nvidia = drivers.iter().any(|driver| driver.1 == NVIDIA_MAJOR);
    let right = match cards.first() {
        _ if cards.iter().any(|card| !card.slices.is_empty()) => Some(NVIDIA_CAPS),
        Some(card) => Some(card.whole.driver),
        None => has_nvidia.then_some("nvidia"),
    };
    let is_unused =
        !is_of_cards || names.is_empty() && cards.iter().all(|card| card.whole.nodes[0].major != major);
    if kind == CardKind::Gpu
        && is_unused
        && let Some(right) = right
    {
        let problem = format!("{key} is {major}, but this node's cards are in the major of {right}");
        findings.fault("card-major", problem, node.set_in_config("gpu", &format!("{key}={right}")));
        return Ok(false);
    }
    if names.is_empty() {
        findings.note(format_args!("no driver has the major {major} of {key}; see /proc/devices"));
    } else if names == [NVIDIA_CAPS]
        && node.config.cards(kind).is_some_and(|cards| cards.major == Major::Number(major))
    {
        findings.note(format_args!(
            "the major {major} of {key} can change at a reboot; write {NVIDIA_CAPS} instead"
        ));
    }
    Ok(true)
}

fn list_key(kind: CardKind) -> String {
    format!("{PLUGINS}.{0}.allowed-{0}-devices", kind.section())
}

/// The minors that the NodeManager hands out. `None` if it discovers them, or has no such plugin.
fn node_managers_list(site: &HadoopConfig, kind: CardKind) -> Option<BTreeSet<u32>> {
    // A GPU is written index:minor.
    let minors =
        site.list(&list_key(kind)).into_iter().map(|card| card.rsplit(':').next()?.trim().parse().ok());
    minors.collect::<Option<BTreeSet<_>>>().filter(|minors| !minors.is_empty() && has_plugin(site, kind))
}

fn has_plugin(site: &HadoopConfig, kind: CardKind) -> bool {
    site.lists(PLUGINS, &format!("yarn.io/{}", kind.section()))
}

fn allow_only(node: &Node, kind: CardKind, minors: &BTreeSet<u32>) -> String {
    node.set_in_config(
        kind.section(),
        &format!("{}.allowed-device-minor-numbers={}", kind.section(), with_commas(minors)),
    )
}

fn with_commas(minors: &BTreeSet<u32>) -> String {
    minors.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
}

fn check_agreement(
    node: &Node,
    site: &HadoopConfig,
    kind: CardKind,
    settings: &Cards,
    granted: Option<&BTreeSet<u32>>,
    findings: &mut Findings,
) {
    let Some(ours) = &settings.allowed_minors else { return };
    let (section, key) = (kind.section(), list_key(kind));
    let our_key = format!("{section}.allowed-device-minor-numbers");
    match granted {
        Some(theirs) if !theirs.is_subset(ours) => findings.fault(
            "card-lists",
            format_args!(
                "the {section} lists disagree: {key} has the minors {}, and {our_key} has {}",
                with_commas(theirs),
                with_commas(ours)
            ),
            allow_only(node, kind, theirs),
        ),
        None if has_plugin(site, kind) => findings.note(format_args!(
            "{key} leaves the cards to discovery; calls fail if it finds one outside {our_key}"
        )),
        _ => {}
    }
}

/// The NodeManager excludes only the cards that it hands out.
fn check_open_cards<'a>(
    node: &Node,
    site: &HadoopConfig,
    major: u32,
    granted: Option<&BTreeSet<u32>>,
    open: impl Iterator<Item = &'a Unit>,
    findings: &mut Findings,
) {
    let has_plugin = has_plugin(site, CardKind::Gpu);
    let is_handed_out = |unit: &Unit| {
        has_plugin
            && unit
                .nodes
                .iter()
                .any(|node| node.major == major && granted.is_none_or(|minors| minors.contains(&node.minor)))
    };
    let (numbered, others): (Vec<_>, Vec<_>) =
        open.filter(|unit| !is_handed_out(unit)).partition(|unit| unit.nodes[0].major == major);
    let problem = |units: &[&Unit]| {
        let names: Vec<_> = units.iter().map(|unit| unit.nodes[0].to_string()).collect();
        format!("every container can open {}, which the NodeManager does not hand out", names.join(" and "))
    };
    if !numbered.is_empty() {
        let remedy = granted.map_or(
            "use the lines that ce-admin devices --suggest prints, in place of any that set the same keys"
                .to_owned(),
            |minors| allow_only(node, CardKind::Gpu, minors),
        );
        findings.fault("card-open", problem(&numbered), remedy);
    }
    if !others.is_empty() {
        let entries: Vec<_> =
            others.iter().map(|unit| format!("c-{}:{}", unit.driver, unit.number)).collect();
        let remedy = match node.config.devices {
            Some(_) => node.add_in_config("devices", "devices.denied-numbers", entries.join(",")),
            None => node.set_in_config(
                "devices",
                &format!("module.enabled=true and devices.denied-numbers={}", entries.join(",")),
            ),
        };
        findings.fault("card-open", problem(&others), remedy);
    }
}

fn check_mode(unit: &Unit, findings: &mut Findings) {
    let node = &unit.nodes[0];
    // A slice's nodes are only read.
    let needed = if unit.driver == NVIDIA_CAPS { 0o4 } else { 0o6 };
    if let Some(file) = node
        .path
        .as_ref()
        .and_then(|path| std::fs::metadata(path).ok())
        .filter(|file| file.mode() & needed != needed)
    {
        let (mode, group) = (file.mode() & 0o777, file.gid());
        findings.note(format_args!(
            "{node} has mode {mode:o}, so at most the jobs of users in its group ({group}) can open it"
        ));
    }
}

fn check_lists(node: &Node, admin: &Policy, machine: &dyn Machine, findings: &mut Findings) -> Result<()> {
    let Some(lists) = &node.config.devices else { return Ok(()) };
    let mut notes = BTreeSet::new();
    for pattern in lists.denied.iter().chain(lists.allow_only.iter().flatten()) {
        match pattern {
            &Pattern::Numbers { kind, major: Major::Number(major), .. }
                if !machine
                    .drivers()?
                    .iter()
                    .any(|driver| driver.1 == major && kind.is_none_or(|kind| kind == driver.0)) =>
            {
                notes.insert(format!(
                    "no driver has the major {major} that [devices] lists; see /proc/devices"
                ));
            }
            Pattern::Node(path) if pattern.resolve(machine).is_ok_and(|nodes| nodes.is_empty()) => {
                notes.insert(format!("{path} under [devices] matches no device"));
            }
            _ => {}
        }
    }
    findings.notes.extend(notes);

    let is_open = |major, minor| admin.refused(Target::device(Kind::Char, major, minor)).is_empty();
    let allows_a_card = machine.drivers()?.iter().any(|driver| driver.1 == NVIDIA_MAJOR)
        && (0..254).any(|minor| is_open(NVIDIA_MAJOR, minor));
    if let Some(listed) = lists.allow_only.as_ref().filter(|_| allows_a_card) {
        let has_uvm = listed.iter().any(Pattern::names_uvm)
            || machine.char_major(NVIDIA_UVM)?.is_some_and(|major| is_open(major, 0));
        let missing = [("c-nvidiactl:*", is_open(NVIDIA_MAJOR, 255)), ("c-nvidia-uvm:*", has_uvm)];
        let missing = missing
            .into_iter()
            .filter(|(_, is_there)| !is_there)
            .map(|(entry, _)| entry)
            .collect::<Vec<_>>()
            .join(",");
        if !missing.is_empty() {
            let problem =
                format!("CUDA cannot start in any container, since devices.allow-only lacks {missing}");
            findings.fault(
                "cuda-closed",
                problem,
                node.add_in_config("devices", "devices.allow-only", missing),
            );
        }
    }
    Ok(())
}
