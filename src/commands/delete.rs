//! Command 3: removes files and trees, in a process that has become their user for good.

use crate::model::error::{Context, Error, Result};
use crate::model::request::Delete;
use crate::os::files::{Dir, tree, walk};
use crate::os::identity::{Caller, become_user};
use crate::os::user::RunAsUser;
use crate::os::{report, subprocess};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub fn run(request: &Delete, user: RunAsUser, caller: &Caller) -> Result<()> {
    // A user's own files need none of her supplementary groups.
    delete(request, &user, caller, drop)
        .or_else(|_| delete(request, &user.with_groups()?, caller, report::warn))
}

/// Goes on past a failure. Returns the first, and gives the others to `report`.
fn delete(request: &Delete, user: &RunAsUser, caller: &Caller, report: fn(Error)) -> Result<()> {
    // The disks themselves may be linked by any administrator's account.
    let trusts = |owner| owner != user.uid.as_raw() || caller.trusts(owner);
    let for_each = |paths: &[PathBuf], action: &dyn Fn(&Path) -> Result<()>| {
        let mut failures = paths.iter().filter_map(|path| action(path).err());
        let first = failures.next();
        failures.for_each(report);
        first.map_or(Ok(()), Err)
    };
    let walk_trees = |paths: &[PathBuf], action: Action| {
        subprocess::in_child(|| {
            become_user(user).and_then(|()| for_each(paths, &|path| at(path, &trusts, action)))
        })
    };
    let remove_entry = |path: &Path| at(path, &trusts, tree::remove_entry);
    match request {
        // What is gone already, or empty, needs no walk.
        Delete::Paths(paths) => caller
            .act_as(user, || paths.iter().try_for_each(|path| remove_entry(path)))
            .or_else(|_| walk_trees(paths, tree::remove)),
        Delete::Bases(bases) => {
            let remove = |base: &Path| {
                caller
                    .act(|| remove_entry(base))
                    .or_else(|error| caller.act_as(user, || remove_entry(base)).map_err(|_| error))
            };
            walk_trees(bases, tree::empty).and(for_each(bases, &remove))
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
