//! Namespaces for a plain container.
//!
//! ```text
//! the waiting process
//! └─ leader      stays in the host's PID namespace; its pid is in the pid file
//!    ├─ init     pid 1, in a process group of its own; makes the mounts, and adopts the job's orphans
//!    └─ the job  pid 2, in the leader's process group
//! ```
//!
//! The job cannot be pid 1, which ignores a TERM that it does not handle and takes all others with it when
//! it ends. And the NodeManager measures only what descends from the pid in the file, so init has to.

mod disks;
mod mounts;

use crate::cgroup::CgroupSet;
use crate::config::Isolation;
use crate::model::error::{Context, Exit, Result};
use crate::model::job::{Credentials, Job};
use crate::os::files::is_same_file;
use crate::os::identity::{self, Caller};
use crate::os::subprocess::{self, Child, Parent};
use crate::os::sys::process;
use crate::os::{namespaces, processes};
use caps::Capability::CAP_SYS_ADMIN;
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill, killpg};
use nix::sys::stat::{fstat, stat};
use nix::unistd::{Pid, chdir, getpgid, setpgid};
use std::fs::File;
use std::io::{PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::time::Duration;

const INIT_NAME: &std::ffi::CStr = c"container-init";
/// The first process, and the group that it has if it has left the leader's, as `timeout` does.
const FIRST_PROCESS: Pid = Pid::from_raw(2);
const MAX_WAITS_FOR_INIT: usize = 100;
const INIT_PAUSE: Duration = Duration::from_millis(50);

/// Call in the container's first process, as root. It becomes the leader and never returns, unless it fails.
/// The call returns in the job, as the user, while init is still making the mounts.
pub(super) fn enter(job: &Job, user: &Credentials, config: &Isolation, caller: &Caller) -> Result<Mounting> {
    let disks = disks::to_hide(&job.placement, caller.uid)?;
    namespaces::keep_mounts_private()?;
    unshare(CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC)
        .context(|| "cannot make PID and IPC namespaces")?;
    // The directory that we inherited may be one of those that init covers.
    chdir("/").context(|| "cannot enter /")?;
    prctl::set_no_new_privs().context(|| "cannot set no_new_privs")?;

    // The NodeManager signals the whole group, and the job's answer to that is what counts.
    let callers_mask =
        SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK).context(|| "cannot block signals")?;
    let arrange =
        || identity::raise(CAP_SYS_ADMIN).and_then(|()| mounts::arrange(job, &disks, user.uid, config));
    let init =
        Child::start_apart(|leader| caller.act_as(user, arrange).and_then(|()| run_init(leader, user)))?;
    identity::become_user(user)?;

    let (jobs_end, mut leaders_end) = std::io::pipe().context(|| "cannot make a pipe")?;
    let Some(first_process) = process::fork().context(|| "cannot fork").transpose() else {
        return Ok(Mounting { leader: jobs_end, callers_mask });
    };
    if init.is_ready()
        && let Ok(first_process) = first_process
        && leaders_end.write_all(&[0]).is_ok()
    {
        lead(first_process, init)
    }
    drop(leaders_end);
    // Init cannot end before every process of its namespace has been waited for.
    let reaped = first_process.and_then(|pid| Ok(process::wait(pid)?));
    let status = init.wait()?;
    reaped.and(Err(error!("its init ended with status {status}")))
}

/// The job must not use the file system before it has waited for this.
#[must_use]
pub(super) struct Mounting {
    leader: PipeReader,
    callers_mask: SigSet,
}

impl Mounting {
    /// Ends the process if the mounts fail. The leader reports why.
    pub fn wait(mut self) -> Result<()> {
        self.leader.read_exact(&mut [0]).unwrap_or_else(|_| process::exit(Exit::FAILURE.0));
        self.callers_mask.thread_set_mask().context(|| "cannot restore signals")
    }
}

fn lead(first_process: Pid, init: Child) -> ! {
    let _ = subprocess::leave_callers_streams();
    process::finish_with_only(init.as_fd(), |socket| {
        let signals = SigSet::from_iter(Signal::iterator());
        while subprocess::has_ended(first_process).is_ok_and(|has_ended| !has_ended) {
            // Without isolation it could not have left the group that the NodeManager signals.
            if let Ok(signal) = signals.wait()
                && signal != Signal::SIGCHLD
                && getpgid(Some(first_process)) == Ok(first_process)
            {
                let _ = killpg(first_process, signal);
            }
        }
        // Init takes the end of this socket without a byte for the NodeManager's KILL.
        let _ = nix::unistd::write(socket, &[0]);
        process::exit(process::wait(first_process).unwrap_or(u8::MAX))
    })
}

