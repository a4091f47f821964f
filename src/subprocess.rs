//! Child processes: our own code under another identity, and programs that run as root.

use crate::error::{Context, Error, Exit, Result};
use crate::files::walk;
use crate::report;
use crate::sys::process;
use nix::errno::Errno;
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{self, Pid};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};

/// A forked child, with a line on which it reports why it failed. An exec closes the line.
pub struct Child {
    pub pid: Pid,
    line: UnixStream,
}

/// The child's end of the line.
pub struct Parent(UnixStream);

/// Starts an announcement, a permission or a failure's text.
const MARK: &str = "\0";

impl Child {
    /// Forks by means of `fork`. The child runs `work` and ends.
    pub fn start(
        fork: impl FnOnce() -> nix::Result<Option<Pid>>,
        work: impl FnOnce(&Parent) -> Result<()>,
    ) -> Result<Self> {
        let (line, childs_end) = UnixStream::pair().context(|| "cannot make a socket pair")?;
        if let Some(pid) = fork().context(|| "cannot fork")? {
            return Ok(Self { pid, line });
        }
        drop(line);
        let parent = Parent(childs_end);
        let Err(error) = work(&parent) else { process::exit(0) };
        let _ = (&parent.0).write_all((MARK.to_owned() + &report::one_line(&error)).as_bytes());
        process::exit(error.exit.0)
    }

    /// Waits until the child has called [`Parent::announce`], or has failed.
    pub fn await_announcement(&self) -> Result<()> {
        match (&self.line).read_exact(&mut [0]) {
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            result => result.context(|| "cannot hear from the child process"),
        }
    }

    /// Ends the child's [`Parent::await_permission`]. A child that is gone shows in [`Self::wait`].
    pub fn permit(&self) -> Result<()> {
        let sent = (&self.line).write_all(MARK.as_bytes()).unless(Errno::EPIPE);
        sent.map(drop).context(|| "cannot reach the child process")
    }

    /// Leaves the status for [`Self::wait`].
    pub fn has_ended(&self) -> Result<bool> {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        // nix answers EINVAL for a child that a real-time signal ended.
        let status = waitid(Id::Pid(self.pid), flags).unless(Errno::EINVAL);
        Ok(status.context(|| "cannot watch the child process")? != Some(WaitStatus::StillAlive))
    }

    /// The child's status, or the failure that it reported. A child that still awaits permission gives up.
    pub fn wait(self) -> Result<u8> {
        let _ = self.line.shutdown(std::net::Shutdown::Write);
        let status = process::wait(self.pid).context(|| "cannot wait for the child process")?;
        let mut said = Vec::new();
        if status != 0 {
            // Fails at the end of the text if the child left our permission unread.
            let _ = (&self.line).read_to_end(&mut said);
        }
        match String::from_utf8_lossy(&said).trim_start_matches(MARK) {
            "" => Ok(status),
            message => Err(Error::new(message.to_owned()).exit(Exit(status))),
        }
    }
}

impl Parent {
    pub fn announce(&self) -> Result<()> {
        (&self.0).write_all(MARK.as_bytes()).context(|| "cannot reach the parent process")
    }

    pub fn await_permission(&self) -> Result<()> {
        (&self.0).read_exact(&mut [0]).context(|| "the parent process gave up")
    }
}

/// Runs `work` in a child, whose changes of identity or namespace stay there.
pub fn in_child(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let status = Child::start(process::fork, |_| work())?.wait()?;
    ensure!(status == 0, "a child process ended with status {status}");
    Ok(())
}

/// Runs `work` in a child that outlives us and does not hold the caller's pipes open.
pub fn in_background(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let detach_and_work = |_: &Parent| {
        unistd::setsid()?;
        let null = File::options().read(true).write(true).open("/dev/null")?;
        unistd::dup2_stdin(&null).and(unistd::dup2_stdout(&null)).and(unistd::dup2_stderr(&null))?;
        work()
    };
    Child::start(process::fork, detach_and_work).map(drop)
}

/// A program that only root can have put there, with nothing of the caller's in its surroundings.
pub fn root_command(program: &Path) -> Result<Command> {
    walk::root_controlled(program).context(|| format!("cannot run {} as root", program.display()))?;
    let mut command = Command::new(program);
    command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").current_dir("/").stdin(Stdio::null());
    Ok(command)
}

pub fn spawn(command: &mut Command) -> Result<std::process::Child> {
    command.spawn().context(|| format!("cannot start {}", command.get_program().display()))
}

/// Returns only if the program cannot be started.
#[cfg(feature = "images")]
pub fn become_program(command: &mut Command) -> Result<()> {
    let cause = std::os::unix::process::CommandExt::exec(command);
    Err(cause).context(|| format!("cannot start {}", command.get_program().display()))
}

/// From now on, what this process mounts is seen by it and its children alone, and ends with them.
pub fn keep_mounts_private() -> Result<()> {
    use nix::mount::{MsFlags, mount};
    nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNS)
        // As a slave it still sees the host's unmounts, and so keeps no file system busy.
        .and_then(|()| {
            mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_SLAVE, None::<&str>)
        })
        .context(|| "cannot make a mount namespace")
}
