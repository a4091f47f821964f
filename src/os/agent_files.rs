//! Files that the agent names. They are opened with its rights, so it cannot have us read what it may not.

use super::files::{self, descriptor_path, walk};
use super::identity::Caller;
use crate::model::error::{Context, Result};
use nix::fcntl::OFlag;
use nix::sys::stat::{FileStat, SFlag};
use std::fs::File;
use std::path::Path;

const MAX_REQUEST_BYTES: usize = 4 << 20;

/// A script, tokens or a store, to be copied for a job. Call within [`Caller::act`].
pub fn open_source(path: &Path) -> Result<File> {
    // Hadoop's own tests give it for "no tokens". Any other device, or a FIFO, might never end.
    if path == "/dev/null" {
        return File::open(path).context(|| "cannot open /dev/null");
    }
    Ok(files::open_regular(path, OFlag::O_RDONLY)?.0)
}

/// Reads a file that root is to act on, and that therefore only the caller can have written.
pub fn read_request(path: &Path, caller: &Caller) -> Result<Vec<u8>> {
    let (file, stat) = caller.act(|| files::open_regular(path, OFlag::O_NOFOLLOW))?;
    let is_callers = stat.st_uid == caller.uid.as_raw();
    ensure!(
        is_callers && (!files::is_writable_by_others(&stat) || is_out_of_reach(&file, &stat, caller)?),
        "{} must be owned by the NodeManager, and be writable by nobody else or lie in its private directory",
        path.display()
    );
    files::read_at_most(&file, &stat, MAX_REQUEST_BYTES, path)
}

/// Whether the only way to the file is through a directory that nobody but the caller may enter.
/// A NodeManager with umask 002 leaves its files in `nmPrivate` writable by its group.
fn is_out_of_reach(file: &File, stat: &FileStat, caller: &Caller) -> Result<bool> {
    let mut is_closed = false;
    let found = walk::resolve(&descriptor_path(file).read_link()?, |node, _| {
        is_closed |=
            node.is(SFlag::S_IFDIR) && caller.trusts(node.stat.st_uid) && node.stat.st_mode & 0o011 == 0;
        Ok(())
    })?;
    Ok(is_closed && stat.st_nlink == 1 && files::is_same_file(&found.stat, stat))
}
