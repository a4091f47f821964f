//! Checks the NodeManager's local and log directories.

use super::user::{SEARCH, User, WRITE};
use super::{Findings, Node, hadoop};
use crate::hadoop_config::{LOCAL_DIRS, LOG_DIRS};
use container_executor::model::error::Result;
use container_executor::model::text::shell_word;
use container_executor::os::installation::remount_command;
use nix::sys::statvfs::{FsFlags, statvfs};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub(super) fn check(node: &Node, findings: &mut Findings) -> Result<()> {
    let (Some(site), Some(agent)) = (node.site, node.user) else { return Ok(()) };
    let local_user = hadoop::local_user(site);
    let job_user = local_user.as_deref().and_then(User::named);
    for disk in [site.dirs(LOCAL_DIRS), site.dirs(LOG_DIRS)].concat() {
        check_owner(&disk, agent, findings);
        check_way_to(&disk, job_user.as_ref(), node, findings);
    }
    for disk in site.dirs(LOCAL_DIRS) {
        for dir in
            ["usercache", "nmPrivate"].map(|name| disk.join(name)).into_iter().filter(|dir| dir.exists())
        {
            check_owner(&dir, agent, findings);
        }
        if statvfs(&disk).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_NOEXEC)) {
            let problem =
                format!("{} is on a noexec mount, where no job's script can be run", disk.display());
            findings.fault("disk-noexec", problem, remount_command(&disk, "exec"));
        }
        for entry in disk.join("usercache").read_dir().into_iter().flatten().flatten() {
            let name = local_user.clone().unwrap_or(entry.file_name().to_string_lossy().into_owned());
            if let Some(user) = User::named(&name).filter(|user| user.uid != 0) {
                check_caches(&entry.path(), &user, findings);
            }
        }
    }
    Ok(())
}

fn check_owner(dir: &Path, agent: &User, findings: &mut Findings) {
    let (shown, name) = (dir.display(), &agent.name);
    match dir.metadata() {
        Ok(found) if found.uid() == agent.uid => {}
        Ok(found) => {
            let problem = format!("{shown} is owned by uid {}, and must be owned by {name}", found.uid());
            // One that has the sticky bit, such as /tmp, is everybody's.
            let remedy = match found.mode() & libc::S_ISVTX {
                0 => format!("chown {} {}", shell_word(name), shell_word(dir)),
                _ => "give the NodeManager a directory of its own there, in yarn-site.xml".to_owned(),
            };
            findings.fault("disk-owner", problem, remedy);
        }
        // The NodeManager makes it if it can.
        Err(_)
            if dir
                .ancestors()
                .find(|path| path.exists())
                .is_some_and(|parent| agent.may(WRITE | SEARCH, parent)) => {}
        Err(_) => findings.fault(
            "disk-missing",
            format_args!("{shown} does not exist, and {name} cannot make it"),
            format!("install -d -m 755 -o {} {}", shell_word(name), shell_word(dir)),
        ),
    }
}

/// A job reaches its script and its logs by their whole paths.
fn check_way_to(disk: &Path, job_user: Option<&User>, node: &Node, findings: &mut Findings) {
    for dir in disk.ancestors() {
        let Ok(found) = dir.metadata() else { continue };
        // Jobs' users may share a group, but are not in the NodeManager's.
        let is_open_to_a_group =
            found.mode() & 0o010 != 0 && found.gid() != 0 && node.group != Some(found.gid().into());
        let is_open =
            job_user.map_or(found.mode() & SEARCH != 0 || is_open_to_a_group, |user| user.may(SEARCH, dir));
        // The NodeManager sets the mode of the directory itself.
        if !is_open && dir != disk {
            let problem = format!(
                "{} has mode {:o}, so jobs cannot reach the directories below it",
                dir.display(),
                found.mode() & 0o7777
            );
            findings.fault("disk-closed", problem, format!("chmod o+x {}", shell_word(dir)));
        }
    }
}

/// Left by another account, as happens when Kerberos is switched on or a uid changes.
fn check_caches(user_dir: &Path, user: &User, findings: &mut Findings) {
    for dir in ["appcache", "filecache"].map(|name| user_dir.join(name)) {
        if let Some(found) =
            dir.symlink_metadata().ok().filter(|found| found.is_dir() && found.uid() != user.uid)
        {
            let (uid, name) = (found.uid(), &user.name);
            findings.fault(
                "cache-owner",
                format_args!(
                    "{} belongs to uid {uid}, so the jobs that run there as {name} fail",
                    dir.display()
                ),
                format!("chown -hR --from={uid} {} {}", shell_word(name), shell_word(&dir)),
            );
        }
    }
}
