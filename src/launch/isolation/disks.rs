//! The disks to hide from an isolated container.
//!
//! The NodeManager leaves a disk out of its calls while that is full or bad, but other applications' files are
//! still on it. So the disks that launches have named are remembered until the next boot.

use crate::model::error::{Context, Result};
use crate::model::job::{MAX_DISKS, Placement};
use crate::os::{report, subprocess};
use nix::unistd::Uid;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Launches only append to it, and so need no lock.
const KNOWN_DISKS: &str = "/run/container-executor.disks";
const PATIENCE_MILLISECONDS: u16 = 2000;

#[derive(Clone, Copy, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Kind {
    LocalDisk,
    LogDisk,
}

pub type Disk = (Kind, PathBuf);

/// Those of the call, and the known ones that still belong to `agent`.
pub fn to_hide(placement: &Placement, agent: Uid) -> Result<Vec<Disk>> {
    let local = placement.local_dirs.iter().map(|path| (Kind::LocalDisk, path.as_os_str()));
    let logs = placement.log_dirs.iter().map(|path| (Kind::LogDisk, path.as_os_str()));
    let named: BTreeSet<_> = local.chain(logs).map(|(kind, path)| (kind, path.to_owned())).collect();
    let text = std::fs::read(KNOWN_DISKS).if_exists().context(|| format!("cannot read {KNOWN_DISKS}"))?;
    let text = text.unwrap_or_default();
    let known =
        text.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Disk>(line).ok());
    // As text, paths compare several times faster.
    let known: BTreeSet<_> = known.map(|(kind, path)| (kind, path.into_os_string())).collect();
    let as_disk = |(kind, path): &(Kind, OsString)| (*kind, PathBuf::from(path));
    for disk in named.difference(&known).take((2 * MAX_DISKS).saturating_sub(known.len())) {
        // A full /run must not stop a job.
        remember(&as_disk(disk))
            .context(|| format!("cannot write {KNOWN_DISKS}"))
            .unwrap_or_else(report::warn);
    }
    let left_out = known.difference(&named).filter(|(_, path)| is_in_use(path.as_ref(), agent));
    Ok(named.iter().chain(left_out).map(as_disk).collect())
}

fn remember(disk: &Disk) -> Result<()> {
    let mut file = File::options().append(true).create(true).mode(0o600).open(KNOWN_DISKS)?;
    // The line break comes first, in case an earlier write was cut short.
    Ok(file.write_all(format!("\n{}", serde_json::to_string(disk)?).as_bytes())?)
}

/// A disk that fails or hangs shows the job nothing either, and must not stop it.
fn is_in_use(path: &Path, agent: Uid) -> bool {
    let answer =
        subprocess::ask_child(PATIENCE_MILLISECONDS, || Ok(path.metadata().ok().map(|dir| dir.uid())));
    matches!(answer, Ok(Some(owner)) if owner == agent.as_raw())
}
