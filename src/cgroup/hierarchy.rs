//! Finds where a controller is mounted, and YARN's hierarchy in it.

use super::{Cgroup, Version};
use crate::config::Cgroups;
use crate::error::{Context, Result};
use crate::files::walk;
use crate::names::Component;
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

    /// Its name on v1, and for each version a file that every cgroup with this controller has.
    fn facts(self) -> [&'static str; 3] {
        match self {
            Self::Devices => ["devices", "devices.list", "cgroup.procs"],
            Self::Memory => ["memory", "memory.limit_in_bytes", "memory.max"],
            Self::Cpu => ["cpu", "cpu.shares", "cpu.weight"],
            Self::CpuAccounting => ["cpuacct", "cpuacct.usage", "cpu.stat"],
            Self::Cpuset => ["cpuset", "cpuset.cpus", "cpuset.cpus"],
            Self::Pids => ["pids", "pids.max", "pids.max"],
            Self::Io => ["blkio", "blkio.throttle.read_bps_device", "io.max"],
        }
    }

    pub fn name(self) -> &'static str {
        self.facts()[0]
    }

    /// `None` for what every v2 cgroup has without being enabled.
    fn v2_name(self) -> Option<&'static str> {
        match self {
            Self::Devices | Self::CpuAccounting => None,
            Self::Io => Some("io"),
            _ => Some(self.name()),
        }
    }

    pub(super) fn marker(self, version: Version) -> &'static str {
        self.facts()[if version == Version::V1 { 1 } else { 2 }]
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
                && Version::of(&dir)? == Some(Version::V2)
            {
                return Cgroup::new(dir).map(Self).map(Some);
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
}

impl Cgroup {
    /// Also tells whether this call made it.
    pub fn child_or_make(&self, name: &Component) -> Result<(Self, bool)> {
        let made = self.dir.make_dir(name, 0o755)?;
        let child = self.child(name)?;
        // A v1 cpuset takes no process until it has processors and memory nodes.
        if self.version == Version::V1 && self.has(Controller::Cpuset)? {
            for file in ["cpuset.cpus", "cpuset.mems"] {
                if child.read(file)?.is_empty() {
                    child.write(file, self.read(file)?)?;
                }
            }
        }
        Ok((child, made))
    }

    /// Makes sure that the controller's files exist. On v2 the parent has to enable it.
    pub(crate) fn require(&self, controller: Controller) -> Result<()> {
        if !self.has(controller)? {
            let enable = controller.v2_name().filter(|_| self.version == Version::V2);
            let enabled = enable.map(|name| self.write("../cgroup.subtree_control", format_args!("+{name}")));
            enabled.unwrap_or_else(|| Err(error!("it is not mounted there"))).context(|| {
                let (path, name) = (self.dir.path.display(), controller.name());
                format!("{path} lacks the {name} controller (ce-admin setup-cgroups enables it)")
            })?;
        }
        Ok(())
    }
}
