//! Controlling terminals.

use nix::errno::Errno;
use std::os::fd::{AsRawFd, BorrowedFd};

/// Makes `terminal` the controlling terminal of the session that this process leads.
pub(crate) fn control(terminal: BorrowedFd) -> nix::Result<()> {
    // SAFETY: TIOCSCTTY takes an integer; 0 never steals from another session.
    Errno::result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSCTTY, 0) }).map(drop)
}
