//! What an isolated container sees of the file system.
//!
//! All of it is done with the user's rights and CAP_SYS_ADMIN, in the container's own mount namespace. So
//! nothing can become visible that the user could not have opened before.

use super::disks::{Disk, Kind};
use crate::config::Isolation;
use crate::launch::directories::SEARCHABLE;
use crate::model::error::{Context, Result};
use crate::model::job::Job;
use crate::os::files::{self, Dir, descriptor_path, walk};
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sys::stat::SFlag;
use nix::unistd::{Uid, fchdir};
use std::path::{Path, PathBuf};

const IN_MEMORY: &str = "/dev/shm";
/// Only root can change what this path leads to, so what is opened there is what we have just mounted.
const STAGE: &str = "/proc";
const HARMLESS: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV);

/// What is mounted on a path.
enum Source {
    Memory,
    /// Has only the mount points of what stays visible. All disks of one kind share a tmpfs, which is quicker.
    Cover(Kind),
    /// Opened before anything was covered.
    Existing(Dir),
}

pub fn arrange(job: &Job, disks: &[Disk], uid: Uid, config: &Isolation) -> Result<()> {
    let mut plan = Vec::new();
    plan_private_dirs(job, config, &mut plan)?;
    plan_disks(job, disks, config, &mut plan)?;
    for path in &config.shared_paths {
        let path = PathBuf::from(path.to_string().replace("%U", &uid.to_string()));
        // A link of a user's could lead to what is hidden.
        if let Ok(shared) = walk::trusting_links_of(&path, |owner| owner == 0) {
            plan.push((path, Source::Existing(shared)));
        }
    }
    // Outermost first. The sort is stable, so a disk's cover comes before what is shown in it.
    plan.sort_by_cached_key(|(target, _)| target.components().count());

    let mut covers = [None, None];
    for (target, source) in &plan {
        let mounted = match mount_on(target, source, &mut covers) {
            Err(error) if error.is(Errno::ENOENT) => {
                make_mount_point(target, source).and_then(|()| mount_on(target, source, &mut covers))
            }
            result => result,
        };
        mounted.context(|| format!("cannot mount on {}", target.display()))?;
    }
    for cover in covers.iter().flatten() {
        let flags = MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY | HARMLESS;
        fchdir(cover)
            .and_then(|()| mount(None::<&str>, ".", None::<&str>, flags, None::<&str>))
            .context(|| "cannot make a cover read-only")?;
    }
    Ok(())
}

/// `None` for what is not there, or is closed to the user anyway.
fn if_reachable(opened: Result<Dir>) -> Result<Option<Dir>> {
    Ok(opened.if_exists().unless(Errno::EACCES).unless(Errno::ENOTDIR)?.flatten().flatten())
}

/// The result has the directory's real path.
fn resolve(path: &Path) -> Result<Dir> {
    walk::trusting_links_of(path, |_| true)
}

fn plan_private_dirs(job: &Job, config: &Isolation, plan: &mut Vec<(PathBuf, Source)>) -> Result<()> {
    let work_dir = Dir::open_for_search(&job.work_dir)?;
    for path in &config.private_dirs {
        let Some(dir) = if_reachable(resolve(path))? else { continue };
        let source = match path.to_string().as_str() {
            IN_MEMORY => Source::Memory,
            // Hadoop's own name for it.
            "/var/tmp" => Source::Existing(work_dir.path_child("private_var_slash_tmp")?),
            other => Source::Existing(
                work_dir.child_or_make(format!("private{}", other.replace('/', "_slash_")), SEARCHABLE)?,
            ),
        };
        plan.push((dir.path, source));
    }
    let placement = &job.placement;
    if !placement.local_dirs.iter().any(|disk| *job.work_dir == disk.join(placement.container_dir())) {
        plan.push((job.work_dir.to_path_buf(), Source::Existing(work_dir)));
    }
    Ok(())
}

