//! Mount namespaces.

use crate::model::error::{Context, Result};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::socket::{SockType, getsockopt, sockopt};
use nix::sys::stat::fstat;
use std::fs::File;
use std::path::Path;

const CONNECT_MILLISECONDS: i64 = 10_000;

/// From now on, what this process mounts is seen by it and its children alone, and ends with them.
pub fn keep_mounts_private() -> Result<()> {
    // As a slave it still sees the host's unmounts, and so keeps no file system busy.
    let made =
        unshare(CloneFlags::CLONE_NEWNS).and_then(|()| set_propagation("/".as_ref(), MsFlags::MS_SLAVE));
    made.context(|| "cannot make a mount namespace")
}

/// Of the mount at `target` and all below it.
pub fn set_propagation(target: &Path, kind: MsFlags) -> nix::Result<()> {
    mount(None::<&str>, target, None::<&str>, MsFlags::MS_REC | kind, None::<&str>)
}

/// Runs `action` in the mount namespace of the daemon that listens on `socket`, if root has one there.
pub fn with_mounts_of_daemon<T>(socket: &Path, action: impl FnOnce() -> Result<T>) -> Result<T> {
    let connection = super::syslog::connect(socket, SockType::Stream, CONNECT_MILLISECONDS);
    let peer = connection.and_then(|connection| getsockopt(&connection, sockopt::PeerCredentials));
    // The pid is 0 for a daemon outside our pid namespace.
    let Some(daemon) = peer.ok().filter(|peer| peer.uid() == 0 && peer.pid() != 0) else { return action() };

    let open = |path: &str| File::open(path).context(|| format!("cannot open the mount namespace {path}"));
    let (ours, theirs) = (open("/proc/self/ns/mnt")?, open(&format!("/proc/{}/ns/mnt", daemon.pid()))?);
    if super::files::is_same_file(&fstat(&ours)?, &fstat(&theirs)?) {
        return action();
    }
    setns(theirs, CloneFlags::CLONE_NEWNS).context(|| "cannot enter the daemon's mount namespace")?;
    let result = action();
    super::identity::or_stop(
        setns(ours, CloneFlags::CLONE_NEWNS).context(|| "cannot return to our mount namespace"),
    );
    result
}
