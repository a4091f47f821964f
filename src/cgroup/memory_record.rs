//! What `--module-resources` must remember about a cgroup's memory, since the kernel's files do not show it.

use super::Cgroup;
use crate::error::Result;
use crate::resources::{Headroom, Limit};
use std::ffi::CStr;
use std::fmt::Display;

/// Each has its format's version and two values, with spaces between.
const GRANT: &CStr = c"trusted.container-executor.memory";
const BASELINE: &CStr = c"trusted.container-executor.memory-baseline";
const FORMAT: &str = "1 ";
/// The kernel rounds a limit down to whole pages, of at most this size.
const LARGEST_PAGE: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub struct Grant {
    pub(super) bytes: u64,
    pub(super) headroom: Headroom,
}

/// What a call takes for the values that it does not name. They follow from files that it changes one by one,
/// so they are recorded until it ends: the retry of a killed call must start from the same.
#[derive(Clone, Copy)]
pub(super) struct Baseline {
    pub grant: Limit,
    /// On v1 only.
    pub swap: Limit,
}

impl Grant {
    pub(super) fn limit(self) -> u64 {
        self.headroom.added_to(self.bytes)
    }

    /// The memory granted. A limit that the agent wrote itself, as a stock NodeManager does, is all grant.
    pub(super) fn under(limit: Option<u64>, recorded: Option<Self>) -> Option<u64> {
        let current =
            recorded.filter(|grant| limit.is_some_and(|limit| grant.limit().abs_diff(limit) < LARGEST_PAGE));
        current.map(|grant| grant.bytes).or(limit)
    }
}

impl Baseline {
    /// `sum` is v1's limit on memory and swap together.
    pub fn of(limit: Limit, sum: Limit, recorded: Option<Grant>, interrupted: Option<Self>) -> Self {
        let swap = sum.value().zip(limit.value()).map(|(sum, memory)| sum.saturating_sub(memory));
        let [grant, swap] = [Grant::under(limit.value(), recorded), swap]
            .map(|bytes| bytes.map_or(Limit::Unlimited, Limit::At));
        // A launch may have applied the administrator's cap on swap since the interruption.
        interrupted.map_or(Self { grant, swap }, |earlier| Self { swap: earlier.swap.min(swap), ..earlier })
    }
}

impl Cgroup {
    /// `None` unless `--module-resources` has set this cgroup's memory. Needs CAP_SYS_ADMIN.
    pub fn recorded_grant(&self) -> Result<Option<Grant>> {
        self.recorded_pair(GRANT, |bytes, headroom| {
            Some(Grant { bytes: bytes.parse().ok()?, headroom: Headroom::parse(headroom).ok()? })
        })
    }

    pub(super) fn record_grant(&self, grant: Option<Grant>) -> Result<()> {
        self.record_pair(GRANT, grant.map(|grant| (grant.bytes, grant.headroom)))
    }

    pub(super) fn recorded_baseline(&self) -> Result<Option<Baseline>> {
        let limit = |text: &str| Limit::parse(text, |text| crate::names::number(text, 0..=u64::MAX)).ok();
        self.recorded_pair(BASELINE, |grant, swap| {
            Some(Baseline { grant: limit(grant)?, swap: limit(swap)? })
        })
    }

    pub(super) fn record_baseline(&self, baseline: Option<Baseline>) -> Result<()> {
        self.record_pair(BASELINE, baseline.map(|baseline| (baseline.grant, baseline.swap)))
    }

    fn recorded_pair<T>(&self, name: &CStr, parse: impl Fn(&str, &str) -> Option<T>) -> Result<Option<T>> {
        let Some(record) = self.record(name)? else { return Ok(None) };
        let pair = str::from_utf8(&record).ok().and_then(|text| text.strip_prefix(FORMAT)?.split_once(' '));
        let value = pair.and_then(|(first, second)| parse(first, second));
        value.map(Some).ok_or_else(|| error!("{name:?} of {} has an unknown format", self.dir.path.display()))
    }

    fn record_pair(&self, name: &CStr, pair: Option<(impl Display, impl Display)>) -> Result<()> {
        let text = pair.map(|(first, second)| format!("{FORMAT}{first} {second}"));
        self.set_record(name, text.as_deref().map(str::as_bytes))
    }
}
