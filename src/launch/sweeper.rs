//! After a container's first process has ended: ends what it left running, and removes its cgroups.
//!
//! Leftovers may still be writing the job's output, so they get a grace period, then TERM, and then KILL.
//! The first process's own group is the NodeManager's to end, so its grace period starts only when the
//! pid file is gone. It cannot be left to the NodeManager altogether: Hadoop 3.3 can delete that file
//! before it has read it, and then never signals.

use super::confinement::Confinement;
use super::isolation;
use super::job_log::JobLog;
use super::lock::ContainerLock;
use crate::cgroup::{CgroupSet, Hierarchy, mount_table};
use crate::config::Config;
use crate::model::error::{Context, Result};
use crate::model::names::Component;
use crate::model::text::{one_line, short_list};
use crate::model::usage_record::UsageRecord;
use crate::os::sys::process;
use crate::os::{identity, processes, subprocess, syslog};
use caps::Capability::{CAP_DAC_OVERRIDE, CAP_KILL, CAP_SETGID, CAP_SETUID, CAP_SYS_NICE};
use nix::errno::Errno;
use nix::sys::signal::Signal;
use nix::unistd::{Pid, getpgid};
use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

const TERM_TO_KILL: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
const MAX_NAMES_LOGGED: usize = 20;

/// What only the launch itself knows of its container.
#[derive(Clone, Copy, Default)]
pub(super) struct Ended<'a> {
    /// The first process's group. If it is unknown, every process is taken to be in it.
    pub group: Option<Pid>,
    pub log: Option<JobLog<'a>>,
    pub usage: Option<&'a UsageRecord>,
}

/// Returns at once. If anything is still running, a background process sees to it.
pub(super) fn sweep(
    lock: Option<ContainerLock>,
    confinement: &Confinement,
    ended: Ended,
    config: &Config,
) -> Result<()> {
    if let Some(lock) = &lock
        && lock.is_wanted()?
    {
        return Ok(());
    }
    if config.isolation.is_some() {
        isolation::await_lone_init(&confinement.cgroups)?;
    }
    let is_done = remove_if_empty(&confinement.cgroups, confinement.runtime_parent().as_deref());
    confinement.update_protection(config);
    lock.map_or(Ok(()), |lock| conclude(lock, is_done?, ended, config))
}

/// Takes over from executors that were killed before they had cleaned up.
pub(super) fn adopt_abandoned(own: &Component, config: &Config) {
    let adopt = |lock: ContainerLock| {
        let is_done = match ContainerLock::read_record(&lock.name)? {
            Some(record) => {
                remove_if_empty(&record.open_set()?, record.runtime_parent.as_deref().map(Path::new))?
            }
            None => true,
        };
        conclude(lock, is_done, Ended::default(), config)
    };
    // Without a usable /run there are none, and the launch has said so already.
    for lock in ContainerLock::abandoned(own).into_iter().flatten() {
        lock.and_then(adopt).context(|| "cannot clean up after a killed launch").unwrap_or_else(syslog::warn);
    }
}

fn conclude(lock: ContainerLock, is_done: bool, ended: Ended, config: &Config) -> Result<()> {
    if is_done {
        return lock.remove();
    }
    subprocess::in_background(&lock.file, |file| {
        let lock = ContainerLock { name: lock.name.clone(), file };
        // The lock file stays after a failure, so the next launch tries again.
        if let Err(error) = keep_watch(&lock, ended, config) {
            syslog::warn(format_args!("container={}: cannot clean up: {error}", lock.name));
        }
    })
}

/// Removes the cgroups that nobody else would. False if a process is still in the way.
fn remove_if_empty(cgroups: &CgroupSet, runtime_parent: Option<&Path>) -> Result<bool> {
    if !cgroups.processes()?.is_empty() {
        return Ok(false);
    }
    let remove = || {
        cgroups.remove(|member| member.is_ours)?;
        let Some(path) = runtime_parent.and_then(|path| path.strip_prefix("/").ok()) else { return Ok(()) };
        let mut made_by_runtime =
            mount_table::in_every_tree(path)?.into_iter().filter(|cgroup| cgroup.stat.st_uid == 0);
        made_by_runtime.try_for_each(|cgroup| cgroup.remove(&cgroups.container).if_exists().map(drop))
    };
    Ok(remove().unless(Errno::EBUSY)?.is_some())
}