fn plan_disks(
    job: &Job,
    disks: &[Disk],
    config: &Isolation,
    plan: &mut Vec<(PathBuf, Source)>,
) -> Result<()> {
    let placement = &job.placement;
    for &(kind, ref path) in disks {
        let Some(disk) = if_reachable(resolve(path))? else { continue };
        // A link to the disk goes on working unless it lies in a private directory.
        let mut places = vec![disk.path.clone()];
        ensure!(places[0].parent().is_some(), "{} leads to /, which cannot be hidden", path.display());
        if places[0] != *path && config.private_dirs.iter().any(|dir| path.starts_with(dir)) {
            places.push(path.to_path_buf());
        }
        for place in places {
            let visible = match kind {
                Kind::LocalDisk => visible_on_local_disk(&disk, job, plan)?,
                Kind::LogDisk => {
                    vec![(PathBuf::from(&*placement.application), disk.path_child(&placement.application))]
                }
            };
            plan.push((place.clone(), Source::Cover(kind)));
            for (part, opened) in visible {
                plan.extend(if_reachable(opened)?.map(|dir| (place.join(part), Source::Existing(dir))));
            }
        }
    }
    Ok(())
}

/// No link is followed below `usercache`, where the user could have put one.
fn visible_on_local_disk(
    disk: &Dir,
    job: &Job,
    plan: &mut Vec<(PathBuf, Source)>,
) -> Result<Vec<(PathBuf, Result<Dir>)>> {
    let (owner, application) = (&job.placement.owner, &job.placement.application);
    let open_maybe_linked = |name: &str| match disk.path_child(name) {
        Err(error) if error.is(Errno::ENOTDIR) => resolve(&disk.path.join(name)).map(|dir| (dir, true)),
        opened => opened.map(|dir| (dir, false)),
    };
    let user_cache = open_maybe_linked("usercache");
    if let Ok((linked, true)) = &user_cache {
        plan.push((linked.path.clone(), Source::Cover(Kind::LogDisk)));
    }
    let own = |steps: PathBuf| {
        let opened =
            user_cache.as_ref().map_err(Clone::clone).and_then(|(cache, _)| cache.path_below(&steps));
        (Path::new("usercache").join(steps), opened)
    };
    let user_dir = Path::new(&**owner);
    Ok(vec![
        ("filecache".into(), open_maybe_linked("filecache").map(|(dir, _)| dir)),
        own(user_dir.join("filecache")),
        own(user_dir.join("appcache").join(application)),
    ])
}

fn mount_tmpfs(target: &Path, options: &str) -> nix::Result<()> {
    mount(Some("tmpfs"), target, Some("tmpfs"), HARMLESS, Some(options))
}

/// A disk's path is the agent's to redirect, and another file system must not be made read-only in its place.
fn make_cover(target: &Path) -> Result<Dir> {
    // A missing target is made and tried again, which must not find the stage taken.
    target.metadata()?;
    mount_tmpfs(STAGE.as_ref(), "mode=755")?;
    let cover = Dir::open_for_search(STAGE.as_ref())?;
    let moved = mount(Some(STAGE), target, None::<&str>, MsFlags::MS_MOVE, None::<&str>);
    moved.map(|()| cover).map_err(|errno| error!("cannot move the cover there: {errno}"))
}

fn mount_on(target: &Path, source: &Source, covers: &mut [Option<Dir>; 2]) -> Result<()> {
    let bind = |source: &Dir, flags| {
        // A path through /proc would double the cost, so it is only for what cannot be entered.
        let source = fchdir(source).map_or_else(|_| descriptor_path(source), |()| ".".into());
        mount(Some(&source), target, None::<&str>, MsFlags::MS_BIND | flags, None::<&str>)
    };
    match source {
        Source::Memory => mount_tmpfs(target, "mode=1777")?,
        Source::Existing(dir) => bind(dir, MsFlags::MS_REC)?,
        &Source::Cover(kind) => match &mut covers[kind as usize] {
            Some(cover) => bind(cover, MsFlags::empty())?,
            first => *first = Some(make_cover(target)?),
        },
    }
    Ok(())
}

fn make_mount_point(target: &Path, source: &Source) -> Result<()> {
    match source {
        Source::Existing(file) if files::kind(&file.stat()?) != SFlag::S_IFDIR => {
            std::fs::create_dir_all(target.with_file_name(""))?;
            std::fs::File::create_new(target)?;
        }
        _ => std::fs::create_dir_all(target)?,
    }
    Ok(())
}
