//! The tables that NVIDIA's driver keeps in `/proc/driver`.

use super::cards::{Card, sysfs_nodes};
use super::machine::NVIDIA_CAPS;
use super::{Kind, Machine, NVIDIA_MAJOR, Target, parse_minor};
use crate::model::error::{Context, Result};
use std::collections::BTreeMap;
use std::io::BufRead;

pub const GPUS: &str = "/proc/driver/nvidia/gpus";
const INSTANCES: &str = "/proc/driver/nvidia/capabilities";
const MIG_MINORS: &str = "/proc/driver/nvidia-caps/mig-minors";

/// The minors of the `nvidia-caps` major, for every slice that could exist.
#[derive(Debug, Default, PartialEq)]
pub struct MigTable {
    /// Lets its holder make and destroy slices.
    pub config: Option<u32>,
    /// By the card's minor and the GPU instance: that instance's minor, then those of its compute instances.
    pub slices: BTreeMap<(u32, u32), Vec<u32>>,
}

impl MigTable {
    /// Keeps the slices in `wanted`, which is sorted, or all if that is empty.
    pub fn parse(mut text: impl BufRead, wanted: &[(u32, u32)]) -> Result<Self> {
        let (mut table, mut buffer) = (Self::default(), Vec::new());
        loop {
            buffer.clear();
            if text.read_until(b'\n', &mut buffer)? == 0 {
                return Ok(table);
            }
            let line = buffer.trim_suffix(b"\n");
            if line.is_empty() {
                continue;
            }
            let is_kept = table.add(line, wanted).ok_or_else(|| {
                error!("the line {:?} is not a capability and its minor", String::from_utf8_lossy(line))
            })?;
            // The table covers 32 cards, and this is on the way to a job's start.
            if !is_kept
                && table.config.is_some()
                && table.slices.len() == wanted.len()
                && table.slices.values().all(|minors| minors.len() > 1)
            {
                return Ok(table);
            }
        }
    }

    /// False for a slice that is not wanted.
    fn add(&mut self, mut line: &[u8], wanted: &[(u32, u32)]) -> Option<bool> {
        if !line.starts_with(b"gpu") {
            let (name, minor) = str::from_utf8(line).ok()?.split_once(' ')?;
            let minor = parse_minor(minor).ok()?;
            if name == "config" {
                self.config = Some(minor);
            }
            return Some(true);
        }
        let (gpu, instance) = (take_number(b"gpu", &mut line)?, take_number(b"/gi", &mut line)?);
        let compute = take_number(b"/ci", &mut line);
        let minor = take_number(b"/access ", &mut line).filter(|_| line.is_empty())?;
        let is_wanted = wanted.is_empty() || wanted.binary_search(&(gpu, instance)).is_ok();
        if is_wanted {
            let minors = self.slices.entry((gpu, instance)).or_default();
            minors.insert(if compute.is_some() { minors.len() } else { 0 }, minor);
        }
        Some(is_wanted)
    }

    fn read(machine: &dyn Machine, wanted: &[(u32, u32)]) -> Result<Self> {
        let Some(text) = machine.open(MIG_MINORS)? else { return Ok(Self::default()) };
        Self::parse(text, wanted).context(|| MIG_MINORS)
    }
}

/// Takes `label` and the number after it off the front. Six digits at most, which any minor fits.
fn take_number<const N: usize>(label: &[u8; N], text: &mut &[u8]) -> Option<u32> {
    let (mut number, mut rest) = (None, text.strip_prefix(label)?);
    while let [digit @ b'0'..=b'9', after @ ..] = rest
        && number < Some(100_000)
    {
        (number, rest) = (Some(number.unwrap_or(0) * 10 + u32::from(digit - b'0')), after);
    }
    number.inspect(|_| *text = rest)
}

/// A line of a card's `information` file.
pub fn information<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

