//! `ce-admin metrics`: the node's containers in Prometheus's text format.

use crate::inspect::snapshot::{Container, Snapshot};
use container_executor::config::Config;
use container_executor::model::error::Result;
use container_executor::os::files::Dir;
use container_executor::os::report;
use std::fmt::Write;
use std::path::Path;

type Figure = fn(&Container) -> Option<f64>;

fn number(value: Option<u64>) -> Option<f64> {
    value.map(|value| value as f64)
}

/// Each name follows `yarn_container_`. One that ends in `_total` is a counter.
const METRICS: [(&str, &str, Figure); 15] = [
    ("start_time_seconds", "When the container started, in seconds since 1970", |one| one.start),
    ("memory_granted_bytes", "The memory that it was granted", |one| number(one.memory.granted_bytes)),
    ("memory_limit_bytes", "The memory at which it is killed", |one| number(one.memory.limit_bytes)),
    ("memory_usage_bytes", "The memory that it uses, with page cache", |one| number(one.memory.usage_bytes)),
    ("memory_peak_bytes", "The most memory that it has used, with page cache", |one| {
        number(one.memory.peak_bytes)
    }),
    ("oom_kills_total", "Its processes that were killed for want of memory", |one| {
        number(one.memory.oom_kills)
    }),
    ("cpu_weight", "Its share of busy processors, where 100 is one vcore", |one| number(one.cpu.weight)),
    ("cpu_limit_cores", "The most cores that it may use", |one| one.cpu.limit_cores),
    ("cpu_usage_seconds_total", "The processor time that it has used", |one| one.cpu.usage_seconds),
    ("cpu_throttled_seconds_total", "The time for which its limit has stopped it", |one| {
        one.cpu.throttled_seconds
    }),
    ("cpu_pressure_seconds_total", "The time for which it has waited for a processor", |one| {
        Some(one.pressure?.cpu_seconds)
    }),
    ("memory_pressure_seconds_total", "The time for which it has waited for memory", |one| {
        Some(one.pressure?.memory_seconds)
    }),
    ("io_pressure_seconds_total", "The time for which it has waited for a disk", |one| {
        Some(one.pressure?.io_seconds)
    }),
    ("processes", "Its processes and threads", |one| number(one.pids.current)),
    ("processes_limit", "The most processes and threads that it may have", |one| number(one.pids.limit)),
];

pub fn run(config: &Config, output: Option<&Path>) -> Result<()> {
    let text = format(&Snapshot::take(config, None)?)?;
    let Some(path) = output else { return report::print_raw(text) };
    let (dir, name) = path.parent().zip(path.file_name()).ok_or_else(|| error!("{path:?} names no file"))?;
    Dir::open(dir)?.replace(name, 0o644, text.as_bytes())
}

fn escape(value: &str) -> String {
    container_executor::model::text::one_line(value).replace('\\', r"\\").replace('"', r#"\""#)
}

fn format(Snapshot { containers, node }: &Snapshot) -> Result<String> {
    let labels = |one: &Container| {
        let [application, user] = [&one.application, one.user.as_deref().unwrap_or_default()].map(escape);
        format!(r#"container="{}",application="{application}",user="{user}""#, one.id)
    };
    let labelled: Vec<_> = containers.iter().map(|one| (one, labels(one))).collect();
    let mut text = String::new();
    let mut write = || {
        let header = |text: &mut String, name: &str, help: &str| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            writeln!(text, "# HELP yarn_{name} {help}.\n# TYPE yarn_{name} {kind}")
        };
        for (name, help, figure) in METRICS {
            header(&mut text, &format!("container_{name}"), help)?;
            for (value, labels) in labelled.iter().filter_map(|(one, labels)| Some((figure(one)?, labels))) {
                writeln!(text, "yarn_container_{name}{{{labels}}} {value}")?;
            }
        }
        header(&mut text, "container_card_info", "Is 1 for each card that the container can open")?;
        for (one, labels) in &labelled {
            for card in one.cards.iter().flatten() {
                writeln!(text, r#"yarn_container_card_info{{{labels},card="{}"}} 1"#, escape(card))?;
            }
        }
        header(&mut text, "node_memory_granted_bytes", "The memory granted to all containers")?;
        writeln!(text, "yarn_node_memory_granted_bytes {}", node.memory_granted_bytes)
    };
    write().map_err(|cause| error!("{cause}"))?;
    Ok(text)
}
