//! Cgroup v2: one tree, in which a parent switches controllers on for its children.

mod devices;
mod protection;

use super::device_record::Earlier;
use super::interface::{Interface, Layout, OomWatch};
use super::usage::field;
use super::{Cgroup, Changes, Controller};
use crate::model::devices::Policy;
use crate::model::error::{Context, Result};
use crate::model::limits::{Limit, Limits, Throttle};
use crate::model::text::size_text;
use crate::model::usage::{Cpu, Io, Shortage};

const LAYOUT: Layout = Layout {
    is_unified: true,
    members: "cgroup.procs",
    memory_limit: "memory.max",
    memory_protection: "memory.low",
    memory_usage: "memory.current",
    memory_peak: "memory.peak",
    swap_limit: "memory.swap.max",
    oom_counters: "memory.events",
    device_lock: "cgroup.kill",
    memory_lock: "cgroup.kill",
};

pub(super) struct V2;

impl Interface for V2 {
    fn layout(&self) -> &'static Layout {
        &LAYOUT
    }

    fn marker(&self, controller: Controller) -> &'static str {
        match controller {
            Controller::Devices => "cgroup.procs",
            Controller::Memory => LAYOUT.memory_limit,
            Controller::Cpu => "cpu.weight",
            Controller::CpuAccounting => "cpu.stat",
            Controller::Cpuset => "cpuset.cpus",
            Controller::Pids => "pids.max",
            Controller::Io => "io.max",
        }
    }

    fn optional_controllers(&self, cgroup: &Cgroup) -> Result<Vec<String>> {
        Ok(cgroup.read("cgroup.controllers")?.split_whitespace().map(str::to_owned).collect())
    }

    fn enable(&self, cgroup: &Cgroup, controller: Controller) -> Result<()> {
        let name = if controller == Controller::Io { "io" } else { controller.name() };
        cgroup.write("../cgroup.subtree_control", format_args!("+{name}"))
    }

    fn prepare_child(&self, _: &Cgroup, _: &Cgroup) -> Result<()> {
        Ok(())
    }

    /// Not `cgroup.procs`, with which the agent could move a process out of its container's cgroup.
    fn is_delegated(&self, file: &str) -> bool {
        matches!(file, "cgroup.subtree_control" | "cpu.max")
    }

    fn enforce_devices(&self, cgroup: &Cgroup, policy: &Policy, earlier: &Earlier) -> Result<()> {
        devices::enforce(cgroup, policy, earlier)
    }

    fn set_cpu<'a>(&self, changes: &mut Changes<'a>, cgroup: &'a Cgroup, limits: &Limits) -> Result<()> {
        if let Some(weight) = limits.cpu_weight {
            changes.set(cgroup, "cpu.weight", weight)?;
        }
        let Some(quota) = limits.cpu_quota else { return Ok(()) };
        changes.set(cgroup, "cpu.max", format_args!("{quota} {}", Limits::CPU_PERIOD))
    }

    fn set_throttle<'a>(
        &self,
        changes: &mut Changes<'a>,
        cgroup: &'a Cgroup,
        throttle: &Throttle,
    ) -> Result<()> {
        let lifted = "rbps=max wbps=max riops=max wiops=max";
        changes.set_for_disk(cgroup, "io.max", throttle.disk, &throttle.settings(), lifted)
    }

    fn set_memory<'a>(
        &self,
        changes: &mut Changes<'a>,
        cgroup: &'a Cgroup,
        limit: Limit,
        swap: Option<Limit>,
    ) -> Result<()> {
        if let Some(swap) = swap {
            changes.set(cgroup, LAYOUT.swap_limit, swap)?;
        }
        let old_limit = cgroup.limit(LAYOUT.memory_limit)?;
        if limit < old_limit {
            // v1 refuses such a limit, where v2 would kill the container.
            let stat = cgroup.read("memory.stat")?;
            let held: u64 = ["anon", "shmem"].iter().filter_map(|key| field(&stat, key)).sum();
            ensure!(
                limit >= Limit::At(held),
                "the container holds {}, more than the new limit",
                size_text(held)
            );
        }
        if limit == old_limit { Ok(()) } else { changes.set(cgroup, LAYOUT.memory_limit, limit) }
    }

    fn update_protection(&self, hierarchy: &Cgroup) -> Result<()> {
        protection::update(hierarchy)
    }

    /// The kernel accepts what the parent lacks, and then runs the container elsewhere.
    fn verify_pinning(&self, cgroup: &Cgroup, file: &str) -> Result<()> {
        let list = cgroup.read(file)?;
        if cgroup.read(&format!("{file}.effective"))? != list {
            bail!(
                "{file}: {list} is not within the {} that YARN has",
                cgroup.read(&format!("../{file}.effective"))?
            );
        }
        Ok(())
    }

    fn swap_limit_for(&self, _: &Cgroup, swap: u64) -> Result<Option<u64>> {
        Ok(Some(swap))
    }

    fn cpu(&self, cgroup: &Cgroup, _: &Cgroup) -> Result<Cpu> {
        let (stat, max) = (cgroup.text("cpu.stat")?, cgroup.text("cpu.max")?);
        let seconds = |key| field(&stat, key).map(|microseconds| microseconds as f64 / 1e6);
        let cores = |(quota, period): (&str, &str)| {
            Some(quota.parse::<u64>().ok()? as f64 / period.parse::<u64>().ok()? as f64)
        };
        Ok(Cpu {
            weight: cgroup.number("cpu.weight")?,
            limit_cores: max.split_once(' ').and_then(cores),
            usage_seconds: seconds("usage_usec"),
            throttled_seconds: seconds("throttled_usec"),
        })
    }

    fn cache_bytes(&self, cgroup: &Cgroup) -> Result<u64> {
        let stat = cgroup.read("memory.stat")?;
        Ok(["active_file", "inactive_file", "slab_reclaimable"]
            .iter()
            .filter_map(|key| field(&stat, key))
            .sum())
    }

    /// Lines such as `8:0 rbytes=4096 wbytes=0`.
    fn io(&self, cgroup: &Cgroup) -> Result<Option<Io>> {
        let sum = |text: &str, key| {
            text.split_whitespace().filter_map(|word| word.strip_prefix(key)?.parse::<u64>().ok()).sum()
        };
        let text = cgroup.read("io.stat").if_exists()?;
        Ok(text.map(|text| Io { read_bytes: sum(&text, "rbytes="), written_bytes: sum(&text, "wbytes=") }))
    }

    fn watch_oom(&self, cgroup: &Cgroup) -> Result<Box<dyn OomWatch>> {
        Ok(Box::new(OomCounters::read(cgroup)?))
    }
}

/// Both include the cgroups below, also those that have been removed.
struct OomCounters {
    kills: Option<u64>,
    own_limit_hits: Option<u64>,
}

impl OomCounters {
    fn read(cgroup: &Cgroup) -> Result<Self> {
        let events = cgroup.text(LAYOUT.oom_counters)?;
        Ok(Self { kills: field(&events, "oom_kill"), own_limit_hits: field(&events, "oom") })
    }
}

impl OomWatch for OomCounters {
    fn shortage(&self, cgroup: &Cgroup, _: bool, _: bool) -> Result<Option<Shortage>> {
        let now = Self::read(cgroup)?;
        let shortage =
            if now.own_limit_hits > self.own_limit_hits { Shortage::OwnLimit } else { Shortage::Node };
        Ok((now.kills > self.kills).then_some(shortage))
    }
}
