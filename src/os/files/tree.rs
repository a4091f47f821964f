//! Empties a directory tree of any depth, without following a link or entering a mount.

use super::dir::{AS_DIRECTORY, read_entries};
use super::{Dir, Entry, descriptor_path, is_mount_point, is_same_file};
use crate::model::error::{Context, Error, Result};
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::{FchmodatFlags, FileStat, Mode, fchmodat, fstat};
use nix::unistd::{UnlinkatFlags, unlinkat};
use std::cmp::Reverse;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};
use std::thread::{self, Scope, ScopedJoinHandle};

/// This many directories above the current one stay open, then half of the next as many, and so on. The others
/// are opened again from above, since on a bind mount `..` takes the kernel a time that grows with the depth.
const OPEN_LEVELS: usize = 8;
/// Entries removed between two offers of work to another thread. Small trees never start one.
const BATCH: usize = 64;
const MAX_THREADS: usize = 4;
/// Counts those that wait for others too, since each holds descriptors.
const MAX_HELPERS: usize = 16;

static HELPERS: AtomicUsize = AtomicUsize::new(0);
static IDLE_THREADS: LazyLock<AtomicIsize> = LazyLock::new(|| {
    AtomicIsize::new(
        thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS)) as isize - 1,
    )
});

/// The first failure, and how many there were.
type Failures = Mutex<Option<(Error, usize)>>;

/// A directory being emptied.
struct Level<'scope> {
    name: OsString,
    fd: Option<OwnedFd>,
    stat: FileStat,
    /// Ends with the lowest inode: removing in that order keeps ext4's writes together.
    pending: Vec<Entry>,
    helpers: Vec<ScopedJoinHandle<'scope, ()>>,
}

/// Removes all that is in `parent/name`, going on past failures. Succeeds if it is absent or no directory.
pub fn empty(parent: &Dir, name: &OsStr) -> Result<()> {
    let path = parent.path.join(name);
    let top = match Level::open(parent.as_fd(), name.to_owned()) {
        Err(error) if error.is(Errno::ENOENT) || error.is(Errno::ENOTDIR) => return Ok(()),
        top => top.context(|| format!("cannot empty {}", path.display()))?,
    };
    let failures = Failures::default();
    let Level { fd, stat, pending, .. } = top;
    crate::os::sys::process::with_threads(|scope| {
        let top = Level { name: path.into(), fd, stat, pending, helpers: Vec::new() };
        Remover { levels: vec![top], scope, failures: &failures }.run();
    });
    match failures.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner()) {
        None => Ok(()),
        Some((error, 1)) => Err(error),
        Some((error, count)) => bail!("{error}; {} more entries were not removed", count - 1),
    }
}

/// Removes a file, a link or an empty directory.
pub fn remove_entry(parent: &Dir, name: &OsStr) -> Result<()> {
    match parent.remove_dir(name) {
        Err(error) if error.is(Errno::ENOTDIR) => parent.remove_file(name),
        result => result,
    }
}

pub fn remove(parent: &Dir, name: &OsStr) -> Result<()> {
    empty(parent, name).and_then(|()| remove_entry(parent, name))
}

fn refuse_mount(parent: BorrowedFd, child: &OwnedFd, name: &OsStr) -> Result<()> {
    // That test needs search permission. The other needs to write to the parent.
    let is_mount = is_mount_point(parent, child).unless(Errno::EACCES)?;
    let is_mount =
        is_mount.unwrap_or_else(|| unlinkat(parent, name, UnlinkatFlags::RemoveDir) == Err(Errno::EBUSY));
    ensure!(!is_mount, "it is a mount point");
    Ok(())
}

impl Level<'_> {
    fn open(parent: BorrowedFd, name: OsString) -> Result<Self> {
        let open = |flags| openat(parent, &*name, AS_DIRECTORY | flags, Mode::empty());
        let readable = open(OFlag::O_RDONLY).unless(Errno::EACCES)?;
        let is_readable = readable.is_some();
        let mut fd = readable.map_or_else(|| open(OFlag::O_PATH), Ok)?;
        let stat = fstat(&fd)?;
        refuse_mount(parent, &fd, &name)?;
        if stat.st_mode & 0o700 != 0o700 {
            let path = descriptor_path(&fd);
            fchmodat(nix::fcntl::AT_FDCWD, &path, Mode::S_IRWXU, FchmodatFlags::FollowSymlink)
                .unless(Errno::EPERM)?;
        }
        if !is_readable {
            fd = openat(&fd, ".", AS_DIRECTORY, Mode::empty())?;
        }

        let mut pending =
            read_entries(&mut nix::dir::Dir::from_fd(fd.try_clone()?)?).if_exists()?.unwrap_or_default();
        pending.sort_unstable_by_key(|entry| Reverse(entry.inode));
        Ok(Self { name, fd: Some(fd), stat, pending, helpers: Vec::new() })
    }

    fn fd(&self) -> Result<BorrowedFd<'_>> {
        self.fd.as_ref().map(AsFd::as_fd).ok_or_else(|| error!("it was moved while it was being emptied"))
    }
}

struct Remover<'scope, 'env> {
    /// The first is named by its whole path.
    levels: Vec<Level<'scope>>,
    scope: &'scope Scope<'scope, 'env>,
    failures: &'env Failures,
}

impl Remover<'_, '_> {
    fn run(mut self) {
        for step in 1usize.. {
            let Some(level) = self.levels.last_mut() else { return };
            match level.pending.pop() {
                Some(entry) => self.remove_or_descend(entry),
                None => self.ascend(),
            }
            if step % BATCH == 0 {
                self.share_work();
            }
        }
    }

