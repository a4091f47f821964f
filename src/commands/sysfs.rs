//! Command 6: copies a service's current description into the place where its containers see it.

use crate::launch::directories::open_user_cache;
use crate::model::error::{Context, Exit, Result};
use crate::model::request::SyncSysfs;
use crate::os::files::{self, Dir};
use crate::os::identity::Caller;
use crate::os::identity::become_user;
use crate::os::user::RunAsUser;
use nix::fcntl::OFlag;

const NAME: &str = "app.json";
/// The NodeManager unpacks the archive three levels down.
const MAX_DEPTH: usize = 32;

pub fn run(request: &SyncSysfs, user: &RunAsUser, caller: &Caller) -> Result<()> {
    let SyncSysfs { owner, application, local_dirs } = request;
    let source_name = format!("nmPrivate/{application}/sysfs/{NAME}");
    let mut sources =
        local_dirs.iter().map(|disk| files::open_regular(&disk.join(&source_name), OFlag::O_RDONLY));
    let source = caller.act(|| Ok(sources.find_map(Result::ok)))?;
    let (source, _) =
        source.ok_or_else(|| error!("no local directory has a readable {source_name}").exit(Exit::SYSFS))?;

    become_user(user)?;
    let target = local_dirs.iter().find_map(|disk| {
        let cache = open_user_cache(&Dir::open(disk).ok()?, caller);
        search(&cache.and_then(|cache| cache.child(owner)?.child("appcache")?.child(application)).ok()?, 0)
    });
    let target = target.ok_or_else(|| error!("no local directory has a sysfs.tar/sysfs of {application}"));
    target.and_then(|dir| dir.replace(NAME, 0o750, source)).exit(Exit::SYSFS)
}

fn search(dir: &Dir, depth: usize) -> Option<Dir> {
    dir.child("sysfs.tar").and_then(|archive| archive.child("sysfs")).ok().or_else(|| {
        let below =
            dir.entries().ok()?.into_iter().filter(|entry| entry.is_dir != Some(false) && depth < MAX_DEPTH);
        below.into_iter().find_map(|entry| search(&dir.child(entry.name).ok()?, depth + 1))
    })
}
