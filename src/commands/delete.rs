//! Command 3: removes files and trees, in a process that has become their user for good.

use crate::model::error::{Context, Result};
use crate::model::request::Delete;
use crate::os::files::{Dir, tree, walk};
use crate::os::identity::Caller;
use crate::os::identity::become_user;
use crate::os::user::RunAsUser;
use crate::os::{report, subprocess};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub fn run(request: &Delete, user: &RunAsUser, caller: &Caller) -> Result<()> {
    // The disks themselves may be linked by any administrator's account.
    let trusts = |owner| owner != user.uid.as_raw() || caller.trusts(owner);
    match request {
        Delete::Paths(paths) => become_user(user).and_then(|()| for_each(paths, &trusts, tree::remove)),
        Delete::Bases(bases) => {
            let emptied = subprocess::in_child(|| {
                become_user(user).and_then(|()| for_each(bases, &trusts, tree::empty))
            });
            let remove = |base| {
                let remove = || at(base, &trusts, tree::remove_entry);
                caller.act(remove).or_else(|error| caller.act_as(user, remove).map_err(|_| error))
            };
            emptied.and(first_failure(bases.iter().map(|base| remove(base))))
        }
    }
}

type Action = fn(&Dir, &OsStr) -> Result<()>;

fn for_each(paths: &[PathBuf], trusts: &dyn Fn(u32) -> bool, action: Action) -> Result<()> {
    first_failure(paths.iter().map(|path| at(path, trusts, action)))
}

/// Goes on past a failure.
fn first_failure(results: impl Iterator<Item = Result<()>>) -> Result<()> {
    let mut failures = results.filter_map(Result::err);
    let first = failures.next();
    failures.for_each(report::warn);
    first.map_or(Ok(()), Err)
}

/// A link that a job has put on the way is not followed, since it could lead to anything of the user's.
fn at(path: &Path, trusts: &dyn Fn(u32) -> bool, action: Action) -> Result<()> {
    let (parent, name) =
        path.parent().zip(path.file_name()).ok_or_else(|| error!("{path:?} names no directory entry"))?;
    let parent = walk::trusting_links_of(parent, trusts);
    let parent = parent.if_exists().context(|| format!("cannot delete {}", path.display()))?;
    parent.map_or(Ok(()), |parent| action(&parent, name))
}
