//! The hierarchy's `memory.low`.
//!
//! A container's memory is protected only as far as its ancestors' is. But systemd mounts the tree with
//! `memory_recursiveprot`, which shares out among the containers whatever the hierarchy has beyond their
//! grants, at the cost of the node's other services. So the hierarchy has exactly the sum.

use super::LAYOUT;
use crate::cgroup::Cgroup;
use crate::cgroup::usage::field;
use crate::model::error::{Context, Result};
use nix::errno::Errno;

const LOW: &str = LAYOUT.memory_protection;

pub(super) fn update(hierarchy: &Cgroup) -> Result<()> {
    if !hierarchy.dir.has(LOW)? {
        return Ok(());
    }
    let _lock = hierarchy.lock(LAYOUT.memory_lock)?;
    let mut sum = 0u64;
    for entry in hierarchy.dir.entries()?.into_iter().filter(|entry| entry.is_dir == Some(true)) {
        let grant = hierarchy.child(entry.name).and_then(|container| live_grant(&container));
        sum = sum.saturating_add(grant.if_exists().unless(Errno::ENODEV)?.flatten().unwrap_or(0));
    }

    let mut cgroup = hierarchy.child(".")?;
    loop {
        cgroup.write(LOW, sum)?;
        cgroup = Cgroup::new(cgroup.dir.child("..")?)?;
        // An ancestor that has other children too is the administrator's to set. The root has no such file.
        let has_one_child = cgroup.stat.st_nlink == 3;
        if !has_one_child || !cgroup.dir.has(LOW)? || !cgroup.dir.has("../cgroup.procs")? {
            return Ok(());
        }
    }
}

fn live_grant(container: &Cgroup) -> Result<u64> {
    let grant = container.number(LOW)?.unwrap_or(0);
    let is_live = grant > 0 && field(&container.read("cgroup.events")?, "populated") == Some(1);
    Ok(if is_live { grant } else { 0 })
}
