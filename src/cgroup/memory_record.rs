//! What `--module-resources` must remember about a cgroup's memory, since the kernel's files do not show it.
//!
//! A call takes the values that it does not name from files that it changes one by one. So that a killed call
//! misleads no later one, two more records explain the states in between. Each counts only in its own state.

use super::Cgroup;
use crate::error::Result;
use crate::resources::Headroom;
use std::ffi::CStr;
use std::fmt::Display;
use std::marker::PhantomData;

pub(super) const GRANT: Record<Grant> = Record(c"trusted.container-executor.memory", PhantomData);
/// Stands while the grant is recorded but its limit may not be written yet.
pub(super) const EARLIER_GRANT: Record<Grant> =
    Record(c"trusted.container-executor.earlier-memory", PhantomData);
pub(super) const MIDWAY_SWAP: Record<MidwaySwap> = Record(c"trusted.container-executor.swap", PhantomData);
const FORMAT: &str = "1 ";
/// The kernel rounds a limit down to whole pages, of at most this size.
const LARGEST_PAGE: u64 = 64 << 10;

/// An attribute with its format's version and two values, with spaces between.
#[derive(Clone, Copy)]
pub(super) struct Record<T>(&'static CStr, PhantomData<T>);

pub(super) trait Pair: Copy {
    fn parse(first: u64, second: &str) -> Option<Self>;
    fn values(self) -> (u64, impl Display);
}

#[derive(Clone, Copy)]
pub struct Grant {
    pub(super) bytes: u64,
    pub(super) headroom: Headroom,
}

/// v1 has swap only as the difference of two files, which is wrong between the writes to them.
#[derive(Clone, Copy)]
pub(super) struct MidwaySwap {
    pub shown: u64,
    pub meant: u64,
}

fn is_about(written: u64, read: Option<u64>) -> bool {
    read.is_some_and(|read| written.abs_diff(read) < LARGEST_PAGE)
}

impl Grant {
    pub(super) fn limit(self) -> u64 {
        self.headroom.added_to(self.bytes)
    }

    /// The memory granted. A limit that the agent wrote itself, as a stock NodeManager does, is all grant.
    pub(super) fn under(limit: Option<u64>, recorded: Option<Self>) -> Option<u64> {
        recorded.filter(|grant| is_about(grant.limit(), limit)).map(|grant| grant.bytes).or(limit)
    }
}

impl MidwaySwap {
    pub fn correct(recorded: Option<Self>, shown: Option<u64>) -> Option<u64> {
        recorded.filter(|midway| is_about(midway.shown, shown)).map(|midway| midway.meant).or(shown)
    }
}

impl Pair for Grant {
    fn parse(bytes: u64, headroom: &str) -> Option<Self> {
        Some(Self { bytes, headroom: Headroom::parse(headroom).ok()? })
    }

    fn values(self) -> (u64, impl Display) {
        (self.bytes, self.headroom)
    }
}

impl Pair for MidwaySwap {
    fn parse(shown: u64, meant: &str) -> Option<Self> {
        Some(Self { shown, meant: meant.parse().ok()? })
    }

    fn values(self) -> (u64, impl Display) {
        (self.shown, self.meant)
    }
}

impl<T: Pair> Record<T> {
    pub fn read(self, cgroup: &Cgroup) -> Result<Option<T>> {
        let Some(record) = cgroup.record(self.0)? else { return Ok(None) };
        let value = str::from_utf8(&record).ok().and_then(|text| {
            let (first, second) = text.strip_prefix(FORMAT)?.split_once(' ')?;
            T::parse(first.parse().ok()?, second)
        });
        value
            .map(Some)
            .ok_or_else(|| error!("{:?} of {} has an unknown format", self.0, cgroup.dir.path.display()))
    }

    pub fn write(self, cgroup: &Cgroup, value: Option<T>) -> Result<()> {
        let text = value.map(T::values).map(|(first, second)| format!("{FORMAT}{first} {second}"));
        cgroup.set_record(self.0, text.as_deref().map(str::as_bytes))
    }
}

impl Cgroup {
    /// `None` unless `--module-resources` has set this cgroup's memory. Needs CAP_SYS_ADMIN.
    pub fn recorded_grant(&self) -> Result<Option<Grant>> {
        let latest = GRANT.read(self)?;
        let Some(earlier) = EARLIER_GRANT.read(self)? else { return Ok(latest) };
        let limit = self.limit(self.memory_limit_file())?.value();
        Ok(latest.into_iter().chain([earlier]).find(|grant| is_about(grant.limit(), limit)).or(latest))
    }
}
