//! What a container is refused, in one normal form that v1, v2 and the record share.

use super::rule::{Access, Kind, MAX_MAJOR, MAX_MINOR, Rule, Target};
use crate::model::error::Result;

/// As many as fit the largest extended attribute.
const MAX_ENTRIES: usize = 13_000;
const ENTRY_BYTES: usize = 5;

/// The most specific entry decides: the device's own, then its major's, then the default.
/// No entry repeats what would hold without it, so equal policies compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    default: Access,
    /// Sorted by target, so a major comes before its devices.
    entries: Vec<Rule>,
}

impl Policy {
    pub fn denying(rules: impl IntoIterator<Item = Rule>) -> Self {
        let mut rules: Vec<_> = rules.into_iter().collect();
        rules.sort_unstable_by_key(|rule| rule.target);
        let mut policy = Self { entries: Vec::with_capacity(rules.len()), ..Self::default() };
        rules.into_iter().for_each(|rule| policy.append(rule.target, |so_far| so_far | rule.access));
        policy
    }

    pub fn allowing_only(targets: impl IntoIterator<Item = Target>) -> Self {
        Self { default: Access::ALL, ..Self::default() }.except(targets)
    }

    /// Refuses every character device of `major` but these.
    pub fn allowing_minors(major: u32, minors: impl IntoIterator<Item = u32>) -> Self {
        let whole = Rule { target: Target { kind: Kind::Char, major, minor: None }, access: Access::ALL };
        Self::denying([whole])
            .except(minors.into_iter().map(|minor| Target::device(Kind::Char, major, minor)))
    }

    fn except(mut self, targets: impl IntoIterator<Item = Target>) -> Self {
        let mut targets: Vec<_> = targets.into_iter().collect();
        targets.sort_unstable();
        targets.into_iter().for_each(|target| self.append(target, |_| Access::NONE));
        self
    }

    /// Changes what is refused `target`, which must not sort before any entry.
    fn append(&mut self, target: Target, change: impl FnOnce(Access) -> Access) {
        debug_assert!(self.entries.last().is_none_or(|last| last.target <= target));
        let earlier = self.entries.pop_if(|last| last.target == target);
        let around = self.around(target);
        let access = change(earlier.map_or(around, |rule| rule.access));
        if access != around {
            self.entries.push(Rule { target, access });
        }
    }

    fn entry(&self, target: Target) -> Option<Access> {
        let index = self.entries.binary_search_by_key(&target, |rule| rule.target).ok()?;
        Some(self.entries[index].access)
    }

    /// What would be refused `target` if it had no entry.
    fn around(&self, target: Target) -> Access {
        target.minor.and_then(|_| self.entry(target.whole_major())).unwrap_or(self.default)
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
        let mut targets: Vec<_> = self.entries().chain(other.entries()).map(|rule| rule.target).collect();
        targets.sort();
        targets
            .into_iter()
            .for_each(|target| merged.append(target, |_| self.refused(target) | other.refused(target)));
        merged
    }

    /// The same policy, except that it refuses `access` to no device.
    pub fn permitting(&self, access: Access) -> Self {
        let mut policy = Self { default: self.default & !access, ..Self::default() };
        self.entries().for_each(|rule| policy.append(rule.target, |_| rule.access & !access));
        policy
    }

    /// For a whole major, what holds for its devices that have no entry.
    pub fn refused(&self, target: Target) -> Access {
        self.entry(target).unwrap_or_else(|| self.around(target))
    }

    pub fn is_empty(&self) -> bool {
        self.default.is_empty() && self.entries.is_empty()
    }

    pub fn refused_by_default(&self) -> Access {
        self.default
    }

