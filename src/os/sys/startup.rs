//! Undoes what a caller can plant in a process before a setuid program starts in it.

use crate::model::error::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::stat::{Mode, umask};
use std::ffi::OsString;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

/// Defines the C `main` of the setuid program.
#[macro_export]
macro_rules! entry_point {
    ($main:path) => {
        // SAFETY: with `no_main`, nothing else defines this symbol.
        #[unsafe(no_mangle)]
        extern "C" fn main() -> std::ffi::c_int {
            $main()
        }
    };
}

/// What glibc takes from a setuid program, in any of its versions, besides `LD_*`.
const UNSAFE_VARIABLES: [&str; 14] = [
    "GCONV_PATH",
    "GETCONF_DIR",
    "GLIBC_TUNABLES",
    "HOSTALIASES",
    "LOCALDOMAIN",
    "LOCPATH",
    "MALLOC_CHECK_",
    "MALLOC_TRACE",
    "NIS_PATH",
    "NLSPATH",
    "RESOLV_HOST_CONF",
    "RES_OPTIONS",
    "TMPDIR",
    "TZDIR",
];

/// The least that we need, so that a low limit cannot stop us halfway.
const LIMITS: [(Resource, u64); 6] = [
    (Resource::RLIMIT_AS, RLIM_INFINITY),
    (Resource::RLIMIT_CPU, RLIM_INFINITY),
    (Resource::RLIMIT_DATA, RLIM_INFINITY),
    (Resource::RLIMIT_FSIZE, RLIM_INFINITY),
    // Before Linux 5.11, all of root's BPF objects count against this.
    (Resource::RLIMIT_MEMLOCK, RLIM_INFINITY),
    (Resource::RLIMIT_NOFILE, super::process::MOST_DESCRIPTORS as u64),
];

/// The caller's settings, which its jobs get and we do not.
pub struct Inherited {
    pub environment: Vec<(OsString, OsString)>,
    pub umask: Mode,
    limits: Vec<(Resource, u64, u64)>,
    /// The blocked and the ignored signals, once they have been reset.
    signals: Option<(SigSet, Vec<libc::c_int>)>,
}

impl Inherited {
    /// Keeps what [`reset_signals`] has found, for the job.
    pub(crate) fn reset_signals(&mut self) -> Result<()> {
        reset_signals().map(|before| self.signals = Some(before))
    }

    /// For a job. A NodeManager on Java 17 hands down SIGQUIT blocked, which is what lets the
    /// job's shell survive a request for a thread dump.
    pub(crate) fn restore_signals(&self) -> Result<()> {
        let Some((blocked, ignored)) = &self.signals else { return Ok(()) };
        let restored = ignored.iter().try_for_each(|&signal| set_ignored(signal, true).map(drop));
        restored.and_then(|()| blocked.thread_set_mask()).context(|| "cannot restore signals")
    }

    pub(crate) fn restore_limits(&self) -> Result<()> {
        for &(resource, soft, hard) in &self.limits {
            setrlimit(resource, soft, hard).context(|| format!("cannot restore {resource:?}"))?;
        }
        Ok(())
    }
}

/// Must be the program's first step, before it has a thread or a descriptor of its own.
pub(crate) fn clean_process() -> Result<Inherited> {
    reset_own_signals().context(|| "cannot reset signals")?;
    let limits = raise_limits().context(|| "cannot raise resource limits")?;
    open_standard_streams().context(|| "cannot open /dev/null")?;
    // SAFETY: no Rust value owns a descriptor yet.
    unsafe { super::process::close_from(3) }.context(|| "cannot close inherited descriptors")?;

    let is_unsafe = |name: &OsString| {
        name.as_bytes().starts_with(b"LD_") || UNSAFE_VARIABLES.iter().any(|known| name == known)
    };
    let environment = std::env::vars_os().filter(|(name, _)| !is_unsafe(name)).collect();
    // SAFETY: no other thread exists to read the environment.
    unsafe { libc::clearenv() };
    Ok(Inherited { environment, umask: umask(Mode::from_bits_truncate(0o022)), limits, signals: None })
}

/// What the caller blocks or ignores does us no harm, but must not reach a program that runs as root.
/// Returns the signals that were blocked, and those that were ignored.
pub(crate) fn reset_signals() -> Result<(SigSet, Vec<libc::c_int>)> {
    let mut ignored = Vec::new();
    let catchable = (1..32).filter(|signal| ![libc::SIGKILL, libc::SIGSTOP, libc::SIGPIPE].contains(signal));
    for signal in catchable.chain(libc::SIGRTMIN()..=libc::SIGRTMAX()) {
        if set_ignored(signal, false).context(|| "cannot reset signals")? {
            ignored.push(signal);
        }
    }
    let blocked = SigSet::empty().thread_swap_mask(SigmaskHow::SIG_SETMASK);
    Ok((blocked.context(|| "cannot unblock signals")?, ignored))
}

fn reset_own_signals() -> nix::Result<()> {
    // Timers survive exec, and would let the caller end us at a moment of its choice.
    for timer in [libc::ITIMER_REAL, libc::ITIMER_VIRTUAL, libc::ITIMER_PROF] {
        let zero = libc::timeval { tv_sec: 0, tv_usec: 0 };
        let off = libc::itimerval { it_interval: zero, it_value: zero };
        // SAFETY: the kernel only reads `off`, and the old value is not asked for.
        Errno::result(unsafe { libc::syscall(libc::SYS_setitimer, timer, &off, ptr::null::<u8>()) })?;
    }
    // With SIGCHLD ignored, no child can be waited for.
    set_ignored(libc::SIGCHLD, false)?;
    set_ignored(libc::SIGPIPE, true).map(drop)
}

/// Otherwise it gets its default action. Returns whether it was ignored before.
pub(super) fn set_ignored(signal: libc::c_int, is_ignored: bool) -> nix::Result<bool> {
    // SAFETY: neither action runs any code of ours.
    match unsafe { libc::signal(signal, if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL }) } {
        libc::SIG_ERR => Err(Errno::last()),
        before => Ok(before == libc::SIG_IGN),
    }
}

fn raise_limits() -> nix::Result<Vec<(Resource, u64, u64)>> {
    let mut changed = Vec::new();
    for (resource, wanted) in LIMITS {
        let (soft, hard) = getrlimit(resource)?;
        if soft < wanted {
            // Root in a container may lack the capability to raise a hard limit.
            setrlimit(resource, wanted, hard.max(wanted)).or_else(|_| setrlimit(resource, hard, hard))?;
            changed.push((resource, soft, hard));
        }
    }
    Ok(changed)
}

/// glibc fills a setuid program's closed streams too, but with descriptors that fail on use.
fn open_standard_streams() -> nix::Result<()> {
    for (stream, useless_mode) in [(0, libc::O_WRONLY), (1, libc::O_RDONLY), (2, libc::O_RDONLY)] {
        // SAFETY: F_GETFL takes no pointer.
        let flags = unsafe { libc::fcntl(stream, libc::F_GETFL) };
        if flags == -1 || flags & libc::O_ACCMODE == useless_mode {
            let null = open("/dev/null", OFlag::O_RDWR, Mode::empty())?;
            if null.as_raw_fd() == stream {
                let _ = null.into_raw_fd();
            } else {
                // SAFETY: no Rust value owns a standard stream.
                Errno::result(unsafe { libc::dup2(null.as_raw_fd(), stream) })?;
            }
        }
    }
    Ok(())
}
