//! The node's own system log.

use std::os::unix::net::UnixDatagram;

use super::*;

/// `daemon.info`
const USAGE_PRIORITY: &str = "<30>";

pub struct Syslog(UnixDatagram);

impl Syslog {
    /// Gives the node a `/dev` of its own, with a socket in place of the machine's log.
    pub fn listen() -> Self {
        mount_tmpfs("/dev", "mode=755");
        shell("mknod -m 666 /dev/null c 1 3");
        let socket = UnixDatagram::bind("/dev/log").unwrap();
        set_ownership("/dev/log", "root:root 666");
        socket.set_nonblocking(true).unwrap();
        Self(socket)
    }

    /// The warnings since the log was last read.
    pub fn messages(&self) -> Vec<String> {
        self.receive().into_iter().filter(|message| !message.starts_with(USAGE_PRIORITY)).collect()
    }

    pub fn usage_messages(&self) -> Vec<String> {
        self.receive().into_iter().filter(|message| message.starts_with(USAGE_PRIORITY)).collect()
    }

    fn receive(&self) -> Vec<String> {
        let mut buffer = vec![0; 1 << 16];
        let receive =
            || self.0.recv(&mut buffer).ok().map(|size| String::from_utf8_lossy(&buffer[..size]).into());
        std::iter::from_fn(receive).collect()
    }
}
