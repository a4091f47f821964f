//! Command 5: lists a directory as its user. The NodeManager takes every line for a name.

use crate::model::error::{Context, Result};
use crate::os::files::Dir;
use crate::os::identity::become_user;
use crate::os::report;
use crate::os::user::RunAsUser;
use nix::errno::Errno;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub fn run(path: &Path, user: &RunAsUser) -> Result<()> {
    become_user(user)?;
    let names = match Dir::open(path).unless(Errno::ENOTDIR)? {
        Some(dir) => dir.entries()?.into_iter().map(|entry| entry.name).collect(),
        None => path
            .metadata()
            .map(|_| vec![path.into()])
            .context(|| format!("cannot list {}", path.display()))?,
    };
    let mut listing = Vec::new();
    for name in names {
        // Java ends a line at either.
        if name.as_bytes().iter().any(|byte| matches!(byte, b'\n' | b'\r')) {
            report::warn(format_args!("leaving out {name:?}, which has a line break in its name"));
        } else {
            listing.extend(name.as_bytes());
            listing.push(b'\n');
        }
    }
    report::print_raw(listing)
}
