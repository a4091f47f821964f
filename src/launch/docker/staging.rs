//! A Docker container's directory in the run root: pinned mounts, and root's copies of the
//! NodeManager's files. It stays until the container is removed, since a relaunch mounts again.

use crate::config::Docker;
use crate::launch::image::{pins, run_root};
use crate::model::error::{Context, Result};
use crate::model::names::ContainerId;
use crate::os::files::{Dir, tree};
use std::fs::File;
use std::path::Path;

const PARENT: &str = "docker";
const PINS: &str = "mounts";

pub struct Staging<'a> {
    id: &'a ContainerId,
    parent: Dir,
    pub dir: Dir,
    _lock: Option<File>,
}

impl<'a> Staging<'a> {
    /// Locks out other calls that want it.
    pub fn existing(id: &'a ContainerId, config: &Docker) -> Result<Option<Self>> {
        let Some(root) = run_root::existing(&config.runtime)? else { return Ok(None) };
        let Some(parent) = root.child(PARENT).if_exists()? else { return Ok(None) };
        let Some(dir) = parent.child(id).if_exists()? else { return Ok(None) };
        let Some(lock) = dir.lock().if_exists()? else { return Ok(None) };
        // The lock's last holder may have removed it.
        Ok(parent.entry_is(id, &dir.stat()?)?.then(|| Self { id, parent, dir, _lock: Some(lock) }))
    }

    pub fn make(id: &'a ContainerId, config: &Docker) -> Result<Self> {
        let parent = run_root::open_or_make(&config.runtime)?.child_or_make(PARENT, 0o700)?;
        ensure!(parent.make_dir(id, 0o700)?, "{id} is already being launched");
        Ok(Self { id, dir: parent.child(id)?, parent, _lock: None })
    }

    pub fn pins(&self) -> Result<Dir> {
        self.dir.child_or_make(PINS, 0o700)
    }

    pub fn release(self) -> Result<()> {
        self.dir.child(PINS).if_exists()?.map_or(Ok(()), |dir| pins::release(&dir))?;
        tree::remove(&self.parent, AsRef::<Path>::as_ref(self.id).as_os_str())
    }
}
