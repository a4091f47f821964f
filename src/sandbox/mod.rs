//! A throwaway node, for the demo, the tests and the benchmark.
//!
//! The calling thread, with the threads and processes that it starts, gets its own `/run`, accounts and
//! `/sys/fs/cgroup`. What looks like the root cgroup there is a new cgroup, so nothing done inside can
//! reach the machine's own. Needs root.

mod cards;

pub use cards::*;

use std::fmt::Display;
use std::fs::{self, File, Permissions};
use std::io::{self, Error};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{process, thread};

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::{Mode, SFlag, makedev, mknod};
use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, statfs};
use nix::unistd::{Pid, fchdir};

/// The Hadoop home, on a tmpfs that allows setuid programs and device nodes.
pub const HOME: &str = "/run/sandbox";
pub const EXECUTOR: &str = "/run/sandbox/bin/container-executor";
pub const CONFIG: &str = "/run/sandbox/etc/hadoop/container-executor.cfg";
pub const CGROUP_ROOT: &str = "/sys/fs/cgroup";
pub const HIERARCHY: &str = "hadoop-yarn";
/// The NodeManager's user, `yarn`, and group, `hadoop`.
pub const NM_UID: u32 = 59000;
pub const NM_GID: u32 = 59000;

/// Kept in `HOME/etc` and bound over their namesakes in `/etc`.
const ACCOUNT_FILES: [(&str, &str); 3] = [
    (
        "passwd",
        "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\nyarn:x:59000:59000::/:/bin/sh\n\
         alice:x:59001:59001::/:/bin/sh\nbob:x:59002:59002::/:/bin/sh\n",
    ),
    ("group", "root:x:0:\nnogroup:x:65534:\nhadoop:x:59000:\nalice:x:59001:\nbob:x:59002:\n"),
    ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n"),
];
const V1_CONTROLLERS: [&str; 8] =
    ["blkio", "cpu", "cpuacct", "cpuset", "devices", "freezer", "memory", "pids"];
/// Where the machine's cgroups are mounted while the sandbox is being built.
const STAGE: &str = "/run/sandbox/stage";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CgroupVersion {
    V1,
    V2,
}

impl CgroupVersion {
    /// The version that controls devices on this machine.
    pub fn of_host() -> io::Result<Self> {
        let on_v1 = own_cgroups()?.iter().any(|(names, _)| names.split(',').any(|name| name == "devices"));
        Ok(if on_v1 { Self::V1 } else { Self::V2 })
    }
}

/// Dropping it ends the processes in its cgroups, removes those, and returns the thread to where it was.
pub struct Sandbox {
    version: CgroupVersion,
    /// The name of the cgroup that poses as the root, in each of `parents`.
    name: String,
    parents: Vec<File>,
    outer_mounts: File,
    outer_directory: File,
}

impl Sandbox {
    /// Installs `executor` with the least config that works, and delegates the hierarchy to the NM user.
    pub fn new(executor: &Path, version: CgroupVersion) -> io::Result<Self> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        // Opened first, since it may be below /run.
        let executor = open(executor)?;
        let mut sandbox = Self {
            version,
            name: format!("ce-sandbox-{}-{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed)),
            parents: Vec::new(),
            outer_mounts: open("/proc/thread-self/ns/mnt")?,
            outer_directory: open(".")?,
        };
        unshare_mounts()?;
        mount_new("tmpfs", "/run", "mode=755")?;
        for directory in ["", "bin", "dev", "etc", "etc/hadoop", "stage"] {
            make_directory(Path::new(HOME).join(directory))?;
        }
        for (name, text) in ACCOUNT_FILES {
            let file = format!("{HOME}/etc/{name}");
            write(&file, text)?;
            set_mode(&file, 0o644)?;
            bind(&file, format!("/etc/{name}"))?;
        }
        install(executor)?;
        sandbox.configure("")?;

        mount_new("tmpfs", STAGE, "mode=700")?;
        match version {
            CgroupVersion::V1 => sandbox.mount_v1()?,
            CgroupVersion::V2 => sandbox.mount_v2()?,
        }
        umount2(STAGE, MntFlags::MNT_DETACH).context(format_args!("unmount {STAGE}"))?;
        fs::remove_dir(STAGE).context(format_args!("remove {STAGE}"))?;
        Ok(sandbox)
    }

