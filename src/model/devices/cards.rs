//! Accelerators as wholes. YARN knows a card by one number, but a job can reach it through several nodes.

use super::machine::NVIDIA_CAPS;
use super::{Kind, Machine, NVIDIA_MAJOR, Target, nvidia, parse_numbers};
use crate::model::error::{Context, Result};
use std::collections::BTreeSet;

const DRM_MAJOR: u32 = 226;
const FIRST_RENDER_MINOR: u32 = 128;

/// A card, or a MIG slice.
#[derive(Clone, Debug, PartialEq)]
pub struct Card {
    /// Its own. The first is the one that compute jobs open.
    pub nodes: Vec<Target>,
    /// What it needs too, and has in common with others: a slice's parent card.
    pub shared: Vec<Target>,
    pub is_slice: bool,
    pub sysfs_dir: String,
}

/// The cards that are numbered in one major.
#[derive(Default)]
pub struct CardSet {
    pub cards: Vec<Card>,
    /// No job may have it.
    pub forbidden: Option<Target>,
}

type Finder = fn(&dyn Machine, u32) -> Result<(Vec<Card>, Option<Target>)>;

/// Each kind of card: its name in `/proc/devices`, its major if that is fixed, and how its nodes are found.
pub const FAMILIES: [(&str, Option<u32>, Finder); 5] = [
    ("nvidia", Some(NVIDIA_MAJOR), nvidia::cards),
    (NVIDIA_CAPS, None, nvidia::slices),
    // AMD, and any other GPU that is used through its render node.
    ("drm", Some(DRM_MAJOR), |machine, major| from_sysfs(machine, major, &["drm"])),
    // Intel's Gaudi, with the kernel's driver and with the vendor's.
    ("accel", Some(261), |machine, major| from_sysfs(machine, major, &["accel", "infiniband_verbs"])),
    ("habanalabs", None, |machine, major| {
        from_sysfs(machine, major, &["accel", "habanalabs", "infiniband_verbs"])
    }),
];

impl Card {
    /// False for one that has no render node, as a server's console chip.
    pub fn can_compute(&self) -> bool {
        self.nodes[0].major != DRM_MAJOR || self.number() >= FIRST_RENDER_MINOR
    }

    /// Those by which a request can mean the whole: any that is in the main node's major, but of a slice only
    /// its GPU instance.
    pub fn naming_nodes(&self) -> &[Target] {
        let in_major = self.nodes.iter().take_while(|node| node.major == self.nodes[0].major).count();
        &self.nodes[..if self.is_slice { 1 } else { in_major }]
    }

    /// The minor by which YARN knows it.
    pub fn number(&self) -> u32 {
        self.nodes[0].minor.unwrap_or_default()
    }
}

impl CardSet {
    /// Empty for a major of no known kind, and on a machine without that kind's tables.
    pub fn find(major: u32, machine: &dyn Machine) -> Result<Self> {
        for (driver, fixed_major, find) in FAMILIES {
            if fixed_major.map_or_else(|| machine.char_major(driver), |fixed| Ok(Some(fixed)))? == Some(major)
            {
                return find(machine, major).map(|(cards, forbidden)| Self { cards, forbidden });
            }
        }
        Ok(Self::default())
    }

    /// The nodes of the cards that `is_closed`, but for those which another card needs.
    pub fn nodes_to_close(&self, is_closed: impl Fn(&Card) -> bool) -> Vec<Target> {
        let (closed, open): (Vec<_>, Vec<_>) = self.cards.iter().partition(|card| is_closed(card));
        let needed: BTreeSet<_> = open.iter().flat_map(|card| &card.shared).collect();
        let nodes = closed.iter().flat_map(|card| card.nodes.iter().chain(&card.shared));
        nodes.filter(|node| !needed.contains(node)).copied().collect()
    }
}

/// The nodes in the directories `classes` of a device, each with its name.
pub(super) fn sysfs_nodes(
    device: &str,
    classes: &[&str],
    machine: &dyn Machine,
) -> Result<Vec<(String, Target)>> {
    let mut nodes = Vec::new();
    for class in classes {
        // `controlD64` is only a link to the card's node.
        for name in machine
            .list(&format!("{device}/{class}"))?
            .into_iter()
            .filter(|name| !name.starts_with("controlD"))
        {
            let path = format!("{device}/{class}/{name}/dev");
            if let Some(text) = machine.read(&path)? {
                let (major, minor) = parse_numbers(text.trim()).context(|| path)?;
                nodes.push((name, Target::device(Kind::Char, major, minor)));
            }
        }
    }
    nodes.sort_by_key(|&(_, node)| node);
    Ok(nodes)
}

fn from_sysfs(machine: &dyn Machine, major: u32, classes: &[&str]) -> Result<(Vec<Card>, Option<Target>)> {
    let (mut cards, prefix) = (Vec::<Card>::new(), format!("{major}:"));
    let minors: BTreeSet<u32> = machine
        .list("/sys/dev/char")?
        .iter()
        .filter_map(|name| name.strip_prefix(&prefix)?.parse().ok())
        .collect();
    for minor in minors {
        let node = Target::device(Kind::Char, major, minor);
        if !cards.iter().any(|card| card.nodes.contains(&node)) {
            let sysfs_dir = format!("/sys/dev/char/{major}:{minor}/device");
            let mut nodes = sysfs_nodes(&sysfs_dir, classes, machine)?;
            let is_secondary = |name: &str| name.starts_with("card") || name.contains("controlD");
            nodes.sort_by_key(|(name, node)| (node.major != major, is_secondary(name)));
            if nodes.iter().any(|&(_, found)| found == node) {
                cards.push(Card {
                    nodes: nodes.into_iter().map(|(_, node)| node).collect(),
                    shared: Vec::new(),
                    is_slice: false,
                    sysfs_dir,
                });
            }
        }
    }
    Ok((cards, None))
}
