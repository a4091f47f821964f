//! Resolves a path one step at a time, so that every directory and link on the way can be judged.

use super::{Dir, is_writable_by_others, kind};
use crate::model::error::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::{self, OFlag, OpenHow, ResolveFlag};
use nix::sys::stat::{FileStat, Mode, SFlag, fstat};
use nix::unistd::User;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Component, Path, PathBuf};

const MAX_LINKS: usize = 40;

/// A file of any kind, held without being opened.
pub struct Node {
    pub fd: OwnedFd,
    /// Has no link or `..` in it.
    pub path: PathBuf,
    pub stat: FileStat,
}

impl Node {
    fn at(dir: impl AsFd, name: &Path, path: PathBuf) -> Result<Self> {
        let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let held = fcntl::openat(dir, name, flags, Mode::empty()).and_then(|fd| Ok((fstat(&fd)?, fd)));
        let (stat, fd) = held.context(|| format!("cannot open {}", path.display()))?;
        Ok(Self { fd, path, stat })
    }

    pub fn is(&self, wanted: SFlag) -> bool {
        kind(&self.stat) == wanted
    }

    /// The descriptor is `O_PATH`, so it serves only to reach entries. [`Dir::child`] of `.` gives a full one.
    pub fn into_dir(self) -> Dir {
        Dir::new(self.fd, self.path)
    }
}

/// Calls `judge` with every node on the way and the directory that holds it, before going through it.
pub fn resolve(path: &Path, mut judge: impl FnMut(&Node, &Node) -> Result<()>) -> Result<Node> {
    ensure!(path.is_absolute(), "{path:?} is not an absolute path");
    let root = || Node::at(fcntl::AT_FDCWD, Path::new("/"), "/".into());
    let mut current = root()?;
    judge(&current, &current)?;

    let mut remaining = path.to_owned();
    'path: for _ in 0..=MAX_LINKS {
        let mut steps = remaining.components();
        while let Some(step) = steps.next() {
            let next_path = match step {
                Component::Normal(name) => current.path.join(name),
                Component::ParentDir => current.path.parent().unwrap_or(&current.path).to_owned(),
                _ => continue,
            };
            let next = Node::at(&current.fd, step.as_ref(), next_path)?;
            judge(&next, &current)?;
            if next.is(SFlag::S_IFLNK) {
                let target = fcntl::readlinkat(&next.fd, "").context(|| next.path.display())?;
                remaining = Path::new(&target).join(steps.as_path());
                if remaining.is_absolute() {
                    current = root()?;
                }
                continue 'path;
            }
            current = next;
        }
        return Ok(current);
    }
    Err(Errno::ELOOP).context(|| path.display())
}

/// Follows links, but not those in /proc that lead into another process's mount namespace. In one
/// of its own making, the caller could have any file appear in a directory that passes our checks.
pub fn open_in_our_namespace(path: &Path, flags: OFlag) -> Result<OwnedFd> {
    let (path, flags) = (std::path::absolute(path)?, flags | OFlag::O_CLOEXEC);
    let how = OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_NO_MAGICLINKS);
    match fcntl::openat2(fcntl::AT_FDCWD, &path, how) {
        // Before Linux 5.6. The walk reads such a link as the text of a path.
        Err(Errno::ENOSYS) => {
            let node = resolve(&path, |_, _| Ok(()))?;
            if flags.contains(OFlag::O_PATH) {
                Ok(node.fd)
            } else {
                Ok(fcntl::openat(&node.fd, ".", flags, Mode::empty())?)
            }
        }
        result => Ok(result?),
    }
}

/// Follows only links that lie in a trusted owner's directory and have a trusted owner.
pub fn trusting_links_of(path: &Path, trusts: impl Fn(u32) -> bool) -> Result<Dir> {
    // Most paths have no link, which one call can show. Any failure recurs in the walk, which can explain it.
    let how =
        OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    if path.is_absolute()
        && let Ok(fd) = fcntl::openat2(fcntl::AT_FDCWD, path, how)
    {
        return Ok(Dir::new(fd, path.to_owned()));
    }
    let node = resolve(path, |node, holder| {
        let owner = [node, holder].into_iter().map(|node| node.stat.st_uid).find(|&owner| !trusts(owner));
        match owner {
            Some(owner) if node.is(SFlag::S_IFLNK) => {
                bail!("{} is a symbolic link under the control of uid {owner}", node.path.display())
            }
            _ => Ok(()),
        }
    });
    node.map(Node::into_dir)
}

/// How someone other than root could change a file, each with the command that stops it.
pub fn non_root_access(path: &Path, stat: &FileStat) -> Vec<(String, String)> {
    let (shown, quoted) = (path.display(), || crate::model::text::shell_word(path));
    let is_link = kind(stat) == SFlag::S_IFLNK;
    let mut found = Vec::new();
    // A link cannot be changed, only replaced through its directory.
    if stat.st_uid != 0 && !is_link {
        let problem = format!("{shown} is owned by uid {}, and must be owned by root", stat.st_uid);
        found.push((problem, format!("chown root {}", quoted())));
    }
    if is_writable_by_others(stat) && !is_link && kind(stat) != SFlag::S_IFCHR && kind(stat) != SFlag::S_IFBLK
    {
        let mode = stat.st_mode & 0o7777;
        let problem = format!("{shown} has mode {mode:04o}, and must not be writable by group or others");
        found.push((problem, format!("chmod go-w {}", quoted())));
    }
    // Those commands would lock users out of /tmp, or out of a home.
    let is_home =
        || User::from_uid(stat.st_uid.into()).is_ok_and(|user| user.is_some_and(|user| user.dir == path));
    if !found.is_empty()
        && (stat.st_mode & libc::S_ISVTX != 0 && kind(stat) == SFlag::S_IFDIR
            || stat.st_uid != 0 && is_home())
    {
        let remedy =
            format!("leave {shown} as it is, and use a place that only root can change, such as /opt");
        found.iter_mut().for_each(|(_, command)| command.clone_from(&remedy));
    }
    found
}

pub fn root_controlled(path: &Path) -> Result<Node> {
    resolve(path, |node, _| match non_root_access(&node.path, &node.stat).first() {
        Some((problem, _)) => bail!("{problem}"),
        None => Ok(()),
    })
}
