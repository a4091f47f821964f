//! Tells a job's user why the container died and what it had.

use super::size_text;
use crate::cgroup::usage::OwnLimitWatch;
use crate::cgroup::{Cgroup, Controller, Grant};
use crate::container::directories::Provided;
use crate::devices::Policy;
use crate::error::{Context, Result};
use std::io::Write;

const MAX_DEVICE_RULES_SHOWN: usize = 64;

/// Started before the container, since a relaunch finds the counters of the run before.
pub struct Watch<'a> {
    memory: Option<MemoryWatch<'a>>,
    cpu: Option<&'a Cgroup>,
    cpu_accounting: Option<&'a Cgroup>,
    pids: Option<(&'a Cgroup, Option<u64>)>,
    devices: String,
}

struct MemoryWatch<'a> {
    cgroup: &'a Cgroup,
    /// Read at the start, while we still have the capability for it.
    grant: Option<Grant>,
    kills_before: Option<u64>,
    own_limit: OwnLimitWatch,
}

#[derive(Default)]
pub struct Summary {
    /// Lines for the job's `stderr`.
    causes: String,
    usage: String,
}

fn or_none<T>(value: Option<T>, absent: &str, show: impl Fn(T) -> String) -> String {
    value.map_or(absent.to_owned(), show)
}

impl<'a> Watch<'a> {
    pub fn start(cgroups: &[&'a Cgroup]) -> Result<Self> {
        let with = |controller| {
            let mut found = cgroups
                .iter()
                .filter_map(|&cgroup| cgroup.has(controller).map(|has| has.then_some(cgroup)).transpose());
            found.next().transpose()
        };
        let memory = with(Controller::Memory)?.map(|cgroup| -> Result<_> {
            let (grant, kills_before) = (cgroup.recorded_grant()?, cgroup.oom_kills()?);
            Ok(MemoryWatch { cgroup, grant, kills_before, own_limit: OwnLimitWatch::start(cgroup)? })
        });
        let pids = with(Controller::Pids)?.map(|cgroup| cgroup.refused_forks().map(|count| (cgroup, count)));
        let mut watch = Self {
            memory: memory.transpose()?,
            cpu: with(Controller::Cpu)?,
            cpu_accounting: with(Controller::CpuAccounting)?,
            pids: pids.transpose()?,
            devices: String::new(),
        };
        if watch.memory.is_some() || watch.cpu.is_some() {
            let policy = with(Controller::Devices)?.map(Cgroup::device_policy).transpose()?;
            watch.devices = describe_devices(&policy.flatten().unwrap_or_default());
        }
        Ok(watch)
    }

    pub fn finish(&self) -> Result<Summary> {
        let mut summary = Summary::default();
        if let Some(watch) = &self.memory {
            let memory = watch.cgroup.memory(watch.grant)?;
            let granted = or_none(memory.granted_bytes, "no limit", size_text);
            let limit = or_none(memory.limit_bytes, "none", size_text);
            let peak = or_none(memory.peak_bytes, "not recorded by this kernel", size_text);
            summary.usage += &format!("memory: granted {granted}, limit {limit}, peak {peak}\n");
            if memory.oom_kills > watch.kills_before {
                let cause = match watch.own_limit.was_hit(watch.cgroup, &memory)? {
                    true => "the container reached its own limit",
                    false => "the node ran short of memory",
                };
                summary.causes += &format!(
                    "container-executor: out of memory: the kernel killed a process because {cause} \
                     (limit {limit}, peak {peak})\n"
                );
            }
        }
        if let Some(cgroup) = self.cpu {
            let cpu = cgroup.cpu(self.cpu_accounting)?;
            let weight = or_none(cpu.weight, "unknown", |weight| weight.to_string());
            let cap = or_none(cpu.limit_cores, "no cap", |cores| format!("a cap of {cores:.2} cores"));
            let [used, throttled] = [cpu.usage_seconds, cpu.throttled_seconds]
                .map(|time| or_none(time, "unknown", |time| format!("{time:.2} s")));
            summary.usage +=
                &format!("cpu: granted weight {weight} and {cap}, used {used}, throttled {throttled}\n");
        }
        if !summary.usage.is_empty() {
            summary.usage += &format!("devices denied at launch: {}\n", self.devices);
        }
        if let Some((cgroup, refused_before)) = self.pids
            && cgroup.refused_forks()? > refused_before
        {
            let limit = or_none(cgroup.pids()?.limit, "the node's", |limit| limit.to_string());
            summary.causes += &format!(
                "container-executor: process limit reached: the kernel refused a new process or thread \
                 (pids.max {limit})\n"
            );
        }
        Ok(summary)
    }
}

fn describe_devices(policy: &Policy) -> String {
    let rules = policy.describe();
    let mut shown: Vec<_> = rules
        .iter()
        .take(MAX_DEVICE_RULES_SHOWN)
        .map(|(verdict, rule)| format!("{verdict} {rule}"))
        .collect();
    shown.extend((rules.len() > shown.len()).then(|| format!("and {} more", rules.len() - shown.len())));
    if shown.is_empty() { "none".to_owned() } else { shown.join(", ") }
}

impl Summary {
    pub fn is_empty(&self) -> bool {
        self.causes.is_empty() && self.usage.is_empty()
    }

    /// Call as the job's user. The NodeManager picks one of the log directories for `stderr`.
    pub fn write(&self, log_dirs: &[Provided]) -> Result<()> {
        let first = log_dirs.first().ok_or_else(|| error!("there is no log directory"))?;
        let mut opened = log_dirs.iter().filter_map(|dir| dir.open().ok());
        let dir = opened.find(|dir| dir.stat_entry("stderr").is_ok()).map_or_else(|| first.open(), Ok)?;
        let logs = [("stderr", &self.causes), ("container-usage.log", &self.usage)];
        let results = logs.into_iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| {
            let mut log = dir.open_log(name)?;
            log.write_all(text.as_bytes()).context(|| format!("cannot write {}/{name}", dir.path.display()))
        });
        results.fold(Ok(()), Result::and)
    }
}
