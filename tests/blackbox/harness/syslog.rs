//! The node's own system log.

use std::os::unix::net::UnixDatagram;

use super::*;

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

    /// Those since this was last asked.
    pub fn messages(&self) -> Vec<String> {
        let mut buffer = vec![0; 1 << 16];
        let receive =
            || self.0.recv(&mut buffer).ok().map(|size| String::from_utf8_lossy(&buffer[..size]).into());
        std::iter::from_fn(receive).collect()
    }
}
