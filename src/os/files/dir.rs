//! An open directory. Nothing here opens or changes an entry through a link in its place.

use crate::model::error::{Context, Result};
use nix::dir::Type;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, OpenHow, ResolveFlag, openat, openat2};
use nix::sys::stat::{FileStat, Mode, fchmod, fstat, mkdirat};
use nix::unistd::{self, AccessFlags, Gid, Uid, UnlinkatFlags};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub struct Dir {
    fd: OwnedFd,
    /// For messages. It is safe to use only where root alone can change every directory on the way.
    pub path: PathBuf,
}

pub struct Entry {
    pub name: OsString,
    pub inode: u64,
    /// `None` where the file system does not say.
    pub is_dir: Option<bool>,
}

pub(super) const AS_DIRECTORY: OFlag = OFlag::O_DIRECTORY.union(OFlag::O_CLOEXEC).union(OFlag::O_NOFOLLOW);

pub(super) fn read_entries(dir: &mut nix::dir::Dir) -> nix::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in dir.iter() {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name != "." && name != ".." {
            let is_dir = entry.file_type().map(|kind| kind == Type::Directory);
            entries.push(Entry { name: name.to_owned(), inode: entry.ino(), is_dir });
        }
    }
    Ok(entries)
}

impl Dir {
    /// Follows links, which nothing that works on an entry does.
    pub fn open(path: &Path) -> Result<Self> {
        let fd = super::walk::open_in_our_namespace(path, OFlag::O_DIRECTORY);
        Ok(Self::new(fd.context(|| format!("cannot open {}", path.display()))?, path.to_owned()))
    }

    /// As [`Self::open`], but with `O_PATH`, so it needs no read permission on the directory.
    pub fn open_for_search(path: &Path) -> Result<Self> {
        let fd = super::walk::open_in_our_namespace(path, OFlag::O_PATH);
        Ok(Self::new(fd.context(|| format!("cannot open {}", path.display()))?, path.to_owned()))
    }

    pub(super) fn new(fd: OwnedFd, path: PathBuf) -> Self {
        Self { fd, path }
    }

    fn attempt<T>(
        &self,
        verb: &str,
        name: &Path,
        result: Result<T, impl Into<crate::model::error::Error>>,
    ) -> Result<T> {
        let result = result.map_err(Into::into);
        let is_denied = result.as_ref().is_err_and(|error| error.is(Errno::EACCES));
        result.context(|| {
            let obstacle = if is_denied { self.describe_obstacle(name) } else { None };
            format!("cannot {verb} {}{}", self.path.join(name).display(), obstacle.unwrap_or_default())
        })
    }

    /// The owner and mode of what has refused us: the entry if we can see it, or else this directory.
    fn describe_obstacle(&self, name: &Path) -> Option<String> {
        let (path, stat) = match nix::sys::stat::fstatat(self, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
            Ok(stat) => (self.path.join(name), stat),
            Err(_) => (self.path.clone(), fstat(self).ok()?),
        };
        Some(format!(
            " ({} belongs to uid {}, with mode {:o})",
            path.display(),
            stat.st_uid,
            stat.st_mode & 0o7777
        ))
    }

    fn opened_child(&self, name: &Path, opened: nix::Result<OwnedFd>) -> Result<Self> {
        let fd = self.attempt("open", name, opened)?;
        Ok(Self::new(fd, if name.as_os_str() == "." { self.path.clone() } else { self.path.join(name) }))
    }

    pub fn child(&self, name: impl AsRef<Path>) -> Result<Self> {
        let name = name.as_ref();
        self.opened_child(name, openat(self, name, AS_DIRECTORY, Mode::empty()))
    }

    /// Opened with `O_PATH`, so it needs no read permission on the directory.
    pub fn path_child(&self, name: impl AsRef<Path>) -> Result<Self> {
        let name = name.as_ref();
        self.opened_child(name, openat(self, name, AS_DIRECTORY | OFlag::O_PATH, Mode::empty()))
    }

    /// [`Self::path_child`] of several steps, none of which may be a link.
    pub fn path_below(&self, steps: impl AsRef<Path>) -> Result<Self> {
        let steps = steps.as_ref();
        let how =
            OpenHow::new().flags(AS_DIRECTORY | OFlag::O_PATH).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
        match openat2(self, steps, how) {
            // Before Linux 5.6, and for a link the same error as there.
            Err(Errno::ENOSYS | Errno::ELOOP) => {
                steps.iter().try_fold(self.path_child(".")?, |dir, step| dir.path_child(step))
            }
            opened => self.opened_child(steps, opened),
        }
    }

    /// False if the name is taken.
    pub fn make_dir(&self, name: impl AsRef<Path>, mode: u32) -> Result<bool> {
        match mkdirat(self, name.as_ref(), Mode::from_bits_truncate(mode)) {
            Err(Errno::EEXIST) => Ok(false),
            made => self.attempt("make", name.as_ref(), made).map(|()| true),
        }
    }

