//! Writes resource limits on v1 and v2, remembering how to put the earlier ones back.

use super::memory_record::{EARLIER_GRANT, GRANT, Grant, MIDWAY_SWAP, MidwaySwap, Pair, Record};
use super::{Cgroup, Version};
use crate::error::{Context, Result};
use crate::report;
use crate::resources::{Headroom, Limit, Request, Throttle, size_text};
use nix::unistd::{Gid, Uid};
use std::fmt::Display;

const V1_SHARES_PER_CORE: u64 = 1024;
const V1_THROTTLES: [&str; 4] = ["read_bps", "write_bps", "read_iops", "write_iops"];
/// v1 shows "no limit" as a number just under 2^63.
const V1_UNLIMITED: u64 = 1 << 62;

#[derive(Default)]
pub(crate) struct Changes<'a> {
    undo: Vec<Box<dyn FnOnce() -> Result<()> + 'a>>,
    /// Held until the changes stand or are undone.
    lock: Option<nix::fcntl::Flock<std::fs::File>>,
}

impl Cgroup {
    pub(super) fn limit(&self, file: &str) -> Result<Limit> {
        let text = self.read(file)?;
        let first = text.split(' ').next().and_then(|word| word.parse().ok());
        Ok(first.filter(|&value| value < V1_UNLIMITED).map_or(Limit::Unlimited, Limit::At))
    }

    pub(super) fn memory_limit_file(&self) -> &'static str {
        self.pick("memory.limit_in_bytes", "memory.max")
    }

    fn protected_memory_file(&self) -> &'static str {
        self.pick("memory.soft_limit_in_bytes", "memory.low")
    }

    pub fn swap_file(&self) -> &'static str {
        self.pick("memory.memsw.limit_in_bytes", "memory.swap.max")
    }

    /// The administrator's cap on processes. The agent can no longer write the file afterwards.
    pub(crate) fn cap_pids(&self, cap: u64) -> Result<()> {
        self.cap("pids.max", cap)
    }

    pub(crate) fn cap_swap(&self, cap: u64) -> Result<()> {
        match (self.version, self.limit(self.memory_limit_file())?) {
            (Version::V2, _) => self.cap(self.swap_file(), cap),
            (Version::V1, Limit::At(memory)) => self.cap(self.swap_file(), memory + cap),
            (Version::V1, Limit::Unlimited) => {
                report::warn(
                    "resources.swap-max is not applied: cgroup v1 limits swap only together with memory",
                );
                Ok(())
            }
        }
    }

    fn cap(&self, file: &str, cap: u64) -> Result<()> {
        self.dir.set_owner(file, Uid::from_raw(0), Gid::from_raw(0))?;
        let mode = nix::sys::stat::Mode::from_bits_truncate(0o644);
        nix::sys::stat::fchmod(self.open(file, nix::fcntl::OFlag::O_RDONLY)?, mode).context(|| file)?;
        if self.limit(file)? > Limit::At(cap) { self.write(file, cap) } else { Ok(()) }
    }
}

impl<'a> Changes<'a> {
    fn set(&mut self, cgroup: &'a Cgroup, file: &str, value: impl Display) -> Result<()> {
        self.set_or_restore(cgroup, file, value, cgroup.read(file)?)
    }

    fn set_or_restore(
        &mut self,
        cgroup: &'a Cgroup,
        file: &str,
        value: impl Display,
        earlier: String,
    ) -> Result<()> {
        cgroup.write(file, value)?;
        let file = file.to_owned();
        self.undo.push(Box::new(move || cgroup.write(&file, earlier)));
        Ok(())
    }