    /// Replaces the config: the NM group, then `settings` (top-level keys first), then `[cgroups]`.
    pub fn configure(&self, settings: &str) -> io::Result<()> {
        let text = format!(
            "yarn.nodemanager.linux-container-executor.group=hadoop\n{settings}\n\
             [cgroups]\nroot={CGROUP_ROOT}\nyarn-hierarchy={HIERARCHY}\n"
        );
        write(CONFIG, &text)?;
        set_mode(CONFIG, 0o400)
    }

    /// The executor as the NM calls it: unprivileged, with an empty environment.
    pub fn executor(&self) -> Command {
        let mut command = Command::new(EXECUTOR);
        command.uid(NM_UID).gid(NM_GID).env_clear().current_dir("/");
        command
    }

    /// The directory that holds the containers' cgroups for `controller`.
    pub fn hierarchy(&self, controller: &str) -> PathBuf {
        match self.version {
            CgroupVersion::V1 => [CGROUP_ROOT, controller, HIERARCHY].iter().collect(),
            CgroupVersion::V2 => [CGROUP_ROOT, HIERARCHY].iter().collect(),
        }
    }

    /// Makes a container's cgroup, unless it exists, and gives it to the NM as if that had made it.
    pub fn make_cgroup(&self, controller: &str, container: &str) -> io::Result<PathBuf> {
        let cgroup = self.hierarchy(controller).join(container);
        if !cgroup.exists() {
            make_directory(&cgroup)?;
        }
        delegate(&cgroup)?;
        Ok(cgroup)
    }

    pub fn can_open(&self, cgroup: &Path, major: u32, minor: u32) -> io::Result<bool> {
        can_open(cgroup, &Path::new(HOME).join("dev"), major, minor)
    }

    fn mount_v1(&mut self) -> io::Result<()> {
        if CgroupVersion::of_host()? != CgroupVersion::V1 {
            return Err(Error::other("this machine has no cgroup v1 devices controller"));
        }
        uncover_cgroup_root();
        mount_new("tmpfs", CGROUP_ROOT, "mode=755")?;
        for (controllers, own) in own_cgroups()? {
            if !controllers.split(',').any(|name| V1_CONTROLLERS.contains(&name)) {
                continue;
            }
            let whole = Path::new(STAGE).join(&controllers);
            let root = Path::new(CGROUP_ROOT).join(&controllers);
            make_directory(&whole)?;
            make_directory(&root)?;
            mount_new("cgroup", &whole, &controllers)?;
            let parent = whole.join(own);
            bind(self.make_root_in(&parent)?, &root)?;
            for name in controllers.split(',').filter(|name| *name != controllers) {
                symlink(&controllers, Path::new(CGROUP_ROOT).join(name))
                    .context(format_args!("link {name}"))?;
            }
            let hierarchy = root.join(HIERARCHY);
            make_directory(&hierarchy)?;
            // A new cpuset is empty, and admits no process.
            for file in ["cpuset.cpus", "cpuset.mems"] {
                if let Ok(value) = fs::read_to_string(parent.join(file)) {
                    write(root.join(file), &value)?;
                    write(hierarchy.join(file), &value)?;
                }
            }
            delegate(&hierarchy)?;
        }
        Ok(())
    }

