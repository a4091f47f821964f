//! The cgroups that a container runs in: those the agent has made, and those the administrator's rules need.
//!
//! The constructors only look. Nothing is changed before [`Confinement::apply`].

use super::lock::ContainerLock;
use super::record::{Record, RecordedCgroup};
use crate::cgroup::{Cgroup, CgroupSet, Controller, Hierarchy, Mount, systemd};
use crate::config::{Cgroups, Config};
use crate::model::devices::Policy;
use crate::model::error::{Context, Exit, Result};
use crate::model::names::{Component, ContainerId};
use crate::os::files::Dir;
use crate::os::machine::ThisMachine;
use crate::os::session::Session;
use crate::os::{processes, report};
use crate::policy::devices::AdminPolicy;
use nix::errno::Errno;
use nix::unistd::Pid;
use std::path::{Path, PathBuf};

pub(super) struct Confinement {
    pub cgroups: CgroupSet,
    location: Cgroups,
    /// The administrator's, each with the tree that it is applied in.
    rules: Vec<(Rule, Mount)>,
    /// systemd's trees, in which a cgroup of its own keeps the container out of the agent's unit.
    systemd_trees: Vec<Mount>,
    occupant: Occupant,
}

enum Rule {
    Devices(Policy),
    Pids(u64),
    Swap(u64),
}

#[derive(Clone, Copy, PartialEq)]
enum Occupant {
    Process,
    /// A guest in the container's cgroups, which it must leave in place.
    Shell,
    /// Docker or runc, which runs the container in a cgroup of its own below these, if it is given their path.
    Runtime {
        has_parent: bool,
    },
}

impl Rule {
    fn controller(&self) -> Controller {
        match self {
            Self::Devices(_) => Controller::Devices,
            Self::Pids(_) => Controller::Pids,
            Self::Swap(_) => Controller::Memory,
        }
    }
}

impl Confinement {
    /// For a plain container. `named` are the `tasks` or `cgroup.procs` files in the call.
    pub fn for_process(container: &Component, named: &[PathBuf], session: &Session) -> Result<Self> {
        let config = &session.config;
        let mut plan = Self::empty(container, config, Occupant::Process);
        let mut look = || {
            for path in named {
                let cgroup = open_named(path, container, session)
                    .context(|| format!("cannot join {}", path.display()))?;
                plan.cgroups.add_node_managers(cgroup)?;
            }
            plan.add_rules(
                AdminPolicy::resolve(config, &ThisMachine::prepared_for(config)?)?.merged(),
                config,
            )?;
            // What a module has set up holds even if the agent forgets to name it.
            let is_managed = |controller: &Controller| match controller {
                Controller::Devices => config.has_device_module(),
                _ => config.resources.module_enabled,
            };
            plan.add_existing(Controller::ALL.into_iter().filter(is_managed))?;
            plan.add_systemd_trees()
        };
        look().exit(Exit::CGROUP).map(|()| plan)
    }

    /// Every cgroup of the container, or the shell would be a way round its limits and device rules.
    pub fn for_shell(container: &Component, config: &Config) -> Result<Self> {
        let mut plan = Self::empty(container, config, Occupant::Shell);
        let mut look = || {
            // The launch knows those outside the config's hierarchy too.
            for (cgroup, _) in ContainerLock::read_record(container)?.unwrap_or_default().open_cgroups()? {
                plan.cgroups.add(cgroup, false)?;
            }
            plan.add_rules(
                AdminPolicy::resolve(config, &ThisMachine::prepared_for(config)?)?.merged(),
                config,
            )?;
            plan.add_existing(Controller::ALL)?;
            plan.add_systemd_trees()
        };
        look().exit(Exit::CGROUP).map(|()| plan)
    }

    /// For Docker or runc. On a pure v2 host the NodeManager makes a container's cgroup without naming
    /// it in the request, so without a `hierarchy` it is looked for in the config's.
    #[cfg(feature = "images")]
    pub fn for_runtime(
        container: &Component,
        hierarchy: Option<&crate::model::names::HierarchyName>,
        devices: Policy,
        config: &Config,
    ) -> Result<Self> {
        let mut plan = Self::outside_cgroups(container, config);
        if let Some(hierarchy) = hierarchy {
            plan.location.hierarchy = hierarchy.clone();
        }
        plan.add_rules(devices, config)
            .and_then(|()| plan.add_existing(Controller::ALL))
            .exit(Exit::CGROUP)?;
        plan.occupant = Occupant::Runtime { has_parent: hierarchy.is_some() || !plan.is_empty() };
        Ok(plan)
    }

    /// For a runtime that has to choose the container's cgroup itself.
    #[cfg(feature = "images")]
    pub fn outside_cgroups(container: &Component, config: &Config) -> Self {
        Self::empty(container, config, Occupant::Runtime { has_parent: false })
    }

