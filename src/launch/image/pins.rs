//! Holds each mount source fast between its check and its use.
//!
//! Most sources lie in directories that the job owns. So the runtime is never given their paths,
//! but those of bind mounts, made from the checked descriptors in a directory that is root's alone.

use crate::model::error::{Context, Result};
use crate::os::files::{self, Dir, descriptor_path};
use crate::os::namespaces::set_propagation;
use crate::os::sys::mounts::make_tree_read_only;
use crate::policy::mounts::{Bind, Hidden};
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::mount::{MsFlags, mount};
use nix::sys::stat::{FileStat, Mode, SFlag};
use nix::sys::statvfs::fstatvfs;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

/// A source that passed the policy.
pub struct Source {
    pub(super) fd: OwnedFd,
    pub(super) stat: FileStat,
    pub(super) hidden: Vec<Hidden>,
}

impl Source {
    /// Mounts it in `dir`, which only root can change, and returns the path for the runtime.
    pub fn pin(&self, bind: &Bind, dir: &Dir, number: usize) -> Result<PathBuf> {
        let name = number.to_string();
        match files::kind(&self.stat) {
            SFlag::S_IFDIR => drop(dir.make_dir(&name, 0o700)?),
            _ => drop(dir.create(&name, 0o600, std::io::empty())?),
        }
        let target = dir.path.join(&name);
        let pin = || -> Result<()> {
            bind_mount(&self.fd, &target)?;
            if !bind.is_shared {
                set_propagation(&target, MsFlags::MS_SLAVE)?;
            }
            for hidden in &self.hidden {
                hide(dir, &Path::new(&name).join(&hidden.dir), &hidden.except, bind.is_writable)?;
            }
            if !bind.is_writable {
                // The runtimes' own "ro" may cover only the top mount.
                let pinned = openat(dir, name.as_str(), OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
                make_tree_read_only(pinned.as_fd()).unless(Errno::ENOSYS)?;
            }
            Ok(())
        };
        pin().context(|| format!("cannot pin the mount source {}", bind.source))?;
        Ok(target)
    }
}

fn bind_mount(source: impl AsFd, target: &Path) -> nix::Result<()> {
    mount(
        Some(&descriptor_path(source)),
        target,
        None::<&str>,
        MsFlags::MS_BIND | MsFlags::MS_REC,
        None::<&str>,
    )
}

/// Follows no link.
fn descend(top: &Dir, path: &Path) -> Result<Dir> {
    path.iter().try_fold(top.path_child(".")?, |dir, name| dir.path_child(name))
}

/// Covers the directory at `path` with an empty tmpfs, and mounts the parts in `except` back into that.
fn hide(pins: &Dir, path: &Path, except: &[PathBuf], is_writable: bool) -> Result<()> {
    let covered = descend(pins, path)?;
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    mount(Some("tmpfs"), &descriptor_path(&covered), Some("tmpfs"), flags, Some("mode=755,size=64k"))
        .context(|| format!("cannot hide {}", covered.path.display()))?;
    for part in except {
        // A disk that the launch has skipped lacks it.
        let Some(source) = descend(&covered, part).if_exists()? else { continue };
        let target =
            part.iter().try_fold(descend(pins, path)?, |dir, name| dir.child_or_make(name, 0o755))?;
        bind_mount(&source, &descriptor_path(&target))?;
        if !is_writable {
            // For kernels before 5.12, which cannot do it to the whole tree. A remount lifts what it does not repeat.
            let restrictions =
                MsFlags::from_bits_truncate(fstatvfs(&source)?.flags().bits()) & MsFlags::MS_NOEXEC;
            let flags = flags | restrictions | MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY;
            mount(
                None::<&str>,
                &descriptor_path(&descend(pins, &path.join(part))?),
                None::<&str>,
                flags,
                None::<&str>,
            )?;
        }
    }
    Ok(())
}

/// Unmounts and removes every pin in `dir`.
#[cfg(feature = "docker")]
pub fn release(dir: &Dir) -> Result<()> {
    dir.entries()?.into_iter().try_for_each(|entry| {
        let target = dir.path.join(&entry.name);
        // Made private first, or unmounting would take the source's own submounts with it.
        let detach = || {
            set_propagation(&target, MsFlags::MS_PRIVATE)?;
            nix::mount::umount2(&target, nix::mount::MntFlags::MNT_DETACH)
        };
        // A source that is hidden whole has a second mount on top. EINVAL says that none is left.
        while detach()
            .unless(Errno::EINVAL)
            .context(|| format!("cannot unmount {}", target.display()))?
            .is_some()
        {}
        files::tree::remove_entry(dir, &entry.name)
    })
}
