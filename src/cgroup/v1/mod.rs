//! Cgroup v1: a tree for each controller.

mod devices;
mod memory;

use super::device_record::Earlier;
use super::interface::{Interface, Layout, OomWatch};
use super::usage::field;
use super::{Cgroup, Changes, Controller};
use crate::model::devices::Policy;
use crate::model::error::{Context, Result};
use crate::model::limits::{Limit, Limits, Throttle};
use crate::model::usage::{Cpu, Io};

/// What a weight of 100 stands for.
const SHARES_PER_CORE: u64 = 1024;
/// In the order of [`Throttle::limits`].
const THROTTLES: [&str; 4] = ["read_bps", "write_bps", "read_iops", "write_iops"];
const LAYOUT: Layout = Layout {
    is_unified: false,
    // Unlike cgroup.procs, this does not wait for an RCU grace period when a thread moves itself.
    members: "tasks",
    memory_limit: "memory.limit_in_bytes",
    memory_protection: "memory.soft_limit_in_bytes",
    memory_usage: "memory.usage_in_bytes",
    memory_peak: "memory.max_usage_in_bytes",
    swap_limit: "memory.memsw.limit_in_bytes",
    oom_counters: "memory.oom_control",
    device_lock: "devices.deny",
    memory_lock: "memory.force_empty",
};

pub(super) struct V1;

impl Interface for V1 {
    fn layout(&self) -> &'static Layout {
        &LAYOUT
    }

    fn marker(&self, controller: Controller) -> &'static str {
        match controller {
            Controller::Devices => "devices.list",
            Controller::Memory => LAYOUT.memory_limit,
            Controller::Cpu => "cpu.shares",
            Controller::CpuAccounting => "cpuacct.usage",
            Controller::Cpuset => "cpuset.cpus",
            Controller::Pids => "pids.max",
            Controller::Io => "blkio.throttle.read_bps_device",
        }
    }

    fn optional_controllers(&self, _: &Cgroup) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn enable(&self, _: &Cgroup, _: Controller) -> Result<()> {
        bail!("it is not mounted there")
    }

    /// A cpuset takes no process until it has processors and memory nodes.
    fn prepare_child(&self, parent: &Cgroup, child: &Cgroup) -> Result<()> {
        if parent.has(Controller::Cpuset)? {
            for file in ["cpuset.cpus", "cpuset.mems"] {
                if child.read(file)?.is_empty() {
                    child.write(file, parent.read(file)?)?;
                }
            }
        }
        Ok(())
    }

    fn is_delegated(&self, _: &str) -> bool {
        true
    }

    fn enforce_devices(&self, cgroup: &Cgroup, policy: &Policy, earlier: &Earlier) -> Result<()> {
        devices::enforce(cgroup, policy, earlier)
    }

    fn set_cpu<'a>(&self, changes: &mut Changes<'a>, cgroup: &'a Cgroup, limits: &Limits) -> Result<()> {
        if let Some(weight) = limits.cpu_weight {
            changes.set(cgroup, "cpu.shares", weight * SHARES_PER_CORE / 100)?;
        }
        let Some(quota) = limits.cpu_quota else { return Ok(()) };
        if cgroup.limit("cpu.cfs_period_us")? != Limit::At(Limits::CPU_PERIOD) {
            // The old quota in the new period could exceed the parent's share.
            changes.set(cgroup, "cpu.cfs_quota_us", -1)?;
            changes.set(cgroup, "cpu.cfs_period_us", Limits::CPU_PERIOD)?;
        }
        changes.set(cgroup, "cpu.cfs_quota_us", quota.or("-1"))
    }

    fn set_throttle<'a>(
        &self,
        changes: &mut Changes<'a>,
        cgroup: &'a Cgroup,
        throttle: &Throttle,
    ) -> Result<()> {
        for (name, limit) in THROTTLES.iter().zip(throttle.limits) {
            if let Some(limit) = limit {
                let file = format!("blkio.throttle.{name}_device");
                changes.set_for_disk(cgroup, &file, throttle.disk, &limit.or("0"), "0")?;
            }
        }
        Ok(())
    }

    fn set_memory<'a>(
        &self,
        changes: &mut Changes<'a>,
        cgroup: &'a Cgroup,
        limit: Limit,
        swap: Option<Limit>,
    ) -> Result<()> {
        memory::set(changes, cgroup, limit, swap)
    }

    /// A soft limit does not depend on the parent's.
    fn update_protection(&self, _: &Cgroup) -> Result<()> {
        Ok(())
    }

    /// The kernel has refused whatever the parent lacks.
    fn verify_pinning(&self, _: &Cgroup, _: &str) -> Result<()> {
        Ok(())
    }

    /// The limit is on the sum of memory and swap.
    fn swap_limit_for(&self, cgroup: &Cgroup, swap: u64) -> Result<Option<u64>> {
        Ok(cgroup.limit(LAYOUT.memory_limit)?.value().map(|memory| memory + swap))
    }

    fn cpu(&self, cgroup: &Cgroup, accounting: &Cgroup) -> Result<Cpu> {
        let seconds = |nanoseconds: u64| nanoseconds as f64 / 1e9;
        let quota = cgroup.number("cpu.cfs_quota_us")?;
        let period = quota.map_or(Ok(None), |_| cgroup.number("cpu.cfs_period_us"))?;
        Ok(Cpu {
            weight: cgroup
                .number("cpu.shares")?
                .map(|shares| (shares * 100 + SHARES_PER_CORE / 2) / SHARES_PER_CORE),
            limit_cores: quota.zip(period).map(|(quota, period)| quota as f64 / period as f64),
            usage_seconds: accounting.number("cpuacct.usage")?.map(seconds),
            throttled_seconds: field(&cgroup.text("cpu.stat")?, "throttled_time").map(seconds),
        })
    }

    fn cache_bytes(&self, cgroup: &Cgroup) -> Result<u64> {
        let stat = cgroup.read("memory.stat")?;
        let files: u64 =
            ["total_active_file", "total_inactive_file"].iter().filter_map(|key| field(&stat, key)).sum();
        // Most of the kernel's memory is its cache of names and inodes, which v1 does not tell from the rest.
        Ok(files + cgroup.number("memory.kmem.usage_in_bytes")?.unwrap_or(0))
    }

    /// Lines such as `8:0 Read 4096`.
    fn io(&self, cgroup: &Cgroup) -> Result<Option<Io>> {
        let text = cgroup.read("blkio.throttle.io_service_bytes_recursive").if_exists()?;
        let sum = |text: &str, key| text.lines().filter_map(|line| field(line.split_once(' ')?.1, key)).sum();
        // Many kernels count nothing for a disk until it has a throttle.
        Ok(text
            .filter(|text| text.contains(':'))
            .map(|text| Io { read_bytes: sum(&text, "Read"), written_bytes: sum(&text, "Write") }))
    }

    fn watch_oom(&self, cgroup: &Cgroup) -> Result<Box<dyn OomWatch>> {
        Ok(Box::new(memory::OomEvents::register(cgroup)?))
    }
}
