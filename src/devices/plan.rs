//! Checks a module call against the administrator's policy. Nothing here changes anything.

use super::pattern::{Machine, Pattern};
use super::policy::Policy;
use super::rule::{Access, Kind, Rule, Target};
use crate::config::{Cards, Config, module_is_off};
use crate::error::{Context, Error, Result};
use std::collections::BTreeSet;

pub const NVIDIA_MAJOR: u32 = 195;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CardKind {
    Gpu,
    Fpga,
}

#[derive(Debug, PartialEq)]
pub enum Request {
    Devices { excluded: Vec<Rule>, allowed: Vec<(u32, u32)> },
    Cards { kind: CardKind, excluded: Vec<u32> },
}

/// What the config refuses every container, in parts, each with the key that it comes from.
pub struct AdminPolicy(Vec<(String, Policy)>);

impl CardKind {
    pub const ALL: [Self; 2] = [Self::Gpu, Self::Fpga];

    pub fn section(self) -> &'static str {
        if self == Self::Gpu { "gpu" } else { "fpga" }
    }

    pub fn config(self, config: &Config) -> Option<&Cards> {
        if self == Self::Gpu { config.gpu.as_ref() } else { config.fpga.as_ref() }
    }

    pub fn major(self, cards: &Cards, machine: &impl Machine) -> Result<u32> {
        let major = cards.major.resolve(Some(Kind::Char), machine).and_then(|majors| match majors[..] {
            [(_, major)] => Ok(major),
            _ => bail!("the driver has several majors; give the number"),
        });
        major.context(|| format!("{}.major-device-number", self.section()))
    }
}

fn resolve_all(key: &str, patterns: &BTreeSet<Pattern>, machine: &impl Machine) -> Result<Vec<Target>> {
    let targets = patterns.iter().map(|pattern| pattern.resolve(machine)).collect::<Result<Vec<_>>>();
    Ok(targets.context(|| key)?.concat())
}

impl AdminPolicy {
    fn parts(config: &Config, machine: &impl Machine) -> Vec<Result<(String, Policy)>> {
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
                let targets = resolve_all(key, patterns, machine)?.into_iter().chain(pseudo);
                Ok((key.to_owned(), Policy::allowing_only(targets)))
            }));
        }
        for (kind, cards) in CardKind::ALL.into_iter().filter_map(|kind| Some((kind, kind.config(config)?))) {
            parts.extend(cards.allowed_minors.as_ref().map(|minors| {
                let major = kind.major(cards, machine)?;
                let control = NVIDIA_CONTROL_MINORS.iter().filter(|_| major == NVIDIA_MAJOR);
                let key = format!("{}.allowed-device-minor-numbers", kind.section());
                Ok((key, Policy::allowing_minors(major, minors.iter().chain(control).copied())))
            }));
        }
        parts
    }

    pub fn resolve(config: &Config, machine: &impl Machine) -> Result<Self> {
        Self::parts(config, machine).into_iter().collect::<Result<_>>().map(Self)
    }

    /// Everything in the config that would make a module call or a launch fail.
    pub fn faults(config: &Config, machine: &impl Machine) -> Vec<Error> {
        let (parts, errors): (Vec<_>, Vec<_>) =
            Self::parts(config, machine).into_iter().partition(Result::is_ok);
        let mut errors: Vec<_> = errors.into_iter().filter_map(Result::err).collect();
        errors.extend(Self(parts.into_iter().flatten().collect()).merged().check_size().err());
        errors.extend(CardKind::ALL.into_iter().filter_map(|kind| {
            kind.major(kind.config(config).filter(|cards| cards.allowed_minors.is_none())?, machine).err()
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
pub fn plan(request: &Request, config: &Config, machine: &impl Machine) -> Result<Policy> {
    let admin = AdminPolicy::resolve(config, machine);
    let excluded = match request {
        Request::Devices { excluded, allowed } => {
            config.devices.as_ref().ok_or_else(|| module_is_off("devices"))?;
            let admin = admin.as_ref().map_err(Clone::clone)?;
            allowed.iter().try_for_each(|&(major, minor)| admin.check_grant(major, minor))?;
            Policy::denying(excluded.iter().copied())
        }
        Request::Cards { kind, excluded } => {
            let section = kind.section();
            let cards = kind.config(config).ok_or_else(|| module_is_off(section))?;
            let is_unlisted =
                |minor| cards.allowed_minors.as_ref().is_some_and(|listed| !listed.contains(minor));
            if let Some(minor) = excluded.iter().find(|minor| is_unlisted(*minor)) {
                bail!(
                    "the call excludes {section} {minor}, which {section}.allowed-device-minor-numbers does not list: \
                     the NodeManager and the config disagree"
                );
            }
            let major = kind.major(cards, machine)?;
            let targets = excluded.iter().map(|&minor| Target::device(Kind::Char, major, minor));
            Policy::denying(targets.map(|target| Rule { target, access: Access::ALL }))
        }
    };
    let policy = excluded.merge(&admin?.merged());
    policy.check_size()?;
    Ok(policy)
}
