//! Reads what a container was given and has used.

use super::{Cgroup, OomWatch};
use crate::model::error::{Context, Result};
use crate::model::limits::Grant;
use crate::model::usage::{Cpu, Io, Memory, Pids, Pressure};
use nix::errno::Errno;

/// The number after `key` in a file of such lines.
pub(super) fn field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

impl Cgroup {
    /// Empty if this kernel or cgroup has no such file.
    pub(super) fn text(&self, file: &str) -> Result<String> {
        Ok(self.read(file).if_exists()?.unwrap_or_default())
    }

    pub(super) fn number(&self, file: &str) -> Result<Option<u64>> {
        Ok(self.limit(file).if_exists()?.and_then(|limit| limit.value()))
    }

    pub fn memory(&self, recorded: Option<Grant>) -> Result<Memory> {
        let layout = self.interface.layout();
        let limit_bytes = self.number(layout.memory_limit)?;
        Ok(Memory {
            granted_bytes: Grant::under(limit_bytes, recorded),
            limit_bytes,
            usage_bytes: self.number(layout.memory_usage)?,
            peak_bytes: self.number(layout.memory_peak)?,
            oom_kills: self.oom_kills()?,
        })
    }

    /// The memory in use, the part of it that is cache, and the most that has been in use.
    pub(crate) fn memory_sample(&self) -> Result<(u64, u64, Option<u64>)> {
        let layout = self.interface.layout();
        // The cache may grow or shrink between the reads, and must not pass for the job's own memory.
        let cache_before = self.interface.cache_bytes(self)?;
        let (usage, peak) = (self.number(layout.memory_usage)?, self.number(layout.memory_peak)?);
        Ok((usage.unwrap_or(0), cache_before.max(self.interface.cache_bytes(self)?), peak))
    }

    pub(crate) fn io(&self) -> Result<Option<Io>> {
        self.interface.io(self)
    }

    /// On v2, unless the kernel has it switched off.
    pub fn pressure(&self) -> Result<Option<Pressure>> {
        if !self.interface.layout().is_unified {
            return Ok(None);
        }
        let seconds = |file| -> Result<_> {
            let text = self.text(file).unless(Errno::EOPNOTSUPP)?.unwrap_or_default();
            let total =
                text.lines().next().and_then(|some| some.rsplit_once("total=")?.1.parse::<u64>().ok());
            Ok(total.map(|microseconds| microseconds as f64 / 1e6))
        };
        let Some(cpu_seconds) = seconds("cpu.pressure")? else { return Ok(None) };
        let others = seconds("memory.pressure")?.zip(seconds("io.pressure")?);
        Ok(others.map(|(memory_seconds, io_seconds)| Pressure { cpu_seconds, memory_seconds, io_seconds }))
    }

    pub(super) fn oom_kills(&self) -> Result<Option<u64>> {
        Ok(field(&self.text(self.interface.layout().oom_counters)?, "oom_kill"))
    }

    pub(crate) fn watch_oom(&self) -> Result<Box<dyn OomWatch>> {
        self.interface.watch_oom(self)
    }

    pub fn accounts_for_swap(&self) -> Result<bool> {
        self.dir.has(self.interface.layout().swap_limit)
    }

    /// `accounting` is the container's cgroup with [`super::Controller::CpuAccounting`].
    pub fn cpu(&self, accounting: Option<&Self>) -> Result<Cpu> {
        self.interface.cpu(self, accounting.unwrap_or(self))
    }

    pub fn pids(&self) -> Result<Pids> {
        Ok(Pids { limit: self.number("pids.max")?, current: self.number("pids.current")? })
    }

    /// Most kernels count these only in the cgroup of the process that forked.
    pub(crate) fn refused_forks(&self) -> Result<Option<u64>> {
        Ok(field(&self.text("pids.events")?, "max"))
    }

    /// From Linux 6.1.
    pub(crate) fn most_processes(&self) -> Result<Option<u64>> {
        self.number("pids.peak")
    }
}