    pub fn child_or_make(&self, name: impl AsRef<Path>, mode: u32) -> Result<Self> {
        let name = name.as_ref();
        match openat(self, name, AS_DIRECTORY, Mode::empty()) {
            Err(Errno::ENOENT) => self.make_dir(name, mode).and_then(|_| self.child(name)),
            opened => self.opened_child(name, opened),
        }
    }

    pub fn stat(&self) -> Result<FileStat> {
        self.attempt("examine", Path::new(""), fstat(self))
    }

    pub fn stat_entry(&self, name: impl AsRef<Path>) -> Result<FileStat> {
        let stat = nix::sys::stat::fstatat(self, name.as_ref(), AtFlags::AT_SYMLINK_NOFOLLOW);
        self.attempt("examine", name.as_ref(), stat)
    }

    /// Whether `name` still stands for the file that `stat` is of.
    pub fn entry_is(&self, name: impl AsRef<Path>, stat: &FileStat) -> Result<bool> {
        Ok(self.stat_entry(name).if_exists()?.is_some_and(|named| super::is_same_file(&named, stat)))
    }

    pub fn has(&self, name: impl AsRef<Path>) -> Result<bool> {
        let found = unistd::faccessat(self, name.as_ref(), AccessFlags::F_OK, AtFlags::empty()).if_exists();
        Ok(self.attempt("look for", name.as_ref(), found)?.is_some())
    }

    pub fn entries(&self) -> Result<Vec<Entry>> {
        let listing = nix::dir::Dir::openat(self, ".", AS_DIRECTORY, Mode::empty());
        self.attempt("list", Path::new(""), listing.and_then(|mut listing| read_entries(&mut listing)))
    }

    /// The name `.` stands for the directory itself.
    pub fn set_owner(&self, name: impl AsRef<Path>, user: Uid, group: Gid) -> Result<()> {
        let changed =
            unistd::fchownat(self, name.as_ref(), Some(user), Some(group), AtFlags::AT_SYMLINK_NOFOLLOW);
        self.attempt("change the owner of", name.as_ref(), changed)
    }

    pub fn set_mode(&self, mode: u32) -> Result<()> {
        self.attempt("change the mode of", Path::new(""), fchmod(self, Mode::from_bits_truncate(mode)))
    }

    /// Opens a regular file only.
    pub fn open_file(&self, name: impl AsRef<Path>, flags: OFlag, mode: u32) -> Result<File> {
        let opened = super::open_regular_at(self, name.as_ref(), flags | OFlag::O_NOFOLLOW, mode);
        Ok(self.attempt("open", name.as_ref(), opened)?.0)
    }

    pub fn open_log(&self, name: &str) -> Result<File> {
        self.open_file(name, OFlag::O_WRONLY | OFlag::O_APPEND | OFlag::O_CREAT, 0o640)
    }

    /// Waits for `flock` on the directory, which is held until the result is dropped.
    pub fn lock(&self) -> Result<File> {
        let file = File::from(self.child(".")?.fd);
        self.attempt("lock", Path::new(""), file.lock()).map(|()| file)
    }

    /// Writes a file that must be new, and leaves none if that fails.
    pub fn create(&self, name: impl AsRef<Path>, mode: u32, mut content: impl Read) -> Result<File> {
        let name = name.as_ref();
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let mut file = File::from(self.attempt(
            "create",
            name,
            openat(self, name, flags, Mode::from_bits_truncate(mode)),
        )?);
        let copied = std::io::copy(&mut content, &mut file).map(|_| file);
        self.attempt("write", name, copied).inspect_err(|_| drop(self.remove_file(name)))
    }

    /// Readers see the old file or the whole new one.
    pub fn replace(&self, name: impl AsRef<Path>, mode: u32, content: impl Read) -> Result<()> {
        self.draft(&name, mode, content).and_then(|_| self.publish(name))
    }

    /// Writes `<name>.tmp`, in place of any stale one.
    pub fn draft(&self, name: impl AsRef<Path>, mode: u32, content: impl Read) -> Result<File> {
        let draft = name.as_ref().with_added_extension("tmp");
        self.remove_file(&draft).and_then(|()| self.create(draft, mode, content))
    }

    /// Renames `<name>.tmp` to `name`.
    pub fn publish(&self, name: impl AsRef<Path>) -> Result<()> {
        let name = name.as_ref();
        self.attempt(
            "replace",
            name,
            nix::fcntl::renameat(self, &name.with_added_extension("tmp"), self, name),
        )
    }

    /// Succeeds if there is none.
    pub fn remove_file(&self, name: impl AsRef<Path>) -> Result<()> {
        self.remove(name.as_ref(), UnlinkatFlags::NoRemoveDir)
    }

    /// Succeeds if there is none.
    pub fn remove_dir(&self, name: impl AsRef<Path>) -> Result<()> {
        self.remove(name.as_ref(), UnlinkatFlags::RemoveDir)
    }

    fn remove(&self, name: &Path, flags: UnlinkatFlags) -> Result<()> {
        self.attempt("remove", name, unistd::unlinkat(self, name, flags).if_exists()).map(drop)
    }

    pub fn enter(&self) -> Result<()> {
        self.attempt("enter", Path::new(""), unistd::fchdir(self))
    }
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