    fn remove_or_descend(&mut self, entry: Entry) {
        let attempt = |here: &Level| {
            if entry.is_dir != Some(true) {
                match unlinkat(here.fd()?, &*entry.name, UnlinkatFlags::NoRemoveDir) {
                    Err(Errno::EISDIR) => {}
                    result => return result.map(|()| None).map_err(Error::from),
                }
            }
            match Level::open(here.fd()?, entry.name.clone()) {
                // It became a link or a file after it was listed.
                Err(error) if error.is(Errno::ENOTDIR) => {
                    unlinkat(here.fd()?, &*entry.name, UnlinkatFlags::NoRemoveDir)?
                }
                // Another user's directory can still be removed if it is empty.
                Err(error) if error.is(Errno::EACCES) => {
                    unlinkat(here.fd()?, &*entry.name, UnlinkatFlags::RemoveDir).map_err(|_| error)?;
                }
                level => return level.map(Some),
            }
            Ok(None)
        };
        match self.levels.last().map_or(Ok(None), attempt) {
            Ok(None) => {}
            Ok(Some(level)) => {
                self.levels.push(level);
                self.close_far_above(self.levels.len() - 1);
            }
            Err(error) => self.record(&entry.name, error),
        }
    }

    fn ascend(&mut self) {
        let Some(mut done) = self.levels.pop() else { return };
        if !done.helpers.is_empty() {
            IDLE_THREADS.fetch_add(1, Relaxed);
            done.helpers.drain(..).for_each(|helper| drop(helper.join()));
            IDLE_THREADS.fetch_sub(1, Relaxed);
        }
        self.reopen_last();
        let Some(parent) = self.levels.last() else { return };
        let removed = parent.fd().and_then(|fd| Ok(unlinkat(fd, &*done.name, UnlinkatFlags::RemoveDir)?));
        if let Err(error) = removed {
            self.record(&done.name, error);
        }
    }

    fn close_far_above(&mut self, depth: usize) {
        for power in 0..usize::BITS {
            let Some(index) = depth.checked_sub(OPEN_LEVELS << power).filter(|&index| index > 0) else {
                return;
            };
            if index.trailing_zeros() == power {
                self.levels[index].fd = None;
            }
        }
    }

    /// It stays closed if a directory on the way has been moved.
    fn reopen_last(&mut self) {
        let Some(nearest) = self.levels.iter().rposition(|level| level.fd.is_some()) else { return };
        for index in nearest + 1..self.levels.len() {
            let (Ok(parent), level) = (self.levels[index - 1].fd(), &self.levels[index]) else { return };
            let opened = openat(parent, &*level.name, AS_DIRECTORY, Mode::empty()).ok();
            self.levels[index].fd =
                opened.filter(|fd| fstat(fd).is_ok_and(|stat| is_same_file(&stat, &level.stat)));
            self.close_far_above(index);
        }
    }

    /// Gives half of the highest open directory that has much left to an idle thread.
    fn share_work(&mut self) {
        if IDLE_THREADS.load(Relaxed) <= 0 || HELPERS.load(Relaxed) >= MAX_HELPERS {
            return;
        }
        let is_worth_sharing = |level: &Level| {
            let has_two_dirs = || level.pending.iter().filter(|entry| entry.is_dir == Some(true)).count() > 1;
            level.fd.is_some() && (level.pending.len() > 2 * BATCH || has_two_dirs())
        };
        let mut open =
            [0].into_iter().chain(self.levels.len().saturating_sub(OPEN_LEVELS)..self.levels.len());
        let Some(index) = open.find(|&index| self.levels.get(index).is_some_and(is_worth_sharing)) else {
            return;
        };
        let name = self.path_to(index + 1).into();
        let (scope, failures, level) = (self.scope, self.failures, &mut self.levels[index]);
        let Some(Ok(fd)) = level.fd.as_ref().map(OwnedFd::try_clone) else { return };

        // The work is sent once the thread exists, so that none is lost if it cannot start.
        let (sender, receiver) = std::sync::mpsc::channel();
        let stat = level.stat;
        let help = move || {
            let top = Level {
                name,
                fd: Some(fd),
                stat,
                pending: receiver.recv().unwrap_or_default(),
                helpers: vec![],
            };
            Remover { levels: vec![top], scope, failures }.run();
            HELPERS.fetch_sub(1, Relaxed);
            IDLE_THREADS.fetch_add(1, Relaxed);
        };
        IDLE_THREADS.fetch_sub(1, Relaxed);
        HELPERS.fetch_add(1, Relaxed);
        if let Ok(helper) = thread::Builder::new().spawn_scoped(scope, help) {
            let _ = sender.send(level.pending.drain(..level.pending.len() / 2).collect());
            level.helpers.push(helper);
        }
    }

    fn path_to(&self, depth: usize) -> PathBuf {
        self.levels[..depth].iter().map(|level| &level.name).collect()
    }

    fn record(&self, name: &OsStr, error: Error) {
        let Ok(mut failures) = self.failures.lock() else { return };
        match &mut *failures {
            _ if error.is(Errno::ENOENT) => {}
            Some((_, count)) => *count += 1,
            None => {
                let path = self.path_to(self.levels.len()).join(name);
                *failures = Some((error!("cannot remove {}: {error}", path.display()), 1));
            }
        }
    }
}
