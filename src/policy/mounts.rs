//! What of the host a container may mount. Docker and runc share these rules.

use crate::config::Runtime;
use crate::config::values::Allowed;
use crate::model::error::Result;
use crate::model::job::Placement;
use crate::model::names::{AbsolutePath, is_number, is_word};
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

fn not_listed(source: impl std::fmt::Display, is_writable: bool) -> crate::model::error::Error {
    let lists = if is_writable { "allowed.rw-mounts" } else { "allowed.ro-mounts or allowed.rw-mounts" };
    error!("the mount source {source} is not in the config's {lists}")
}

pub fn check_volume(name: &str, is_writable: bool, runtime: &Runtime) -> Result<()> {
    let is_listed = lists(runtime, is_writable).any(|entry| entry.matches(name));
    is_listed.ok_or_else(|| not_listed(name, is_writable))
}

/// A directory within a mount source that is to look empty in the container.
#[derive(Debug, PartialEq)]
pub struct Hidden {
    /// Relative to the source.
    pub dir: PathBuf,
    /// What the container still sees there, relative to `dir`.
    pub except: Vec<PathBuf>,
}

/// Holds and judges real paths only.
pub struct MountPolicy<'a> {
    placement: &'a Placement,
    readable: BTreeSet<PathBuf>,
    writable: BTreeSet<PathBuf>,
    local_dirs: Vec<PathBuf>,
    /// Below the local directories, unless they are links.
    user_caches: Vec<PathBuf>,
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
        let disk = |dir: &Path| match real(dir) {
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
            local_dirs: placement.local_dirs.iter().filter_map(|dir| disk(dir)).collect::<Result<_>>()?,
            user_caches: placement
                .local_dirs
                .iter()
                .filter_map(|dir| disk(&dir.join("usercache")))
                .collect::<Result<_>>()?,
            log_dirs: placement.log_dirs.iter().filter_map(|dir| disk(dir)).collect::<Result<_>>()?,
            run_roots: runtimes
                .iter()
                .flat_map(|runtime| both_ways(&runtime.run_root))
                .collect::<Result<_>>()?,
            programs_and_config: programs.flat_map(both_ways).collect::<Result<_>>()?,
        })
    }

    /// Returns what has to be hidden in the source.
    pub fn check(&self, source: &Path, bind: &Bind) -> Result<Vec<Hidden>> {
        let shown = source.display();
        let is_listed =
            |path| self.writable.contains(path) || !bind.is_writable && self.readable.contains(path);
        if !source.ancestors().any(is_listed) {
            return Err(not_listed(shown, bind.is_writable));
        }
        // Sites list their whole disks, so those lists cannot keep one job out of another's files.
        self.refuse_others_files(source)?;
        ensure!(
            !self.run_roots.iter().any(|root| source.starts_with(root)),
            "the mount source {shown} is in the run root"
        );
        let mut guarded = self.run_roots.iter().chain(&self.programs_and_config);
        if let Some(path) = guarded.find(|path| bind.is_writable && path.starts_with(source)) {
            bail!("a writable mount of {shown} would expose {}, which only root may change", path.display());
        }

        let hidden = self.hidden_in(source);
        // What is mounted over a directory in a shared mount would cover it on the host too.
        ensure!(
            hidden.is_empty() || !bind.is_shared,
            "the mount source {shown} has other applications' files, which cannot be hidden in a shared mount"
        );
        Ok(hidden)
    }

    /// Goes by names as well as by the call's directories, which leave out the disks that are marked bad.
    fn refuse_others_files(&self, source: &Path) -> Result<()> {
        let (shown, Placement { owner, application, .. }) = (source.display(), self.placement);
        let steps: Vec<_> = source.iter().map(|step| step.to_string_lossy()).collect();
        // The NodeManager adds _DEL_ and a time to what it is about to delete.
        let position_of = |name: &str| {
            let is_suffix = |rest: &str| rest.is_empty() || rest.starts_with("_DEL_");
            steps.iter().position(|step| step.strip_prefix(name).is_some_and(is_suffix))
        };
        // Whether the source is in one of `dirs`, but not in its entry `own`.
        let is_beside = |dirs: &[PathBuf], own: &str| {
            let mut paths_below = dirs.iter().filter_map(|dir| source.strip_prefix(dir).ok());
            paths_below.any(|below| !below.is_empty() && !below.starts_with(own))
        };

        ensure!(position_of("nmPrivate").is_none(), "the mount source {shown} is inside nmPrivate");
        let names_own_cache = position_of("usercache")
            .is_none_or(|index| steps.get(index + 1).is_some_and(|user| *user == **owner));
        ensure!(
            names_own_cache && !is_beside(&self.user_caches, owner),
            "the mount source {shown} has another user's cache"
        );

        let is_application =
            |step: &str| step.strip_prefix("application_").is_some_and(|rest| rest.split('_').all(is_number));
        let has_others_logs = is_beside(&self.log_dirs, application)
            || steps.iter().any(|step| is_application(step) && *step != **application);
        // A site's log directory may be, or contain, a local one.
        let is_in_own_cache = self.own_caches().any(|cache| source.starts_with(cache));
        ensure!(
            !has_others_logs || is_in_own_cache,
            "the mount source {shown} has another application's logs"
        );
        Ok(())
    }

    /// The public file caches, and the owner's directories.
    fn own_caches(&self) -> impl Iterator<Item = PathBuf> {
        let public = self.local_dirs.iter().map(|dir| dir.join("filecache"));
        public.chain(self.user_caches.iter().map(|dir| dir.join(&self.placement.owner)))
    }

    /// The outermost of YARN's directories within `source`, each with the parts that are this job's.
    fn hidden_in(&self, source: &Path) -> Vec<Hidden> {
        let yarn_dirs = self.local_dirs.iter().chain(&self.user_caches).chain(&self.log_dirs);
        let within: BTreeSet<_> =
            yarn_dirs.filter(|dir| dir.starts_with(source)).map(PathBuf::as_path).collect();
        let outermost =
            within.iter().filter(|dir| !dir.ancestors().skip(1).any(|above| within.contains(above)));
        let relative = |path: &Path, base: &Path| path.strip_prefix(base).ok().map(Path::to_owned);
        let hide = |dir: &&Path| {
            let own_logs = self.log_dirs.iter().map(|logs| logs.join(&self.placement.application));
            let except = self.own_caches().chain(own_logs).filter_map(|own| relative(&own, dir)).collect();
            Some(Hidden { dir: relative(dir, source)?, except })
        };
        outermost.filter_map(hide).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::names::Component;
    use crate::policy::fixtures::{CONTAINER, assert_refused, config};

    /// On a node whose `/data/local/usercache` is a link to `/big/cache`. `mode` is `ro`, `rw` or `shared`.
    fn check(source: &str, mode: &str) -> Result<Vec<Hidden>> {
        let path = |text| AbsolutePath::parse(text).unwrap();
        let [owner, application, container] =
            ["alice", "application_1_0001", CONTAINER].map(|name| Component::parse(name).unwrap());
        let (local_dirs, log_dirs) = (vec![path("/data/local")], vec![path("/opt/hadoop/logs")]);
        let placement = Placement { owner, application, container, local_dirs, log_dirs };
        let lists = "[runc]\nmodule.enabled=true\nrunc.allowed.ro-mounts=/opt\nrunc.allowed.rw-mounts=/data,/big,/usr";
        let real = |path: &Path| {
            Ok(Some(if path == "/data/local/usercache" { "/big/cache".into() } else { path.to_owned() }))
        };
        let policy = MountPolicy::new(&[&config(lists).runc.unwrap()], &[], &placement, real)?;
        let bind = Bind {
            source: path(source),
            destination: path("/mnt"),
            is_writable: mode == "rw",
            is_shared: mode == "shared",
        };
        policy.check(source.as_ref(), &bind)
    }

    fn hidden(dir: &str, except: &str) -> [Hidden; 1] {
        [Hidden { dir: dir.into(), except: vec![except.into()] }]
    }

    #[test]
    fn own_and_unrelated_directories_are_mounted_whole() {
        for source in [
            "/opt/hadoop/share",
            "/opt/hadoop/logs/application_1_0001",
            "/big/cache/alice",
            "/data/local/filecache",
        ] {
            assert_eq!(check(source, "ro").unwrap(), [], "{source}");
        }
    }

    #[test]
    fn other_applications_are_hidden_in_a_directory_above_them() {
        assert_eq!(check("/opt/hadoop", "ro").unwrap(), hidden("logs", "application_1_0001"));
        assert_eq!(check("/opt/hadoop/logs", "ro").unwrap(), hidden("", "application_1_0001"));
        assert_eq!(check("/data", "rw").unwrap(), hidden("local", "filecache"));
        assert_eq!(check("/big", "rw").unwrap(), hidden("cache", "alice"));
    }

    #[test]
    fn others_files_and_unlisted_sources_are_refused() {
        for (source, mode, rule) in [
            ("/etc", "ro", "ro-mounts"),
            ("/opt/hadoop/share", "rw", "rw-mounts"),
            ("/data/local/nmPrivate_DEL_1/x", "ro", "nmPrivate"),
            ("/data/bad-disk/usercache/bob", "ro", "another user"),
            ("/big/cache/bob", "ro", "another user"),
            ("/opt/hadoop/logs/other", "ro", "another application"),
            ("/data/bad-disk/application_1_0002", "ro", "another application"),
            ("/opt/hadoop", "shared", "cannot be hidden"),
            ("/usr/bin", "rw", "only root may change"),
        ] {
            assert_refused(check(source, mode), rule);
        }
    }
}
