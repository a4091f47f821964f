//! Finds the account that the NodeManager runs as. A remedy for the wrong one would break the node.

use super::Findings;
use crate::hadoop_config::{HadoopConfig, LOCAL_DIRS, LOG_DIRS};
use crate::node_manager::NodeManager;
use container_executor::cgroup::{Controller, Hierarchy};
use container_executor::config::Config;
use container_executor::model::text::shell_word;
use container_executor::os::sys::accounts;
use nix::unistd::{Gid, Uid};
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub const WRITE: u32 = 0o2;
pub const SEARCH: u32 = 0o1;

pub struct User {
    pub name: String,
    pub uid: u32,
    pub groups: Vec<Gid>,
}

impl User {
    pub fn named(name: &str) -> Option<Self> {
        let account = accounts::account(name).ok()??;
        Some(Self {
            groups: accounts::groups_of(&account).ok()?,
            uid: account.uid.as_raw(),
            name: account.name,
        })
    }

    pub fn with_uid(uid: u32) -> Option<Self> {
        Self::named(&nix::unistd::User::from_uid(Uid::from_raw(uid)).ok()??.name)
    }

    /// Whether the file's mode gives this user all of `access`.
    pub fn may(&self, access: u32, path: &Path) -> bool {
        path.metadata().is_ok_and(|file| {
            let is_in_group = self.groups.contains(&Gid::from_raw(file.gid()));
            let shift = if file.uid() == self.uid {
                6
            } else if is_in_group {
                3
            } else {
                0
            };
            self.uid == 0 || file.mode() >> shift & access == access
        })
    }
}

pub(super) fn find(
    given: Option<&str>,
    node_manager: &NodeManager,
    site: Option<&HadoopConfig>,
    config: &Config,
    group: Option<Gid>,
    findings: &mut Findings,
) -> Option<User> {
    let given = given.map(|name| (name.to_owned(), "--user".to_owned()));
    let Some((name, source)) =
        given.or_else(|| node_manager.user()).or_else(|| from_files(site, config, group?))
    else {
        if group.is_some() {
            let problem =
                "the NodeManager is not running, and neither a unit nor its disks show which user it runs as";
            findings.fault("user-unknown", problem, "run doctor again with --user");
        }
        return None;
    };
    let Some(mut user) = User::named(&name) else {
        findings.fault(
            "user-unknown",
            format_args!("there is no user {name:?}, which {source} names"),
            "make that account, or correct the name",
        );
        return None;
    };
    findings.note(format_args!("the NodeManager's user is {name}, going by {source}"));

    let units_groups =
        node_manager.unit.iter().flat_map(|unit| ["Group", "SupplementaryGroups"].map(|key| unit.get(key)));
    user.groups
        .extend(units_groups.flat_map(str::split_whitespace).filter_map(|name| accounts::group(name).ok()?));
    // A process is found only if it has the group.
    user.groups.extend(
        group.filter(|_| {
            node_manager.process.as_ref().is_some_and(|process| process.uid.as_raw() == user.uid)
        }),
    );
    if user.uid != 0 && group.is_some_and(|gid| !user.groups.contains(&gid)) {
        findings.fault(
            "user-group",
            format_args!("{name} is not in the group {}, and cannot run the executor", config.group),
            format!("usermod -a -G {} {}", shell_word(&config.group), shell_word(&name)),
        );
    }
    Some(user)
}

/// The one member of the group who owns what only a NodeManager would. Any other owner is a mistake.
fn from_files(site: Option<&HadoopConfig>, config: &Config, group: Gid) -> Option<(String, String)> {
    let dirs = |key| site.map(|site| site.dirs(key)).unwrap_or_default();
    let private: Vec<_> = dirs(LOCAL_DIRS).iter().map(|dir| dir.join("nmPrivate")).collect();
    let disks = [dirs(LOCAL_DIRS), dirs(LOG_DIRS)].concat();
    // What lacks the user's name may be resolved once that is known.
    site.inspect(|site| site.notes.borrow_mut().retain(|note| !note.contains("${user.name}")));
    let hierarchies = Controller::ALL
        .into_iter()
        .filter_map(|controller| Hierarchy::find(&config.cgroups, controller).ok()?);
    let hierarchies = hierarchies.map(|hierarchy| hierarchy.0.dir.path).collect();

    let owners = |paths: Vec<PathBuf>| {
        let uids: BTreeSet<_> = paths.iter().filter_map(|path| Some(path.metadata().ok()?.uid())).collect();
        let users = uids.into_iter().filter(|&uid| uid != 0).filter_map(User::with_uid);
        users.filter(|user| user.groups.contains(&group)).map(|user| user.name).collect::<Vec<_>>()
    };
    let evidence = [
        (private, "the owner of nmPrivate"),
        (disks, "the owner of its disks"),
        (hierarchies, "the owner of the cgroup hierarchy"),
    ];
    let (names, source) = evidence
        .into_iter()
        .map(|(paths, source)| (owners(paths), source))
        .find(|(names, _)| !names.is_empty())?;
    let [name] = names.try_into().ok()?;
    Some((name, source.to_owned()))
}
