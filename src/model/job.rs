//! A container as the NodeManager describes it, whatever runs it.

use crate::model::names::{AbsolutePath, Component};
use nix::unistd::{Gid, Uid};
use std::path::PathBuf;

/// Each costs a few open descriptors.
pub const MAX_DISKS: usize = 512;

/// Names a container's directories on every disk.
#[derive(Debug, PartialEq)]
pub struct Placement {
    /// The application's owner. It only names directories, and need not be an account.
    pub owner: Component,
    pub application: Component,
    pub container: Component,
    pub local_dirs: Vec<AbsolutePath>,
    pub log_dirs: Vec<AbsolutePath>,
}

#[derive(Debug, PartialEq)]
pub struct Job {
    pub placement: Placement,
    pub work_dir: AbsolutePath,
    pub script: PathBuf,
    pub tokens: PathBuf,
    /// The keystore and the truststore.
    pub stores: Option<[PathBuf; 2]>,
    pub pid_file: AbsolutePath,
    /// A `tc` batch that adds the container's traffic class.
    pub traffic_file: Option<PathBuf>,
}

/// The ids that a job runs with.
#[derive(Clone, Debug)]
pub struct Credentials {
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
}

impl Placement {
    /// Relative to a local directory.
    pub fn container_dir(&self) -> PathBuf {
        ["usercache", &self.owner, "appcache", &self.application, &self.container].iter().collect()
    }
}
