//! The cgroup trees by which systemd tells which unit a process belongs to.
//!
//! Whatever they list in the agent's unit is killed when that unit stops. On cgroup v1, systemd also moves it
//! back into the unit's cgroups whenever a neighbouring unit first needs a controller.

use super::{Cgroup, Mount};
use crate::model::error::{Context, Result};
use crate::model::names::Component;
use crate::os::files::Dir;
use std::path::Path;

/// On a pure v2 host the first is the only one. Otherwise it is a tmpfs that holds one or both of the others.
const TREES: [&str; 3] = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd"];
/// At the top of each tree, where the agent can neither limit nor kill what is in it.
const WAITING_PROCESSES: &str = "container-executor";

pub fn is_init() -> bool {
    Path::new("/run/systemd/system").exists()
}

/// None if systemd is not this machine's init.
pub fn trees() -> Result<Vec<Mount>> {
    let mut trees = Vec::new();
    if is_init() {
        for path in TREES {
            if let Some(dir) = Dir::open(path.as_ref()).if_exists()? {
                trees.extend(Cgroup::if_cgroup(dir)?.map(Mount));
            }
        }
    }
    Ok(trees)
}

/// Moves this process out of the agent's unit. In a v2 tree that waits for an RCU grace period.
pub(crate) fn leave_unit() -> Result<()> {
    let name = Component::parse(WAITING_PROCESSES)?;
    trees()?.iter().try_for_each(|tree| tree.0.child_or_make(&name)?.0.join())
}
