//! Adds up the records of one application or user.

use container_executor::model::usage_record::{Cause, UsageRecord};
use serde::Serialize;

/// On top of the highest peak.
const MEMORY_MARGIN: f64 = 1.2;
/// On top of the grant of a container that it did not suffice for.
const MARGIN_AFTER_A_KILL: f64 = 1.5;
const MEMORY_STEP: u64 = 128 << 20;
const WEIGHT_OF_A_VCORE: f64 = 100.0;
/// So that a container too short for the clock still counts in an average.
const SHORTEST_SECONDS: f64 = 0.001;

/// An average over containers, in which each counts by how long it ran.
#[derive(Default)]
struct Average {
    sum: f64,
    seconds: f64,
}

impl Average {
    fn add(&mut self, value: Option<f64>, seconds: f64) {
        if let Some(value) = value {
            self.sum += value * seconds;
            self.seconds += seconds;
        }
    }

    fn value(&self) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.sum / self.seconds)
    }
}

#[derive(Default)]
pub struct Totals {
    row: Row,
    memory_granted: Average,
    memory_used: Average,
    cores_granted: Average,
    cores_used: Average,
    most_cores: Option<f64>,
    memory_needed: Option<f64>,
}

/// The fields of `--json` and the columns of `--csv`.
#[derive(Default, Serialize)]
pub struct Row {
    pub name: String,
    pub containers: u64,
    pub wall_seconds: f64,
    pub memory_granted_bytes: Option<u64>,
    pub memory_used_bytes: Option<u64>,
    pub memory_highest_bytes: Option<u64>,
    pub cores_granted: Option<f64>,
    pub cores_used: Option<f64>,
    pub cpu_seconds: Option<f64>,
    pub gpu_hours: Option<f64>,
    pub killed_by_signal: u64,
    pub killed_out_of_memory: u64,
    pub killed_node_out_of_memory: u64,
    pub killed_process_limit: u64,
    pub leftovers_ended: u64,
    pub suggested_memory_bytes: Option<u64>,
    pub suggested_vcores: Option<u64>,
}

fn combine(total: &mut Option<f64>, value: Option<f64>, operation: fn(f64, f64) -> f64) {
    *total = total.iter().copied().chain(value).reduce(operation);
}

impl Totals {
    pub fn add(&mut self, record: &UsageRecord) {
        let (row, seconds) = (&mut self.row, record.wall_seconds.max(SHORTEST_SECONDS));
        row.containers += 1;
        row.wall_seconds += record.wall_seconds;
        match record.cause {
            Cause::Exited => {}
            Cause::Signal => row.killed_by_signal += 1,
            Cause::OutOfMemory => row.killed_out_of_memory += 1,
            Cause::NodeOutOfMemory => row.killed_node_out_of_memory += 1,
            Cause::ProcessLimit => row.killed_process_limit += 1,
        }
        let gpu_hours = record.cards.as_ref().map(|cards| cards.len() as f64 * record.wall_seconds / 3600.0);
        combine(&mut row.gpu_hours, gpu_hours, |total, more| total + more);

        let peak = record.memory.peak_without_cache_bytes;
        row.memory_highest_bytes = row.memory_highest_bytes.max(peak);
        let [granted, peak] =
            [record.memory.granted_bytes, peak].map(|bytes| bytes.map(|bytes| bytes as f64));
        self.memory_granted.add(granted, seconds);
        self.memory_used.add(peak, seconds);
        combine(&mut self.memory_needed, peak.map(|peak| peak * MEMORY_MARGIN), f64::max);
        let outgrown = granted.filter(|_| record.cause == Cause::OutOfMemory);
        combine(&mut self.memory_needed, outgrown.map(|granted| granted * MARGIN_AFTER_A_KILL), f64::max);

        let cpu = &record.cpu;
        self.cores_granted
            .add(cpu.limit_cores.or(cpu.weight.map(|weight| weight as f64 / WEIGHT_OF_A_VCORE)), seconds);
        let cores = cpu.usage_seconds.map(|used| used / seconds);
        self.cores_used.add(cores, seconds);
        combine(&mut self.most_cores, cores, f64::max);
        combine(&mut row.cpu_seconds, cpu.usage_seconds, |total, more| total + more);
    }

    pub fn add_leftovers(&mut self, count: usize) {
        self.row.leftovers_ended += count as u64;
    }

    pub fn into_row(self, name: String) -> Row {
        let tidy = |value: f64| (value * 1e3).round() / 1e3;
        let steps = |bytes: f64| (bytes as u64).div_ceil(MEMORY_STEP).max(1).saturating_mul(MEMORY_STEP);
        Row {
            name,
            wall_seconds: tidy(self.row.wall_seconds),
            memory_granted_bytes: self.memory_granted.value().map(|bytes| bytes.round() as u64),
            memory_used_bytes: self.memory_used.value().map(|bytes| bytes.round() as u64),
            cores_granted: self.cores_granted.value().map(tidy),
            cores_used: self.cores_used.value().map(tidy),
            cpu_seconds: self.row.cpu_seconds.map(tidy),
            suggested_memory_bytes: self.memory_needed.map(steps),
            suggested_vcores: self.most_cores.map(|cores| (cores.round() as u64).max(1)),
            ..self.row
        }
    }
}
