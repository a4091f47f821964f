//! Checks a module call against the administrator's policy. Nothing here changes anything.

use crate::config::{Cards, Config, module_is_off};
use crate::model::devices::{Access, CardKind, Kind, Machine, NVIDIA_MAJOR, Pattern, Policy, Rule, Target};
use crate::model::error::{Context, Error, Result};
use crate::model::request::Exclusion;
use std::collections::BTreeSet;

/// nvidia-modeset and nvidiactl, which every CUDA program needs.
const NVIDIA_CONTROL_MINORS: [u32; 2] = [254, 255];
/// null, zero, full, random, urandom, tty, console, ptmx and pts.
const PSEUDO_DEVICES: [(u32, Option<u32>); 9] = [
    (1, Some(3)),
    (1, Some(5)),
    (1, Some(7)),
    (1, Some(8)),
    (1, Some(9)),
    (5, Some(0)),
    (5, Some(1)),
    (5, Some(2)),
    (136, None),
];
/// /dev/net/tun, which runc and crun grant every container. On cgroup v1 they fail if they cannot.
const TUN: Target = Target { kind: Kind::Char, major: 10, minor: Some(200) };

/// What the config refuses every container, in parts, each with the key that it comes from.
pub struct AdminPolicy(Vec<(String, Policy)>);

pub fn card_major(kind: CardKind, cards: &Cards, machine: &impl Machine) -> Result<u32> {
    let major = cards.major.resolve(Some(Kind::Char), machine).and_then(|majors| match majors[..] {
        [(_, major)] => Ok(major),
        _ => bail!("the driver has several majors; give the number"),
    });
    major.context(|| format!("{}.major-device-number", kind.section()))
}

fn resolve_all(key: &str, patterns: &BTreeSet<Pattern>, machine: &impl Machine) -> Result<Vec<Target>> {
    let targets = patterns.iter().map(|pattern| pattern.resolve(machine)).collect::<Result<Vec<_>>>();
    Ok(targets.context(|| key)?.concat())
}

impl AdminPolicy {
    /// `standard` is added to the pseudo devices that `devices.allow-only` need not list.
    fn parts(
        config: &Config,
        machine: &impl Machine,
        standard: Option<Target>,
    ) -> Vec<Result<(String, Policy)>> {
        let mut parts = Vec::new();
        if let Some(devices) = &config.devices {
            let key = "devices.denied-numbers";
            parts.push(resolve_all(key, &devices.denied, machine).map(|targets| {
                let rules = targets.into_iter().map(|target| Rule { target, access: Access::ALL });
                (key.to_owned(), Policy::denying(rules))
            }));
            let key = "devices.allow-only";
            let pseudo = PSEUDO_DEVICES.map(|(major, minor)| Target { kind: Kind::Char, major, minor });
            parts.extend(devices.allow_only.as_ref().map(|patterns| {
                let targets = resolve_all(key, patterns, machine)?.into_iter().chain(pseudo).chain(standard);
                Ok((key.to_owned(), Policy::allowing_only(targets)))
            }));
        }
        for (kind, cards) in CardKind::ALL.into_iter().filter_map(|kind| Some((kind, config.cards(kind)?))) {
            parts.extend(cards.allowed_minors.as_ref().map(|minors| {
                let major = card_major(kind, cards, machine)?;
                let control = NVIDIA_CONTROL_MINORS.iter().filter(|_| major == NVIDIA_MAJOR);
                let key = format!("{}.allowed-device-minor-numbers", kind.section());
                Ok((key, Policy::allowing_minors(major, minors.iter().chain(control).copied())))
            }));
        }
        parts
    }

    pub fn resolve(config: &Config, machine: &impl Machine) -> Result<Self> {
        Self::parts(config, machine, None).into_iter().collect::<Result<_>>().map(Self)
    }

    /// The policy for the cgroup above one that Docker or runc manages. Those allow `mknod` of any
    /// device, which is harmless while the node cannot be opened, and cgroup v1 lets no child
    /// allow what its parent denies.
    pub fn above_a_runtime(config: &Config, machine: &impl Machine) -> Result<Policy> {
        let parts = Self::parts(config, machine, Some(TUN)).into_iter().collect::<Result<_>>()?;
        Ok(Self(parts).merged().permitting(Access::MKNOD))
    }

    /// Everything in the config that would make a module call or a launch fail.
    pub fn faults(config: &Config, machine: &impl Machine) -> Vec<Error> {
        let (parts, errors): (Vec<_>, Vec<_>) =
            Self::parts(config, machine, None).into_iter().partition(Result::is_ok);
        let mut errors: Vec<_> = errors.into_iter().filter_map(Result::err).collect();
        errors.extend(Self(parts.into_iter().flatten().collect()).merged().check_size().err());
        errors.extend(CardKind::ALL.into_iter().filter_map(|kind| {
            card_major(kind, config.cards(kind).filter(|cards| cards.allowed_minors.is_none())?, machine)
                .err()
        }));
        errors
    }