    fn mount_v2(&mut self) -> io::Result<()> {
        let whole = Path::new(STAGE).join("unified");
        make_directory(&whole)?;
        let mounted = [CGROUP_ROOT, "/sys/fs/cgroup/unified"]
            .into_iter()
            .find(|path| statfs(*path).is_ok_and(|found| found.filesystem_type() == CGROUP2_SUPER_MAGIC));
        let mut parent = whole.clone();
        if let Some(mounted) = mounted {
            bind(mounted, &whole)?;
            parent.extend(own_cgroups()?.into_iter().find(|(names, _)| names.is_empty()).map(|(_, own)| own));
        } else {
            // From the initial cgroup namespace, a mount would reset the options of every other one.
            let mount_own_cgroup = || {
                unshare(CloneFlags::CLONE_NEWCGROUP).context("make a cgroup namespace")?;
                mount_new("cgroup2", &whole, "")
            };
            thread::scope(|scope| scope.spawn(mount_own_cgroup).join())
                .map_err(|_| Error::other("cannot mount cgroup2"))??;
        }
        // A cgroup that holds processes, as a login session does, cannot hand controllers down.
        // Its parent already does.
        if parent != whole && !read(parent.join("cgroup.controllers"))?.trim().is_empty() {
            parent.pop();
        }
        let root = self.make_root_in(&parent)?;
        uncover_cgroup_root();
        bind(root, CGROUP_ROOT)?;

        let hierarchy = self.hierarchy("");
        make_directory(&hierarchy)?;
        for cgroup in [Path::new(CGROUP_ROOT), &hierarchy] {
            for controller in read(cgroup.join("cgroup.controllers"))?.split_whitespace() {
                write(cgroup.join("cgroup.subtree_control"), &format!("+{controller}"))?;
            }
        }
        delegate(&hierarchy)
    }

    fn make_root_in(&mut self, parent: &Path) -> io::Result<PathBuf> {
        let (root, parent) = (parent.join(&self.name), open(parent)?);
        make_directory(&root)?;
        self.parents.push(parent);
        Ok(root)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // A thread that shares its working directory may not change its mount namespace.
        let _ = unshare(CloneFlags::CLONE_FS)
            .and_then(|()| setns(&self.outer_mounts, CloneFlags::CLONE_NEWNS))
            .and_then(|()| fchdir(&self.outer_directory));
        for parent in &self.parents {
            let root = PathBuf::from(format!("/proc/self/fd/{}/{}", parent.as_raw_fd(), self.name));
            // Killed processes take a moment to leave.
            let removed = (0..500).any(|attempt| {
                thread::sleep(Duration::from_millis(attempt.min(20)));
                remove_cgroup(&root).is_ok()
            });
            if !removed {
                eprintln!("cannot remove the cgroup {}", self.name);
            }
        }
    }
}

