//! Child processes: our own code under another identity, and programs that run as root.

use crate::model::error::{Context, Exit, Result};
use crate::model::text::one_line;
use crate::os::files::walk;
use crate::os::sys::process;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sched::{sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::sys::socket::MsgFlags;
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{self, Pid};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};

/// A forked child, with a socket on which it reports why it failed. An exec closes the socket.
pub struct Child {
    pub pid: Pid,
    socket: UnixStream,
}

/// The child's end of the socket.
pub struct Parent(UnixStream);

/// Starts an announcement, a permission or a failure's text.
const MARK: &str = "\0";

impl Child {
    /// Forks by means of `fork`. The child runs `work` and ends.
    pub fn start(
        fork: impl FnOnce() -> nix::Result<Option<Pid>>,
        work: impl FnOnce(&Parent) -> Result<()>,
    ) -> Result<Self> {
        let (socket, childs_end) = UnixStream::pair().context(|| "cannot make a socket pair")?;
        if let Some(pid) = fork().context(|| "cannot fork")? {
            return Ok(Self { pid, socket });
        }
        drop(socket);
        let parent = Parent(childs_end);
        parent.finish(work(&parent))
    }

    /// For work that may hang. The child has none of our descriptors, and so holds none of our locks or streams.
    pub fn start_apart(work: impl FnOnce(&Parent) -> Result<()>) -> Result<Self> {
        Self::start(process::fork, |parent| {
            leave_callers_streams()?;
            process::finish_with_only(parent.as_fd(), |socket| {
                let parent = Parent(socket.into());
                parent.finish(work(&parent))
            })
        })
    }

    /// Waits until the child has called [`Parent::announce`] or reported a failure. False if it died first.
    pub fn await_announcement(&self) -> Result<bool> {
        match (&self.socket).read_exact(&mut [0]) {
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
            result => result.map(|()| true).context(|| "cannot hear from the child process"),
        }
    }

    /// Waits for the announcement of a child that cannot fail after it. If that is false, [`Self::wait`] says why.
    pub fn is_ready(&self) -> bool {
        // A failure's text comes in one piece with its mark.
        let said = nix::sys::socket::recv(self.socket.as_raw_fd(), &mut [0; 2], MsgFlags::MSG_PEEK);
        said == Ok(1) && matches!(self.await_announcement(), Ok(true))
    }

    /// Ends the child's [`Parent::await_permission`]. A child that is gone shows in [`Self::wait`].
    pub fn permit(&self) -> Result<()> {
        let sent = (&self.socket).write_all(MARK.as_bytes()).unless(Errno::EPIPE);
        sent.map(drop).context(|| "cannot reach the child process")
    }

    pub fn has_ended(&self) -> Result<bool> {
        has_ended(self.pid)
    }

    /// The child's status, or the failure that it reported. A child that still awaits permission gives up.
    pub fn wait(self) -> Result<u8> {
        let _ = self.socket.shutdown(std::net::Shutdown::Write);
        let status = process::wait(self.pid).context(|| "cannot wait for the child process")?;
        let mut said = Vec::new();
        if status != 0 {
            // Fails at the end of the text if the child left our permission unread.
            let _ = (&self.socket).read_to_end(&mut said);
        }
        match String::from_utf8_lossy(&said).trim_start_matches(MARK) {
            "" => Ok(status),
            message => Err(error!("{message}").exit(Exit(status))),
        }
    }
}

impl Parent {
    fn finish(&self, result: Result<()>) -> ! {
        let Err(error) = result else { process::exit(0) };
        let _ = (&self.0).write_all((MARK.to_owned() + &one_line(&error)).as_bytes());
        process::exit(error.exit.0)
    }

    pub fn announce(&self) -> Result<()> {
        (&self.0).write_all(MARK.as_bytes()).context(|| "cannot reach the parent process")
    }

    pub fn await_permission(&self) -> Result<()> {
        (&self.0).read_exact(&mut [0]).context(|| "the parent process gave up")
    }
}

impl Read for &Parent {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&self.0).read(buffer)
    }
}

impl AsFd for Child {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl AsFd for Parent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Leaves the child's status to be waited for.
pub fn has_ended(child: Pid) -> Result<bool> {
    let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    // nix answers EINVAL for a child that a real-time signal ended.
    let status = waitid(Id::Pid(child), flags).unless(Errno::EINVAL);
    Ok(status.context(|| "cannot watch the child process")? != Some(WaitStatus::StillAlive))
}

/// Runs `work` in a child, whose changes of identity or namespace stay there.
pub fn in_child(work: impl FnOnce() -> Result<()>) -> Result<()> {
    require_success(Child::start(process::fork, |_| work())?)
}

/// Runs `theirs` in a child while this process runs `ours`. The child's failure comes first.
pub fn beside_child<T>(theirs: impl FnOnce() -> Result<()>, ours: impl FnOnce() -> Result<T>) -> Result<T> {
    let child = Child::start(process::fork, |_| theirs())?;
    // The kernel often leaves a new child waiting on its parent's core. This fails if there is no other.
    let _ = sched_getaffinity(child.pid).and_then(|mut cores| {
        cores.unset(sched_getcpu()?)?;
        sched_setaffinity(child.pid, &cores)
    });
    let result = ours();
    require_success(child).and(result)
}

/// Like [`in_child`], for work on a disk or a driver that may hang. After `milliseconds` the child is left to
/// itself. Its answer must fit a socket's buffer.
pub fn ask_child<T: Serialize + DeserializeOwned>(
    milliseconds: u16,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let child = Child::start_apart(|parent| Ok((&parent.0).write_all(&serde_json::to_vec(&work()?)?)?))?;
    // Without an event to wait for, this ends only when the child's end is closed.
    let closed = poll(&mut [PollFd::new(child.as_fd(), PollFlags::empty())], milliseconds);
    ensure!(
        closed.context(|| "cannot wait for the child process")? > 0,
        "no answer within {milliseconds} ms"
    );
    let socket = child.socket.try_clone()?;
    require_success(child)?;
    Ok(serde_json::from_str(&io::read_to_string(socket)?)?)
}

/// Runs `work` in a process that outlives us, and that has no descriptor of ours but `kept`.
pub fn in_background(kept: &File, work: impl FnOnce(File)) -> Result<()> {
    in_child(|| {
        unistd::setsid().context(|| "cannot start a session")?;
        leave_callers_streams()?;
        // A grandchild is reaped by init, and so does not stay a zombie for as long as we run.
        match process::fork().context(|| "cannot fork")? {
            Some(_) => Ok(()),
            None => process::finish_with_only(kept.as_fd(), |kept| work(kept.into())),
        }
    })
}

fn require_success(child: Child) -> Result<()> {
    let status = child.wait()?;
    ensure!(status == 0, "a child process ended with status {status}");
    Ok(())
}

/// The NodeManager reads our output to its end before it takes our exit status.
pub fn leave_callers_streams() -> Result<()> {
    let null =
        File::options().read(true).write(true).open("/dev/null").context(|| "cannot open /dev/null")?;
    Ok(unistd::dup2_stdin(&null).and(unistd::dup2_stdout(&null)).and(unistd::dup2_stderr(&null))?)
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
pub fn become_program(command: &mut Command) -> Result<()> {
    let cause = std::os::unix::process::CommandExt::exec(command);
    Err(cause).context(|| format!("cannot start {}", command.get_program().display()))
}
