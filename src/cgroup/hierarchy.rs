//! Finds where a controller is mounted, and YARN's hierarchy in it.

use super::Cgroup;
use crate::config::Cgroups;
use crate::model::error::{Context, Result};
use crate::model::names::Component;
use crate::os::files::walk;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Controller {
    Devices,
    Memory,
    Cpu,
    CpuAccounting,
    Cpuset,
    Pids,
    Io,
}

impl Controller {
    pub const ALL: [Self; 7] =
        [Self::Devices, Self::Memory, Self::Cpu, Self::CpuAccounting, Self::Cpuset, Self::Pids, Self::Io];

    /// As on v1, where it is also the name of its mount point.
    pub fn name(self) -> &'static str {
        match self {
            Self::Devices => "devices",
            Self::Memory => "memory",
            Self::Cpu => "cpu",
            Self::CpuAccounting => "cpuacct",
            Self::Cpuset => "cpuset",
            Self::Pids => "pids",
            Self::Io => "blkio",
        }
    }
}

/// The top of the cgroup tree that has a controller.
pub struct Mount(pub Cgroup);

/// The cgroup whose children are the containers.
pub struct Hierarchy(pub Cgroup);

impl Mount {
    /// `<root>/<controller>` if that exists, or else the v2 tree at `<root>` or `<root>/devices`.
    pub fn find(config: &Cgroups, controller: Controller) -> Result<Option<Self>> {
        Self::find_by_name(config, controller.name())
    }

    pub fn find_by_name(config: &Cgroups, controller: &str) -> Result<Option<Self>> {
        let open = |path: &Path| walk::trusting_links_of(path, |owner| owner == 0).if_exists();
        if let Some(dir) = open(&config.root.join(controller))? {
            return Cgroup::new(dir).map(Self).map(Some);
        }
        for path in [&*config.root, &config.root.join(Controller::Devices.name())] {
            if let Some(dir) = open(path)?
                && let Some(top) = Cgroup::if_cgroup(dir)?
                && top.interface.layout().is_unified
            {
                return Ok(Some(Self(top)));
            }
        }
        Ok(None)
    }

    pub fn require(config: &Cgroups, controller: Controller) -> Result<Self> {
        let (root, name) = (&config.root, controller.name());
        let missing = || {
            error!("no {name} cgroup controller: {root}/{name} does not exist, and {root} is not cgroup v2")
        };
        Self::find(config, controller)?.ok_or_else(missing)
    }

    /// Hadoop's device plugins look for a directory named `devices`, which a tree with all controllers lacks.
    pub fn needs_devices_link(&self) -> bool {
        self.0.interface.layout().is_unified
    }

    pub fn hierarchy(&self, config: &Cgroups) -> Result<Hierarchy> {
        self.0.child(config.hierarchy.to_path()).map(Hierarchy)
    }

    /// What is missing of it is made, for root.
    pub fn hierarchy_or_make(&self, config: &Cgroups) -> Result<Hierarchy> {
        let top = self.0.child(".");
        config
            .hierarchy
            .steps()
            .iter()
            .fold(top, |parent, name| Ok(parent?.child_or_make(name)?.0))
            .map(Hierarchy)
    }
}

impl Hierarchy {
    /// `None` if the controller is not mounted or has no hierarchy.
    pub fn find(config: &Cgroups, controller: Controller) -> Result<Option<Self>> {
        Mount::find(config, controller)?.map_or(Ok(None), |mount| mount.hierarchy(config).if_exists())
    }

    /// Call when a container has started, ended or been resized.
    pub fn update_protection(config: &Cgroups) -> Result<()> {
        let Some(Self(hierarchy)) = Self::find(config, Controller::Memory)? else { return Ok(()) };
        let updated = hierarchy.interface.update_protection(&hierarchy);
        updated.context(|| "cannot update the protection of the containers' memory")
    }
}

impl Cgroup {
    /// Also tells whether this call made it.
    pub fn child_or_make(&self, name: &Component) -> Result<(Self, bool)> {
        let made = self.dir.make_dir(name, 0o755)?;
        let child = self.child(name)?;
        self.interface.prepare_child(self, &child)?;
        Ok((child, made))
    }

    /// Makes sure that the controller's files exist.
    pub(crate) fn require(&self, controller: Controller) -> Result<()> {
        if self.has(controller)? {
            return Ok(());
        }
        self.interface.enable(self, controller).context(|| {
            let (path, name) = (self.dir.path.display(), controller.name());
            format!("{path} lacks the {name} controller (ce-admin setup-cgroups enables it)")
        })
    }

    /// The controllers that have to be switched on for its children to have them, and can be.
    pub fn optional_controllers(&self) -> Result<Vec<String>> {
        self.interface.optional_controllers(self)
    }

    /// Whether its owner can move a process between any two cgroups below it, whoever's the process is.
    pub(crate) fn lets_owner_move_any_process(&self) -> bool {
        self.interface.layout().is_unified
    }

    /// Whether the agent is to own this file, if the cgroup is its hierarchy.
    pub fn is_delegated(&self, file: &str) -> bool {
        self.interface.is_delegated(file)
    }
}
