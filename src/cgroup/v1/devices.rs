//! Device isolation on cgroup v1.
//!
//! A v1 cgroup holds either a list of denials or a list of allowances, and neither kind of
//! rule can cut a hole in a wildcard of the other. Such a wildcard is spelled out.

use crate::cgroup::Cgroup;
use crate::cgroup::device_record::Earlier;
use crate::model::devices::{
    Access, CardSet, Kind, Machine, NVIDIA_CAPS, NVIDIA_MAJOR, Policy, Rule, Target,
};
use crate::model::error::{Context, Result};
use crate::os::machine::ThisMachine;
use nix::errno::Errno;
use std::collections::{BTreeMap, BTreeSet};

const EVERYTHING: &str = "a *:* rwm";
/// No driver can register a higher major.
const MAJORS: std::ops::Range<u32> = 0..512;
/// A wildcard is spelled out for these minors, and for those of the devices that are present.
const USUAL_MINORS: std::ops::Range<u32> = 0..256;

/// Kind, major and minor, where `None` is the wildcard.
type Devices = (Kind, Option<u32>, Option<u32>);
type Allowances = BTreeMap<Devices, Access>;

pub(super) fn enforce(cgroup: &Cgroup, policy: &Policy, earlier: &Earlier) -> Result<()> {
    let list = cgroup.read("devices.list")?;
    if list == EVERYTHING && fits_a_list_of_denials(policy) {
        return deny(cgroup, policy);
    }
    // After an interruption the list may lack what was about to be allowed again.
    let start_over = list == EVERYTHING || matches!(earlier, Earlier::Interrupted(_));
    let ceiling = if start_over { cgroup.read("../devices.list")? } else { list.clone() };
    let wanted = narrow(&parse(&ceiling)?, policy)?;
    let current = if list == EVERYTHING {
        let switched = cgroup.write("devices.deny", "a").inspect_err(|_| earlier.restore(cgroup));
        switched.context(|| "on v1, allow-only mode and allowed lists need a cgroup without children")?;
        Allowances::new()
    } else {
        parse(&list)?
    };

    let lines = |one, other| beyond(one, other).map(|(devices, access)| line(devices, access));
    if cgroup.write_each("devices.allow", lines(&wanted, &current)).unless(Errno::EPERM)?.is_none() {
        beyond(&wanted, &current).try_for_each(|(devices, access)| allow(cgroup, devices, access))?;
    }
    cgroup.write_each("devices.deny", lines(&current, &wanted))
}

/// A spelled-out denial would miss a device with a high minor that appears later. NVIDIA's driver has none.
fn fits_a_list_of_denials(policy: &Policy) -> bool {
    let mut wildcards =
        policy.entries().filter(|rule| rule.target.minor.is_none() && rule.target.major != NVIDIA_MAJOR);
    let has_holes = |whole: Rule| {
        policy.devices_of(whole.target).any(|device| !(whole.access & !device.access).is_empty())
    };
    policy.refused_by_default().is_empty() && !wildcards.any(has_holes)
}

/// The kernel answers EPERM if the parent has a denial, which its list does not show, within the rule.
fn allow(cgroup: &Cgroup, devices: Devices, access: Access) -> Result<()> {
    match (cgroup.write("devices.allow", line(devices, access)).unless(Errno::EPERM)?, devices) {
        (None, (kind, Some(major), None)) => spell_out(Target { kind, major, minor: None })?
            .into_iter()
            .try_for_each(|device| allow(cgroup, (kind, Some(major), device.minor), access)),
        _ => Ok(()),
    }
}

/// The kernel does not list denials, so there is no telling which of them are still in force.
fn deny(cgroup: &Cgroup, policy: &Policy) -> Result<()> {
    let mut rules = Vec::new();
    for rule in policy.entries() {
        if rule.target.minor.is_some() {
            rules.push(rule);
            continue;
        }
        let for_all =
            policy.devices_of(rule.target).fold(rule.access, |common, device| common & device.access);
        rules.push(Rule { access: for_all, ..rule });
        if for_all != rule.access {
            let spelled_out = spell_out(rule.target)?.into_iter().map(|target| Rule { target, ..rule });
            rules.extend(spelled_out.filter(|device| policy.refused(device.target) == rule.access));
        }
    }
    cgroup.write_each("devices.deny", rules.into_iter().filter(|rule| !rule.access.is_empty()))
}

