//! After a container's first process has ended: kills what left its process group, and removes its cgroups.
//!
//! The group itself is the NodeManager's to end, after a grace period. Until then a background
//! process keeps watch, since any member could still leave the group.

use super::cgroups::Membership;
use crate::error::{Context, Result};
use crate::subprocess;
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::futimens;
use nix::sys::time::TimeSpec;
use nix::unistd::{Pid, getpgid};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const FIRST_PAUSE: Duration = Duration::from_micros(250);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub struct Sweeper<'a> {
    membership: &'a Membership<'a>,
    /// The access time put on the cgroups, which nothing but another launch changes.
    stamp: TimeSpec,
    kills_strays: bool,
}

#[derive(PartialEq)]
enum Remaining {
    Nothing,
    Dying,
    Living,
}

impl<'a> Sweeper<'a> {
    /// Call before the container starts.
    pub fn take_charge(membership: &'a Membership, kills_strays: bool) -> Result<Self> {
        let stamp = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().into();
        for cgroup in membership.cgroups() {
            futimens(&cgroup.dir, &stamp, &stamp)
                .context(|| format!("cannot mark {}", cgroup.dir.path.display()))?;
        }
        Ok(Self { membership, stamp, kills_strays })
    }

    pub fn clean_up_after(&self, group: Pid) -> Result<()> {
        if !self.kills_strays && !self.membership.has_any_to_remove() {
            return Ok(());
        }
        let mut pause = FIRST_PAUSE;
        let mut next_round = || {
            std::thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
            pause < LONGEST_PAUSE
        };
        loop {
            match self.sweep(group)? {
                Remaining::Nothing => return Ok(()),
                Remaining::Dying if next_round() => {}
                _ => break,
            }
        }
        subprocess::in_background(|| {
            while self.sweep(group)? != Remaining::Nothing {
                next_round();
            }
            Ok(())
        })
    }

    fn sweep(&self, group: Pid) -> Result<Remaining> {
        let cgroups = self.membership.cgroups();
        let processes = cgroups.iter().map(|cgroup| cgroup.processes()).collect::<Result<Vec<_>>>()?.concat();
        // Read after the processes: a relaunch marks the cgroups before it enters them.
        for cgroup in &cgroups {
            let stat = cgroup.dir.stat()?;
            if TimeSpec::new(stat.st_atime, stat.st_atime_nsec) != self.stamp {
                return Ok(Remaining::Nothing);
            }
        }
        if processes.is_empty() {
            let removed = self.membership.remove_ours().unless(Errno::EBUSY)?;
            return Ok(removed.map_or(Remaining::Dying, |()| Remaining::Nothing));
        }
        let mut remaining = Remaining::Living;
        for pid in processes {
            match getpgid(Some(pid)) {
                Ok(its_group) if its_group == group || !self.kills_strays => continue,
                Ok(_) => kill(pid, Signal::SIGKILL)
                    .unless(Errno::ESRCH)
                    .context(|| format!("cannot kill {pid}"))?,
                Err(_) => None,
            };
            remaining = Remaining::Dying;
        }
        Ok(remaining)
    }
}