    pub fn merged(&self) -> Policy {
        self.0.iter().fold(Policy::default(), |merged, (_, part)| merged.merge(part))
    }

    /// The key by which the administrator refuses this device.
    pub fn key_refusing(&self, target: Target) -> Option<&str> {
        self.0.iter().find(|(_, part)| !part.refused(target).is_empty()).map(|(key, _)| key.as_str())
    }

    /// A grant has no type, so it conflicts with a denial of either, and needs a listing of only one.
    fn check_grant(&self, major: u32, minor: u32) -> Result<()> {
        for (key, part) in &self.0 {
            let refused = Kind::BOTH.map(|kind| !part.refused(Target::device(kind, major, minor)).is_empty());
            let is_listing = !part.refused_by_default().is_empty();
            let conflicts = if is_listing { refused == [true; 2] } else { refused.contains(&true) };
            ensure!(
                !conflicts,
                "the call allows the device {major}:{minor}, which the config denies by {key}"
            );
        }
        Ok(())
    }
}

/// Everything that the container is to be refused after this call.
pub fn plan(request: &Exclusion, config: &Config, machine: &impl Machine) -> Result<Policy> {
    let admin = AdminPolicy::resolve(config, machine);
    let excluded = match request {
        Exclusion::Devices { excluded, allowed } => {
            config.devices.as_ref().ok_or_else(|| module_is_off("devices"))?;
            let admin = admin.as_ref().map_err(Clone::clone)?;
            allowed.iter().try_for_each(|&(major, minor)| admin.check_grant(major, minor))?;
            Policy::denying(excluded.iter().copied())
        }
        Exclusion::Cards { kind, excluded } => {
            let section = kind.section();
            let cards = config.cards(*kind).ok_or_else(|| module_is_off(section))?;
            let is_unlisted =
                |minor| cards.allowed_minors.as_ref().is_some_and(|listed| !listed.contains(minor));
            if let Some(minor) = excluded.iter().find(|minor| is_unlisted(*minor)) {
                bail!(
                    "the call excludes {section} {minor}, which {section}.allowed-device-minor-numbers does not list: \
                     the NodeManager and the config disagree"
                );
            }
            let major = card_major(*kind, cards, machine)?;
            let targets = excluded.iter().map(|&minor| Target::device(Kind::Char, major, minor));
            Policy::denying(targets.map(|target| Rule { target, access: Access::ALL }))
        }
    };
    let policy = excluded.merge(&admin?.merged());
    policy.check_size()?;
    Ok(policy)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixtures::{FakeMachine, assert_refused, config};

    const LISTED_GPUS: &str = "[gpu]\nmodule.enabled=true\ngpu.allowed-device-minor-numbers=0,1";

    fn refused(policy: &Policy, major: u32, minor: u32) -> String {
        policy.refused(Target::device(Kind::Char, major, minor)).to_string()
    }

    fn gpus(excluded: u32) -> Exclusion {
        Exclusion::Cards { kind: CardKind::Gpu, excluded: vec![excluded] }
    }

    #[test]
    fn excluded_and_unlisted_cards_are_refused_but_not_the_control_nodes() {
        let policy = plan(&gpus(1), &config(LISTED_GPUS), &FakeMachine).unwrap();
        assert_eq!([0, 1, 2, 255].map(|minor| refused(&policy, 195, minor)), ["", "rwm", "rwm", ""]);
    }

    #[test]
    fn call_must_agree_with_the_config() {
        assert_refused(plan(&gpus(2), &config(LISTED_GPUS), &FakeMachine), "disagree");
        assert_refused(plan(&gpus(2), &config(""), &FakeMachine), "disabled");
        let denied = config("[devices]\nmodule.enabled=true\ndevices.denied-numbers=195:1,/dev/render");
        let grant = |device| {
            plan(&Exclusion::Devices { excluded: vec![], allowed: vec![device] }, &denied, &FakeMachine)
        };
        assert_eq!(refused(&grant((195, 10)).unwrap(), 195, 1), "rwm");
        assert_refused(grant((226, 129)), "devices.denied-numbers");
    }

    #[test]
    fn runtime_keeps_what_it_needs_to_start_and_no_more() {
        let config = config("[devices]\nmodule.enabled=true\ndevices.allow-only=c-195:0");
        let policy = AdminPolicy::above_a_runtime(&config, &FakeMachine).unwrap();
        let found =
            [(195, 0), (195, 1), (10, 200), (1, 3)].map(|(major, minor)| refused(&policy, major, minor));
        assert_eq!(found, ["", "rw", "", ""]);
    }
}