    /// Each entry, with what it refuses.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = Rule> {
        self.entries.iter().copied()
    }

    /// The entries for single devices of the same major as `target`.
    pub fn devices_of(&self, target: Target) -> impl Iterator<Item = Rule> {
        let whole = target.whole_major();
        let after_it = &self.entries[self.entries.partition_point(|rule| rule.target <= whole)..];
        after_it.iter().copied().take_while(move |rule| rule.target.whole_major() == whole)
    }

    /// The denials and their exceptions, in cgroup v1's notation, from the general to the specific.
    pub fn describe(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        if !self.default.is_empty() {
            lines.push(Line { verdict: Verdict::Deny, target: None, access: self.default });
        }
        for Rule { target, access } in self.entries() {
            for (verdict, access) in
                [(Verdict::Allow, self.around(target) & !access), (Verdict::Deny, access)]
            {
                if !access.is_empty() {
                    lines.push(Line { verdict, target: Some(target), access });
                }
            }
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
            Rule { target, access: Access(flags) & Access::ALL }
        });
        let policy = Self { default: Access(default) & Access::ALL, entries: entries.collect() };
        policy.entries.is_sorted_by(|one, next| one.target < next.target).then_some(policy)
    }
}

/// A denial, or an exception to one.
#[derive(Clone, Copy)]
pub struct Line {
    pub verdict: Verdict,
    /// `None` for every device.
    pub target: Option<Target>,
    pub access: Access,
}

impl Line {
    /// `c 195:1 rwm`
    pub fn rule(&self) -> String {
        format!("{} {}", self.target.map_or("a *:*".to_owned(), |target| target.to_string()), self.access)
    }

    /// For a denial, whether the administrator's policy or the agent's request is behind it.
    pub fn cause(&self, admin: &Policy) -> Option<&'static str> {
        let by_config = self.target.map_or(admin.default, |target| admin.refused(target));
        (self.verdict == Verdict::Deny).then_some(if by_config.is_empty() { "request" } else { "config" })
    }

    /// `deny c 195:1 rwm (/dev/nvidia1, by the request)`
    pub fn explain(&self, admin: &Policy, machine: &dyn super::Machine) -> String {
        let name = self.target.and_then(|target| machine.name_of(target));
        let remarks =
            Vec::from_iter(name.into_iter().chain(self.cause(admin).map(|cause| format!("by the {cause}"))));
        let line = format!("{} {}", self.verdict, self.rule());
        if remarks.is_empty() { line } else { format!("{line} ({})", remarks.join(", ")) }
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

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn denying(rules: &[&str]) -> Policy {
        Policy::denying(rules.iter().map(|rule| Rule::parse(rule).unwrap()))
    }

    fn target() -> impl Strategy<Value = Target> {
        let minor = proptest::option::of(0..3u32);
        (0..2usize, 0..3u32, minor).prop_map(|(kind, major, minor)| Target {
            kind: Kind::BOTH[kind],
            major,
            minor,
        })
    }

    fn policy() -> impl Strategy<Value = Policy> {
        let rule = (target(), 0..8u8).prop_map(|(target, bits)| Rule { target, access: Access(bits) });
        prop_oneof![
            proptest::collection::vec(rule, 0..6).prop_map(Policy::denying),
            proptest::collection::vec(target(), 0..6).prop_map(Policy::allowing_only),
            (0..3u32, 0..3u32).prop_map(|(major, minor)| Policy::allowing_minors(major, [minor])),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn merge_refuses_what_either_refuses(one in policy(), other in policy(), device in target()) {
            let merged = one.clone().merge(&other);
            prop_assert_eq!(merged.refused(device), one.refused(device) | other.refused(device));
            prop_assert_eq!(merged, other.merge(&one));
        }

        #[test]
        fn permitting_lifts_only_that_access(policy in policy(), device in target()) {
            let lifted = policy.permitting(Access::MKNOD);
            prop_assert_eq!(lifted.refused(device), policy.refused(device) & !Access::MKNOD);
        }

        #[test]
        fn record_is_read_back_whole(policy in policy()) {
            prop_assert_eq!(Policy::decode(&policy.encode()), Some(policy));
        }
    }

    #[test]
    fn weaker_rule_does_not_hide_a_stronger_one() {
        assert_eq!(denying(&["c-195:5-rwm", "c-195:5-m"]), denying(&["c-195:5-rwm"]));
    }

    #[test]
    fn record_keeps_its_released_format() {
        assert_eq!(denying(&["c-195:2-rwm"]).encode(), [0, 0x02, 0x00, 0x30, 0x0c, 0x17]);
        assert_eq!(Policy::decode(&[0, 1, 2]), None);
    }
}
