//! Stops the executor before each system call, to fail it, kill it, or change the world under it.
//!
//! Built on seccomp notification. strace counts calls per process, so it cannot single out a call of a
//! forked child: the parent's call of the same number is hit first.

use std::fs;
use std::os::fd::AsFd;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, gettid};

use super::*;

pub struct Call {
    /// How many calls the executor's processes made before this one.
    pub index: usize,
    pub thread: u32,
    pub number: libc::c_long,
    pub first_argument: u64,
}

impl Call {
    /// The text that the first argument points to, or nothing.
    #[cfg(feature = "images")]
    pub fn path(&self) -> String {
        use std::os::unix::fs::FileExt;
        let mut text = [0; 256];
        let memory = fs::File::open(format!("/proc/{}/mem", self.thread));
        let _ = memory.and_then(|memory| memory.read_at(&mut text, self.first_argument));
        std::ffi::CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into()
    }

    /// The path of the descriptor that is the first argument, or nothing.
    pub fn descriptor(&self) -> String {
        let link = format!("/proc/{}/fd/{}", self.thread, self.first_argument as i32);
        fs::read_link(link).unwrap_or_default().display().to_string()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    Proceed,
    Fail(Errno),
    Kill,
}

/// Runs `command` until nothing that it started is left. Other programs, such as the job, are let be.
/// `judge` must not panic.
pub fn intercept(command: &mut Command, mut judge: impl FnMut(&Call) -> Verdict) -> Outcome {
    let (sender, receiver) = mpsc::sync_channel(1);
    thread::scope(|scope| {
        let runner = scope.spawn(|| {
            sender.send((gettid().as_raw() as u32, kernel::report_system_calls())).unwrap();
            run(command)
        });
        let (runner_id, listener) = receiver.recv().unwrap();
        let (mut count, started) = (0, Instant::now());
        loop {
            let mut polled = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
            let _ = poll(&mut polled, 100u8);
            let events = polled[0].revents().unwrap();
            if events.contains(PollFlags::POLLIN) {
                kernel::answer_system_call(&listener, |thread, number, [first_argument, second, ..]| {
                    // Fails only if the descriptor is closed.
                    let is_open_test = number == libc::SYS_fcntl
                        && [libc::F_GETFD, libc::F_GETFL].contains(&(second as i32));
                    // The runner holds the allocator's locks while it forks, so it is let by unexamined.
                    if thread == runner_id || is_open_test || !is_executor(thread) {
                        return None;
                    }
                    count += 1;
                    match judge(&Call { index: count - 1, thread, number, first_argument }) {
                        Verdict::Proceed => None,
                        Verdict::Fail(errno) => Some(errno),
                        Verdict::Kill => kill(Pid::from_raw(thread as i32), Signal::SIGKILL).err(),
                    }
                });
            }
            // A thread still makes system calls after its closure has returned, and cannot be joined
            // unless they are answered.
            let has_runner_gone = || !exists(format!("/proc/self/task/{runner_id}"));
            let is_idle = !events.contains(PollFlags::POLLIN);
            if is_idle
                && (events.contains(PollFlags::POLLHUP) || has_runner_gone() && node_processes().is_empty())
            {
                return runner.join().unwrap();
            }
            assert!(started.elapsed() < 2 * PATIENCE || !has_runner_gone(), "the call's processes never end");
        }
    })
}

/// Calls `trial` with rising call numbers for `at_call`, until it returns that the executor ended sooner.
pub fn sweep(step: usize, mut trial: impl FnMut(usize) -> bool) {
    let trials = (0..).step_by(sweep_step(step)).take_while(|index| trial(*index)).count();
    assert!(trials > 0, "the executor made no system call");
}

/// Runs `command`, with `act` deciding its call number `index`. Also tells whether it made that many.
pub fn at_call(command: &mut Command, index: usize, mut act: impl FnMut() -> Verdict) -> (Outcome, bool) {
    let mut reached = None;
    // A guest is slow, so it counts from the end of the start-up, which every command shares.
    let mut first = guest().is_none().then_some(0);
    let outcome = intercept(command, |call| {
        first = first.or((call.number == libc::SYS_capset).then_some(call.index));
        if first.is_none_or(|first| call.index != first + index) {
            return Verdict::Proceed;
        }
        let verdict = act();
        reached = Some((call.number, verdict));
        verdict
    });
    if let Some((number, verdict)) = reached {
        // Shown only if the test fails.
        println!("call {index}, system call {number}: {verdict:?}, exit {}", outcome.code);
    }
    (outcome, reached.is_some())
}

/// `trial` gets a number of its own, and a way to run the executor with the next fault.
pub fn with_each_fault(
    node: &Node,
    step: usize,
    mut trial: impl FnMut(usize, &mut dyn FnMut(&[String]) -> Outcome),
) {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    // The executor may take some errors to mean that there is nothing to do.
    let errors = by_length(&[Errno::EIO][..], &[Errno::EIO, Errno::EPERM, Errno::ENOMEM]);
    for verdict in errors.iter().map(|errno| Verdict::Fail(*errno)).chain([Verdict::Kill]) {
        sweep(step, |index| {
            let mut reached = false;
            trial(COUNT.fetch_add(1, Ordering::Relaxed), &mut |args| {
                let outcome;
                (outcome, reached) = at_call(node.executor().args(args), index, || verdict);
                outcome
            });
            reached
        });
    }
}

fn is_executor(thread: u32) -> bool {
    fs::read_link(format!("/proc/{thread}/exe")).is_ok_and(|program| program.as_os_str() == EXECUTOR)
}
