//! Making and examining files. Ownership and mode are written `alice:hadoop 2750`.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use nix::mount::{MsFlags, mount};

use super::*;

#[track_caller]
pub fn read(path: impl AsRef<Path>) -> String {
    match fs::read(&path) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into(),
        Err(error) => panic!("cannot read {}: {error}", path.as_ref().display()),
    }
}

/// True of a dangling link too.
pub fn exists(path: impl AsRef<Path>) -> bool {
    path.as_ref().symlink_metadata().is_ok()
}

/// The names in a directory, sorted.
#[track_caller]
pub fn entries(path: impl AsRef<Path>) -> Vec<String> {
    let listing = fs::read_dir(&path).unwrap_or_else(|error| panic!("{}: {error}", path.as_ref().display()));
    let mut names: Vec<_> = listing.flatten().map(|entry| entry.file_name().display().to_string()).collect();
    names.sort();
    names
}

/// Missing parents get the same owner and mode.
pub fn make_dir(path: impl AsRef<Path>, ownership: &str) {
    let path = path.as_ref();
    if let Some(parent) = path.parent().filter(|parent| !parent.exists()) {
        make_dir(parent, ownership);
    }
    fs::create_dir_all(path).unwrap();
    set_ownership(path, ownership);
}

pub fn make_file(path: impl AsRef<Path>, ownership: &str, content: impl AsRef<[u8]>) {
    fs::write(&path, content).unwrap_or_else(|error| panic!("{}: {error}", path.as_ref().display()));
    set_ownership(path, ownership);
}

/// A root-owned shell script, written by another process so that running it cannot meet ETXTBSY.
pub fn make_program(path: &str, script: &str) {
    let writer = Running::start(as_user("root", "/bin/dd").arg(format!("of={path}")));
    writeln!(writer.child.stdin.as_ref().unwrap(), "#!/bin/sh\n{script}").unwrap();
    writer.finish().succeeds();
    set_ownership(path, "root:root 755");
}

pub fn make_link(path: impl AsRef<Path>, owner: &str, target: impl AsRef<Path>) {
    symlink(target, &path).unwrap();
    lchown(path, Some(user_ids(owner).0), None).unwrap();
}

pub fn set_ownership(path: impl AsRef<Path>, ownership: &str) {
    let (owner, mode) = ownership.split_once(' ').unwrap();
    let (user, group) = owner.split_once(':').unwrap();
    let gid = account("group", 0, group).unwrap()[2].parse().unwrap();
    lchown(&path, Some(user_ids(user).0), Some(gid)).unwrap();
    fs::set_permissions(path, Permissions::from_mode(u32::from_str_radix(mode, 8).unwrap())).unwrap();
}

/// Of the link itself, if it is one; `missing` if there is nothing.
pub fn ownership(path: impl AsRef<Path>) -> String {
    let Ok(status) = path.as_ref().symlink_metadata() else { return "missing".into() };
    let name = |database, id: String| account(database, 2, &id).map_or(id, |fields| fields[0].clone());
    let (user, group) = (name("passwd", status.uid().to_string()), name("group", status.gid().to_string()));
    format!("{user}:{group} {:o}", status.mode() & 0o7777)
}

#[track_caller]
pub fn assert_ownership(path: impl AsRef<Path>, expected: &str) {
    assert_eq!(ownership(&path), expected, "{}", path.as_ref().display());
}

/// The uid and primary gid.
pub fn user_ids(user: &str) -> (u32, u32) {
    let fields = account("passwd", 0, user).unwrap_or_else(|| panic!("no user {user}"));
    (fields[2].parse().unwrap(), fields[3].parse().unwrap())
}

// Not through NSS, whose state is shared with the threads of other nodes.
fn account(database: &str, column: usize, value: &str) -> Option<Vec<String>> {
    let text = read(format!("/etc/{database}"));
    let line = text.lines().find(|line| line.split(':').nth(column) == Some(value))?;
    Some(line.split(':').map(String::from).collect())
}

/// Everything at and below `path`, to be compared with a later state.
pub fn snapshot(path: impl AsRef<Path>) -> BTreeMap<PathBuf, String> {
    let path = path.as_ref();
    let Ok(status) = path.symlink_metadata() else { return BTreeMap::new() };
    let content = if status.is_file() { read(path) } else { String::new() };
    let state = format!("{}:{} {:o} {content:?}", status.uid(), status.gid(), status.mode());
    let mut states = BTreeMap::from([(path.to_owned(), state)]);
    if status.is_dir() {
        states.extend(fs::read_dir(path).unwrap().flat_map(|entry| snapshot(entry.unwrap().path())));
    }
    states
}

/// A tree that no call has any business changing.
pub struct Bystander {
    pub path: String,
    before: BTreeMap<PathBuf, String>,
}

impl Bystander {
    /// Holds `file` and `inner/file`.
    pub fn new(owner: &str) -> Self {
        let path = format!("{HOME}/bystander-{owner}");
        let group = if owner == "yarn" { "hadoop" } else { owner };
        for directory in [path.clone(), format!("{path}/inner")] {
            make_dir(&directory, &format!("{owner}:{group} 755"));
            make_file(format!("{directory}/file"), &format!("{owner}:{group} 640"), "precious");
        }
        Self::watch(&path)
    }

    pub fn watch(path: &str) -> Self {
        Self { path: path.into(), before: snapshot(path) }
    }

    #[track_caller]
    pub fn assert_untouched(&self) {
        assert_eq!(snapshot(&self.path), self.before);
    }
}

/// Seen by this node alone.
pub fn mount_tmpfs(path: &str, options: &str) {
    mount(Some("tmpfs"), path, Some("tmpfs"), MsFlags::empty(), Some(options)).unwrap();
}

/// Binds `source` at `target` with `flags` such as read-only or nosuid.
pub fn bind_mount(source: &str, target: &str, flags: MsFlags) {
    mount(Some(source), target, None::<&str>, MsFlags::MS_BIND, None::<&str>).unwrap();
    let flags = flags | MsFlags::MS_BIND | MsFlags::MS_REMOUNT;
    mount(None::<&str>, target, None::<&str>, flags, None::<&str>).unwrap();
}

/// Makes the machine's own files read-only to this node, for tests in which a flaw would destroy them.
pub fn protect_machine() {
    let flags = MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY;
    for point in mount_points() {
        if !["/run", "/etc/", "/proc", CGROUP_ROOT].iter().any(|own| point.starts_with(own)) {
            let result = mount(None::<&str>, &*point, None::<&str>, flags, None::<&str>);
            // The others may be hidden below a later mount.
            assert!(result.is_ok() || point != "/", "cannot make / read-only: {result:?}");
        }
    }
}

/// The mount points of this thread's node.
pub fn mount_points() -> Vec<String> {
    let table = read("/proc/thread-self/mountinfo");
    table.lines().map(|line| line.split(' ').nth(4).unwrap().into()).collect()
}
