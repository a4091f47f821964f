//! The agent's files that the Docker client is to read, cut down to what is safe for root.

use crate::model::error::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Keeps the `NAME=value` lines. A bare name would have the client pass on a variable of its own.
pub fn environment(text: &[u8]) -> Vec<u8> {
    let settings = text.split(|&byte| byte == b'\n').filter(|line| line.contains(&b'='));
    settings.flat_map(|line| [line, b"\n"]).collect::<Vec<_>>().concat()
}

/// Keeps the registry credentials. The rest could name daemons, plugins and programs for root to run.
pub fn credentials(json: &[u8]) -> Result<Vec<u8>> {
    #[derive(Deserialize, Serialize)]
    struct ClientConfig {
        #[serde(default)]
        auths: BTreeMap<String, BTreeMap<String, String>>,
    }
    let copied = serde_json::from_slice(json).and_then(|config: ClientConfig| serde_json::to_vec(&config));
    // The parser's own message could quote a password.
    copied.map_err(|cause| error!("it is not a Docker client config (line {})", cause.line()))
}
