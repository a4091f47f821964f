//! The cgroup trees that are mounted, whatever the config says.

use super::Cgroup;
use crate::model::error::{Context, Result};
use crate::os::files::Dir;
use std::path::{Path, PathBuf};

pub struct Entry {
    pub mount_point: PathBuf,
    /// `cgroup` or `cgroup2`.
    pub file_system: String,
    /// On v1 these include the controllers.
    pub options: String,
}

pub fn read() -> Result<Vec<Entry>> {
    let table = std::fs::read("/proc/self/mounts").context(|| "cannot read /proc/self/mounts")?;
    let entry = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, mount_point, kind @ ("cgroup" | "cgroup2"), options, ..] => Some(Entry {
            mount_point: mount_point.replace(r"\040", " ").into(),
            file_system: kind.to_owned(),
            options: options.to_owned(),
        }),
        _ => None,
    };
    Ok(String::from_utf8_lossy(&table).lines().filter_map(entry).collect())
}

/// The cgroups at `path` below the top of any tree. Docker and runc make theirs in all of them.
pub fn in_every_tree(path: &Path) -> Result<Vec<Cgroup>> {
    let mut found = Vec::new();
    for entry in read()? {
        // A mount that another has covered leads to something else.
        if let Some(dir) = Dir::open(&entry.mount_point.join(path)).if_exists()? {
            found.extend(Cgroup::if_cgroup(dir)?);
        }
    }
    Ok(found)
}