fn run_init(mut leader: &Parent, user: &Credentials) -> Result<()> {
    // Out of reach of the NodeManager's KILL, which would end the leftovers before their grace period.
    setpgid(Pid::from_raw(0), Pid::from_raw(0)).context(|| "cannot start a process group")?;
    chdir("/").context(|| "cannot enter /")?;
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    let queues = mount(Some("mqueue"), "/dev/mqueue", Some("mqueue"), flags, None::<&str>);
    queues.if_exists().unless(Errno::ENODEV).context(|| "cannot mount /dev/mqueue")?;
    // The last mount, by which a shell can tell that all are made.
    mount(Some("proc"), "/proc", Some("proc"), flags, None::<&str>).context(|| "cannot mount /proc")?;
    identity::become_user(user)?;
    prctl::set_name(INIT_NAME)?;
    process::reap_children_automatically()?;
    leader.announce()?;

    // Ending after the leader, it is the one to wait while the mounts are taken down.
    if !matches!(leader.read_to_end(&mut Vec::new()), Ok(1)) {
        let _ = killpg(FIRST_PROCESS, Signal::SIGKILL);
    }
    // To pid 1, -1 means every other process of the namespace.
    let has_company = || kill(Pid::from_raw(-1), None) != Err(Errno::ESRCH);
    while has_company() {
        // Blocks while it has children. A shell, or a first process that is dying, is not one.
        let _ = nix::sys::wait::wait();
        if has_company() {
            std::thread::sleep(INIT_PAUSE);
        }
    }
    Ok(())
}

/// A job can take this name too, and gains no more by that than by staying in its process group.
pub(super) fn is_init(pid: Pid) -> bool {
    processes::name(pid).as_bytes() == INIT_NAME.to_bytes()
}

/// An init that is alone is just ending. Waiting for that spares the container a sweeper.
pub(super) fn await_lone_init(cgroups: &CgroupSet) -> Result<()> {
    for _ in 0..MAX_WAITS_FOR_INIT {
        match Vec::from_iter(cgroups.processes()?)[..] {
            [pid] if is_init(pid) => std::thread::sleep(Duration::from_micros(500)),
            _ => break,
        }
    }
    Ok(())
}

/// The namespaces of a running container, for its shell.
pub(super) struct Namespaces([File; 3]);

impl Namespaces {
    /// `started` is the leader's start time, which tells it from a later process with its pid.
    pub fn of(leader: Pid, started: u64) -> Result<Self> {
        let open =
            |name| File::open(format!("/proc/{leader}/ns/{name}")).context(|| "the container has ended");
        let files = [open("pid_for_children")?, open("mnt")?, open("ipc")?];
        ensure!(processes::start_time(leader) == Some(started), "the container has ended");
        let of_init = stat(&*format!("/proc/{leader}/root/proc/1/ns/pid"));
        ensure!(
            of_init.is_ok_and(|of_init| fstat(&files[0]).is_ok_and(|own| is_same_file(&of_init, &own))),
            "the container is starting or has ended"
        );
        Ok(Self(files))
    }

    /// Children that `start` forks are born in the container's PID namespace.
    pub fn for_children<T>(&self, start: impl FnOnce() -> Result<T>) -> Result<T> {
        let own = File::open("/proc/self/ns/pid").context(|| "cannot open our PID namespace")?;
        setns(&self.0[0], CloneFlags::CLONE_NEWPID)
            .context(|| "cannot enter the container's PID namespace")?;
        let started = start();
        setns(own, CloneFlags::CLONE_NEWPID).context(|| "cannot return to our PID namespace").and(started)
    }

    /// Call in such a child.
    pub fn join(&self) -> Result<()> {
        let joined = self.0[1..].iter().try_for_each(|namespace| setns(namespace, CloneFlags::empty()));
        joined.and_then(|()| prctl::set_no_new_privs()).context(|| "cannot enter the container's namespaces")
    }
}