    fn empty(container: &Component, config: &Config, occupant: Occupant) -> Self {
        Self {
            cgroups: CgroupSet::new(container),
            location: config.cgroups.clone(),
            rules: Vec::new(),
            systemd_trees: Vec::new(),
            occupant,
        }
    }

    /// Of the container's cgroup, from the top of a tree.
    fn relative_path(&self) -> PathBuf {
        self.location.hierarchy.to_path().join(&self.cgroups.container)
    }

    fn add_rules(&mut self, devices: Policy, config: &Config) -> Result<()> {
        let devices = Some(devices).filter(|policy| !policy.is_empty()).map(Rule::Devices);
        let caps = [config.resources.pids_max.map(Rule::Pids), config.resources.swap_max.map(Rule::Swap)];
        for rule in [devices].into_iter().chain(caps).flatten() {
            let mount = Mount::require(&self.location, rule.controller())?;
            if !self.add_existing_in(&mount)?
                && let Some(named) = self.cgroups.in_tree_of(&mount.0)
            {
                // Below a cgroup of its own making, the agent could move the job out from under the rules.
                ensure!(
                    !named.lets_owner_move_any_process(),
                    "{} is not directly in the config's yarn-hierarchy",
                    named.dir.path.display()
                );
            }
            self.rules.push((rule, mount));
        }
        Ok(())
    }

    fn add_existing(&mut self, controllers: impl IntoIterator<Item = Controller>) -> Result<()> {
        for controller in controllers {
            if let Some(mount) = Mount::find(&self.location, controller)? {
                self.add_existing_in(&mount)?;
            }
        }
        Ok(())
    }

    /// False if the container has no cgroup in that tree's hierarchy.
    fn add_existing_in(&mut self, mount: &Mount) -> Result<bool> {
        let Some(cgroup) = mount.0.child(self.relative_path()).if_exists()? else { return Ok(false) };
        // The sweeper ends all that is in or below it. Any name is allowed, so this could be a service's.
        let name = &self.cgroups.container;
        if self.occupant != Occupant::Shell && ContainerId::parse(name).is_err() {
            let is_in_use = cgroup.has_children()? || !cgroup.processes()?.is_empty();
            let is_relaunch = || ContainerLock::read_record(name).map(|record| record.is_some());
            ensure!(
                !is_in_use || is_relaunch()?,
                "{} is in use, and is not a container's cgroup",
                cgroup.dir.path.display()
            );
        }
        // One that is root's was made by an earlier launch, and the agent may be unable to remove it.
        let is_roots = cgroup.stat.st_uid == 0;
        match self.occupant {
            Occupant::Shell => self.cgroups.add(cgroup, false)?,
            Occupant::Runtime { .. } if !is_roots => self.cgroups.add_node_managers(cgroup)?,
            _ => self.cgroups.add(cgroup, is_roots)?,
        }
        Ok(true)
    }

    /// Docker and runc do this for their containers themselves.
    fn add_systemd_trees(&mut self) -> Result<()> {
        if !self.is_empty() {
            self.systemd_trees = systemd::trees()?;
        }
        Ok(())
    }

    /// Whether the container has no cgroup.
    fn is_empty(&self) -> bool {
        self.cgroups.members().is_empty() && self.rules.is_empty() && self.runtime_parent().is_none()
    }

    /// The trees in which [`Self::apply`] will make a cgroup.
    pub fn missing(&self) -> impl Iterator<Item = &Mount> {
        let trees = self.rules.iter().map(|(_, mount)| mount).chain(&self.systemd_trees);
        trees.filter(|mount| self.cgroups.in_tree_of(&mount.0).is_none())
    }

    /// What the administrator's lists refuse the container.
    pub fn admin_devices(&self) -> Policy {
        let found = self
            .rules
            .iter()
            .find_map(|(rule, _)| if let Rule::Devices(policy) = rule { Some(policy) } else { None });
        found.cloned().unwrap_or_default()
    }

    pub fn is_for_image(&self) -> bool {
        matches!(self.occupant, Occupant::Runtime { .. })
    }

    /// The cgroup below which Docker or runc is to put the container.
    pub fn runtime_parent(&self) -> Option<PathBuf> {
        (self.occupant == Occupant::Runtime { has_parent: true })
            .then(|| Path::new("/").join(self.relative_path()))
    }

