//! The node's accelerators, as the executor finds them, with what a person wants to know of each.

use container_executor::model::devices::{
    Card, CardSet, FAMILIES, Kind, Machine, NVIDIA_CAPS, NVIDIA_MAJOR, Target, nvidia,
};
use container_executor::model::error::Result;
use serde::Serialize;
use std::path::Path;

const PCI_NAMES: [&str; 2] = ["/usr/share/misc/pci.ids", "/usr/share/hwdata/pci.ids"];
const VENDORS: [(&str, &str); 5] =
    [("10de", "NVIDIA"), ("1002", "AMD"), ("1da3", "Intel Gaudi"), ("8086", "Intel"), ("1af4", "Virtio")];

#[derive(Serialize)]
pub struct Accelerator {
    pub vendor: Option<String>,
    pub model: Option<String>,
    pub bus_address: Option<String>,
    #[serde(flatten)]
    pub whole: Unit,
    pub slices: Vec<Unit>,
}

/// What YARN can grant: a card, or a slice of one.
#[derive(Serialize)]
pub struct Unit {
    /// The value of `gpu.major-device-number` under which `number` means this.
    pub driver: &'static str,
    pub number: u32,
    pub nodes: Vec<Node>,
}

#[derive(Serialize)]
pub struct Node {
    pub path: Option<String>,
    pub major: u32,
    pub minor: u32,
}

impl Unit {
    fn new(driver: &'static str, nodes: &[Target], machine: &dyn Machine) -> Self {
        let node = |&target: &Target| Node {
            path: machine.name_of(target),
            major: target.major,
            minor: target.minor.unwrap_or_default(),
        };
        let nodes: Vec<_> = nodes.iter().map(node).collect();
        Self { driver, number: nodes[0].minor, nodes }
    }
}

impl Node {
    pub fn target(&self) -> Target {
        Target::device(Kind::Char, self.major, self.minor)
    }
}

impl std::fmt::Display for Node {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.path {
            Some(path) => write!(out, "{path} ({}:{})", self.major, self.minor),
            None => write!(out, "{}:{}", self.major, self.minor),
        }
    }
}

pub fn find(machine: &dyn Machine) -> Result<Vec<Accelerator>> {
    let mut found = Vec::<Accelerator>::new();
    let mut slices = Vec::new();
    for (driver, fixed_major, _) in FAMILIES {
        let Some(major) = fixed_major.or(machine.char_major(driver)?) else { continue };
        let mut cards = CardSet::find(major, machine)?.cards;
        if major == NVIDIA_MAJOR && cards.is_empty() {
            cards = nvidia_cards_in_dev(machine)?;
        }
        cards.sort_by_key(Card::number);
        if driver == NVIDIA_CAPS {
            slices = cards;
            continue;
        }
        for card in cards {
            let is_known = found
                .iter()
                .flat_map(|known| &known.whole.nodes)
                .any(|node| card.nodes.contains(&node.target()));
            if !is_known && card.can_compute() {
                found.push(describe(driver, &card, machine)?);
            }
        }
    }
    for slice in slices {
        if let Some(parent) =
            found.iter_mut().find(|card| slice.shared.first() == Some(&card.whole.nodes[0].target()))
        {
            parent.whole.nodes.retain(|node| !slice.nodes.contains(&node.target()));
            parent.slices.push(Unit::new(NVIDIA_CAPS, &slice.nodes, machine));
        }
    }
    Ok(found)
}

/// Where the driver's tables are hidden, as in some containers, its nodes still show the cards.
fn nvidia_cards_in_dev(machine: &dyn Machine) -> Result<Vec<Card>> {
    let names = machine
        .list("/dev")?
        .into_iter()
        .filter(|name| name.strip_prefix("nvidia").is_some_and(|rest| rest.parse::<u32>().is_ok()));
    let nodes = names
        .filter_map(|name| machine.node(&Path::new("/dev").join(name)).ok()?)
        .filter(|node| node.major == NVIDIA_MAJOR);
    Ok(nodes
        .map(|node| Card { nodes: vec![node], shared: Vec::new(), is_slice: false, sysfs_dir: String::new() })
        .collect())
}

fn describe(driver: &'static str, card: &Card, machine: &dyn Machine) -> Result<Accelerator> {
    let dir = Path::new(&card.sysfs_dir);
    let attribute = |name: &str| {
        let text = machine.read(&format!("{}/{name}", card.sysfs_dir)).ok()??;
        Some(text.trim().trim_prefix("0x").to_owned())
            .filter(|text| !text.is_empty() && !card.sysfs_dir.is_empty())
    };
    let bus_address = dir
        .canonicalize()
        .unwrap_or(dir.to_owned())
        .file_name()
        .map(|name| name.to_string_lossy().into_owned());
    let vendor_id = attribute("vendor").or((driver == "nvidia").then(|| "10de".to_owned()));
    let information = machine.read(&format!(
        "{}/{}/information",
        nvidia::GPUS,
        bus_address.as_deref().unwrap_or_default()
    ))?;
    let model = information.as_deref().and_then(|text| nvidia::information(text, "Model")).map(str::to_owned);
    let by_id = || {
        let (vendor, device) = (vendor_id.as_ref()?, attribute("device")?);
        Some(pci_name(vendor, &device, machine).unwrap_or(format!("{vendor}:{device}")))
    };
    Ok(Accelerator {
        model: model.or_else(|| attribute("product_name")).or_else(by_id),
        vendor: vendor_id.map(|id| {
            VENDORS.iter().find(|(known, _)| *known == id).map_or(id, |(_, name)| name.to_string())
        }),
        bus_address,
        whole: Unit::new(driver, &card.nodes, machine),
        slices: Vec::new(),
    })
}

/// In that file, a vendor's line is followed by its devices' lines, which start with a tab.
fn pci_name(vendor: &str, device: &str, machine: &dyn Machine) -> Option<String> {
    let names = PCI_NAMES.iter().find_map(|path| machine.read(path).ok()?)?;
    let devices = names.lines().skip_while(|line| !line.starts_with(vendor)).skip(1);
    let mut devices = devices.take_while(|line| line.starts_with(['\t', '#']));
    devices.find_map(|line| Some(line.strip_prefix('\t')?.strip_prefix(device)?.trim().to_owned()))
}
