//! What of the host a container may mount. Docker and runc share these rules.

use crate::config::Runtime;
use crate::config::values::Allowed;
use crate::container::job::Placement;
use crate::error::Result;
use crate::names::{AbsolutePath, is_number, is_word};
use nix::errno::Errno;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub const MAX_MOUNTS: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct Bind {
    pub source: AbsolutePath,
    pub destination: AbsolutePath,
    pub is_writable: bool,
    /// Whether mounts made in the container are to appear on the host.
    pub is_shared: bool,
}

pub fn is_volume_name(text: &str) -> bool {
    is_word(text, "_.-") && text.starts_with(|first: char| first.is_ascii_alphanumeric())
}

/// The allow-lists that a mount may be in: a writable one serves for reading too.
fn lists(runtime: &Runtime, is_writable: bool) -> impl Iterator<Item = &Allowed> {
    runtime.rw_mounts.iter().chain(runtime.ro_mounts.iter().filter(move |_| !is_writable))
}

fn not_listed(source: impl std::fmt::Display, is_writable: bool) -> crate::error::Error {
    let lists = if is_writable { "allowed.rw-mounts" } else { "allowed.ro-mounts or allowed.rw-mounts" };
    error!("the mount source {source} is not in the config's {lists}")
}

pub fn check_volume(name: &str, is_writable: bool, runtime: &Runtime) -> Result<()> {
    let is_listed = lists(runtime, is_writable).any(|entry| entry.matches(name));
    is_listed.then_some(()).ok_or_else(|| not_listed(name, is_writable))
}

/// Holds and judges real paths only.
pub struct MountPolicy<'a> {
    placement: &'a Placement,
    readable: BTreeSet<PathBuf>,
    writable: BTreeSet<PathBuf>,
    local_dirs: Vec<PathBuf>,
    log_dirs: Vec<PathBuf>,
    run_roots: Vec<PathBuf>,
    programs_and_config: Vec<PathBuf>,
}

impl<'a> MountPolicy<'a> {
    /// `runtimes` starts with the one in use. `real` resolves links, or gives `None` for a missing path.
    pub fn new(
        runtimes: &[&Runtime],
        own_files: &[PathBuf],
        placement: &'a Placement,
        real: impl Fn(&Path) -> Result<Option<PathBuf>>,
    ) -> Result<Self> {
        // An entry that cannot be resolved allows nothing. What is to be guarded has to be found.
        let listed = |entries: &BTreeSet<Allowed>| {
            let paths = entries.iter().filter_map(|entry| match entry {
                Allowed::Path(path) => real(path).ok()?,
                _ => None,
            });
            paths.collect()
        };
        let disk = |dir: &AbsolutePath| match real(dir) {
            // One bad disk must not stop every job.
            Err(error) if error.is(Errno::EIO) || error.is(Errno::ESTALE) => Some(Ok(dir.to_path_buf())),
            found => found.transpose(),
        };
        let both_ways = |path: &Path| [Ok(path.to_owned())].into_iter().chain(real(path).transpose());
        let programs =
            runtimes.iter().map(|runtime| &*runtime.binary).chain(own_files.iter().map(PathBuf::as_path));
        Ok(Self {
            placement,
            readable: listed(&runtimes[0].ro_mounts),
            writable: listed(&runtimes[0].rw_mounts),
            local_dirs: placement.local_dirs.iter().filter_map(disk).collect::<Result<_>>()?,
            log_dirs: placement.log_dirs.iter().filter_map(disk).collect::<Result<_>>()?,
            run_roots: runtimes
                .iter()
                .flat_map(|runtime| both_ways(&runtime.run_root))
                .collect::<Result<_>>()?,
            programs_and_config: programs.flat_map(both_ways).collect::<Result<_>>()?,
        })
    }

    pub fn check(&self, source: &Path, is_writable: bool) -> Result<()> {
        let shown = source.display();
        let is_listed = |path| self.writable.contains(path) || !is_writable && self.readable.contains(path);
        if !source.ancestors().any(is_listed) {
            return Err(not_listed(shown, is_writable));
        }

        // Sites list their whole disks, so those lists cannot keep one job out of another's files.
        let steps: Vec<_> = source.iter().map(|step| step.to_string_lossy()).collect();
        // The NodeManager adds _DEL_ and a time to what it is about to delete.
        let after = |name: &str| {
            let is_it = |step: &str| {
                step.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with("_DEL_"))
            };
            steps.iter().position(|step| is_it(step)).map(|index| steps.get(index + 1))
        };
        ensure!(after("nmPrivate").is_none(), "the mount source {shown} is inside nmPrivate");
        let is_own_cache =
            after("usercache").is_none_or(|user| user.is_some_and(|user| *user == *self.placement.owner));
        ensure!(is_own_cache, "the mount source {shown} has another user's cache");
        ensure!(
            !self.local_dirs.iter().any(|dir| dir.starts_with(source)),
            "the mount source {shown} has nmPrivate and other users' caches"
        );
        let mut in_logs = self.log_dirs.iter().filter_map(|dir| source.strip_prefix(dir).ok());
        let is_own_log = in_logs.all(|below| below.starts_with(&self.placement.application))
            && !self.log_dirs.iter().any(|dir| dir.starts_with(source));
        // The call does not name the disks that the NodeManager has marked bad.
        let is_application =
            |step: &str| step.strip_prefix("application_").is_some_and(|rest| rest.split('_').all(is_number));
        let is_anothers =
            steps.iter().any(|step| is_application(step) && *step != *self.placement.application);
        ensure!(
            is_own_log && !is_anothers || self.is_in_local_dir(source),
            "the mount source {shown} has another application's logs"
        );

        ensure!(
            !self.run_roots.iter().any(|root| source.starts_with(root)),
            "the mount source {shown} is in the run root"
        );
        let mut guarded = self.run_roots.iter().chain(&self.programs_and_config);
        match guarded.find(|path| is_writable && path.starts_with(source)) {
            Some(path) => bail!(
                "a writable mount of {shown} would expose {}, which only root may change",
                path.display()
            ),
            None => Ok(()),
        }
    }

    /// For sites whose log directory is, or contains, a local one.
    fn is_in_local_dir(&self, source: &Path) -> bool {
        self.local_dirs
            .iter()
            .any(|dir| ["usercache", "filecache"].iter().any(|cache| source.starts_with(dir.join(cache))))
    }
}
