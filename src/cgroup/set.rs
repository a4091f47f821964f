//! The cgroups of one container: starting a process in them, ending their processes, and removing them.

use super::{Cgroup, Controller, Mount};
use crate::config::Cgroups;
use crate::model::error::{Context, Exit, Result};
use crate::model::names::Component;
use crate::os::files::is_same_file;
use crate::os::subprocess::{Child, Parent};
use crate::os::sys::process::{self, Handle};
use nix::errno::Errno;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use std::cell::Cell;
use std::collections::BTreeSet;
use std::os::fd::AsFd;

/// Each takes a descriptor.
const HANDLES_AT_ONCE: usize = 2048;
const MAX_STOP_ROUNDS: usize = 20;

/// At most one cgroup in each tree.
pub(crate) struct CgroupSet {
    pub container: Component,
    members: Vec<Member>,
}

pub(crate) struct Member {
    pub cgroup: Cgroup,
    /// Nobody else would remove it.
    pub is_ours: bool,
}

impl CgroupSet {
    pub fn new(container: &Component) -> Self {
        Self { container: container.clone(), members: Vec::new() }
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn cgroups(&self) -> impl Iterator<Item = &Cgroup> {
        self.members.iter().map(|member| &member.cgroup)
    }

    pub fn in_tree_of(&self, other: &Cgroup) -> Option<&Cgroup> {
        self.cgroups().find(|cgroup| cgroup.stat.st_dev == other.stat.st_dev)
    }

    pub fn with(&self, controller: Controller) -> Result<Option<&Cgroup>> {
        for cgroup in self.cgroups() {
            if cgroup.has(controller)? {
                return Ok(Some(cgroup));
            }
        }
        Ok(None)
    }

    pub fn add(&mut self, cgroup: Cgroup, is_ours: bool) -> Result<()> {
        match self.in_tree_of(&cgroup) {
            None => self.members.push(Member { cgroup, is_ours }),
            Some(earlier) => ensure!(
                is_same_file(&earlier.stat, &cgroup.stat),
                "a process cannot be in both {} and {}",
                earlier.dir.path.display(),
                cgroup.dir.path.display()
            ),
        }
        Ok(())
    }

    /// The member in that tree. If there is none, it is made in the hierarchy.
    pub fn ensure_in(&mut self, tree: &Mount, location: &Cgroups) -> Result<&Cgroup> {
        if self.in_tree_of(&tree.0).is_none() {
            let (made, _) = tree.hierarchy_or_make(location)?.0.child_or_make(&self.container)?;
            self.add(made, true)?;
        }
        Ok(self.in_tree_of(&tree.0).expect("it has just been added"))
    }

    /// Adds one that a NodeManager has made. Before Hadoop 3.5, it cannot remove a v2 cgroup.
    pub fn add_node_managers(&mut self, cgroup: Cgroup) -> Result<()> {
        let is_ours = cgroup.interface.layout().is_unified;
        self.add(cgroup, is_ours)
    }

    /// Forks a child that is in all the cgroups before it runs `work`, and waits for its announcement.
    ///
    /// Writing a pid to `cgroup.procs` waits for an RCU grace period, some 15 ms on a stock kernel.
    /// Being born in a v2 cgroup does not, and neither does a thread that moves itself on v1.
    pub fn start_child(&self, work: impl Fn(&Parent) -> Result<()>) -> Result<Child> {
        let birthplace = Cell::new(self.cgroups().find(|cgroup| cgroup.interface.layout().is_unified));
        let fork = || match birthplace.get().map(|cgroup| process::fork_into(cgroup.dir.as_fd())) {
            Some(Ok(outcome)) => Ok(outcome),
            // Before Linux 5.7. Any other cause recurs in the child, which can name it.
            _ => {
                birthplace.set(None);
                process::fork()
            }
        };
        let join_and_work = |parent: &Parent| {
            for cgroup in self.cgroups() {
                if birthplace.get().is_none_or(|birthplace| !std::ptr::eq(birthplace, cgroup)) {
                    cgroup.join().exit(Exit::CGROUP)?;
                }
            }
            work(parent)
        };
        loop {
            let child = Child::start(fork, join_and_work)?;
            if child.await_announcement()? || birthplace.take().is_none() {
                return Ok(child);
            }
            // Some kernels kill whatever is born into a cgroup that cgroup.kill was once used on.
            child.wait()?;
        }
    }

    pub fn processes(&self) -> Result<BTreeSet<Pid>> {
        let lists = self.cgroups().map(Cgroup::processes).collect::<Result<Vec<_>>>()?;
        Ok(lists.into_iter().flatten().collect())
    }

    /// Signals those of `pids` that are still in the cgroups.
    pub fn signal(&self, pids: &[Pid], signal: Signal) -> Result<()> {
        for pids in pids.chunks(HANDLES_AT_ONCE) {
            // A pid that is still listed once it is held has not passed to a stranger.
            let held: Vec<_> = pids.iter().copied().map(Handle::of).collect();
            let listed = self.processes()?;
            for process in held.iter().filter(|process| listed.contains(&process.pid)) {
                process
                    .send(signal)
                    .unless(Errno::ESRCH)
                    .context(|| format!("cannot signal {}", process.pid))?;
            }
        }
        Ok(())
    }

    /// Stops the chosen processes before it kills any, or the rest of a fork bomb would take their places.
    pub fn kill(&self, is_chosen: impl Fn(Pid) -> bool) -> Result<()> {
        let mut stopped = BTreeSet::new();
        for _ in 0..MAX_STOP_ROUNDS {
            let new: Vec<_> =
                self.processes()?.into_iter().filter(|&pid| is_chosen(pid) && stopped.insert(pid)).collect();
            if new.is_empty() {
                break;
            }
            self.signal(&new, Signal::SIGSTOP)?;
        }
        self.signal(&Vec::from_iter(stopped), Signal::SIGKILL)
    }

    /// Also catches a process that forks and exits faster than it can be listed, if the kernel has the means.
    pub fn kill_all(&self) -> Result<()> {
        for cgroup in self.cgroups() {
            // On v2, from Linux 5.14. A process that has left that tree's cgroup may still be in another's.
            if cgroup.write("cgroup.kill", 1).if_exists()?.is_some() && self.members.len() == 1 {
                return Ok(());
            }
        }
        let Some(pids) = self.with(Controller::Pids)? else { return self.kill(|_| true) };
        let limit = pids.read("pids.max")?;
        pids.write("pids.max", 0)?;
        let killed = self.kill(|_| true);
        killed.and(pids.write("pids.max", limit).if_exists().unless(Errno::ENODEV).map(drop))
    }

    /// Removes the cgroups that `is_chosen`. Fails with EBUSY if one still has a process.
    pub fn remove(&self, is_chosen: impl Fn(&Member) -> bool) -> Result<()> {
        let chosen = self.members.iter().filter(|member| is_chosen(member));
        chosen
            .map(|member| member.cgroup.remove(&self.container).if_exists().map(drop))
            .fold(Ok(()), Result::and)
    }
}
