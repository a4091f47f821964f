//! Turns the numbers in a request or a list into rules that cover whole cards.

use crate::model::devices::{
    Access, Card, CardSet, Kind, Machine, NVIDIA_CAPS, NVIDIA_MAJOR, Pattern, Policy, Rule, Target,
};
use crate::model::error::Result;
use std::cell::RefCell;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// nvidia-modeset and nvidiactl, which every CUDA program needs.
const NVIDIA_CONTROL_MINORS: [u32; 2] = [254, 255];

pub fn deny_all(targets: impl IntoIterator<Item = Target>) -> Policy {
    Policy::denying(targets.into_iter().map(|target| Rule { target, access: Access::ALL }))
}

pub fn has_minor_in(card: &Card, major: u32, minors: &BTreeSet<u32>) -> bool {
    card.naming_nodes()
        .iter()
        .any(|node| node.major == major && node.minor.is_some_and(|minor| minors.contains(&minor)))
}

/// Finds the cards of each major once.
pub struct Topology<'a> {
    pub machine: &'a dyn Machine,
    found: RefCell<BTreeMap<u32, Rc<CardSet>>>,
}

impl<'a> Topology<'a> {
    pub fn new(machine: &'a dyn Machine) -> Self {
        Self { machine, found: RefCell::default() }
    }

    pub fn cards(&self, major: u32) -> Result<Rc<CardSet>> {
        Ok(match self.found.borrow_mut().entry(major) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => place.insert(Rc::new(CardSet::find(major, self.machine)?)).clone(),
        })
    }

    /// Extends the denial of a card to its other nodes, unless one of them is in `granted`. A card is denied if
    /// any of its `naming` nodes can be neither read nor written.
    pub fn whole_cards(
        &self,
        policy: Policy,
        naming: fn(&Card) -> &[Target],
        granted: &[(u32, u32)],
    ) -> Result<Policy> {
        let majors: BTreeSet<_> = policy
            .entries()
            .filter(|rule| rule.target.kind == Kind::Char)
            .map(|rule| rule.target.major)
            .collect();
        let is_granted =
            |node: &Target| node.minor.is_some_and(|minor| granted.contains(&(node.major, minor)));
        let is_denied = |node: &Target| policy.refused(*node) | Access::MKNOD == Access::ALL;
        let is_closed =
            |card: &Card| naming(card).iter().any(is_denied) && !card.nodes.iter().any(is_granted);
        let mut more = Vec::new();
        for major in majors {
            more.extend(
                self.cards(major)?
                    .nodes_to_close(is_closed)
                    .into_iter()
                    .filter(|node| !is_granted(node) && !is_denied(node)),
            );
        }
        Ok(policy.merge(&deny_all(more)))
    }

    pub fn denied_list(&self, patterns: &BTreeSet<Pattern>) -> Result<Policy> {
        let targets =
            patterns.iter().map(|pattern| pattern.resolve(self.machine)).collect::<Result<Vec<_>>>()?;
        // Closing only a card's display node is no reason to take the card from compute jobs.
        self.whole_cards(deny_all(targets.concat()), |card| &card.nodes[..1], &[])
    }

    /// A slice on the list brings its compute instances.
    pub fn allowed_list(&self, patterns: &BTreeSet<Pattern>) -> Result<Vec<Target>> {
        let mut targets = patterns
            .iter()
            .map(|pattern| pattern.resolve_allowed(self.machine))
            .collect::<Result<Vec<_>>>()?
            .concat();
        if let Some(major) = self.machine.char_major(NVIDIA_CAPS)?
            && targets.iter().any(|target| target.major == major)
        {
            for slice in &self.cards(major)?.cards {
                if targets.contains(&slice.nodes[0]) {
                    targets.extend(&slice.nodes);
                }
            }
        }
        Ok(targets)
    }

    /// Refuses all of the major but the listed cards, and the other nodes of those that are not listed.
    pub fn listed_cards(&self, major: u32, minors: &BTreeSet<u32>) -> Result<Policy> {
        let set = self.cards(major)?;
        let is_listed = |card: &Card| has_minor_in(card, major, minors);
        let theirs = set.cards.iter().filter(|card| is_listed(card)).flat_map(|card| &card.nodes);
        let theirs = theirs.filter(|node| node.major == major).filter_map(|node| node.minor);
        let control = NVIDIA_CONTROL_MINORS.into_iter().filter(|_| major == NVIDIA_MAJOR);
        let others = deny_all(set.nodes_to_close(|card| !is_listed(card)).into_iter().chain(set.forbidden));
        Ok(Policy::allowing_minors(major, minors.iter().copied().chain(theirs).chain(control)).merge(&others))
    }
}
