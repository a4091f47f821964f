//! `ce-admin devices`: lists the node's accelerators, and suggests the settings for them.

use crate::accelerators::{self, Accelerator, Unit};
use crate::hadoop_config::{PLUGINS, property_xml};
use crate::show;
use crate::table::{self, Column};
use container_executor::model::error::Result;
use container_executor::os::machine::ThisMachine;
use serde_json::json;

/// A slice has a node for each of eight compute instances that it could have.
const SLICE_NODES_SHOWN: usize = 2;

pub fn list(as_json: bool) -> Result<()> {
    let cards = accelerators::find(&ThisMachine::default())?;
    if as_json {
        return show(json!({ "accelerators": cards }));
    }
    if cards.is_empty() {
        return show("This node has no accelerator, or its driver is not loaded.");
    }
    let mut rows = Vec::new();
    for Accelerator { vendor, model, bus_address, whole, slices } in &cards {
        let model = model.as_deref().unwrap_or_default();
        let name = match vendor.as_deref().filter(|vendor| !model.starts_with(vendor)) {
            Some(vendor) => format!("{vendor} {model}"),
            None => model.to_owned(),
        };
        let mut add = |unit: &Unit, name: &str, address: &str, most_nodes| {
            let mut first =
                Some([format!("{} {}", unit.driver, unit.number), name.to_owned(), address.to_owned()]);
            let more = unit
                .nodes
                .len()
                .checked_sub(most_nodes)
                .filter(|&more| more > 0)
                .map(|more| format!("and {more} more"));
            for node in unit.nodes.iter().take(most_nodes).map(ToString::to_string).chain(more) {
                rows.push((first.take().unwrap_or_default(), node));
            }
        };
        add(whole, &name, bus_address.as_deref().unwrap_or_default(), usize::MAX);
        slices.iter().for_each(|slice| add(slice, "MIG slice", "", SLICE_NODES_SHOWN));
    }
    let column =
        |header, rank, index: usize| Column::text(header, rank, rows.iter().map(|(cells, _)| &cells[index]));
    let nodes = Column::text("NODES", 0, rows.iter().map(|(_, node)| node));
    show(table::render(vec![
        column("YARN NUMBER", 0, 0),
        column("CARD", 1, 1),
        column("BUS ADDRESS", 2, 2),
        nodes,
    ]))
}

pub fn suggest() -> Result<()> {
    let cards = accelerators::find(&ThisMachine::default())?;
    let slices: Vec<_> = cards.iter().flat_map(|card| &card.slices).collect();
    let mut units = if slices.is_empty() { cards.iter().map(|card| &card.whole).collect() } else { slices };
    let driver = units
        .first()
        .ok_or_else(|| error!("this node has no accelerator, or its driver is not loaded"))?
        .driver;
    units.retain(|unit| unit.driver == driver);
    let numbers: Vec<_> = units.iter().map(|unit| unit.number.to_string()).collect();

    show("# In container-executor.cfg:\n[gpu]\nmodule.enabled=true")?;
    show(format_args!(
        "gpu.major-device-number={driver}\ngpu.allowed-device-minor-numbers={}",
        numbers.join(",")
    ))?;
    let others = cards.iter().filter(|card| card.slices.is_empty() && card.whole.driver != driver);
    let others: Vec<_> =
        others.map(|card| format!("c-{}:{}", card.whole.driver, card.whole.number)).collect();
    if !others.is_empty() {
        show("# YARN numbers only one kind of card, so the others are closed to all jobs.")?;
        show(format_args!("[devices]\nmodule.enabled=true\ndevices.denied-numbers={}", others.join(",")))?;
    }
    let indexed: Vec<_> =
        numbers.iter().enumerate().map(|(index, number)| format!("{index}:{number}")).collect();
    show(format_args!("\n<!-- In yarn-site.xml: -->\n{}", property_xml(PLUGINS, "yarn.io/gpu")))?;
    show(property_xml(&format!("{PLUGINS}.gpu.allowed-gpu-devices"), &indexed.join(",")))
}