    fn record<T: Pair + 'a>(
        &mut self,
        cgroup: &'a Cgroup,
        record: Record<T>,
        value: Option<T>,
    ) -> Result<()> {
        let earlier = record.read(cgroup)?;
        if earlier.is_some() || value.is_some() {
            record.write(cgroup, value)?;
            self.undo.push(Box::new(move || record.write(cgroup, earlier)));
        }
        Ok(())
    }

    pub fn undo(self) {
        for step in self.undo.into_iter().rev() {
            step().context(|| "an earlier limit was not put back").unwrap_or_else(report::warn);
        }
    }

    pub fn pids(&mut self, cgroup: &'a Cgroup, request: &Request) -> Result<()> {
        request.pids.map_or(Ok(()), |limit| self.set(cgroup, "pids.max", limit))
    }

    pub fn pinning(&mut self, cgroup: &'a Cgroup, request: &Request) -> Result<()> {
        for (file, list) in [("cpuset.cpus", &request.cpuset), ("cpuset.mems", &request.mems)] {
            let Some(list) = list else { continue };
            // A cgroup with processes cannot go back to an empty list, only to what that stood for.
            let mut earlier = cgroup.read(file)?;
            if earlier.is_empty() && !cgroup.processes()?.is_empty() {
                earlier = cgroup.read(&format!("{file}.effective"))?;
            }
            self.set_or_restore(cgroup, file, list, earlier)?;
            // v2 accepts what the parent lacks, and then runs the container elsewhere.
            if cgroup.version == Version::V2
                && cgroup.read(&format!("{file}.effective"))? != cgroup.read(file)?
            {
                bail!(
                    "{file}: {list} is not within the {} that YARN has",
                    cgroup.read(&format!("../{file}.effective"))?
                );
            }
        }
        Ok(())
    }

    pub fn cpu(&mut self, cgroup: &'a Cgroup, request: &Request) -> Result<()> {
        if let Some(weight) = request.cpu_weight {
            let (file, value) =
                cgroup.pick(("cpu.shares", weight * V1_SHARES_PER_CORE / 100), ("cpu.weight", weight));
            self.set(cgroup, file, value)?;
        }
        match (request.cpu_quota, cgroup.version) {
            (None, _) => Ok(()),
            (Some(quota), Version::V2) => {
                self.set(cgroup, "cpu.max", format_args!("{quota} {}", Request::CPU_PERIOD))
            }
            (Some(quota), Version::V1) => {
                if cgroup.limit("cpu.cfs_period_us")? != Limit::At(Request::CPU_PERIOD) {
                    // The old quota in the new period could exceed the parent's share.
                    self.set(cgroup, "cpu.cfs_quota_us", -1)?;
                    self.set(cgroup, "cpu.cfs_period_us", Request::CPU_PERIOD)?;
                }
                self.set(cgroup, "cpu.cfs_quota_us", quota.or("-1"))
            }
        }
    }

    pub fn throttle(&mut self, cgroup: &'a Cgroup, throttle: &Throttle) -> Result<()> {
        let disk = format!("{}:{} ", throttle.disk.0, throttle.disk.1);
        let mut set = |file: &str, value: String, lifted: &str| {
            let earlier = cgroup.read(file)?.lines().find(|line| line.starts_with(&disk)).map(str::to_owned);
            self.set_or_restore(cgroup, file, value, earlier.unwrap_or(format!("{disk}{lifted}")))
        };
        if cgroup.version == Version::V2 {
            return set("io.max", throttle.to_string(), "rbps=max wbps=max riops=max wiops=max");
        }
        let mut named =
            V1_THROTTLES.iter().zip(throttle.limits).filter_map(|(name, limit)| Some((name, limit?)));
        named.try_for_each(|(name, limit)| {
            set(&format!("blkio.throttle.{name}_device"), format!("{disk}{}", limit.or("0")), "0")
        })
    }

    pub fn memory(&mut self, cgroup: &'a Cgroup, request: &Request) -> Result<()> {
        self.lock = Some(cgroup.lock(cgroup.pick("memory.force_empty", "cgroup.kill"))?);
        let old_limit = cgroup.limit(cgroup.memory_limit_file())?;
        if request.memory.is_none() && request.headroom.is_none() {
            return self.limit_and_swap(cgroup, old_limit, old_limit, request.swap);
        }
        let old = cgroup.recorded_grant()?;
        let bytes = request.memory.or(Grant::under(old_limit.value(), old));
        let grant = Grant {
            bytes: bytes.ok_or_else(|| error!("--memory_headroom needs a grant: give --memory too"))?,
            headroom: request.headroom.or(old.map(|old| old.headroom)).unwrap_or(Headroom::Bytes(0)),
        };
        self.set(cgroup, cgroup.protected_memory_file(), grant.bytes)?;
        self.record(cgroup, EARLIER_GRANT, old)?;
        self.record(cgroup, GRANT, Some(grant))?;
        self.limit_and_swap(cgroup, old_limit, Limit::At(grant.limit()), request.swap)?;
        self.record(cgroup, EARLIER_GRANT, None)
    }

    fn limit_and_swap(
        &mut self,
        cgroup: &'a Cgroup,
        old_limit: Limit,
        limit: Limit,
        swap: Option<Limit>,
    ) -> Result<()> {
        match cgroup.version {
            Version::V1 => self.v1_limit_and_swap(cgroup, old_limit, limit, swap),
            Version::V2 => self.v2_limit_and_swap(cgroup, old_limit, limit, swap),
        }
    }

    /// v1 limits the sum of memory and swap, which may at no moment be below the limit on memory.
    fn v1_limit_and_swap(
        &mut self,
        cgroup: &'a Cgroup,
        old_limit: Limit,
        limit: Limit,
        swap: Option<Limit>,
    ) -> Result<()> {
        let difference = |sum: Limit, memory: Limit| Some(sum.value()?.saturating_sub(memory.value()?));
        let old_sum = cgroup.limit(cgroup.swap_file()).if_exists()?.unwrap_or(Limit::Unlimited);
        let old_swap = MidwaySwap::correct(MIDWAY_SWAP.read(cgroup)?, difference(old_sum, old_limit));
        let swap = swap.map_or(old_swap, Limit::value);
        let sum = match (limit, swap) {
            (Limit::At(memory), Some(swap)) => Limit::At(memory.saturating_add(swap)),
            (Limit::Unlimited, Some(_)) => {
                bail!("cgroup v1 limits swap only together with memory: give --memory too")
            }
            (_, None) => Limit::Unlimited,
        };
        let mut steps = [(cgroup.memory_limit_file(), old_limit, limit), (cgroup.swap_file(), old_sum, sum)];
        if sum > old_sum {
            steps.reverse();
        }
        if limit != old_limit && sum != old_sum {
            let shown = if sum > old_sum { difference(sum, old_limit) } else { difference(old_sum, limit) };
            self.record(
                cgroup,
                MIDWAY_SWAP,
                shown.zip(swap).map(|(shown, meant)| MidwaySwap { shown, meant }),
            )?;
        }
        let mut changed = steps.into_iter().filter(|(_, old, new)| old != new);
        changed.try_for_each(|(file, _, new)| self.set(cgroup, file, new.or("-1")))?;
        self.record(cgroup, MIDWAY_SWAP, None)
    }

    fn v2_limit_and_swap(
        &mut self,
        cgroup: &'a Cgroup,
        old_limit: Limit,
        limit: Limit,
        swap: Option<Limit>,
    ) -> Result<()> {
        swap.map_or(Ok(()), |swap| self.set(cgroup, cgroup.swap_file(), swap))?;
        if limit < old_limit {
            // v1 refuses such a limit, where v2 would kill the container.
            let stat = cgroup.read("memory.stat")?;
            let held: u64 = ["anon", "shmem"].iter().filter_map(|key| super::usage::field(&stat, key)).sum();
            ensure!(
                limit >= Limit::At(held),
                "the container holds {}, more than the new limit",
                size_text(held)
            );
        }
        if limit == old_limit { Ok(()) } else { self.set(cgroup, cgroup.memory_limit_file(), limit) }
    }
}

/// The weight that v1's shares stand for.
pub(super) fn weight_of_shares(shares: u64) -> u64 {
    (shares * 100 + V1_SHARES_PER_CORE / 2) / V1_SHARES_PER_CORE
}
