//! The agent's files that the Docker client is to read, cut down to what is safe for root.

use crate::error::{Context, Result};
use crate::identity::Caller;
use crate::runtime::command_file;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

/// A bare name would have the client pass on a variable of its own.
pub fn read_environment(path: &Path, caller: &Caller) -> Result<Vec<u8>> {
    let text = command_file::read(path, caller)?;
    let settings = text.split(|&byte| byte == b'\n').filter(|line| line.contains(&b'='));
    Ok(settings.flat_map(|line| [line, b"\n"]).collect::<Vec<_>>().concat())
}

/// The rest of a client's config could name daemons, plugins and programs for root to run.
pub fn read_credentials(dir: &Path, caller: &Caller) -> Result<Vec<u8>> {
    #[derive(Deserialize, Serialize)]
    struct ClientConfig {
        #[serde(default)]
        auths: BTreeMap<String, BTreeMap<String, String>>,
    }
    let path = dir.join("config.json");
    let text = command_file::read(&path, caller).if_exists()?.unwrap_or(b"{}".into());
    let copied = serde_json::from_slice(&text).and_then(|config: ClientConfig| serde_json::to_vec(&config));
    // The parser's own message could quote a password.
    copied.map_err(|cause| error!("{} is not a Docker client config (line {})", path.display(), cause.line()))
}