/// The background process. It ends when nothing is left, or when a relaunch takes over.
fn keep_watch(lock: &ContainerLock, ended: Ended, config: &Config) -> Result<()> {
    // A fork bomb would otherwise leave it hardly any processor time.
    process::raise_priority();
    identity::keep_capabilities_for_good(&[
        CAP_SETUID,
        CAP_SETGID,
        CAP_DAC_OVERRIDE,
        CAP_KILL,
        CAP_SYS_NICE,
    ])?;
    let record =
        ContainerLock::read_record(&lock.name)?.ok_or_else(|| error!("its cgroups were not recorded"))?;
    let (cgroups, pid_file) = (record.open_set()?, record.pid_file.as_deref().map(Path::new));
    let runtime_parent = record.runtime_parent.as_deref().map(Path::new);
    let may_kill = config.resources.kill_strays && pid_file.is_some();
    if !may_kill && record.runtime_parent.is_none() && cgroups.members().iter().all(|member| !member.is_ours)
    {
        return lock.remove();
    }

    let grace = config.resources.stray_grace;
    let mut leftovers =
        Leftovers { cgroups: &cgroups, ended, terminated: BTreeSet::new(), kill_at: None, killed: false };
    let started = Instant::now();
    let (mut pid_file_seen, mut last_busy, mut pause) = (started, started, FIRST_PAUSE);
    let mut was_busy = true;
    while !lock.is_wanted()? {
        let is_released = record.is_released();
        if !is_released {
            pid_file_seen = Instant::now();
        }
        let is_busy = !cgroups.processes()?.is_empty();
        if is_busy {
            last_busy = Instant::now();
            if may_kill && started.elapsed() >= grace {
                leftovers.end(is_released && pid_file_seen.elapsed() >= grace)?;
            }
        } else {
            if was_busy {
                Hierarchy::update_protection(&config.cgroups).unwrap_or_else(syslog::warn);
            }
            // Until the NodeManager is done with the container, it may be preparing the cgroups for a relaunch.
            let is_due =
                is_released || last_busy.elapsed() >= grace || pid_file.is_none() || !has_any_left(&cgroups)?;
            // It has given up on those of its own that were busy when it came for them.
            let remove_its_own = || cgroups.remove(|_| is_released).unless(Errno::EBUSY);
            if is_due && remove_if_empty(&cgroups, runtime_parent)? && remove_its_own()?.is_some() {
                return lock.remove();
            }
        }
        was_busy = is_busy;
        std::thread::sleep(pause);
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
    Ok(())
}

fn has_any_left(cgroups: &CgroupSet) -> Result<bool> {
    let exist = cgroups.members().iter().map(|member| member.cgroup.exists()).collect::<Result<Vec<_>>>()?;
    Ok(exist.contains(&true))
}

/// The processes whose grace period is over.
struct Leftovers<'a> {
    cgroups: &'a CgroupSet,
    ended: Ended<'a>,
    terminated: BTreeSet<Pid>,
    /// When those that got TERM are to be killed, and whether the first process's group was among them.
    kill_at: Option<(Instant, bool)>,
    killed: bool,
}

impl Leftovers<'_> {
    /// One round. `includes_group` says whether the first process's group is due too.
    fn end(&mut self, includes_group: bool) -> Result<()> {
        let group = self.ended.group;
        // The end of an isolated container's init is the end of all its processes.
        let is_in_group =
            |pid| group.is_none_or(|group| getpgid(Some(pid)) == Ok(group) || isolation::is_init(pid));
        let is_due = |pid| includes_group || !is_in_group(pid);
        let (due, spared): (Vec<_>, Vec<_>) =
            self.cgroups.processes()?.into_iter().partition(|&pid| is_due(pid));
        let is_everything = includes_group || group.is_some() && spared.is_empty();
        if due.is_empty() {
            if !is_everything {
                // One that leaves the group later gets its own TERM first.
                self.kill_at = None;
            }
            return Ok(());
        }
        match self.kill_at {
            Some((time, had_everything)) if had_everything || !is_everything => {
                if Instant::now() < time {
                    return Ok(());
                }
                if !std::mem::replace(&mut self.killed, true) {
                    syslog::warn(self.describe("SIGKILL", &due));
                }
                if is_everything { self.cgroups.kill_all() } else { self.cgroups.kill(is_due) }
            }
            earlier => {
                let new: Vec<_> = due.into_iter().filter(|&pid| self.terminated.insert(pid)).collect();
                let time = earlier
                    .filter(|_| new.is_empty())
                    .map_or(Instant::now() + TERM_TO_KILL, |(time, _)| time);
                (self.kill_at, self.killed) = (Some((time, is_everything)), false);
                if new.is_empty() { Ok(()) } else { self.terminate(&new) }
            }
        }
    }

    fn terminate(&self, pids: &[Pid]) -> Result<()> {
        let line = self.describe("SIGTERM", pids);
        syslog::warn(&line);
        let names = pids.iter().take(MAX_NAMES_LOGGED).map(|&pid| processes::name(pid));
        let record =
            self.ended.usage.map(|usage| UsageRecord { leftovers_ended: names.collect(), ..usage.clone() });
        self.cgroups.signal(pids, Signal::SIGTERM)?;
        if let Some(log) = self.ended.log {
            // Log aggregation may have taken the directory by now, and syslog has the line anyway.
            let _ = log
                .append(record.as_ref(), &[("stderr", &format!("container-executor: {}\n", one_line(line)))]);
        }
        Ok(())
    }

    fn describe(&self, signal: &str, pids: &[Pid]) -> String {
        let names =
            short_list(pids.iter().map(|&pid| format!("{pid} ({})", processes::name(pid))), MAX_NAMES_LOGGED);
        format!(
            "container={}: the grace period is over, so {signal} goes to what is still running: {names}",
            self.cgroups.container
        )
    }
}
