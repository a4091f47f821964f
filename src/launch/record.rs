//! What a launch writes into its lock file before it makes a cgroup, so that another process can clean up,
//! and once its container runs, for the shell and `ce-admin`.

use crate::cgroup::{Cgroup, CgroupSet};
use crate::model::error::{Context, Result};
use crate::model::names::Component;
use crate::model::usage::Identity;
use crate::os::files::Dir;
use serde::{Deserialize, Serialize};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

#[derive(Default, Deserialize, Serialize)]
pub struct Record {
    /// The name of its cgroups.
    pub container: String,
    /// Absent for a shell, whose processes are the container's to end.
    pub pid_file: Option<String>,
    pub pid_file_device: Option<u64>,
    pub cgroups: Vec<RecordedCgroup>,
    /// The path that Docker or runc was given, at which they make a cgroup in every tree.
    pub runtime_parent: Option<String>,
    pub running: Option<Running>,
}

#[derive(Deserialize, Serialize)]
pub struct Running {
    pub identity: Identity,
    pub pid: Option<i32>,
    /// The start time of that process, if it leads an isolated container.
    pub isolated_since: Option<u64>,
}

#[derive(Deserialize, Serialize)]
pub struct RecordedCgroup {
    pub path: String,
    /// Device and inode, since the agent may redirect a path that it has named. Absent if it was yet to be made.
    pub identity: Option<(u64, u64)>,
    pub is_ours: bool,
}

impl Record {
    pub fn encode(&self) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec(self)?)
    }

    /// `None` for a file that is still empty.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        // The tail of a longer record may follow.
        serde_json::Deserializer::from_slice(bytes).into_iter().next()?.ok()
    }

    /// The device of the file, or of the nearest directory above it that exists.
    pub(super) fn device_holding(path: &Path) -> Option<u64> {
        path.ancestors().find_map(|path| path.metadata().ok()).map(|found| found.dev())
    }

    /// Whether the NodeManager has deleted the pid file. A disk that fails, or has been unmounted, does not show that.
    pub(super) fn is_released(&self) -> bool {
        self.pid_file.as_deref().map(Path::new).is_some_and(|path| {
            matches!(path.try_exists(), Ok(false)) && Self::device_holding(path) == self.pid_file_device
        })
    }

    /// Those that still exist, each with whether it is ours to remove.
    pub fn open_cgroups(&self) -> Result<Vec<(Cgroup, bool)>> {
        let mut cgroups = Vec::new();
        for RecordedCgroup { path, identity, is_ours } in &self.cgroups {
            if let Some(dir) = Dir::open(Path::new(path)).if_exists()?
                && let Some(cgroup) = Cgroup::if_cgroup(dir)?
                && identity.is_none_or(|identity| identity == (cgroup.stat.st_dev, cgroup.stat.st_ino))
            {
                cgroups.push((cgroup, *is_ours));
            }
        }
        Ok(cgroups)
    }

    pub(super) fn open_set(&self) -> Result<CgroupSet> {
        let mut set = CgroupSet::new(&Component::parse(&self.container)?);
        self.open_cgroups()?.into_iter().try_for_each(|(cgroup, is_ours)| set.add(cgroup, is_ours))?;
        Ok(set)
    }
}
