//! Starting and ending processes.

use nix::errno::Errno;
use nix::sys::signal::Signal;
use nix::unistd::{self, ForkResult, Pid};
use std::ffi::{CString, OsStr, OsString};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Scope};

/// How many calls of [`with_threads`] are under way.
static THREAD_SCOPES: AtomicUsize = AtomicUsize::new(0);

/// No call has more open at once.
pub(super) const MOST_DESCRIPTORS: i32 = 4096;

/// `struct clone_args` as of Linux 5.7.
#[repr(C)]
#[derive(Default)]
struct CloneArguments {
    flags: u64,
    pidfd_and_tids: [u64; 3],
    exit_signal: u64,
    stack_tls_and_set_tid: [u64; 5],
    cgroup: u64,
}

/// The executor's only way to start threads, which `tests/layers.rs` checks. They have ended on return.
pub(crate) fn with_threads<'env, T>(work: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T) -> T {
    THREAD_SCOPES.fetch_add(1, Ordering::SeqCst);
    let result = thread::scope(work);
    THREAD_SCOPES.fetch_sub(1, Ordering::SeqCst);
    result
}

/// A forked child would wait for ever on a lock that another thread held.
fn assert_one_thread() {
    assert_eq!(THREAD_SCOPES.load(Ordering::SeqCst), 0, "other threads are running");
}

/// Returns the child's id in the parent, and `None` in the child.
pub(crate) fn fork() -> nix::Result<Option<Pid>> {
    assert_one_thread();
    // SAFETY: there is no other thread.
    Ok(match unsafe { unistd::fork() }? {
        ForkResult::Parent { child } => Some(child),
        ForkResult::Child => None,
    })
}

/// Like [`fork`], with the child born in a v2 cgroup. Moving it there would wait for an RCU grace period.
pub(crate) fn fork_into(cgroup: BorrowedFd) -> nix::Result<Option<Pid>> {
    const CLONE_INTO_CGROUP: u64 = 1 << 33;
    let arguments = CloneArguments {
        flags: CLONE_INTO_CGROUP,
        exit_signal: libc::SIGCHLD as u64,
        cgroup: cgroup.as_raw_fd() as u64,
        ..Default::default()
    };
    assert_one_thread();
    // SAFETY: there is no other thread. Nothing is shared, and the child starts no thread before it execs,
    // so the thread id that libc did not refresh goes unused.
    let pid = Errno::result(unsafe { libc::syscall(libc::SYS_clone3, &arguments, size_of_val(&arguments)) })?;
    Ok((pid != 0).then(|| Pid::from_raw(pid as i32)))
}

/// The child's exit code, or 128 plus the signal that ended it. nix fails on real-time signals.
pub(crate) fn wait(child: Pid) -> nix::Result<u8> {
    let mut status = 0;
    loop {
        // SAFETY: `status` is a valid place for the result.
        match Errno::result(unsafe { libc::waitpid(child.as_raw(), &mut status, 0) }) {
            Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno),
            Ok(_) if libc::WIFSIGNALED(status) => return Ok(128 + libc::WTERMSIG(status) as u8),
            Ok(_) => return Ok(libc::WEXITSTATUS(status) as u8),
        }
    }
}

pub(crate) fn reap_children_automatically() -> nix::Result<()> {
    super::startup::set_ignored(libc::SIGCHLD, true).map(drop)
}

/// Takes any signal number, which nix does not.
pub(crate) fn signal_group(group: Pid, signal: i32) -> nix::Result<()> {
    // SAFETY: killpg takes no pointer.
    Errno::result(unsafe { libc::killpg(group.as_raw(), signal) }).map(drop)
}

/// Goes on meaning one process after its pid is reused. Before Linux 5.3 it is only the pid.
pub(crate) struct Handle {
    pub pid: Pid,
    fd: nix::Result<OwnedFd>,
}

impl Handle {
    pub fn of(pid: Pid) -> Self {
        // SAFETY: pidfd_open takes no pointer, and its result is a new descriptor.
        let fd = unsafe { super::new_descriptor(libc::syscall(libc::SYS_pidfd_open, pid.as_raw(), 0)) };
        Self { pid, fd }
    }

