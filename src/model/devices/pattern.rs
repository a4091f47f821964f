//! Devices as the config names them: by number, driver or path.

use super::machine::{Machine, NVIDIA_UVM};
use super::rule::{Kind, Target, parse_major, parse_minor};
use crate::model::error::{Context, Result};
use crate::model::names::{AbsolutePath, is_word};
use std::path::{Path, PathBuf};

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

/// The names that NVIDIA's driver registers for single minors of its cards' major.
const NVIDIA_CONTROLS: [(&str, u32); 2] = [("nvidiactl", 255), ("nvidia-modeset", 254)];
/// The driver changed the name in version 545.
const NVIDIA_NAMES: [&str; 2] = ["nvidia", "nvidia-frontend"];
/// By their minors. They are made at a program's first use of CUDA.
const UVM_NODES: [&str; 2] = ["/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"];

impl Major {
    pub fn parse(text: &str) -> Result<Self> {
        if text.starts_with(|c: char| c.is_ascii_alphabetic()) && is_word(text, "_-./") {
            Ok(Self::Driver(text.to_owned()))
        } else {
            parse_major(text).map(Self::Number)
        }
    }

    pub fn resolve(&self, kind: Option<Kind>, machine: &dyn Machine) -> Result<Vec<(Kind, u32)>> {
        let is_wanted = |candidate: Kind| kind.is_none_or(|kind| kind == candidate);
        match self {
            Self::Number(major) => {
                Ok(Kind::BOTH.into_iter().filter(|&kind| is_wanted(kind)).zip([*major; 2]).collect())
            }
            Self::Driver(name) => {
                if let Some((_, minor)) = NVIDIA_CONTROLS.iter().find(|(control, _)| control == name) {
                    bail!("{name} is only the minor {minor} of its major: write nvidia for the cards");
                }
                let is_named = |driver: &str| {
                    driver == name || [driver, name].iter().all(|name| NVIDIA_NAMES.contains(name))
                };
                let drivers = machine
                    .drivers()?
                    .iter()
                    .filter(|(kind, _, driver)| is_named(driver) && is_wanted(*kind));
                let mut found: Vec<_> = drivers.map(|&(kind, major, _)| (kind, major)).collect();
                found.dedup();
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

    pub fn resolve(&self, machine: &dyn Machine) -> Result<Vec<Target>> {
        match self {
            Self::Node(path) => nodes_at(path, machine),
            Self::Numbers { kind: None | Some(Kind::Char), major: Major::Driver(name), minor }
                if let Some(&(_, own)) = NVIDIA_CONTROLS.iter().find(|(control, _)| control == name)
                    && minor.is_none_or(|minor| minor == own) =>
            {
                Ok(vec![Target::device(Kind::Char, super::NVIDIA_MAJOR, own)])
            }
            Self::Numbers { kind, major, minor } => {
                let majors = major.resolve(*kind, machine)?.into_iter();
                Ok(majors.map(|(kind, major)| Target { kind, major, minor: *minor }).collect())
            }
        }
    }

    /// As [`Self::resolve`], except that `nvidia-uvm` and its nodes need not be there yet.
    pub fn resolve_allowed(&self, machine: &dyn Machine) -> Result<Vec<Target>> {
        if !self.names_uvm() {
            return self.resolve(machine);
        }
        let Some(major) = machine.char_major(NVIDIA_UVM)? else {
            return Ok(self.resolve(machine).unwrap_or_default());
        };
        let mut targets = self.resolve(machine).if_exists()?.unwrap_or_default();
        targets.extend(self.uvm_minors().map(|minor| Target::device(Kind::Char, major, minor)));
        Ok(targets)
    }

    pub fn names_uvm(&self) -> bool {
        matches!(self, Self::Numbers { major: Major::Driver(name), .. } if name == NVIDIA_UVM)
            || self.uvm_minors().next().is_some()
    }

    fn uvm_minors(&self) -> impl Iterator<Item = u32> {
        let is_named = |node| matches!(self, Self::Node(path) if matches(&path.to_string_lossy(), node));
        (0..).zip(UVM_NODES).filter(move |&(_, node)| is_named(node)).map(|(minor, _)| minor)
    }
}

/// A path stands for a node, for the nodes in a directory, or with `*` for all such that it matches.
fn nodes_at(path: &Path, machine: &dyn Machine) -> Result<Vec<Target>> {
    let mut paths = vec![PathBuf::new()];
    for step in path {
        let pattern = step.to_string_lossy();
        if pattern.contains('*') {
            let listed = paths.iter().map(|dir| children(dir, &pattern, machine));
            paths = listed.collect::<Result<Vec<_>>>()?.concat();
        } else {
            paths.iter_mut().for_each(|path| path.push(step));
        }
    }
    let is_exact = paths == [path];
    let mut nodes = Vec::new();
    for path in paths {
        let found = if is_exact { machine.node(&path).map(Some) } else { machine.node(&path).if_exists() };
        match found? {
            Some(None) => {
                for child in children(&path, "*", machine)? {
                    nodes.extend(machine.node(&child).if_exists()?.flatten());
                }
            }
            node => nodes.extend(node.flatten()),
        }
    }
    ensure!(
        !is_exact || !nodes.is_empty(),
        "{} is not a device node, nor a directory that has any",
        path.display()
    );
    Ok(nodes)
}

fn children(dir: &Path, pattern: &str, machine: &dyn Machine) -> Result<Vec<PathBuf>> {
    let names = machine.list(&dir.to_string_lossy())?.into_iter();
    Ok(names.filter(|name| matches(pattern, name)).map(|name| dir.join(name)).collect())
}

/// `*` stands for any text.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    inner
        .and_then(|inner| middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}
