//! Devices and kinds of access, as a call names them.

use crate::model::error::{Context, Result};
use crate::model::names::number;
use std::fmt::{self, Display};
use std::ops::{BitAnd, BitOr, Not};

pub const MAX_MAJOR: u32 = (1 << 12) - 1;
pub const MAX_MINOR: u32 = (1 << 20) - 1;

/// The values are those of `BPF_DEVCG_DEV_*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Block = 1,
    Char = 2,
}

/// A set of mknod, read and write, with the bits of `BPF_DEVCG_ACC_*`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access(pub(super) u8);

/// One device, or with no minor all those of a major.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub kind: Kind,
    pub major: u32,
    pub minor: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub target: Target,
    pub access: Access,
}

impl Kind {
    pub const BOTH: [Self; 2] = [Self::Block, Self::Char];

    pub fn parse(text: &str) -> Result<Self> {
        match text {
            "b" => Ok(Self::Block),
            "c" => Ok(Self::Char),
            _ => bail!("the type {text:?} is not b or c"),
        }
    }
}

impl Access {
    pub const NONE: Self = Self(0);
    pub const MKNOD: Self = Self(1);
    pub const ALL: Self = Self(7);
    const LETTERS: [(char, u8); 3] = [('r', 2), ('w', 4), ('m', 1)];

    pub fn parse(text: &str) -> Result<Self> {
        let present = Self::LETTERS.iter().filter(|(letter, _)| text.contains(*letter));
        let access = Self(present.map(|(_, bit)| bit).sum());
        let is_valid = !text.is_empty() && access.0.count_ones() as usize == text.len();
        ensure!(is_valid, "the access {text:?} is not one or more of r, w and m");
        Ok(access)
    }

    pub fn bits(self) -> u8 {
        self.0
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }
}

impl Target {
    pub fn device(kind: Kind, major: u32, minor: u32) -> Self {
        Self { kind, major, minor: Some(minor) }
    }

    pub fn whole_major(self) -> Self {
        Self { minor: None, ..self }
    }

    /// The device that a file stands for, if it is a device node.
    pub fn of_node(stat: &nix::sys::stat::FileStat) -> Option<Self> {
        let kind = match stat.st_mode & libc::S_IFMT {
            libc::S_IFBLK => Kind::Block,
            libc::S_IFCHR => Kind::Char,
            _ => return None,
        };
        Some(Self::device(kind, libc::major(stat.st_rdev), libc::minor(stat.st_rdev)))
    }
}

pub fn parse_major(text: &str) -> Result<u32> {
    number(text, 0..=MAX_MAJOR).context(|| "bad major")
}

pub fn parse_minor(text: &str) -> Result<u32> {
    number(text, 0..=MAX_MINOR).context(|| "bad minor")
}

/// `195:0`
pub fn parse_numbers(text: &str) -> Result<(u32, u32)> {
    let (major, minor) = text.split_once([':']).ok_or_else(|| error!("{text:?} is not major:minor"))?;
    ensure!(
        major != "-1" && minor != "-1",
        "a number is -1: the device plugin did not report this device's major and minor"
    );
    Ok((parse_major(major)?, parse_minor(minor)?))
}

impl Rule {
    /// `c-195:2-rwm`
    pub fn parse(text: &str) -> Result<Self> {
        // An array is found faster than a bare character in so short a text, and a call has thousands.
        let parts = text.split_once(['-']).and_then(|(kind, rest)| Some((kind, rest.rsplit_once(['-'])?)));
        let (kind, (numbers, access)) = parts.ok_or_else(|| error!("it is not of the form c-195:2-rwm"))?;
        let (major, minor) = parse_numbers(numbers)?;
        Ok(Self { target: Target::device(Kind::parse(kind)?, major, minor), access: Access::parse(access)? })
    }
}

impl BitOr for Access {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Access {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Not for Access {
    type Output = Self;
    fn not(self) -> Self {
        Self(self.0 ^ Self::ALL.0)
    }
}

impl Display for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut present = Self::LETTERS.iter().filter(|(_, bit)| self.0 & bit != 0);
        present.try_for_each(|(letter, _)| fmt::Write::write_char(formatter, *letter))
    }
}

impl Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if *self == Self::Block { "b" } else { "c" })
    }
}

impl Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.minor {
            Some(minor) => write!(formatter, "{} {}:{minor}", self.kind, self.major),
            None => write!(formatter, "{} {}:*", self.kind, self.major),
        }
    }
}

/// As cgroup v1 writes it: `c 195:2 rwm`.
impl Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.target.fmt(formatter)?;
        formatter.write_str(" ")?;
        self.access.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rule_is_shown_as_cgroup_v1_writes_it() {
        assert_eq!(Rule::parse("c-195:2-mr").unwrap().to_string(), "c 195:2 rm");
    }

    #[test]
    fn malformed_rules_are_refused() {
        for text in ["a-1:1-r", "c-1-r", "c-1:1-", "c-1:1-rr", "c-4096:0-r", "c-0:1048576-r", "c--1:-1-rwm"] {
            assert!(Rule::parse(text).is_err(), "{text}");
        }
    }
}
