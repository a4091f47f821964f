//! Writes resource limits, remembering how to put the earlier ones back.

use super::memory_record::{GRANT, Pair, Record};
use super::{Cgroup, Controller};
use crate::model::error::{Context, Result};
use crate::model::limits::{Grant, Headroom, Limit, Limits};
use crate::os::report;
use nix::fcntl::OFlag;
use nix::sys::stat::{Mode, fchmod};
use nix::unistd::{Gid, Uid};
use std::fmt::Display;

/// v1 shows "no limit" as a number just under 2^63.
const UNLIMITED: u64 = 1 << 62;

#[derive(Default)]
pub(crate) struct Changes<'a> {
    undo: Vec<Box<dyn FnOnce() -> Result<()> + 'a>>,
    /// Held until the changes stand or are undone.
    lock: Option<std::fs::File>,
}

impl Cgroup {
    pub(super) fn limit(&self, file: &str) -> Result<Limit> {
        let text = self.read(file)?;
        let first = text.split(' ').next().and_then(|word| word.parse().ok());
        Ok(first.filter(|&value| value < UNLIMITED).map_or(Limit::Unlimited, Limit::At))
    }

    /// The administrator's cap on processes.
    pub(crate) fn cap_pids(&self, cap: u64) -> Result<()> {
        self.cap("pids.max", cap)
    }

    pub(crate) fn cap_swap(&self, cap: u64) -> Result<()> {
        let Some(limit) = self.interface.swap_limit_for(self, cap)? else {
            report::warn(
                "resources.swap-max is not applied: cgroup v1 limits swap only together with memory",
            );
            return Ok(());
        };
        self.cap(self.interface.layout().swap_limit, limit)
    }

    /// The agent can no longer write the file afterwards.
    fn cap(&self, file: &str, cap: u64) -> Result<()> {
        self.dir.set_owner(file, Uid::from_raw(0), Gid::from_raw(0))?;
        fchmod(self.open(file, OFlag::O_RDONLY)?, Mode::from_bits_truncate(0o644)).context(|| file)?;
        if self.limit(file)? > Limit::At(cap) { self.write(file, cap) } else { Ok(()) }
    }
}

impl<'a> Changes<'a> {
    /// Sets those of `limits` that belong to `controller`.
    pub fn apply(&mut self, cgroup: &'a Cgroup, controller: Controller, limits: &Limits) -> Result<()> {
        let interface = cgroup.interface;
        match controller {
            Controller::Memory => self.memory(cgroup, limits),
            Controller::Cpu => interface.set_cpu(self, cgroup, limits),
            Controller::Cpuset => self.pinning(cgroup, limits),
            Controller::Pids => limits.pids.map_or(Ok(()), |limit| self.set(cgroup, "pids.max", limit)),
            Controller::Io => {
                limits.throttles.iter().try_for_each(|one| interface.set_throttle(self, cgroup, one))
            }
            Controller::Devices | Controller::CpuAccounting => Ok(()),
        }
    }

    pub fn undo(self) {
        for step in self.undo.into_iter().rev() {
            step().context(|| "an earlier limit was not put back").unwrap_or_else(report::warn);
        }
    }

    pub(super) fn set(&mut self, cgroup: &'a Cgroup, file: &str, value: impl Display) -> Result<()> {
        self.replace(cgroup, file, cgroup.read(file)?, value)
    }

    /// For a file that has a line for each disk with a limit. Writing `lifted` removes that line.
    pub(super) fn set_for_disk(
        &mut self,
        cgroup: &'a Cgroup,
        file: &str,
        (major, minor): (u32, u32),
        value: &str,
        lifted: &str,
    ) -> Result<()> {
        let disk = format!("{major}:{minor} ");
        let earlier = cgroup.read(file)?.lines().find(|line| line.starts_with(&disk)).map(str::to_owned);
        self.replace(
            cgroup,
            file,
            earlier.unwrap_or(format!("{disk}{lifted}")),
            format_args!("{disk}{value}"),
        )
    }

    fn replace(
        &mut self,
        cgroup: &'a Cgroup,
        file: &str,
        earlier: String,
        value: impl Display,
    ) -> Result<()> {
        cgroup.write(file, value)?;
        let file = file.to_owned();
        self.undo.push(Box::new(move || cgroup.write(&file, earlier)));
        Ok(())
    }

    pub(super) fn record<T: Pair + 'a>(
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

    fn pinning(&mut self, cgroup: &'a Cgroup, limits: &Limits) -> Result<()> {
        for (file, list) in [("cpuset.cpus", &limits.cpuset), ("cpuset.mems", &limits.mems)] {
            let Some(list) = list else { continue };
            // A cgroup with processes cannot go back to an empty list, only to what that stood for.
            let mut earlier = cgroup.read(file)?;
            if earlier.is_empty() && !cgroup.processes()?.is_empty() {
                earlier = cgroup.read(&format!("{file}.effective"))?;
            }
            self.replace(cgroup, file, earlier, list)?;
            cgroup.interface.verify_pinning(cgroup, file)?;
        }
        Ok(())
    }

    fn memory(&mut self, cgroup: &'a Cgroup, limits: &Limits) -> Result<()> {
        let (interface, layout) = (cgroup.interface, cgroup.interface.layout());
        self.lock = Some(cgroup.lock(layout.memory_lock)?);
        let old_limit = cgroup.limit(layout.memory_limit)?;
        if limits.memory.is_none() && limits.headroom.is_none() {
            return interface.set_memory(self, cgroup, old_limit, limits.swap);
        }
        let old = cgroup.recorded_grant()?;
        let headroom = limits.headroom.or(old.map(|old| old.headroom)).unwrap_or(Headroom::Bytes(0));
        // The record is written last, so the limit may be that of this very call, killed before its end.
        let interrupted = old.map(|old| Grant { headroom, ..old });
        let bytes = limits.memory.or(Grant::under(old_limit.value(), old.into_iter().chain(interrupted)));
        let bytes = bytes.ok_or_else(|| error!("--memory_headroom needs a grant: give --memory too"))?;
        if limits.memory.is_none() && old.is_none_or(|old| old.bytes != bytes) {
            // The grant is the agent's own limit, which a repeated call would no longer find.
            self.record(cgroup, GRANT, Some(Grant { bytes, headroom: Headroom::Bytes(0) }))?;
        }
        let grant = Grant { bytes, headroom };
        self.set(cgroup, layout.memory_protection, bytes)?;
        interface.set_memory(self, cgroup, Limit::At(grant.limit()), limits.swap)?;
        self.record(cgroup, GRANT, Some(grant))
    }
}
