//! A Docker container's directory in the run root: pinned mounts, and root's copies of the
//! NodeManager's files. It stays until the container is removed, since a relaunch mounts again.

use crate::config::Docker;
use crate::launch::image::pins::{self, Source};
use crate::launch::image::run_root;
use crate::model::error::{Context, Result};
use crate::model::names::{AbsolutePath, ContainerId};
use crate::os::files::{Dir, tree};
use crate::policy::mounts::Bind;
use nix::fcntl::OFlag;
use std::fs::File;
use std::path::Path;

const PARENT: &str = "docker";
const PINS: &str = "mounts";
const BINDS: &str = "binds.json";

type SavedBind = (usize, String, String, bool, bool);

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

    /// Each bind comes with the number of its pin.
    pub fn save_binds<'b>(&self, binds: impl Iterator<Item = (usize, &'b Bind)>) -> Result<()> {
        let saved: Vec<SavedBind> = binds
            .map(|(number, Bind { source, destination, is_writable, is_shared })| {
                (number, source.to_string(), destination.to_string(), *is_writable, *is_shared)
            })
            .collect();
        self.dir.create(BINDS, 0o600, &serde_json::to_vec(&saved)?[..]).map(drop)
    }

    /// A pin holds on to a file that has since been replaced, as `/etc/passwd` often is, and cannot be mounted then.
    pub fn pin_again(&self, open: impl Fn(&Bind) -> Result<Source>) -> Result<()> {
        let Some(file) = self.dir.open_file(BINDS, OFlag::O_RDONLY, 0).if_exists()? else { return Ok(()) };
        let saved: Vec<SavedBind> = serde_json::from_str(&std::io::read_to_string(file)?)?;
        let dir = self.pins()?;
        pins::release(&dir)?;
        saved.into_iter().try_for_each(|(number, source, destination, is_writable, is_shared)| {
            let (source, destination) = (AbsolutePath::parse(source)?, AbsolutePath::parse(destination)?);
            let bind = Bind { source, destination, is_writable, is_shared };
            open(&bind)?.pin(&bind, &dir, number).map(drop)
        })
    }

    pub fn release(self) -> Result<()> {
        self.dir.child(PINS).if_exists()?.map_or(Ok(()), |dir| pins::release(&dir))?;
        tree::remove(&self.parent, AsRef::<Path>::as_ref(self.id).as_os_str())
    }
}