/// Whether the kernel lets a process in `cgroup` open a character device, whose node is made in `nodes`.
/// The device needs no driver: the cgroup is asked first.
pub fn can_open(cgroup: &Path, nodes: &Path, major: u32, minor: u32) -> io::Result<bool> {
    let node = nodes.join(format!("c-{major}:{minor}"));
    if !node.exists() {
        mknod(&node, SFlag::S_IFCHR, Mode::S_IRUSR, makedev(major.into(), minor.into()))
            .context(format_args!("make {}", node.display()))?;
    }
    let output = Command::new("/bin/sh")
        .args(["-c", r#"echo $$ >"$1/cgroup.procs" || exit; true <"$2"; echo tried"#, "sh"])
        .args([cgroup, &node])
        .env_clear()
        .output()
        .context("run /bin/sh")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    if output.stdout.is_empty() {
        return Err(Error::other(format!("cannot join {}: {}", cgroup.display(), complaint.trim())));
    }
    Ok(!complaint.contains("Operation not permitted"))
}

fn remove_cgroup(cgroup: &Path) -> io::Result<()> {
    let members = fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default();
    // Processes of another pid namespace are listed as 0.
    for pid in members.lines().filter_map(|line| line.parse().ok()).filter(|pid| *pid > 0) {
        let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
    }
    for entry in fs::read_dir(cgroup)?.flatten() {
        if entry.file_type()?.is_dir() {
            let _ = remove_cgroup(&entry.path());
        }
    }
    fs::remove_dir(cgroup)
}

/// The controllers of each hierarchy (none for v2), and this thread's cgroup relative to its root.
fn own_cgroups() -> io::Result<Vec<(String, PathBuf)>> {
    let parse = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        Some((controllers.to_owned(), path.into()))
    };
    Ok(read("/proc/thread-self/cgroup")?.lines().filter_map(parse).collect())
}

/// Takes the machine's cgroup mounts out of this namespace.
fn uncover_cgroup_root() {
    while umount2(CGROUP_ROOT, MntFlags::MNT_DETACH).is_ok() {}
}

fn install(executor: File) -> io::Result<()> {
    // Another process writes the copy. If this one did, a child forked by another thread could still
    // hold it open when it is first run, which fails with ETXTBSY.
    let copied = Command::new("/bin/dd")
        .args([&format!("of={EXECUTOR}"), "bs=1M", "status=none"])
        .stdin(executor)
        .status()
        .context("run /bin/dd")?;
    if !copied.success() {
        return Err(Error::other(format!("cannot write {EXECUTOR}")));
    }
    chown(EXECUTOR, Some(0), Some(NM_GID)).context(format_args!("change the group of {EXECUTOR}"))?;
    set_mode(EXECUTOR, 0o6050)
}

fn delegate(cgroup: &Path) -> io::Result<()> {
    let give = |path: &Path| chown(path, Some(NM_UID), Some(NM_GID));
    give(cgroup)
        .and_then(|()| fs::read_dir(cgroup)?.try_for_each(|entry| give(&entry?.path())))
        .context(format_args!("delegate {}", cgroup.display()))
}

/// Gives the calling thread mounts of its own.
pub fn unshare_mounts() -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS).context("make a mount namespace (this needs root)")?;
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)
        .context("make the mounts private")
}

pub fn mount_new(kind: &str, target: impl AsRef<Path>, options: &str) -> io::Result<()> {
    let target = target.as_ref();
    mount(Some(kind), target, Some(kind), MsFlags::empty(), Some(options))
        .context(format_args!("mount {kind} on {}", target.display()))
}

fn bind(source: impl AsRef<Path>, target: impl AsRef<Path>) -> io::Result<()> {
    let (source, target) = (source.as_ref(), target.as_ref());
    mount(Some(source), target, None::<&str>, MsFlags::MS_BIND, None::<&str>).context(format_args!(
        "bind {} to {}",
        source.display(),
        target.display()
    ))
}

fn make_directory(path: impl AsRef<Path>) -> io::Result<()> {
    fs::create_dir(&path).context(format_args!("make {}", path.as_ref().display()))?;
    set_mode(path, 0o755)
}

fn set_mode(path: impl AsRef<Path>, mode: u32) -> io::Result<()> {
    fs::set_permissions(&path, Permissions::from_mode(mode))
        .context(format_args!("set the mode of {}", path.as_ref().display()))
}

fn open(path: impl AsRef<Path>) -> io::Result<File> {
    File::open(&path).context(format_args!("open {}", path.as_ref().display()))
}

fn read(path: impl AsRef<Path>) -> io::Result<String> {
    fs::read_to_string(&path).context(format_args!("read {}", path.as_ref().display()))
}

fn write(path: impl AsRef<Path>, text: &str) -> io::Result<()> {
    fs::write(&path, text).context(format_args!("write {}", path.as_ref().display()))
}

trait Context<T> {
    fn context(self, action: impl Display) -> io::Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context(self, action: impl Display) -> io::Result<T> {
        self.map_err(Into::into)
            .map_err(|cause| Error::new(cause.kind(), format!("cannot {action}: {cause}")))
    }
}
