//! The system log. libc's `syslog` waits for ever on a daemon that has stopped reading.

use crate::model::text::one_line;
use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockType, UnixAddr, sockopt};
use nix::sys::time::{TimeVal, TimeValLike};
use std::fmt::Display;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

const SOCKET: &str = "/dev/log";
/// Long enough for a daemon that is only behind. After that the line is lost.
const PATIENCE_MILLISECONDS: i64 = 200;

pub fn warn(line: impl Display) {
    send(libc::LOG_AUTHPRIV | libc::LOG_WARNING, &one_line(line));
}

pub fn usage(record: &str) {
    send(libc::LOG_DAEMON | libc::LOG_INFO, record);
}

fn send(priority: libc::c_int, line: &str) {
    let message = format!("<{priority}>container-executor[{}]: {line}", std::process::id());
    let send = |kind, end: &str| {
        let socket = connect(SOCKET.as_ref(), kind, PATIENCE_MILLISECONDS)?;
        socket::send(socket.as_raw_fd(), [&message, end].concat().as_bytes(), MsgFlags::MSG_NOSIGNAL)
    };
    if send(SockType::Datagram, "") == Err(Errno::EPROTOTYPE) {
        // syslog-ng may listen on a stream, where a NUL ends each message.
        let _ = send(SockType::Stream, "\0");
    }
}

/// Connects to a Unix socket. This and each later send give up after `milliseconds`.
pub(super) fn connect(path: &Path, kind: SockType, milliseconds: i64) -> nix::Result<OwnedFd> {
    let socket = socket::socket(AddressFamily::Unix, kind, SockFlag::SOCK_CLOEXEC, None)?;
    socket::setsockopt(&socket, sockopt::SendTimeout, &TimeVal::milliseconds(milliseconds))?;
    socket::connect(socket.as_raw_fd(), &UnixAddr::new(path)?)?;
    Ok(socket)
}
