//! A Docker container's directory in the run root: pinned mounts, and root's copies of the
//! NodeManager's files. It stays until the container is removed, since a relaunch mounts again.

use crate::config::Docker;
use crate::error::{Context, Result};
use crate::files::{Dir, tree};
use crate::identity::Caller;
use crate::names::ContainerId;
use crate::runtime::{command_file, pins};
use nix::fcntl::{Flock, FlockArg};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

const PARENT: &str = "docker";
const PINS: &str = "mounts";

pub struct Staging<'a> {
    id: &'a ContainerId,
    parent: Dir,
    pub dir: Dir,
    _lock: Option<Flock<OwnedFd>>,
}

impl<'a> Staging<'a> {
    /// Locks out other calls that want it.
    pub fn existing(id: &'a ContainerId, config: &Docker) -> Result<Option<Self>> {
        let Some(root) = pins::existing_run_root(&config.runtime)? else { return Ok(None) };
        let Some(parent) = root.child(PARENT).if_exists()? else { return Ok(None) };
        let Some(dir) = parent.child(id).if_exists()? else { return Ok(None) };
        let lock = Flock::lock(dir.as_fd().try_clone_to_owned()?, FlockArg::LockExclusive)
            .map_err(|(_, errno)| errno);
        let lock = lock.context(|| format!("cannot lock {}", dir.path.display()))?;
        // The call that we waited for may have removed it.
        Ok(parent.has(id)?.then_some(Self { id, parent, dir, _lock: Some(lock) }))
    }

    pub fn make(id: &'a ContainerId, config: &Docker) -> Result<Self> {
        let (parent, _) = pins::run_root(&config.runtime)?.child_or_make(PARENT, 0o700)?;
        ensure!(parent.make_dir(id, 0o700)?, "{id} is already being launched");
        Ok(Self { id, dir: parent.child(id)?, parent, _lock: None })
    }

    pub fn pins(&self) -> Result<Dir> {
        Ok(self.dir.child_or_make(PINS, 0o700)?.0)
    }

    pub fn release(self) -> Result<()> {
        self.dir.child(PINS).if_exists()?.map_or(Ok(()), |dir| pins::release(&dir))?;
        tree::remove(&self.parent, AsRef::<Path>::as_ref(self.id).as_os_str())
    }
}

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
