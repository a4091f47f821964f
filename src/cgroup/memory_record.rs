//! What `--module-resources` must remember about a cgroup's memory, since the kernel's files do not show it.

use super::Cgroup;
use crate::model::error::Result;
use crate::model::limits::{Grant, Headroom};
use std::ffi::CStr;
use std::fmt::Display;
use std::marker::PhantomData;

pub(super) const GRANT: Record<Grant> = Record::named(c"trusted.container-executor.memory");
const FORMAT: &str = "1 ";

/// An attribute with its format's version and two values, with spaces between.
#[derive(Clone, Copy)]
pub(super) struct Record<T>(&'static CStr, PhantomData<T>);

pub(super) trait Pair: Copy {
    fn parse(first: u64, second: &str) -> Option<Self>;
    fn values(self) -> (u64, impl Display);
}

impl Pair for Grant {
    fn parse(bytes: u64, headroom: &str) -> Option<Self> {
        Some(Self { bytes, headroom: Headroom::parse(headroom).ok()? })
    }

    fn values(self) -> (u64, impl Display) {
        (self.bytes, self.headroom)
    }
}

impl<T: Pair> Record<T> {
    pub const fn named(name: &'static CStr) -> Self {
        Self(name, PhantomData)
    }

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
        GRANT.read(self)
    }
}
