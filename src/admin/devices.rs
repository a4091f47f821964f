//! `ce-admin devices`: lists the node's accelerators, and suggests the settings for them.

use crate::accelerators::{self, Accelerator, Unit};
use crate::hadoop_config::{PLUGINS, property_xml};
use crate::{show, table};
use container_executor::model::error::Result;
use container_executor::model::text::{one_line, short_list};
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
    let mut table = table::new(&["YARN NUMBER", "CARD", "BUS ADDRESS", "NODES"], 0..0);
    for Accelerator { vendor, model, bus_address, whole, slices } in &cards {
        let model = model.as_deref().unwrap_or_default();
        let name = match vendor.as_deref().filter(|vendor| !model.starts_with(vendor)) {
            Some(vendor) => format!("{vendor} {model}"),
            None => model.to_owned(),
        };
        let nodes = whole.nodes.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
        let number = |unit: &Unit| format!("{} {}", unit.driver, unit.number);
        table.add_row([number(whole), one_line(name), bus_address.clone().unwrap_or_default(), nodes]);
        for slice in slices {
            let nodes = short_list(slice.nodes.iter(), SLICE_NODES_SHOWN)
                .replace(", ", "\n")
                .replace(" and ", "\nand ");
            table.add_row([number(slice), "MIG slice".to_owned(), String::new(), nodes]);
        }
    }
    show(table.trim_fmt())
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
