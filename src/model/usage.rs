//! What a container was given and has used. `None` is no limit, or a figure that this kernel lacks.

use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize)]
pub struct Memory {
    pub granted_bytes: Option<u64>,
    pub limit_bytes: Option<u64>,
    pub usage_bytes: Option<u64>,
    pub peak_bytes: Option<u64>,
    pub oom_kills: Option<u64>,
}

#[derive(Debug, Default, Serialize)]
pub struct Cpu {
    pub weight: Option<u64>,
    pub limit_cores: Option<f64>,
    pub usage_seconds: Option<f64>,
    pub throttled_seconds: Option<f64>,
}

#[derive(Debug, Default, Serialize)]
pub struct Pids {
    pub limit: Option<u64>,
    pub current: Option<u64>,
}

/// Whose memory had run out when the kernel killed a process of a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    OwnLimit,
    /// The machine's, or that of a cgroup above the container's.
    Node,
    /// This kernel does not tell.
    Unknown,
}

/// The seconds for which some process of a container had to wait for each resource.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Pressure {
    pub cpu_seconds: f64,
    pub memory_seconds: f64,
    pub io_seconds: f64,
}

/// What has gone to and from the disks.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Io {
    pub read_bytes: u64,
    pub written_bytes: u64,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RuntimeKind {
    Plain,
    Docker,
    Runc,
}

/// Which container it is, and whose.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Identity {
    pub id: String,
    pub application: String,
    pub user: String,
    pub owner: String,
    pub runtime: RuntimeKind,
    /// In seconds since 1970.
    pub start: f64,
}
