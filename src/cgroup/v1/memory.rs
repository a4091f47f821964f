//! Memory on cgroup v1, which limits swap only as a sum and tells of a shortage only through events.

use super::LAYOUT;
use crate::cgroup::interface::OomWatch;
use crate::cgroup::memory_record::{Pair, Record};
use crate::cgroup::{Cgroup, Changes};
use crate::model::error::{Context, Result};
use crate::model::limits::{Grant, Limit};
use crate::model::usage::Shortage;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::eventfd::{EfdFlags, EventFd};
use std::fmt::Display;
use std::os::fd::AsRawFd;

const MIDWAY_SWAP: Record<MidwaySwap> = Record::named(c"trusted.container-executor.swap");

/// The swap allowance is the difference of two files, and so is wrong between the writes to them.
/// Without this record, repeating a call that was killed there would make the wrong allowance last.
#[derive(Clone, Copy)]
struct MidwaySwap {
    shown: u64,
    meant: u64,
}

impl Pair for MidwaySwap {
    fn parse(shown: u64, meant: &str) -> Option<Self> {
        Some(Self { shown, meant: meant.parse().ok()? })
    }

    fn values(self) -> (u64, impl Display) {
        (self.shown, self.meant)
    }
}

/// The limit on the sum of memory and swap may at no moment be below the limit on memory.
pub(super) fn set<'a>(
    changes: &mut Changes<'a>,
    cgroup: &'a Cgroup,
    limit: Limit,
    swap: Option<Limit>,
) -> Result<()> {
    let difference = |sum: Limit, memory: Limit| Some(sum.value()?.saturating_sub(memory.value()?));
    let old_limit = cgroup.limit(LAYOUT.memory_limit)?;
    let old_sum = cgroup.limit(LAYOUT.swap_limit).if_exists()?.unwrap_or(Limit::Unlimited);
    let shown = difference(old_sum, old_limit);
    let swap = match swap {
        Some(named) => named.value(),
        None if let Some(midway) = MIDWAY_SWAP.read(cgroup)?
            && Grant::is_rounded(midway.shown, shown) =>
        {
            Some(midway.meant)
        }
        None => shown,
    };
    let sum = match (limit, swap) {
        (Limit::At(memory), Some(swap)) => Limit::At(memory.saturating_add(swap)),
        (Limit::Unlimited, Some(_)) => {
            bail!("cgroup v1 limits swap only together with memory: give --memory too")
        }
        (_, None) => Limit::Unlimited,
    };
    let mut steps = [(LAYOUT.memory_limit, old_limit, limit), (LAYOUT.swap_limit, old_sum, sum)];
    if sum > old_sum {
        steps.reverse();
    }
    if limit != old_limit && sum != old_sum {
        let midway = if sum > old_sum { difference(sum, old_limit) } else { difference(old_sum, limit) };
        changes.record(
            cgroup,
            MIDWAY_SWAP,
            midway.zip(swap).map(|(shown, meant)| MidwaySwap { shown, meant }),
        )?;
    }
    let mut changed = steps.into_iter().filter(|(_, old, new)| old != new);
    changed.try_for_each(|(file, _, new)| changes.set(cgroup, file, new.or("-1")))?;
    changes.record(cgroup, MIDWAY_SWAP, None)
}

/// A cgroup's event fires when its own limit is hit, and also when an ancestor's is. So the shortages
/// that are its own are those that its parent has not seen. The machine's own shortage fires neither.
pub(super) struct OomEvents {
    kills_before: Option<u64>,
    /// The cgroup's and its parent's. Later kernels may not offer them.
    events: Option<(EventFd, EventFd)>,
}

impl OomEvents {
    pub fn register(cgroup: &Cgroup) -> Result<Self> {
        let register = |dir: &str| {
            let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
            let control = cgroup.open(&format!("{dir}/memory.oom_control"), OFlag::O_RDONLY)?;
            let descriptors = format!("{} {}", event.as_raw_fd(), control.as_raw_fd());
            let registered = cgroup.write(&format!("{dir}/cgroup.event_control"), descriptors);
            registered.map(|()| event).unless(Errno::EOPNOTSUPP)
        };
        let parents = register("..")?;
        Ok(Self { kills_before: cgroup.oom_kills()?, events: register(".")?.zip(parents) })
    }
}

impl OomWatch for OomEvents {
    fn shortage(&self, cgroup: &Cgroup, is_nested: bool, was_killed: bool) -> Result<Option<Shortage>> {
        // The kernel counts a kill only in the victim's own cgroup, not in those above it.
        let is_counted = cgroup.oom_kills()? > self.kills_before;
        let Some((own, parents)) = &self.events else { return Ok(is_counted.then_some(Shortage::Unknown)) };
        let count = |event: &EventFd| event.read().unless(Errno::EAGAIN).map(Option::unwrap_or_default);
        let (all, inherited) = (count(own)?, count(parents)?);
        Ok(if all > inherited {
            (is_counted || is_nested).then_some(Shortage::OwnLimit)
        } else {
            (is_counted || is_nested && was_killed && inherited > 0).then_some(Shortage::Node)
        })
    }
}
