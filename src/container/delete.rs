//! Command 3: removes files and trees, in a process that has become their user for good.

use super::user::RunAsUser;
use crate::error::{Context, Result};
use crate::files::{Dir, tree, walk};
use crate::identity::Caller;
use crate::{report, subprocess};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

#[derive(Debug, PartialEq)]
pub enum Request {
    /// Removed by the user.
    Paths(Vec<PathBuf>),
    /// Emptied by the user. They lie in the NodeManager's directories, so it removes what is left.
    Bases(Vec<PathBuf>),
}

pub fn run(request: &Request, user: &RunAsUser, caller: &Caller) -> Result<()> {
    // The disks themselves may be linked by any administrator's account.
    let trusts = |owner| owner != user.uid.as_raw() || caller.trusts(owner);
    match request {
        Request::Paths(paths) => user.assume().and_then(|()| for_each(paths, &trusts, tree::remove)),
        Request::Bases(bases) => {
            let emptied =
                subprocess::in_child(|| user.assume().and_then(|()| for_each(bases, &trusts, tree::empty)));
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
