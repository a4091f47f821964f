//! All that differs between cgroup v1 and v2.

use super::device_record::Earlier;
use super::{Cgroup, Changes, Controller};
use crate::model::devices::Policy;
use crate::model::error::Result;
use crate::model::limits::{Limit, Limits, Throttle};
use crate::model::usage::{Cpu, Io, Shortage};

/// The differences that are only a name or a switch.
pub(super) struct Layout {
    /// One tree has every controller. A process can be born into it, and old NodeManagers cannot use it.
    pub is_unified: bool,
    /// A process joins by writing 0 here.
    pub members: &'static str,
    pub memory_limit: &'static str,
    pub memory_protection: &'static str,
    pub memory_usage: &'static str,
    pub memory_peak: &'static str,
    pub swap_limit: &'static str,
    /// Has an `oom_kill` line.
    pub oom_counters: &'static str,
    /// Files that a job cannot open, and therefore cannot keep locked.
    pub device_lock: &'static str,
    pub memory_lock: &'static str,
}

pub(super) trait Interface: Sync {
    fn layout(&self) -> &'static Layout;

    /// A file that a cgroup has exactly when it has the controller.
    fn marker(&self, controller: Controller) -> &'static str;
    /// The controllers that `cgroup` could switch on for its children.
    fn optional_controllers(&self, cgroup: &Cgroup) -> Result<Vec<String>>;
    fn enable(&self, cgroup: &Cgroup, controller: Controller) -> Result<()>;
    /// Makes a child able to take processes.
    fn prepare_child(&self, parent: &Cgroup, child: &Cgroup) -> Result<()>;
    /// Whether the agent is to own this file of its hierarchy.
    fn is_delegated(&self, file: &str) -> bool;

    fn enforce_devices(&self, cgroup: &Cgroup, policy: &Policy, earlier: &Earlier) -> Result<()>;

    fn set_cpu<'a>(&self, changes: &mut Changes<'a>, cgroup: &'a Cgroup, limits: &Limits) -> Result<()>;
    fn set_throttle<'a>(
        &self,
        changes: &mut Changes<'a>,
        cgroup: &'a Cgroup,
        throttle: &Throttle,
    ) -> Result<()>;
    /// `swap` is on top of the limit, and `None` keeps it.
    fn set_memory<'a>(
        &self,
        changes: &mut Changes<'a>,
        cgroup: &'a Cgroup,
        limit: Limit,
        swap: Option<Limit>,
    ) -> Result<()>;
    /// Gives `hierarchy` the protection that its running containers have been granted between them.
    fn update_protection(&self, hierarchy: &Cgroup) -> Result<()>;
    /// Fails unless the list in `file`, `cpuset.cpus` or `cpuset.mems`, is what the kernel goes by.
    fn verify_pinning(&self, cgroup: &Cgroup, file: &str) -> Result<()>;
    /// The value of [`Layout::swap_limit`] that allows `swap`, or `None` if there is none.
    fn swap_limit_for(&self, cgroup: &Cgroup, swap: u64) -> Result<Option<u64>>;

    /// `accounting` is the container's cgroup with [`Controller::CpuAccounting`].
    fn cpu(&self, cgroup: &Cgroup, accounting: &Cgroup) -> Result<Cpu>;
    /// The part of the memory in use that the kernel would reclaim rather than kill a process.
    fn cache_bytes(&self, cgroup: &Cgroup) -> Result<u64>;
    fn io(&self, cgroup: &Cgroup) -> Result<Option<Io>>;
    fn watch_oom(&self, cgroup: &Cgroup) -> Result<Box<dyn OomWatch>>;
}

/// Started before a container, since a relaunch finds the counters of the run before.
pub(crate) trait OomWatch {
    /// `None` if the kernel has killed nothing in `cgroup` for want of memory.
    /// `is_nested`: the container ran in a cgroup below this one, which its runtime has removed.
    fn shortage(&self, cgroup: &Cgroup, is_nested: bool, was_killed: bool) -> Result<Option<Shortage>>;
}