/// The cards, without their slices.
fn bare_cards(machine: &dyn Machine) -> Result<Vec<Card>> {
    let mut cards = Vec::new();
    for address in machine.list(GPUS)? {
        let path = format!("{GPUS}/{address}/information");
        let Some(text) = machine.read(&path)? else { continue };
        let minor = information(&text, "Device Minor").ok_or_else(|| error!("it has no Device Minor"));
        let main = Target::device(Kind::Char, NVIDIA_MAJOR, minor.and_then(parse_minor).context(|| path)?);
        let sysfs_dir = format!("/sys/bus/pci/devices/{address}");
        let mut nodes = vec![main];
        nodes.extend(sysfs_nodes(&sysfs_dir, &["drm"], machine)?.into_iter().map(|(_, node)| node));
        cards.push(Card { nodes, shared: Vec::new(), is_slice: false, sysfs_dir });
    }
    Ok(cards)
}

/// The card's minor and the GPU instance of each slice that exists now.
fn instances(machine: &dyn Machine) -> Result<Vec<(u32, u32)>> {
    let numbered = |dir: &str, prefix: &str| -> Result<Vec<u32>> {
        Ok(machine.list(dir)?.iter().filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect())
    };
    let mut found = Vec::new();
    for gpu in numbered(INSTANCES, "gpu")? {
        found.extend(
            numbered(&format!("{INSTANCES}/gpu{gpu}/mig"), "gi")?.into_iter().map(|instance| (gpu, instance)),
        );
    }
    found.sort_unstable();
    Ok(found)
}

fn caps(major: u32, minors: &[u32]) -> impl Iterator<Item = Target> {
    minors.iter().map(move |&minor| Target::device(Kind::Char, major, minor))
}

/// Each card has the nodes of its slices too. The second result is the node that no job may have.
pub(super) fn cards(machine: &dyn Machine, _: u32) -> Result<(Vec<Card>, Option<Target>)> {
    let (mut cards, existing) = (bare_cards(machine)?, instances(machine)?);
    let caps_major = if existing.is_empty() { None } else { machine.char_major(NVIDIA_CAPS)? };
    let Some(major) = caps_major else { return Ok((cards, None)) };
    let table = MigTable::read(machine, &existing)?;
    for card in &mut cards {
        let gpu = card.number();
        card.nodes.extend(
            table.slices.range((gpu, 0)..=(gpu, u32::MAX)).flat_map(|(_, minors)| caps(major, minors)),
        );
    }
    Ok((cards, caps(major, table.config.as_slice()).next()))
}

/// Each slice counts as a card, which shares its parent's nodes with the other slices on that.
pub(super) fn slices(machine: &dyn Machine, major: u32) -> Result<(Vec<Card>, Option<Target>)> {
    let (parents, existing) = (bare_cards(machine)?, instances(machine)?);
    // If the driver does not show which exist, any may.
    let table = MigTable::read(machine, &existing)?;
    let slice = |(&(gpu, _), minors): (&(u32, u32), &Vec<u32>)| {
        let parent = parents.iter().find(|parent| parent.number() == gpu);
        let main = Target::device(Kind::Char, NVIDIA_MAJOR, gpu);
        Card {
            nodes: caps(major, minors).collect(),
            is_slice: true,
            shared: if existing.is_empty() {
                Vec::new()
            } else {
                parent.map_or(vec![main], |parent| parent.nodes.clone())
            },
            sysfs_dir: parent.map(|parent| parent.sysfs_dir.clone()).unwrap_or_default(),
        }
    };
    Ok((table.slices.iter().map(slice).collect(), caps(major, table.config.as_slice()).next()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instance_comes_before_its_compute_instances_in_any_order_of_lines() {
        let text = "config 1\nmonitor 2\ngpu2/gi1/ci0/access 283\ngpu2/gi1/access 282\ngpu3/gi0/access 408\n";
        let table = MigTable::parse(text.as_bytes(), &[(2, 1)]).unwrap();
        assert_eq!(table, MigTable { config: Some(1), slices: [((2, 1), vec![282, 283])].into() });
    }

    #[test]
    fn damaged_line_is_refused_even_if_it_is_not_wanted() {
        for line in [
            "config",
            "config x",
            "gpu0/gi0 3",
            "gpu0/gi0/access",
            "gpu0/gi0/cix/access 4",
            "gpu0/gi0/access 1234567",
        ] {
            assert!(MigTable::parse(line.as_bytes(), &[(9, 9)]).is_err(), "{line}");
        }
    }
}
