//! A pseudo-terminal between the caller's pipes and a shell.

use crate::model::error::{Context, Result};
use crate::os::subprocess::Child;
use crate::os::sys;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{self, PtyMaster};
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::Mode;
use nix::sys::termios::{self, OutputFlags, SetArg};
use nix::unistd;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

/// How long a shell has to finish after the end of input, and again after the hang-up.
const GRACE: Duration = Duration::from_secs(2);
const TICK_MILLISECONDS: u8 = 100;
const END_OF_FILE: u8 = 4;

pub struct Terminal {
    master: PtyMaster,
    pub slave: OwnedFd,
}

impl Terminal {
    /// With `is_raw`, keys pass untouched, for a program that has a terminal of its own behind it.
    pub fn open(is_raw: bool) -> Result<Self> {
        let open = || {
            let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
            let master = pty::posix_openpt(flags | OFlag::O_NONBLOCK)?;
            pty::unlockpt(&master)?;
            let slave = open(pty::ptsname_r(&master)?.as_str(), flags, Mode::empty())?;
            let mut modes = termios::tcgetattr(&slave)?;
            if is_raw {
                termios::cfmakeraw(&mut modes);
            }
            // The NodeManager turns LF into CRLF itself.
            modes.output_flags.remove(OutputFlags::OPOST);
            termios::tcsetattr(&slave, SetArg::TCSANOW, &modes)?;
            nix::Result::Ok(Self { master, slave })
        };
        open().context(|| "cannot open a pseudo-terminal")
    }

    /// For the child: starts a session with this as its terminal and standard streams.
    pub fn attach(&self) -> Result<()> {
        let fd = &self.slave;
        let adopted = unistd::setsid().and_then(|_| sys::terminal::control(fd.as_fd()));
        let streams = || unistd::dup2_stdin(fd).and(unistd::dup2_stdout(fd)).and(unistd::dup2_stderr(fd));
        adopted.and_then(|()| streams()).context(|| "cannot take the pseudo-terminal")
    }

    /// Copies both ways until the child ends or the caller leaves. The child is gone on return.
    pub fn relay_until_end(self, child: &Child) -> Result<()> {
        let Self { master, slave } = self;
        drop(slave);
        let relayed =
            Self::relay(&master, child).unless(Errno::EIO).context(|| "cannot copy to or from the shell");
        // EIO: the child has closed the terminal, and so is most likely about to end.
        if !matches!(relayed, Ok(None)) || !ends_in_time(child)? {
            // Closing our end hangs up.
            drop(master);
            if !ends_in_time(child)? {
                kill(child.pid, Signal::SIGKILL).context(|| "cannot kill the shell")?;
            }
        }
        relayed.map(drop)
    }

    fn relay(master: &PtyMaster, child: &Child) -> Result<()> {
        let (stdin, mut buffer, mut typed) = (io::stdin(), [0; 4096], Vec::new());
        let mut hang_up_at = None;
        while hang_up_at.is_none_or(|deadline| Instant::now() < deadline) {
            let has_ended = child.has_ended()?;
            let wanted =
                if typed.is_empty() { PollFlags::POLLIN } else { PollFlags::POLLIN | PollFlags::POLLOUT };
            let mut watched = vec![PollFd::new(master.as_fd(), wanted)];
            if typed.is_empty() && hang_up_at.is_none() {
                watched.push(PollFd::new(stdin.as_fd(), PollFlags::POLLIN));
            }
            let is_idle = poll(&mut watched, if has_ended { 0 } else { TICK_MILLISECONDS })
                .unless(Errno::EINTR)?
                == Some(0);

            match unistd::read(master, &mut buffer).unless(Errno::EAGAIN)? {
                Some(length) => {
                    let shown = io::stdout().write_all(&buffer[..length]).and_then(|()| io::stdout().flush());
                    if shown.unless(Errno::EPIPE)?.is_none() {
                        break;
                    }
                }
                None if has_ended => break,
                None => {}
            }
            if watched.get(1).and_then(PollFd::any) == Some(true) {
                let length = unistd::read(&stdin, &mut buffer).unless(Errno::EIO)?.unwrap_or(0);
                typed.extend(&buffer[..length]);
                hang_up_at = (length == 0).then(|| Instant::now() + GRACE);
            }
            // Repeated, because a shell that is switching terminal modes loses it.
            if hang_up_at.is_some() && is_idle && typed.is_empty() {
                typed.push(END_OF_FILE);
            }
            if !typed.is_empty() {
                typed.drain(..unistd::write(master, &typed).unless(Errno::EAGAIN)?.unwrap_or(0));
            }
            // What the shell left running may go on printing.
            if has_ended {
                hang_up_at.get_or_insert(Instant::now() + GRACE);
            }
        }
        Ok(())
    }
}

fn ends_in_time(child: &Child) -> Result<bool> {
    let start = Instant::now();
    while !child.has_ended()? {
        if start.elapsed() > GRACE {
            return Ok(false);
        }
        std::thread::sleep(start.elapsed() / 4);
    }
    Ok(true)
}
