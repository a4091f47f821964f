//! Running programs and judging how they ended.

use std::ffi::OsStr;
use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::*;

/// Turns a hang into a failure. Far more than anything takes, even when emulated.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);

pub struct Outcome {
    command: String,
    /// The exit status, or minus the signal that ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { command, code, stdout, stderr } = self;
        write!(out, "{command:.1500}\nexit {code}\n--- stdout\n{stdout:.3000}\n--- stderr\n{stderr:.3000}")
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == code, "expected exit {code} from {self}");
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// A failure of the program's own choosing, not a crash or a code that takes the node out of service.
    #[track_caller]
    pub fn fails(self) -> Self {
        assert!(self.code > 0 && ![22, 24, 101].contains(&self.code), "expected a refusal from {self}");
        self
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "expected {text:?} from {self}");
        self
    }

    #[track_caller]
    pub fn complains(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} on stderr from {self}");
        self
    }

    /// The lines of stdout, without the banner.
    pub fn lines(&self) -> Vec<&str> {
        self.stdout.lines().filter(|line| !line.starts_with("main : ")).collect()
    }
}

/// A program whose three streams are pipes, as the NM has them. Dropping it kills the program.
pub struct Running {
    command: String,
    pub child: Child,
    /// stdout and stderr: the pipe until its end, and what was read from it.
    streams: [(Option<OwnedFd>, Vec<u8>); 2],
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let words: Vec<_> = [command.get_program()].into_iter().chain(command.get_args()).collect();
        let text = format!("{words:?}");
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {text:.1500}: {error}"));
        let pipes = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
        Self { command: text, child, streams: pipes.map(|pipe| (pipe, Vec::new())) }
    }

    /// Waits for `text` on stdout.
    #[track_caller]
    pub fn until(mut self, text: &str) -> Self {
        while !String::from_utf8_lossy(&self.streams[0].1).contains(text) {
            if !self.read_more() {
                panic!("expected {text:?} from {}", self.finish());
            }
        }
        self
    }

    /// Closes the reading ends of stdout and stderr, as the NM's death does.
    pub fn hang_up(&mut self) {
        self.streams.iter_mut().for_each(|(pipe, _)| *pipe = None);
    }

    /// Closes stdin, which releases a script that waits in `read`, and waits for the end.
    pub fn finish(mut self) -> Outcome {
        drop(self.child.stdin.take());
        while self.read_more() {}
        let status = self.child.wait().unwrap();
        let [stdout, stderr] = self.streams.each_ref().map(|(_, text)| String::from_utf8_lossy(text).into());
        let code = status.code().unwrap_or_else(|| -status.signal().unwrap());
        Outcome { command: self.command.clone(), code, stdout, stderr }
    }

    /// False once both streams have ended.
    fn read_more(&mut self) -> bool {
        let pipes = self.streams.iter().filter_map(|(pipe, _)| pipe.as_ref());
        let mut polled: Vec<_> = pipes.map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
        if polled.is_empty() {
            return false;
        }
        match poll(&mut polled, PollTimeout::try_from(PATIENCE).unwrap()) {
            Err(Errno::EINTR) => return true,
            ready => assert!(ready.unwrap() > 0, "{:.1500} hangs", self.command),
        }
        let ready: Vec<_> = polled.iter().map(|pipe| pipe.any() == Some(true)).collect();
        let open = self.streams.iter_mut().filter(|(pipe, _)| pipe.is_some());
        for ((pipe, text), _) in open.zip(ready).filter(|(_, ready)| *ready) {
            let mut buffer = [0; 16384];
            match nix::unistd::read(pipe.as_ref().unwrap(), &mut buffer).unwrap() {
                0 => *pipe = None,
                count => text.extend(&buffer[..count]),
            }
        }
        true
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn run(command: &mut Command) -> Outcome {
    Running::start(command).finish()
}

/// Runs `script` as root; it must succeed.
#[track_caller]
pub fn shell(script: &str) -> Outcome {
    run(as_user("root", "/bin/sh").env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").args(["-ec", script]))
        .succeeds()
}

/// With the user's primary group alone, and an empty environment.
pub fn as_user(user: &str, program: impl AsRef<OsStr>) -> Command {
    let (uid, gid) = user_ids(user);
    let mut command = Command::new(program);
    command.uid(uid).gid(gid).env_clear().current_dir("/");
    command
}

/// Splits at spaces; `''` stands for an empty word.
pub fn words(line: &str) -> Vec<String> {
    line.split(' ').filter(|word| !word.is_empty()).map(|word| word.replace("''", "")).collect()
}

#[track_caller]
pub fn wait_for(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < PATIENCE / 4, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// For heavy work, which can need more than `wait_for` allows when it is emulated on a busy machine.
#[track_caller]
pub fn wait_long_for(what: &str, mut done: impl FnMut() -> bool) {
    let is_done = (0..2400).any(|_| {
        thread::sleep(Duration::from_millis(100));
        done()
    });
    assert!(is_done, "gave up waiting for {what}");
}

/// A field of `/proc/PID/status`, with single spaces, unless the process is gone.
pub fn process_status(pid: u32, field: &str) -> Option<String> {
    status_field(&fs::read_to_string(format!("/proc/{pid}/status")).ok()?, field)
}

/// As `process_status`, from the text of that file.
pub fn status_field(status: &str, field: &str) -> Option<String> {
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    Some(value.split_whitespace().collect::<Vec<_>>().join(" "))
}

pub fn is_alive(pid: u32) -> bool {
    process_status(pid, "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

/// Its working directory, and what its descriptors stand for.
pub fn open_files(pid: u32) -> Vec<String> {
    let links =
        entries(format!("/proc/{pid}/fd")).into_iter().map(|fd| format!("fd/{fd}")).chain(["cwd".into()]);
    links
        .filter_map(|link| Some(fs::read_link(format!("/proc/{pid}/{link}")).ok()?.display().to_string()))
        .collect()
}

/// The living processes that were started on this thread's node.
pub fn node_processes() -> Vec<u32> {
    let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/mnt")).ok();
    let own = namespace("thread-self");
    let members = entries("/proc").into_iter().filter(|name| namespace(name) == own);
    members.filter_map(|name| name.parse().ok()).filter(|pid| *pid != std::process::id()).collect()
}

/// `status` is a process's `/proc/self/status`; `id` is its user's uid and primary gid.
#[track_caller]
pub fn assert_unprivileged(status: &str, id: u32) {
    for field in ["Uid", "Gid"] {
        assert_eq!(status_field(status, field), Some(format!("{id} {id} {id} {id}")), "{field}");
    }
    for field in ["CapInh", "CapPrm", "CapEff", "CapAmb"] {
        assert_eq!(status_field(status, field), Some("0".repeat(16)), "{field}");
    }
    let groups = words(&status_field(status, "Groups").unwrap());
    assert!(!groups.contains(&"0".into()) && !groups.contains(&NM_GID.to_string()), "in groups {groups:?}");
}
