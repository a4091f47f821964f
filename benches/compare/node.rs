//! A node with both executors installed, whose programs and disks are on a real file system.

use crate::sandbox::{CgroupVersion, EXECUTOR, NM_GID, NM_UID, Sandbox};
use nix::unistd::{setgroups, setresgid, setresuid};
use std::cell::Cell;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

pub const ORIGINAL: &str = "/run/sandbox/disks/bin/original";
pub const OURS: &str = "/run/sandbox/disks/bin/container-executor";
pub const DISKS: &str = "/run/sandbox/disks";
pub const ALICE: u32 = 59001;

pub struct Node {
    pub sandbox: Sandbox,
    scratch: String,
    count: Cell<u32>,
}

pub struct Ids {
    pub application: String,
    pub container: String,
}

impl Node {
    pub fn new(original: &Path, version: CgroupVersion, config: &str) -> Self {
        let original = fs::read(original).expect("the C executor");
        let sandbox = Sandbox::new(Path::new(env!("CARGO_BIN_EXE_container-executor")), version).unwrap();
        sandbox.configure(config).unwrap();

        let scratch = format!("/var/tmp/container-executor-bench-{}", std::process::id());
        fs::create_dir(&scratch).unwrap();
        fs::create_dir(DISKS).unwrap();
        nix::mount::mount(Some(&*scratch), DISKS, None::<&str>, nix::mount::MsFlags::MS_BIND, None::<&str>)
            .unwrap();
        directory(&format!("{DISKS}/bin"), 0);
        std::os::unix::fs::symlink("../etc", format!("{DISKS}/etc")).unwrap();
        write(ORIGINAL, original, 0, 0o6050);
        write(OURS, fs::read(EXECUTOR).unwrap(), 0, 0o6050);
        directory(&format!("{DISKS}/private"), NM_UID);
        Self { sandbox, scratch, count: Cell::new(0) }
    }

    /// A new container of a new application.
    pub fn ids(&self) -> Ids {
        let number = self.count.replace(self.count.get() + 1);
        Ids {
            application: format!("application_1700000000000_{number:04}"),
            container: format!("container_e07_1700000000000_{number:04}_01_000002"),
        }
    }

    /// The local and the log directories, each joined with `%`.
    pub fn disks(&self, count: usize) -> [String; 2] {
        ["local", "logs"].map(|kind| {
            let dirs = (0..count).map(|number| directory(&format!("{DISKS}/{kind}{number}"), NM_UID));
            let dirs: Vec<_> = dirs.collect();
            for dir in dirs.iter().filter(|_| kind == "local") {
                directory(&format!("{dir}/usercache"), NM_UID);
            }
            dirs.join("%")
        })
    }

    /// A file of the NodeManager's.
    pub fn private(&self, name: &str, content: &str) -> String {
        let path = format!("{DISKS}/private/{name}");
        write(&path, content, NM_UID, 0o600);
        path
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.scratch).unwrap();
    }
}

pub fn directory(path: &str, owner: u32) -> String {
    if !Path::new(path).exists() {
        fs::create_dir_all(path).unwrap();
        chown(path, Some(owner), Some(NM_GID)).unwrap();
    }
    path.to_owned()
}

pub fn write(path: &str, content: impl AsRef<[u8]>, owner: u32, mode: u32) {
    fs::write(path, content).unwrap();
    chown(path, Some(owner), Some(NM_GID)).unwrap();
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// Takes the ids itself. Asking `Command` for them would add a full fork to every measurement.
pub fn as_user<T>(uid: u32, action: impl FnOnce() -> T) -> T {
    let become_ = |uid: u32, gid: u32| {
        setresuid(0.into(), 0.into(), 0.into()).unwrap();
        setgroups(&[gid.into()]).unwrap();
        setresgid(gid.into(), gid.into(), 0.into()).unwrap();
        setresuid(uid.into(), uid.into(), 0.into()).unwrap();
    };
    become_(uid, NM_GID);
    let result = action();
    become_(0, 0);
    result
}

/// `line` has the arguments with spaces between them; two spaces stand for an empty one.
pub fn command(program: &str, line: &str) -> Command {
    let mut command = Command::new(program);
    command.args(line.split(' ')).env_clear();
    command
}

/// Milliseconds from start to end, with the output read from pipes as the NodeManager does.
pub fn time_ending(status: i32, uid: u32, mut command: Command) -> f64 {
    let (output, elapsed) = as_user(uid, || {
        let start = Instant::now();
        (command.output().unwrap(), start.elapsed())
    });
    let said = [output.stdout, output.stderr].concat();
    assert_eq!(
        output.status.code(),
        Some(status),
        "{:?}: {}",
        command.get_program(),
        String::from_utf8_lossy(&said)
    );
    elapsed.as_secs_f64() * 1e3
}

pub fn time_as(uid: u32, command: Command) -> f64 {
    time_ending(0, uid, command)
}

pub fn time(program: &str, line: &str) -> f64 {
    time_as(NM_UID, command(program, line))
}
