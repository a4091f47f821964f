//! Devices as the config names them: by number, driver or path.

use super::rule::{Kind, Target, parse_major, parse_minor};
use crate::model::error::{Context, Result};
use crate::model::names::{AbsolutePath, is_word};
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
