//! After a container's first process has ended: kills what left its process group, and removes its cgroups.
//!
//! The group itself is the NodeManager's to end, after a grace period. Until then a background
//! process keeps watch, since any member could still leave the group, and since Hadoop 3.3 can
//! delete the pid file before it has read it, and then never signals.

use super::cgroups::Membership;
use crate::error::{Context, Result};
use crate::subprocess;
use crate::sys::process;
use nix::errno::Errno;
use nix::sys::stat::futimens;
use nix::sys::time::TimeSpec;
use nix::unistd::{Pid, getpgid};
use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// Each takes a descriptor.
const KILLS_PER_ROUND: usize = 512;
/// What the group has left once its pid file is gone.
const LAST_GRACE: Duration = Duration::from_secs(10);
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

    pub fn clean_up_after(&self, group: Pid, pid_file: &Path) -> Result<()> {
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
            match self.sweep(group, false)? {
                Remaining::Nothing => return Ok(()),
                Remaining::Dying if next_round() => {}
                _ => break,
            }
        }
        subprocess::in_background(|| {
            let mut last_known = Instant::now();
            while self.sweep(group, last_known.elapsed() > LAST_GRACE)? != Remaining::Nothing {
                if !self.kills_strays || pid_file.exists() {
                    last_known = Instant::now();
                }
                next_round();
            }
            Ok(())
        })
    }

    /// With `is_abandoned`, the group and the NodeManager's own cgroups go too.
    fn sweep(&self, group: Pid, is_abandoned: bool) -> Result<Remaining> {
        let cgroups = self.membership.cgroups();
        let processes = self.processes()?;
        // Read after the processes: a relaunch marks the cgroups before it enters them.
        for cgroup in &cgroups {
            let stat = cgroup.dir.stat()?;
            if TimeSpec::new(stat.st_atime, stat.st_atime_nsec) != self.stamp {
                return Ok(Remaining::Nothing);
            }
        }
        if processes.is_empty() {
            let removed = match is_abandoned {
                true => cgroups.iter().try_for_each(|cgroup| cgroup.remove(self.membership.container)),
                false => self.membership.remove_ours(),
            };
            let removed = removed.unless(Errno::EBUSY)?;
            return Ok(removed.map_or(Remaining::Dying, |()| Remaining::Nothing));
        }
        let is_stray = |pid: &Pid| is_abandoned || self.kills_strays && getpgid(Some(*pid)) != Ok(group);
        let strays: Vec<_> = processes.into_iter().filter(is_stray).take(KILLS_PER_ROUND).collect();
        if strays.is_empty() {
            return Ok(Remaining::Living);
        }
        // This also catches one that forks and exits faster than we can list it.
        if process::signal_group(group, 0) == Err(Errno::ESRCH) {
            cgroups.iter().try_for_each(|cgroup| cgroup.write("cgroup.kill", 1).if_exists().map(drop))?;
        }
        // A pid that is still listed once it is held has not passed to a stranger.
        let held: Vec<_> = strays.into_iter().map(process::Handle::of).collect();
        let listed = self.processes()?;
        for stray in held.iter().filter(|stray| listed.contains(&stray.pid)) {
            stray.kill().unless(Errno::ESRCH).context(|| format!("cannot kill {}", stray.pid))?;
        }
        Ok(Remaining::Dying)
    }

    fn processes(&self) -> Result<BTreeSet<Pid>> {
        let lists = self.membership.cgroups().into_iter().map(|cgroup| cgroup.processes());
        Ok(lists.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}
