//! What a container is refused, in one normal form that v1, v2 and the record share.

use super::rule::{Access, Kind, MAX_MAJOR, MAX_MINOR, Rule, Target};
use crate::error::Result;
use std::collections::BTreeMap;

/// As many as fit the largest extended attribute.
pub const MAX_ENTRIES: usize = 13_000;
const ENTRY_BYTES: usize = 5;

/// The most specific entry decides: the device's own, then its major's, then the default.
/// No entry repeats what would hold without it, so equal policies compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    default: Access,
    entries: BTreeMap<Target, Access>,
}

impl Policy {
    pub fn denying(rules: impl IntoIterator<Item = Rule>) -> Self {
        let mut rules: Vec<_> = rules.into_iter().collect();
        // A major sorts before its devices, which add to what it refuses.
        rules.sort_unstable_by_key(|rule| rule.target);
        let mut policy = Self::default();
        for Rule { target, access } in rules {
            policy.set(target, policy.refused(target) | access);
        }
        policy
    }

    pub fn allowing_only(targets: impl IntoIterator<Item = Target>) -> Self {
        let mut targets: Vec<_> = targets.into_iter().collect();
        targets.sort_unstable();
        let mut policy = Self { default: Access::ALL, ..Self::default() };
        targets.into_iter().for_each(|target| policy.set(target, Access::NONE));
        policy
    }

    /// Refuses every character device of `major` but these.
    pub fn allowing_minors(major: u32, minors: impl IntoIterator<Item = u32>) -> Self {
        let mut policy = Self::default();
        policy.set(Target { kind: Kind::Char, major, minor: None }, Access::ALL);
        minors
            .into_iter()
            .for_each(|minor| policy.set(Target::device(Kind::Char, major, minor), Access::NONE));
        policy
    }

    /// A major must be set before its devices.
    fn set(&mut self, target: Target, refused: Access) {
        if refused != self.refused(target) {
            self.entries.insert(target, refused);
        }
    }

    /// Refuses whatever either refuses.
    pub fn merge(self, other: &Self) -> Self {
        if other.is_empty() {
            return self;
        }
        if self.is_empty() {
            return other.clone();
        }
        let mut merged = Self { default: self.default | other.default, ..Self::default() };
        let mut targets: Vec<_> = self.entries.keys().chain(other.entries.keys()).collect();
        targets.sort();
        targets
            .into_iter()
            .for_each(|&target| merged.set(target, self.refused(target) | other.refused(target)));
        merged
    }

    /// For a whole major, what holds for its devices that have no entry.
    pub fn refused(&self, target: Target) -> Access {
        *self
            .entries
            .get(&target)
            .or_else(|| self.entries.get(&target.whole_major()))
            .unwrap_or(&self.default)
    }

    pub fn is_empty(&self) -> bool {
        self.default.is_empty() && self.entries.is_empty()
    }

    pub fn refused_by_default(&self) -> Access {
        self.default
    }

    /// Each entry, with what it refuses.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = Rule> {
        self.entries.iter().map(|(&target, &access)| Rule { target, access })
    }

    /// The entries for single devices of the same major as `target`.
    pub fn devices_of(&self, target: Target) -> impl Iterator<Item = Rule> + Clone {
        let range = Target { minor: Some(0), ..target }..=Target { minor: Some(MAX_MINOR), ..target };
        self.entries.range(range).map(|(&target, &access)| Rule { target, access })
    }

    /// The denials and their exceptions, in cgroup v1's notation, from the general to the specific.
    pub fn describe(&self) -> Vec<(Verdict, String)> {
        let mut lines = Vec::new();
        lines.extend((!self.default.is_empty()).then(|| (Verdict::Deny, format!("a *:* {}", self.default))));
        for rule in self.entries() {
            let around = if rule.target.minor.is_some() {
                self.refused(rule.target.whole_major())
            } else {
                self.default
            };
            let lifted = Rule { access: around & !rule.access, ..rule };
            lines.extend((!lifted.access.is_empty()).then(|| (Verdict::Allow, lifted.to_string())));
            lines.extend((!rule.access.is_empty()).then(|| (Verdict::Deny, rule.to_string())));
        }
        lines
    }

    pub fn check_size(&self) -> Result<()> {
        let count = self.entries.len();
        ensure!(
            count <= MAX_ENTRIES,
            "a container would have {count} device rules, above the limit of {MAX_ENTRIES}"
        );
        Ok(())
    }

    /// The default's byte, then for each entry 40 bits, little-endian. From the lowest:
    /// minor (20), major (12), refused access (3), whole major (1), character device (1).
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![self.default.0];
        for Rule { target, access } in self.entries() {
            let flags =
                access.0 | u8::from(target.minor.is_none()) << 3 | u8::from(target.kind == Kind::Char) << 4;
            bytes.extend((target.major << 20 | target.minor.unwrap_or(0)).to_le_bytes());
            bytes.push(flags);
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (&default, entries) = bytes.split_first()?;
        let (entries, []) = entries.as_chunks::<ENTRY_BYTES>() else { return None };
        let entries = entries.iter().map(|&[numbers @ .., flags]| {
            let numbers = u32::from_le_bytes(numbers);
            let target = Target {
                kind: if flags & 1 << 4 == 0 { Kind::Block } else { Kind::Char },
                major: numbers >> 20 & MAX_MAJOR,
                minor: (flags & 1 << 3 == 0).then_some(numbers & MAX_MINOR),
            };
            (target, Access(flags) & Access::ALL)
        });
        Some(Self { default: Access(default) & Access::ALL, entries: entries.collect() })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Deny,
    Allow,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(if *self == Self::Deny { "deny" } else { "allow" })
    }
}