    pub fn send(&self, signal: Signal) -> nix::Result<()> {
        match &self.fd {
            Ok(fd) => {
                let (fd, no_details) = (fd.as_raw_fd(), std::ptr::null::<u8>());
                // SAFETY: the only pointer may be null.
                let sent =
                    unsafe { libc::syscall(libc::SYS_pidfd_send_signal, fd, signal as i32, no_details, 0) };
                Errno::result(sent).map(drop)
            }
            Err(Errno::ESRCH) => Ok(()),
            Err(_) => nix::sys::signal::kill(self.pid, signal),
        }
    }
}

/// Unlike std's, leaves SIGPIPE ignored, as jobs have always had it. A script without `#!` runs under `sh`.
pub(crate) fn exec(argv: &[OsString], environment: &[(OsString, OsString)]) -> nix::Result<!> {
    let c_string = |text: &OsStr| CString::new(text.as_bytes()).map_err(|_| Errno::EINVAL);
    assert_one_thread();
    for (name, value) in environment {
        let (name, value) = (c_string(name)?, c_string(value)?);
        // SAFETY: both are C strings, and there is no other thread. A name that libc refuses is left out.
        unsafe { libc::setenv(name.as_ptr(), value.as_ptr(), 0) };
    }
    let argv = argv.iter().map(|word| c_string(word)).collect::<nix::Result<Vec<_>>>()?;
    let Err(errno) = unistd::execvp(argv.first().ok_or(Errno::EINVAL)?, &argv);
    Err(errno)
}

/// Ends the process without running what its parent registered for exit.
pub(crate) fn exit(status: u8) -> ! {
    // SAFETY: _exit has no preconditions.
    unsafe { libc::_exit(status.into()) }
}

/// Hands freed heap back to the kernel, before a long wait.
pub(crate) fn release_free_memory() {
    // SAFETY: malloc_trim touches only memory that is free.
    unsafe { libc::malloc_trim(0) };
}

/// Gives this process the highest ordinary priority, if it has the capability for that.
pub(crate) fn raise_priority() {
    // SAFETY: setpriority takes no pointer.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, -20) };
}

/// Closes every descriptor above the standard streams but `kept`, runs `work` on that, and exits.
/// `work` must not use any other descriptor that was open before.
pub(crate) fn finish_with_only(kept: BorrowedFd, work: impl FnOnce(OwnedFd)) -> ! {
    const FIRST: i32 = 3;
    assert_one_thread();
    // SAFETY: the values that own the closed descriptors are never dropped, since this does not return.
    // The copy is a new descriptor, which nothing else owns.
    let copy = unsafe {
        let is_placed =
            kept.as_raw_fd() == FIRST || libc::dup3(kept.as_raw_fd(), FIRST, libc::O_CLOEXEC) == FIRST;
        if !is_placed {
            exit(1);
        }
        // The leader of an isolated container is not in the /proc that it sees.
        if close_from(FIRST + 1).is_err() {
            (FIRST + 1..MOST_DESCRIPTORS).for_each(|fd| _ = libc::close(fd));
        }
        OwnedFd::from_raw_fd(FIRST)
    };
    work(copy);
    exit(0)
}

/// # Safety
/// No value that owns one of these descriptors may be used or dropped afterwards.
pub(super) unsafe fn close_from(first: i32) -> std::io::Result<()> {
    // SAFETY: the caller answers for the descriptors' owners.
    if unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, 0) } == 0 {
        return Ok(());
    }
    // Linux before 5.9.
    let entries = std::fs::read_dir("/proc/self/fd")?.map(|entry| Ok(entry?.file_name()));
    let names = entries.collect::<std::io::Result<Vec<_>>>()?;
    for fd in names.iter().filter_map(|name| name.to_str()?.parse().ok()).filter(|&fd| fd >= first) {
        // SAFETY: as above; the listing's own descriptor is closed already.
        unsafe { libc::close(fd) };
    }
    Ok(())
}

/// Whether this process keeps its effective capabilities when it changes its effective user.
pub(crate) fn has_no_setuid_fixup() -> nix::Result<bool> {
    // SAFETY: this request takes no pointer.
    let bits = Errno::result(unsafe { libc::prctl(libc::PR_GET_SECUREBITS, 0, 0, 0, 0) })?;
    Ok(bits & libc::SECBIT_NO_SETUID_FIXUP != 0)
}
