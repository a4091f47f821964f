//! Command 3: removes files and trees, with the rights of their user.

use crate::model::error::{Context, Result};
use crate::model::request::Delete;
use crate::os::files::{Dir, tree, walk};
use crate::os::identity::Caller;
use crate::os::report;
use crate::os::user::RunAsUser;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub fn run(request: &Delete, user: RunAsUser, caller: &Caller) -> Result<()> {
    // A user's own files need none of her supplementary groups.
    if delete(request, &user, caller).iter().all(Result::is_ok) {
        return Ok(());
    }
    let mut failures = delete(request, &user.with_groups()?, caller).into_iter().filter_map(Result::err);
    let first = failures.next();
    failures.for_each(report::warn);
    first.map_or(Ok(()), Err)
}

/// Goes on past a failure.
fn delete(request: &Delete, user: &RunAsUser, caller: &Caller) -> Vec<Result<()>> {
    // The disks themselves may be linked by any administrator's account.
    let trusts = |owner| owner != user.uid.as_raw() || caller.trusts(owner);
    let as_user = |paths: &[PathBuf], action| {
        let results =
            caller.act_as(user, || Ok(paths.iter().map(|path| at(path, &trusts, action)).collect()));
        results.unwrap_or_else(|error| vec![Err(error)])
    };
    match request {
        Delete::Paths(paths) => as_user(paths, tree::remove),
        Delete::Bases(bases) => {
            let mut results = as_user(bases, tree::empty);
            results.extend(bases.iter().map(|base| {
                let remove = || at(base, &trusts, tree::remove_entry);
                caller.act(remove).or_else(|error| caller.act_as(user, remove).map_err(|_| error))
            }));
            results
        }
    }
}

type Action = fn(&Dir, &OsStr) -> Result<()>;

/// A link that a job has put on the way is not followed, since it could lead to anything of the user's.
fn at(path: &Path, trusts: &dyn Fn(u32) -> bool, action: Action) -> Result<()> {
    let (parent, name) =
        path.parent().zip(path.file_name()).ok_or_else(|| error!("{path:?} names no directory entry"))?;
    let parent = walk::trusting_links_of(parent, trusts);
    let parent = parent.if_exists().context(|| format!("cannot delete {}", path.display()))?;
    parent.map_or(Ok(()), |parent| action(&parent, name))
}
