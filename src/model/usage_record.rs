//! The line of JSON that says what a container was granted and has used. A figure that is not known is absent.

use super::usage::{Identity, Io, Pressure};
use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct UsageRecord {
    /// The format's version. It comes first, and so marks a record in any text.
    pub container_usage: u32,
    #[serde(flatten)]
    pub identity: Identity,
    pub wall_seconds: f64,
    pub exit_status: u8,
    pub cause: Cause,
    #[serde(default)]
    pub memory: MemoryUse,
    #[serde(default)]
    pub cpu: CpuUse,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub io: Option<Io>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pressure: Option<Pressure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cards: Option<Vec<String>>,
    /// The processes that outlasted the grace period. The record is written again with them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub leftovers_ended: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Exited,
    Signal,
    OutOfMemory,
    NodeOutOfMemory,
    ProcessLimit,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct MemoryUse {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub granted_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_without_cache_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct CpuUse {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_cores: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throttled_seconds: Option<f64>,
}

impl UsageRecord {
    /// In printable ASCII, so that no name in it can command a terminal, and no syslog daemon rewrites it.
    pub fn to_line(&self) -> String {
        let mut line = String::new();
        for character in serde_json::to_string(self).expect("it has only numbers and texts").chars() {
            if (' '..='~').contains(&character) {
                line.push(character);
            } else {
                line.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            }
        }
        line
    }
}
