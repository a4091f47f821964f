//! The cgroups that a container starts in: those the agent names, and those the administrator's rules need.

use crate::cgroup::{Cgroup, Controller, Mount, Version};
use crate::config::Config;
use crate::devices::{AdminPolicy, ThisMachine};
use crate::error::{Context, Exit, Result};
use crate::files::{Dir, is_same_file};
use crate::identity::Caller;
use crate::names::Component;
use crate::subprocess::{Child, Parent};
use crate::sys::process;
use std::cell::Cell;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

/// At most one cgroup in each tree.
pub struct Membership<'a> {
    pub container: &'a Component,
    members: Vec<Member>,
}

struct Member {
    cgroup: Cgroup,
    /// Nobody else would remove it.
    is_ours_to_remove: bool,
}

impl<'a> Membership<'a> {
    pub fn new(container: &'a Component) -> Self {
        Self { container, members: Vec::new() }
    }

    pub fn cgroups(&self) -> Vec<&Cgroup> {
        self.members.iter().map(|member| &member.cgroup).collect()
    }

    /// Puts the administrator's rules in place. Whatever the result, call [`Self::remove_ours`] in the end.
    pub fn assemble(&mut self, named: &[PathBuf], config: &Config, caller: &Caller) -> Result<()> {
        let mut assemble = || {
            for path in named {
                let cgroup =
                    self.open_named(path, caller).context(|| format!("cannot join {}", path.display()))?;
                // NodeManagers before 3.5 cannot remove a v2 cgroup.
                self.add(cgroup.version == Version::V2, cgroup)?;
            }
            let policy = AdminPolicy::resolve(config, &ThisMachine::default())?.merged();
            if !policy.is_empty() {
                self.provide(Controller::Devices, config)?.restrict_devices(policy)?;
            }
            if let Some(cap) = config.resources.pids_max {
                self.provide(Controller::Pids, config)?.cap_pids(cap).context(|| "resources.pids-max")?;
            }
            if let Some(cap) = config.resources.swap_max {
                self.provide(Controller::Memory, config)?.cap_swap(cap).context(|| "resources.swap-max")?;
            }
            // What a module has set up holds even if the agent forgets to name it.
            let is_managed = |controller: &Controller| match controller {
                Controller::Devices => config.has_device_module(),
                _ => config.resources.module_enabled,
            };
            self.include_existing(Controller::ALL.into_iter().filter(is_managed), config)
        };
        assemble().exit(Exit::CGROUP)
    }

    /// Adds the container's cgroups with these controllers, where it has any.
    pub fn include_existing(
        &mut self,
        controllers: impl IntoIterator<Item = Controller>,
        config: &Config,
    ) -> Result<()> {
        controllers.into_iter().try_for_each(|controller| {
            Mount::find(&config.cgroups, controller)?
                .map_or(Ok(()), |mount| self.add_existing(&mount, config))
        })
    }

    /// The path is the agent's, so everything is checked on what it led to.
    fn open_named(&self, path: &Path, caller: &Caller) -> Result<Cgroup> {
        let is_member_list = path.file_name().is_some_and(|name| name == "tasks" || name == "cgroup.procs");
        let dir = path
            .parent()
            .filter(|_| is_member_list)
            .ok_or_else(|| error!("it is not tasks or cgroup.procs"))?;
        let cgroup = Cgroup::new(Dir::open(dir)?)?;
        ensure!(cgroup.stat.st_uid == caller.uid.as_raw(), "the cgroup is not owned by the NodeManager");
        let has_the_name = cgroup.dir.entry_is(Path::new("..").join(self.container), &cgroup.stat)?;
        ensure!(has_the_name, "the cgroup is not named after the container {}", self.container);
        Ok(cgroup)
    }

    fn in_tree_of(&self, other: &Cgroup) -> Option<&Cgroup> {
        self.members
            .iter()
            .map(|member| &member.cgroup)
            .find(|cgroup| cgroup.stat.st_dev == other.stat.st_dev)
    }

    fn add(&mut self, is_ours_to_remove: bool, cgroup: Cgroup) -> Result<()> {
        match self.in_tree_of(&cgroup) {
            None => self.members.push(Member { cgroup, is_ours_to_remove }),
            Some(earlier) => ensure!(
                is_same_file(&earlier.stat, &cgroup.stat),
                "a process cannot be in both {} and {}",
                earlier.dir.path.display(),
                cgroup.dir.path.display()
            ),
        }
        Ok(())
    }

    fn add_existing(&mut self, mount: &Mount, config: &Config) -> Result<()> {
        let existing = mount.0.child(config.cgroups.hierarchy.to_path().join(self.container)).if_exists()?;
        // One that is root's was made by an earlier launch, and the agent may be unable to remove it.
        existing.map_or(Ok(()), |cgroup| self.add(cgroup.stat.st_uid == 0, cgroup))
    }

    /// The container's cgroup with that controller, made if the agent has none.
    fn provide(&mut self, controller: Controller, config: &Config) -> Result<&Cgroup> {
        let mount = Mount::require(&config.cgroups, controller)?;
        self.add_existing(&mount, config)?;
        if self.in_tree_of(&mount.0).is_none() {
            self.add(true, mount.hierarchy_or_make(&config.cgroups)?.0.child_or_make(self.container)?.0)?;
        }
        let cgroup = self
            .in_tree_of(&mount.0)
            .ok_or_else(|| error!("the container has no {} cgroup", controller.name()))?;
        // Below a cgroup of its own making, the agent could move the job out from under the rules.
        if cgroup.version == Version::V2 {
            let expected = config.cgroups.hierarchy.to_path().join(self.container);
            let is_in_place = mount.0.dir.has(&expected)?;
            ensure!(
                is_in_place,
                "{} is not directly in the config's yarn-hierarchy",
                cgroup.dir.path.display()
            );
        }
        cgroup.require(controller).map(|()| cgroup)
    }

    /// Forks a child that is in all the cgroups before it runs `work`.
    ///
    /// Writing a pid to `cgroup.procs` waits for an RCU grace period, some 15 ms on a stock kernel.
    /// Being born in a v2 cgroup does not, and neither does a thread that moves itself on v1.
    pub fn start_child(&self, work: impl FnOnce(&Parent) -> Result<()>) -> Result<Child> {
        let cgroups = self.cgroups();
        let unified = cgroups.iter().find(|cgroup| cgroup.version == Version::V2);
        let is_born_inside = Cell::new(true);
        let fork = || match unified.map(|cgroup| process::fork_into(cgroup.dir.as_fd())) {
            Some(Ok(outcome)) => Ok(outcome),
            // Before Linux 5.7. Any other cause recurs in the child, which can name it.
            _ => {
                is_born_inside.set(false);
                process::fork()
            }
        };
        Child::start(fork, |parent| {
            for cgroup in
                cgroups.iter().filter(|cgroup| cgroup.version == Version::V1 || !is_born_inside.get())
            {
                cgroup.write(cgroup.pick("tasks", "cgroup.procs"), 0).exit(Exit::CGROUP)?;
            }
            work(parent)
        })
    }

    pub fn has_any_to_remove(&self) -> bool {
        self.members.iter().any(|member| member.is_ours_to_remove)
    }

    /// Fails with EBUSY if one still has a process.
    pub fn remove_ours(&self) -> Result<()> {
        let ours = self.members.iter().filter(|member| member.is_ours_to_remove);
        ours.map(|member| member.cgroup.remove(self.container)).fold(Ok(()), Result::and)
    }
}
