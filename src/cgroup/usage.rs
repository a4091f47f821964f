//! Reads what a container was given and has used. `None` is no limit, or a figure that this kernel lacks.

use super::{Cgroup, Grant, Version, limits};
use crate::error::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::eventfd::{EfdFlags, EventFd};
use serde::Serialize;
use std::os::fd::AsRawFd;

#[derive(Debug, Default, Serialize)]
pub struct Memory {
    pub granted_bytes: Option<u64>,
    pub limit_bytes: Option<u64>,
    pub usage_bytes: Option<u64>,
    pub peak_bytes: Option<u64>,
    pub oom_kills: Option<u64>,
}

#[derive(Debug, Default, Serialize)]
pub struct Cpu {
    pub weight: Option<u64>,
    pub limit_cores: Option<f64>,
    pub usage_seconds: Option<f64>,
    pub throttled_seconds: Option<f64>,
}

#[derive(Debug, Default, Serialize)]
pub struct Pids {
    pub limit: Option<u64>,
    pub current: Option<u64>,
}

/// The number after `key` in a file of such lines.
pub(super) fn field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

impl Cgroup {
    /// Empty if this kernel or cgroup has no such file.
    fn text(&self, file: &str) -> Result<String> {
        Ok(self.read(file).if_exists()?.unwrap_or_default())
    }

    fn number(&self, file: &str) -> Result<Option<u64>> {
        Ok(self.limit(file).if_exists()?.and_then(|limit| limit.value()))
    }

    pub fn memory(&self, recorded: Option<Grant>) -> Result<Memory> {
        let limit_bytes = self.number(self.memory_limit_file())?;
        Ok(Memory {
            granted_bytes: Grant::under(limit_bytes, recorded),
            limit_bytes,
            usage_bytes: self.number(self.pick("memory.usage_in_bytes", "memory.current"))?,
            peak_bytes: self.number(self.pick("memory.max_usage_in_bytes", "memory.peak"))?,
            oom_kills: self.oom_kills()?,
        })
    }

    pub(crate) fn oom_kills(&self) -> Result<Option<u64>> {
        Ok(field(&self.text(self.pick("memory.oom_control", "memory.events"))?, "oom_kill"))
    }

    /// On v1, `accounting` is the cpuacct cgroup.
    pub fn cpu(&self, accounting: Option<&Self>) -> Result<Cpu> {
        let seconds = |count: Option<u64>| count.map(|count| count as f64 / self.pick(1e9, 1e6));
        let stat = self.text("cpu.stat")?;
        let throttled_seconds = seconds(field(&stat, self.pick("throttled_time", "throttled_usec")));
        let (weight, bandwidth, used) = match self.version {
            Version::V1 => {
                let quota = self.number("cpu.cfs_quota_us")?;
                let period = quota.map_or(Ok(None), |_| self.number("cpu.cfs_period_us"))?;
                let used = accounting.unwrap_or(self).number("cpuacct.usage")?;
                (self.number("cpu.shares")?.map(limits::weight_of_shares), quota.zip(period), used)
            }
            Version::V2 => {
                let max = self.text("cpu.max")?;
                let bandwidth = max
                    .split_once(' ')
                    .and_then(|(quota, period)| quota.parse().ok().zip(period.parse().ok()));
                (self.number("cpu.weight")?, bandwidth, field(&stat, "usage_usec"))
            }
        };
        let limit_cores = bandwidth.map(|(quota, period)| quota as f64 / period as f64);
        Ok(Cpu { weight, limit_cores, usage_seconds: seconds(used), throttled_seconds })
    }

    pub fn pids(&self) -> Result<Pids> {
        Ok(Pids { limit: self.number("pids.max")?, current: self.number("pids.current")? })
    }

    pub(crate) fn refused_forks(&self) -> Result<Option<u64>> {
        Ok(field(&self.text("pids.events")?, "max"))
    }
}

/// Tells afterwards whether a cgroup ran into its own memory limit, and not the node's.
pub(crate) enum OwnLimitWatch {
    /// Signalled when the limit of this cgroup or an ancestor is hit. Later kernels may not offer it.
    V1(Option<EventFd>),
    V2 {
        hits_before: Option<u64>,
    },
}

impl OwnLimitWatch {
    pub fn start(cgroup: &Cgroup) -> Result<Self> {
        if cgroup.version == Version::V2 {
            return Ok(Self::V2 { hits_before: field(&cgroup.text("memory.events")?, "oom") });
        }
        let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        let control = cgroup.open("memory.oom_control", OFlag::O_RDONLY)?;
        let registered = cgroup
            .write("cgroup.event_control", format_args!("{} {}", event.as_raw_fd(), control.as_raw_fd()));
        Ok(Self::V1(registered.unless(Errno::EOPNOTSUPP)?.map(|()| event)))
    }

    pub fn was_hit(&self, cgroup: &Cgroup, memory: &Memory) -> Result<bool> {
        match self {
            Self::V2 { hits_before } => Ok(field(&cgroup.text("memory.events")?, "oom") > *hits_before),
            Self::V1(event) => {
                // Charges come in batches, so the peak can stop just short of the limit.
                let came_close = memory
                    .peak_bytes
                    .zip(memory.limit_bytes)
                    .is_some_and(|(peak, limit)| peak + peak / 16 >= limit);
                Ok(came_close && event.as_ref().is_none_or(|event| event.read().is_ok()))
            }
        }
    }
}
