//! A sandbox with a NodeManager's disks, and ways to call the executor in it.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use super::*;

pub const LOCAL_DIRS: [&str; 2] = ["/run/sandbox/local0", "/run/sandbox/local1"];
/// Has a file for each container that an executor looks after.
pub const STATE_DIR: &str = "/run/container-executor";
pub const LOG_DIRS: [&str; 2] = ["/run/sandbox/log0", "/run/sandbox/log1"];

/// Belongs to the thread that made it, and to the threads which that one starts.
pub struct Node {
    sandbox: Sandbox,
    pub version: CgroupVersion,
}

impl Deref for Node {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Node {
    /// On the machine's own cgroup version.
    pub fn new() -> Self {
        Self::on(CgroupVersion::of_host().unwrap())
    }

    /// For tests that change the machine for good. `wanted` is `v1`, `v2`, or `v` for either.
    pub fn in_guest(wanted: &str) -> Self {
        assert!(guest().is_some_and(|found| found.starts_with(wanted)), "needs tests/guest/run {wanted}");
        Self::new()
    }

    pub fn on(version: CgroupVersion) -> Self {
        static PREPARE_GUEST: Once = Once::new();
        PREPARE_GUEST.call_once(prepare_guest);
        let sandbox = Sandbox::new(&binary("container-executor"), version).unwrap();
        if switched_on("CE_OLD_KERNEL") {
            kernel::hide_new_system_calls();
        }
        LOCAL_DIRS.into_iter().for_each(make_local_dir);
        for disk in LOG_DIRS {
            make_dir(disk, "yarn:hadoop 755");
        }
        Self { sandbox, version }
    }

    /// Replaces the config. The NM group comes before `settings`, and `[cgroups]` after.
    pub fn configure(&self, settings: &str) {
        self.sandbox.configure(settings).unwrap();
    }

    /// Calls the executor as the NM.
    pub fn call(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Outcome {
        run(self.executor().args(args))
    }

    /// As `call`, with the arguments separated by spaces and `''` for an empty one.
    pub fn run(&self, line: &str) -> Outcome {
        self.call(words(line))
    }

    /// The executor as the NM would call it from a shell, after `prelude`, such as `umask 077; exec`.
    pub fn executor_after(&self, prelude: &str) -> Command {
        let mut command = as_user("yarn", "/bin/sh");
        command.args(["-c", &format!(r#"{prelude} {EXECUTOR} "$@""#), "sh"]);
        command
    }

    /// Makes a container's cgroup for the device modules, as the NM does.
    pub fn device_cgroup(&self, container: &str) -> PathBuf {
        self.make_cgroup("devices", container).unwrap()
    }

    /// The cgroups in every hierarchy.
    pub fn cgroups(&self) -> Vec<PathBuf> {
        let mut hierarchies = ["devices", "cpu", "memory", "pids"].map(|name| self.hierarchy(name)).to_vec();
        hierarchies.dedup();
        let entries = hierarchies.iter().flat_map(fs::read_dir).flatten();
        entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
    }

    /// Appends `lines` to the node's `passwd` or `group`.
    pub fn add_accounts(&self, database: &str, lines: &str) {
        let mut file = OpenOptions::new().append(true).open(format!("{HOME}/etc/{database}")).unwrap();
        writeln!(file, "{lines}").unwrap();
    }
}

/// The program under test: `container-executor` or `ce-admin`.
pub fn binary(name: &str) -> PathBuf {
    match std::env::var_os("CE_BIN_DIR") {
        Some(directory) => Path::new(&directory).join(name),
        None => Path::new(env!("CARGO_BIN_EXE_container-executor")).with_file_name(name),
    }
}

/// `v1` or `v2` under `tests/guest/run`.
pub fn guest() -> Option<String> {
    std::env::var("CE_GUEST").ok()
}

fn prepare_guest() {
    let Some(version) = guest() else { return };
    // Opening a device that has no driver runs modprobe twice, which takes a second when emulated.
    let filter =
        "#!/run/guest/busybox sh\ncase $* in *-major-*) exit 1 ;; esac\nexec /sbin/modprobe \"$@\"\n";
    make_file("/run/modprobe", "root:root 755", filter);
    fs::write("/proc/sys/kernel/modprobe", "/run/modprobe").unwrap();
    // As an init system would have done.
    if version == "v2" {
        for controller in read("/sys/fs/cgroup/cgroup.controllers").split_whitespace() {
            fs::write("/sys/fs/cgroup/cgroup.subtree_control", format!("+{controller}")).unwrap();
        }
    }
}

/// Lays out a local directory as the NM does when it starts.
pub fn make_local_dir(disk: &str) {
    make_dir(disk, "yarn:hadoop 755");
    make_dir(format!("{disk}/usercache"), "yarn:hadoop 755");
    make_dir(format!("{disk}/nmPrivate"), "yarn:hadoop 700");
}
