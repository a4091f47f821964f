//! Devices as the config names them: by number, driver or path.

use super::rule::{Kind, Target, parse_major, parse_minor};
use crate::error::{Context, Result};
use crate::names::{AbsolutePath, is_word};
use std::cell::OnceCell;
use std::path::Path;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Major {
    Number(u32),
    /// Its number can change between boots.
    Driver(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pattern {
    /// No kind means both, and no minor means all.
    Numbers {
        kind: Option<Kind>,
        major: Major,
        minor: Option<u32>,
    },
    Node(AbsolutePath),
}

/// What a pattern's meaning depends on.
pub trait Machine {
    fn drivers(&self) -> Result<&[(Kind, u32, String)]>;
    fn node(&self, path: &Path) -> Result<Target>;
}

#[derive(Default)]
pub struct ThisMachine(OnceCell<Result<Vec<(Kind, u32, String)>>>);

impl Major {
    pub fn parse(text: &str) -> Result<Self> {
        if text.starts_with(|c: char| c.is_ascii_alphabetic()) && is_word(text, "_-./") {
            Ok(Self::Driver(text.to_owned()))
        } else {
            parse_major(text).map(Self::Number)
        }
    }

    pub fn resolve(&self, kind: Option<Kind>, machine: &impl Machine) -> Result<Vec<(Kind, u32)>> {
        let is_wanted = |candidate: Kind| kind.is_none_or(|kind| kind == candidate);
        match self {
            Self::Number(major) => {
                Ok(Kind::BOTH.into_iter().filter(|&kind| is_wanted(kind)).zip([*major; 2]).collect())
            }
            Self::Driver(name) => {
                let drivers =
                    machine.drivers()?.iter().filter(|(kind, _, driver)| driver == name && is_wanted(*kind));
                let found: Vec<_> = drivers.map(|&(kind, major, _)| (kind, major)).collect();
                ensure!(!found.is_empty(), "/proc/devices has no driver {name:?} of that type");
                Ok(found)
            }
        }
    }
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self> {
        if text.starts_with('/') {
            return AbsolutePath::parse(text).map(Self::Node);
        }
        let prefixed = text.split_once('-').and_then(|(kind, rest)| Some((Kind::parse(kind).ok()?, rest)));
        let (kind, numbers) = prefixed.map_or((None, text), |(kind, rest)| (Some(kind), rest));
        let parse = || {
            let (major, minor) =
                numbers.split_once(':').ok_or_else(|| error!("it is not major:minor or a path"))?;
            let minor = Some(minor.trim()).filter(|&minor| minor != "*").map(parse_minor).transpose()?;
            Major::parse(major.trim()).map(|major| Self::Numbers { kind, major, minor })
        };
        parse().context(|| format!("{text:?}"))
    }

    pub fn resolve(&self, machine: &impl Machine) -> Result<Vec<Target>> {
        match self {
            Self::Node(path) => Ok(vec![machine.node(path)?]),
            Self::Numbers { kind, major, minor } => {
                let majors = major.resolve(*kind, machine)?.into_iter();
                Ok(majors.map(|(kind, major)| Target { kind, major, minor: *minor }).collect())
            }
        }
    }
}

impl Machine for ThisMachine {
    fn drivers(&self) -> Result<&[(Kind, u32, String)]> {
        let read = || {
            let text = std::fs::read_to_string("/proc/devices").context(|| "cannot read /proc/devices")?;
            let (char_drivers, block_drivers) = text.split_once("Block devices:").unwrap_or((&text, ""));
            let lines = char_drivers.lines().map(|line| (Kind::Char, line));
            let drivers = lines.chain(block_drivers.lines().map(|line| (Kind::Block, line))).filter_map(
                |(kind, line)| {
                    let (major, name) = line.trim().split_once(' ')?;
                    Some((kind, major.parse().ok()?, name.to_owned()))
                },
            );
            Ok(drivers.collect())
        };
        self.0.get_or_init(read).as_deref().map_err(Clone::clone)
    }

    fn node(&self, path: &Path) -> Result<Target> {
        let stat = nix::sys::stat::stat(path).context(|| format!("cannot examine {}", path.display()))?;
        Target::of_node(&stat).ok_or_else(|| error!("{} is not a device node", path.display()))
    }
}
