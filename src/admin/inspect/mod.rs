//! `ce-admin inspect`: what each container on the node was granted, and what it uses.

pub mod snapshot;

use crate::table::{self, Column, cell, duration, size};
use container_executor::config::Config;
use container_executor::model::devices::{Access, Machine};
use container_executor::model::error::Result;
use container_executor::model::names::ContainerId;
use container_executor::model::text::{short_list, size_text};
use container_executor::os::machine::ThisMachine;
use snapshot::{Container, DeviceRule, Snapshot};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const DEVICES_IN_A_ROW: usize = 2;
const REFRESH: Duration = Duration::from_secs(2);
/// On a narrower terminal, ids lose the part that all of a cluster's have in common.
const ROOM_FOR_WHOLE_IDS: usize = 140;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Default)]
pub struct Options {
    pub only: Option<ContainerId>,
    pub device: Option<PathBuf>,
    pub as_json: bool,
    pub watches: bool,
}

/// Each container's CPU time at an earlier moment.
type Earlier = (Instant, BTreeMap<String, f64>);

pub fn run(config: &Config, options: &Options) -> Result<()> {
    let mut snapshot = take(config, options)?;
    if let Some(id) = options.only.as_ref().filter(|_| options.device.is_none()) {
        ensure!(!snapshot.containers.is_empty(), "{id} has no cgroup on this node, and is not running");
    }
    if options.as_json {
        return crate::show(serde_json::to_string(&snapshot)?);
    }
    if !options.watches {
        return crate::show(describe(&snapshot, options, None));
    }
    let mut earlier = (Instant::now(), BTreeMap::new());
    loop {
        let clear = if table::terminal_width().is_some() { CLEAR_SCREEN } else { "" };
        crate::show(format_args!("{clear}{}", describe(&snapshot, options, Some(&earlier))))?;
        let times = snapshot.containers.into_iter().filter_map(|one| Some((one.id, one.cpu.usage_seconds?)));
        earlier = (Instant::now(), times.collect());
        std::thread::sleep(REFRESH);
        snapshot = take(config, options)?;
    }
}

fn take(config: &Config, options: &Options) -> Result<Snapshot> {
    let mut snapshot = Snapshot::take(config, options.only.as_ref())?;
    if let Some(path) = &options.device {
        let device = ThisMachine::default()
            .node(path)?
            .ok_or_else(|| error!("{} is not a device node", path.display()))?;
        let is_closed = |one: &Container| {
            one.policy.as_ref().is_some_and(|policy| policy.refused(device) | Access::MKNOD == Access::ALL)
        };
        snapshot.containers.retain(|one| !is_closed(one));
    }
    Ok(snapshot)
}

fn explain(DeviceRule { rule, name, denied_by }: &DeviceRule) -> String {
    let name = name.as_ref().map(|name| format!("{name}, ")).unwrap_or_default();
    format!("{rule} ({name}{})", denied_by.map_or("allowed".to_owned(), |cause| format!("by the {cause}")))
}

fn describe(
    Snapshot { containers, node }: &Snapshot,
    options: &Options,
    earlier: Option<&Earlier>,
) -> String {
    let mut text = table::render(columns(containers, earlier));
    if options.only.is_some() {
        let rules = containers.iter().flat_map(|one| one.devices.rules.iter().flatten());
        text.extend(rules.enumerate().map(|(index, rule)| {
            format!("{}\n  {}", if index == 0 { "\n\nDenied devices:" } else { "" }, explain(rule))
        }));
    }
    let (granted, all) = (size_text(node.memory_granted_bytes), size_text(node.memory_bytes));
    format!(
        "{text}\n\nContainers: {}. Memory granted: {granted} of the node's {all}. Cores: {}.",
        containers.len(),
        cell(node.cores)
    )
}

fn columns(containers: &[Container], earlier: Option<&Earlier>) -> Vec<Column> {
    let text = |header, rank, value: &dyn Fn(&Container) -> String| {
        Column::text(header, rank, containers.iter().map(value))
    };
    let numbers = |header, rank, value: &dyn Fn(&Container) -> String| {
        Column::numbers(header, rank, containers.iter().map(value))
    };
    let has_room = table::terminal_width().is_none_or(|width| width >= ROOM_FOR_WHOLE_IDS);
    let id = |one: &Container| match one.id.rmatch_indices('_').nth(2) {
        Some((start, _)) if !has_room => one.id[start + 1..].to_owned(),
        _ => one.id.clone(),
    };
    let cpu_now = |one: &Container| {
        let (then, times) = earlier?;
        Some(format!(
            "{:.0}%",
            (one.cpu.usage_seconds? - times.get(&one.id)?) / then.elapsed().as_secs_f64() * 100.0
        ))
    };
    let cards = |one: &Container| {
        let names = one
            .cards
            .as_ref()
            .filter(|cards| !cards.is_empty())?
            .iter()
            .filter_map(|path| path.rsplit('/').next());
        Some(names.collect::<Vec<_>>().join(","))
    };
    let denied = |one: &Container| {
        let rules = one.devices.rules.as_ref().filter(|rules| !rules.is_empty())?;
        Some(short_list(rules.iter().map(explain), DEVICES_IN_A_ROW))
    };
    let stalled = |one: &Container| {
        one.pressure.map(|waits| waits.cpu_seconds.max(waits.memory_seconds).max(waits.io_seconds))
    };
    let mut columns = vec![
        text("CONTAINER", 0, &id),
        text("USER", 1, &|one| cell(one.user.as_ref())),
        text("RUNTIME", 10, &|one| cell(one.runtime.map(|runtime| format!("{runtime:?}").to_lowercase()))),
        numbers("PID", 6, &|one| cell(one.pid)),
        numbers("AGE", 4, &|one| duration(one.age_seconds)),
        numbers("GRANTED", 1, &|one| size(one.memory.granted_bytes)),
        numbers("LIMIT", 13, &|one| size(one.memory.limit_bytes)),
        numbers("USED", 1, &|one| size(one.memory.usage_bytes)),
        numbers("PEAK", 5, &|one| size(one.memory.peak_bytes)),
        numbers("OOM", 8, &|one| cell(one.memory.oom_kills)),
        numbers("WEIGHT", 11, &|one| cell(one.cpu.weight)),
        numbers("CORES", 12, &|one| cell(one.cpu.limit_cores.map(|cores| format!("{cores:.2}")))),
        numbers("CPU", 3, &|one| duration(one.cpu.usage_seconds)),
    ];
    if earlier.is_some() {
        columns.push(numbers("CPU NOW", 0, &|one| cell(cpu_now(one))));
    }
    columns.extend([
        numbers("THROTTLED", 14, &|one| duration(one.cpu.throttled_seconds)),
        numbers("STALLED", 9, &|one| duration(stalled(one))),
        numbers("PIDS", 7, &|one| {
            cell(one.pids.current) + &one.pids.limit.map_or(String::new(), |limit| format!("/{limit}"))
        }),
        text("CARDS", 2, &|one| cell(cards(one))),
        text("DENIED DEVICES", 15, &|one| cell(denied(one))),
    ]);
    columns
}
