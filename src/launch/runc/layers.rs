//! Image layers: squashfs files, mounted once in the run root and shared between containers.
//!
//! The layout and the kind of lock are the C program's, so that its containers survive the swap.

use crate::model::error::{Context, Result};
use crate::os::files::{Dir, descriptor_path};
use crate::os::report;
use crate::os::sys::mounts::loop_device;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::mount::{MsFlags, mount, umount};
use nix::sys::stat::{FileStat, futimens};
use nix::sys::time::TimeSpec;
use sha2::{Digest, Sha256};
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MOUNT_POINT: &str = "mnt";
const NAME_LENGTH: usize = 64;

/// Locked against all other executors for as long as it lives.
pub struct Store {
    dir: Dir,
    _lock: File,
}

fn name_for(key: &[u8]) -> String {
    Sha256::digest(key).iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Store {
    pub fn lock(run_root: &Dir) -> Result<Self> {
        Self::open(run_root, true)
    }

    /// `None` if others hold the lock for more than a second.
    pub fn try_lock(run_root: &Dir) -> Result<Option<Self>> {
        for _ in 0..200 {
            if let Some(store) = Self::open(run_root, false).unless(Errno::EAGAIN)? {
                return Ok(Some(store));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(None)
    }

    fn open(run_root: &Dir, waits: bool) -> Result<Self> {
        let dir = run_root.child_or_make("layers", 0o700)?;
        let lock = dir.open_file("lock", OFlag::O_RDWR | OFlag::O_CREAT, 0o700)?;
        let whole_file = crate::launch::lock::whole_file(libc::F_WRLCK);
        fcntl(&lock, if waits { FcntlArg::F_SETLKW(&whole_file) } else { FcntlArg::F_SETLK(&whole_file) })
            .context(|| format!("cannot lock {}", dir.path.display()))?;
        Ok(Self { dir, _lock: lock })
    }

    /// The layer stays mounted for as long as the result is held open.
    pub fn mount(&self, path: &Path, file: &File, stat: &FileStat) -> Result<Dir> {
        let path_bytes = path.as_os_str().as_bytes();
        // The second name is for when the first is still mounted from an earlier file of that path.
        let identity = format!("\0{}:{}", stat.st_dev, stat.st_ino);
        for name in [name_for(path_bytes), name_for(&[path_bytes, identity.as_bytes()].concat())] {
            let dir = self.dir.child_or_make(name, 0o700)?;
            match loop_device_of(&dir)? {
                None => mount_squashfs(file, &dir)
                    .context(|| format!("cannot mount the layer {}", path.display()))?,
                Some(device) if backing_file(&device)? != (stat.st_dev, stat.st_ino) => continue,
                Some(_) => futimens(&dir, &TimeSpec::UTIME_NOW, &TimeSpec::UTIME_NOW)?,
            }
            return dir.child(MOUNT_POINT);
        }
        bail!("the mount points for the layer {} hold other files", path.display())
    }

    /// Unmounts the layers whose file is gone, and then the longest unused until `keep` remain.
    pub fn reap(&self, keep: u32) -> Result<()> {
        let mut layers = Vec::new();
        for entry in self.dir.entries()?.into_iter().filter(|entry| entry.name.len() == NAME_LENGTH) {
            let dir = self.dir.child(&entry.name)?;
            let device = loop_device_of(&dir)?;
            let backing_path =
                device.as_ref().and_then(|device| std::fs::read(device.join("loop/backing_file")).ok());
            let is_deleted = backing_path.is_some_and(|path| path.ends_with(b" (deleted)\n"));
            let is_useless = is_deleted || device.is_none();
            let stat = dir.stat()?;
            layers.push((!is_useless, stat.st_mtime, stat.st_mtime_nsec, entry.name, is_deleted));
        }
        layers.sort();

        let mut remaining = layers.len();
        for (is_useful, _, _, name, is_deleted) in layers {
            if is_useful && remaining <= keep as usize {
                break;
            }
            let mount_point = Path::new(&name).join(MOUNT_POINT);
            match umount(&self.dir.path.join(&mount_point)) {
                Err(Errno::EBUSY) => continue,
                Ok(()) => report::say(format_args!(
                    "Unmounted layer {}{}",
                    name.display(),
                    if is_deleted { " (deleted)" } else { "" }
                )),
                Err(Errno::EINVAL | Errno::ENOENT) => {}
                Err(errno) => {
                    return Err(errno).context(|| format!("cannot unmount the layer {}", name.display()));
                }
            }
            self.dir.remove_dir(mount_point).and_then(|()| self.dir.remove_dir(&name))?;
            remaining -= 1;
        }
        Ok(())
    }
}

/// The sysfs directory of the device that is mounted in a layer's directory, if any is.
fn loop_device_of(layer: &Dir) -> Result<Option<PathBuf>> {
    let outside = layer.stat()?.st_dev;
    let mounted = layer
        .stat_entry(MOUNT_POINT)
        .if_exists()?
        .map(|stat| stat.st_dev)
        .filter(|&device| device != outside);
    Ok(mounted.map(|device| format!("/sys/dev/block/{}:{}", libc::major(device), libc::minor(device)).into()))
}

fn open_device(name: impl AsRef<Path>) -> Result<File> {
    let path = Path::new("/dev").join(name);
    File::open(&path).context(|| format!("cannot open {}", path.display()))
}

fn backing_file(sysfs_dir: &Path) -> Result<(u64, u64)> {
    let link = sysfs_dir.read_link().context(|| sysfs_dir.display())?;
    loop_device::backing_file(open_device(link.file_name().unwrap_or_default())?.as_fd())
        .context(|| link.display())
}

fn mount_squashfs(file: &File, layer: &Dir) -> Result<()> {
    let control = open_device("loop-control")?;
    // Another program may take a free device before we do.
    for _ in 0..100 {
        let number = loop_device::free_number(control.as_fd()).context(|| "cannot get a loop device")?;
        let device = open_device(format!("loop{number}"))?;
        if loop_device::attach(device.as_fd(), file.as_fd()).unless(Errno::EBUSY)?.is_some() {
            let target = layer.child_or_make(MOUNT_POINT, 0o700)?;
            let flags = MsFlags::MS_RDONLY | MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
            let source = format!("/dev/loop{number}");
            return Ok(mount(
                Some(source.as_str()),
                &descriptor_path(&target),
                Some("squashfs"),
                flags,
                None::<&str>,
            )?);
        }
    }
    bail!("every loop device was taken")
}