    /// Makes the missing cgroups, having written `record` to `lock`, and puts the administrator's rules in place.
    pub fn apply(&mut self, lock: Option<&ContainerLock>, record: &Record) -> Result<()> {
        if let Some(lock) = lock
            && !self.is_empty()
        {
            // A full /run must not stop a job.
            if lock.write_record(record).unless(Errno::ENOSPC).exit(Exit::CGROUP)?.is_none() {
                report::warn("what the container leaves running will not be ended: /run is full");
            }
        }
        let Self { cgroups, location, rules, systemd_trees, .. } = self;
        let applied = rules.iter().try_for_each(|(rule, mount)| {
            let cgroup = cgroups.ensure_in(mount, location)?;
            cgroup.require(rule.controller())?;
            match rule {
                Rule::Devices(policy) => cgroup.restrict_devices(policy.clone()),
                Rule::Pids(cap) => cgroup.cap_pids(*cap).context(|| "resources.pids-max"),
                Rule::Swap(cap) => cgroup.cap_swap(*cap).context(|| "resources.swap-max"),
            }
        });
        applied.exit(Exit::CGROUP)?;
        // These come last, since a v2 cgroup among them would pass for the one with the device rules.
        for tree in systemd_trees {
            if cgroups.ensure_in(tree, location).unless(Errno::EROFS).exit(Exit::CGROUP)?.is_none() {
                let tree = tree.0.dir.path.display();
                report::warn(format_args!("{tree} is read-only, so the container stays in the agent's unit"));
            }
        }
        Ok(())
    }

    pub fn record(&self, pid_file: Option<&Path>) -> Record {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let existing = self.cgroups.members().iter().map(|member| RecordedCgroup {
            path: text(&member.cgroup.dir.path),
            identity: Some((member.cgroup.stat.st_dev, member.cgroup.stat.st_ino)),
            is_ours: member.is_ours,
        });
        let planned = self.missing().map(|mount| RecordedCgroup {
            path: text(&mount.0.dir.path.join(self.relative_path())),
            identity: None,
            is_ours: true,
        });
        Record {
            container: self.cgroups.container.to_string(),
            pid_file: pid_file.map(text),
            pid_file_device: pid_file.filter(|_| !self.is_empty()).and_then(Record::device_holding),
            cgroups: existing.chain(planned).collect(),
            runtime_parent: self.runtime_parent().as_deref().map(text),
            running: None,
        }
    }

    /// Takes this process out of the agent's unit, so that it can record the status of a container that
    /// outlives the unit.
    pub fn leave_agents_unit(&self) {
        if self.is_for_image() || !self.is_empty() {
            systemd::leave_unit().context(|| "cannot leave the agent's unit").unwrap_or_else(report::warn);
        }
    }

    /// Call when the container has started, and when its last process has ended.
    pub fn update_protection(&self, config: &Config) {
        if !self.is_empty() {
            // Not in `self.location`, which the agent can choose for a runtime.
            Hierarchy::update_protection(&config.cgroups).unwrap_or_else(report::warn);
        }
    }

    /// Asks the kernel whether a runtime has put the container where it was told to. One that sees
    /// another cgroup tree than we do would leave the administrator's rules without effect.
    pub fn verify(&self, first_process: Pid) -> Result<()> {
        if self.runtime_parent().is_none() {
            return Ok(());
        }
        for cgroup in self.cgroups.members().iter().map(|member| &member.cgroup) {
            if !cgroup.processes()?.contains(&first_process) && processes::is_alive(first_process)? {
                let problem =
                    error!("the runtime has started the container outside {}", cgroup.dir.path.display());
                if self.rules.iter().any(|(_, mount)| mount.0.stat.st_dev == cgroup.stat.st_dev) {
                    return Err(problem.exit(Exit::CGROUP));
                }
                report::warn(problem);
            }
        }
        Ok(())
    }
}

/// The path is the agent's, so everything is checked on what it led to.
fn open_named(path: &Path, container: &Component, session: &Session) -> Result<Cgroup> {
    let is_member_list = path.file_name().is_some_and(|name| name == "tasks" || name == "cgroup.procs");
    let dir =
        path.parent().filter(|_| is_member_list).ok_or_else(|| error!("it is not tasks or cgroup.procs"))?;
    let cgroup = Cgroup::new(Dir::open(&std::path::absolute(dir)?)?)?;
    let agent = session.caller.uid.as_raw();
    ensure!(cgroup.stat.st_uid == agent, "the cgroup is not owned by the NodeManager");
    let has_the_name = cgroup.dir.entry_is(Path::new("..").join(container), &cgroup.stat)?;
    ensure!(has_the_name, "the cgroup is not named after the container {container}");

    // The sweeper ends all that is in or below it. Any name is allowed, so this could be a hierarchy.
    let is_hierarchy = session.config.cgroups.hierarchy.steps().contains(container)
        || ContainerId::parse(container).is_err()
            && (cgroup.has_children()? || cgroup.dir.stat_entry("..")?.st_uid != agent);
    ensure!(!is_hierarchy, "{container} is a hierarchy of cgroups, not one container's");
    Ok(cgroup)
}
