//! Containers' cgroups. What differs between v1 and v2 is behind [`interface::Interface`].

mod device_record;
mod hierarchy;
mod interface;
mod limits;
mod memory_record;
pub mod mount_table;
mod set;
pub mod systemd;
mod usage;
mod v1;
mod v2;

pub use hierarchy::{Controller, Hierarchy, Mount};
pub(crate) use interface::OomWatch;
pub(crate) use limits::Changes;
pub(crate) use set::CgroupSet;

use crate::model::error::{Context, Result};
use crate::model::names::Component;
use crate::os::files::Dir;
use crate::os::sys::xattr;
use interface::Interface;
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::{FileStat, Mode};
use nix::sys::statfs::{CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, fstatfs};
use nix::unistd::Pid;
use std::ffi::CStr;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;

/// For kernels before 5.14, whose v2 cgroups have no private file.
const LOCK_IN_RUN: &str = "container-executor.lock";
/// Runtimes nest a level or two below a container's cgroup.
const MAX_NESTING: usize = 32;

/// An open directory that is known to be a cgroup.
pub struct Cgroup {
    pub dir: Dir,
    interface: &'static dyn Interface,
    /// As it was when it was opened.
    pub stat: FileStat,
}

impl Cgroup {
    pub fn new(dir: Dir) -> Result<Self> {
        let path = dir.path.clone();
        Self::if_cgroup(dir)?.ok_or_else(|| error!("{} is not a cgroup", path.display()))
    }

    /// `None` if the directory is not on a cgroup file system.
    pub fn if_cgroup(dir: Dir) -> Result<Option<Self>> {
        let kind = fstatfs(&dir).context(|| "cannot tell the file system's type")?.filesystem_type();
        let interface: &dyn Interface = match kind {
            CGROUP_SUPER_MAGIC => &v1::V1,
            CGROUP2_SUPER_MAGIC => &v2::V2,
            _ => return Ok(None),
        };
        Ok(Some(Self { stat: dir.stat()?, dir, interface }))
    }

    pub fn child(&self, name: impl AsRef<std::path::Path>) -> Result<Self> {
        let dir = self.dir.child(name)?;
        let stat = dir.stat()?;
        ensure!(stat.st_dev == self.stat.st_dev, "{} is a mount point, not a cgroup", dir.path.display());
        Ok(Self { dir, interface: self.interface, stat })
    }

    pub fn has(&self, controller: Controller) -> Result<bool> {
        self.dir.has(self.interface.marker(controller))
    }

    /// A directory without subdirectories has two links, which saves listing dozens of files.
    pub fn has_children(&self) -> Result<bool> {
        Ok(self.dir.stat()?.st_nlink > 2)
    }

    /// False once it has been removed.
    pub fn exists(&self) -> Result<bool> {
        self.dir.has("cgroup.procs")
    }

    fn open(&self, file: &str, flags: OFlag) -> Result<File> {
        let fd = openat(&self.dir, file, flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty());
        Ok(fd.context(|| format!("cannot open {}/{file}", self.dir.path.display()))?.into())
    }

    /// Without the final newline.
    pub fn read(&self, file: &str) -> Result<String> {
        let mut text = String::with_capacity(256);
        // `take` spares the calls that ask a file for its size, which these do not know.
        let read = self.open(file, OFlag::O_RDONLY)?.take(u64::MAX).read_to_string(&mut text);
        read.context(|| format!("cannot read {}/{file}", self.dir.path.display()))?;
        text.truncate(text.trim_end().len());
        Ok(text)
    }

    pub fn write(&self, file: &str, value: impl std::fmt::Display) -> Result<()> {
        self.write_each(file, [value])
    }

    /// Moves this process, which must have one thread, into the cgroup.
    fn join(&self) -> Result<()> {
        self.write(self.interface.layout().members, 0)
    }

    /// The kernel takes one value per write.
    fn write_each(&self, file: &str, values: impl IntoIterator<Item: std::fmt::Display>) -> Result<()> {
        let mut open = self.open(file, OFlag::O_WRONLY)?;
        let mut line = Vec::new();
        values.into_iter().try_for_each(|value| {
            line.clear();
            writeln!(line, "{value}")?;
            open.write_all(&line)
                .context(|| format!("cannot write \"{value}\" to {}/{file}", self.dir.path.display()))
        })
    }

    /// A `trusted.*` attribute: only root can read or change it, and it ends with the cgroup.
    fn record(&self, name: &CStr) -> Result<Option<Vec<u8>>> {
        let value = xattr::get(self.dir.as_fd(), name).unless(Errno::ENODATA);
        value.context(|| format!("cannot read {name:?} of {}", self.dir.path.display()))
    }

    fn set_record(&self, name: &CStr, value: Option<&[u8]>) -> Result<()> {
        let fd = self.dir.as_fd();
        let result = value.map_or_else(|| xattr::remove(fd, name), |value| xattr::set(fd, name, value));
        result.context(|| format!("cannot write {name:?} of {}", self.dir.path.display()))
    }

    /// Serialises callers until the result is dropped. It locks a file that a job cannot open, since
    /// a job could hold a lock on the directory for ever.
    fn lock(&self, private_file: &str) -> Result<File> {
        let file = self.open(private_file, OFlag::O_WRONLY).if_exists()?;
        let shared_file =
            || Dir::open("/run".as_ref())?.open_file(LOCK_IN_RUN, OFlag::O_WRONLY | OFlag::O_CREAT, 0o600);
        let file = file.map_or_else(shared_file, Ok)?;
        file.lock().context(|| format!("cannot lock {}", self.dir.path.display()))?;
        Ok(file)
    }

    /// Visits the cgroups below this one and then this one, passing over any that ends meanwhile.
    fn bottom_up(
        &self,
        depth: usize,
        visit: &mut impl FnMut(&Self, &[Component]) -> Result<()>,
    ) -> Result<()> {
        let mut children = Vec::new();
        if self.has_children()? && depth < MAX_NESTING {
            let dirs = self.dir.entries()?.into_iter().filter(|entry| entry.is_dir == Some(true));
            children.extend(dirs.filter_map(|entry| Component::parse(entry.name.to_str()?).ok()));
        }
        for name in &children {
            self.child(name).and_then(|child| child.bottom_up(depth + 1, visit)).if_exists()?;
        }
        visit(self, &children)
    }

    /// The live processes in this cgroup and below.
    pub fn processes(&self) -> Result<Vec<Pid>> {
        let mut pids = Vec::new();
        let listed = self.bottom_up(0, &mut |cgroup, _| {
            let text = cgroup.read("cgroup.procs").unless(Errno::ENODEV)?.unwrap_or_default();
            // A process of another pid namespace shows as 0.
            pids.extend(
                text.lines().filter_map(|line| line.parse().ok()).filter(|&pid| pid > 1).map(Pid::from_raw),
            );
            Ok(())
        });
        listed.if_exists().map(|_| pids)
    }

    /// Removes this cgroup, called `name`, and those below it. Fails with EBUSY while any has a process.
    pub fn remove(&self, name: &Component) -> Result<()> {
        self.bottom_up(0, &mut |cgroup, children| {
            children.iter().try_for_each(|child| cgroup.dir.remove_dir(child))
        })?;
        // A new cgroup may have taken the name.
        let path = std::path::Path::new("..").join(name);
        if self.dir.entry_is(&path, &self.stat)? { self.dir.remove_dir(path) } else { Ok(()) }
    }
}
