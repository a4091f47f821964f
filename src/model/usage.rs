//! What a container was given and has used. `None` is no limit, or a figure that this kernel lacks.

use serde::Serialize;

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