fn spell_out(whole: Target) -> Result<BTreeSet<Target>> {
    let dir = if whole.kind == Kind::Block { "/sys/dev/block" } else { "/sys/dev/char" };
    let (prefix, machine) = (format!("{}:", whole.major), ThisMachine::default());
    let mut present: Vec<_> =
        machine.list(dir)?.iter().filter_map(|name| name.strip_prefix(&prefix)?.parse().ok()).collect();
    // NVIDIA's nodes are not in sysfs, and the slices of its third card start above the usual minors.
    if whole.kind == Kind::Char && machine.char_major(NVIDIA_CAPS)? == Some(whole.major) {
        let slices = CardSet::find(whole.major, &machine)?.cards;
        present.extend(slices.iter().flat_map(|slice| &slice.nodes).filter_map(|node| node.minor));
    }
    Ok(USUAL_MINORS.chain(present).map(|minor| Target { minor: Some(minor), ..whole }).collect())
}

fn parse(list: &str) -> Result<Allowances> {
    let mut allowances = Allowances::new();
    for line in list.lines() {
        let [kind, major, minor, access] = line.split([' ', ':']).collect::<Vec<_>>()[..] else {
            bail!("devices.list has the unexpected line {line:?}");
        };
        for kind in Kind::parse(kind).map_or(Kind::BOTH.to_vec(), |kind| vec![kind]) {
            allowances.insert((kind, major.parse().ok(), minor.parse().ok()), Access::parse(access)?);
        }
    }
    Ok(allowances)
}

fn line((kind, major, minor): Devices, access: Access) -> String {
    let [major, minor] =
        [major, minor].map(|number| number.map_or("*".to_owned(), |number| number.to_string()));
    format!("{kind} {major}:{minor} {access}")
}

/// What `one` allows and the same entry of `other` does not.
fn beyond(one: &Allowances, other: &Allowances) -> impl Iterator<Item = (Devices, Access)> {
    let extra = one
        .iter()
        .map(|(devices, &access)| (*devices, access & !other.get(devices).copied().unwrap_or_default()));
    extra.filter(|(_, access)| !access.is_empty())
}

/// The part of `ceiling` that `policy` does not refuse.
fn narrow(ceiling: &Allowances, policy: &Policy) -> Result<Allowances> {
    let mut wanted = Allowances::new();
    let mut allow = |key, access| {
        let entry = wanted.entry(key).or_default();
        *entry = *entry | access;
    };
    for (&(kind, major, minor), &access) in ceiling {
        let entries = || policy.entries().filter(|rule| rule.target.kind == kind);
        let majors: BTreeSet<_> = match major {
            Some(major) => [major].into(),
            None => {
                // Kept as one rule, since a child's wildcard has to fit within one of its parent's.
                let everywhere =
                    entries().fold(access & !policy.refused_by_default(), |left, rule| left & !rule.access);
                allow((kind, None, minor), everywhere);
                if everywhere == access {
                    continue;
                } else if policy.refused_by_default().is_empty() {
                    MAJORS.collect()
                } else {
                    entries().map(|rule| rule.target.major).collect()
                }
            }
        };
        for target in majors.into_iter().map(|major| Target { kind, major, minor }) {
            let left = |target| access & !policy.refused(target);
            let mut parts = BTreeSet::from([target]);
            if minor.is_none() {
                if policy.devices_of(target).any(|device| !(device.access & left(target)).is_empty()) {
                    parts = spell_out(target)?;
                }
                parts.extend(policy.devices_of(target).map(|device| device.target));
            }
            parts.into_iter().for_each(|part| allow((kind, Some(part.major), part.minor), left(part)));
        }
    }
    Ok(wanted)
}
