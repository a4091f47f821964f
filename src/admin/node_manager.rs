//! Finds this node's NodeManager: its process if it runs, and its unit if it has one.

use crate::hadoop_config::Variables;
use crate::unit::Unit;
use container_executor::os::files::is_same_file;
use nix::sys::stat::stat;
use nix::unistd::{Gid, Uid, User};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

const MAIN_CLASS: &str = "org.apache.hadoop.yarn.server.nodemanager.NodeManager";

#[derive(Default)]
pub struct NodeManager {
    pub process: Option<Process>,
    pub unit: Option<Unit>,
    pub variables: Variables,
}

pub struct Process {
    pub dir: PathBuf,
    pub uid: Uid,
    arguments: Vec<String>,
    status: String,
}

impl NodeManager {
    /// `config` is the executor's, and `group` is the group in it.
    pub fn find(config: &Path, group: Option<Gid>) -> Self {
        let process = group.and_then(|group| Process::find(config, group));
        let Some(process) = process else {
            let unit = Unit::matching("*[Nn]ode[Mm]anager*");
            let environment = assignments(unit.iter().flat_map(Unit::environment));
            return Self {
                process: None,
                unit,
                variables: Variables { environment, ..Variables::default() },
            };
        };
        let variables = Variables {
            environment: assignments(words(&process.dir.join("environ")).iter().map(String::as_str)),
            is_complete: true,
            system: assignments(process.arguments.iter().filter_map(|word| word.strip_prefix("-D"))),
        };
        Self { unit: process.unit(), process: Some(process), variables }
    }

    /// The account that it runs as, and how that is known.
    pub fn user(&self) -> Option<(String, String)> {
        if let Some(process) = &self.process {
            return Some((User::from_uid(process.uid).ok()??.name, "its process".to_owned()));
        }
        let unit = self.unit.as_ref().filter(|unit| !unit.get("User").is_empty())?;
        let name = match unit.get("User").parse() {
            Ok(uid) => User::from_uid(Uid::from_raw(uid)).ok()??.name,
            Err(_) => unit.get("User").to_owned(),
        };
        Some((name, unit.name.clone()))
    }

    pub fn yarn_home(&self) -> Option<PathBuf> {
        self.variables.environment.get("HADOOP_YARN_HOME").map(PathBuf::from)
    }

    pub fn yarn_site(&self) -> Option<PathBuf> {
        let dirs = ["YARN_CONF_DIR", "HADOOP_CONF_DIR"]
            .into_iter()
            .filter_map(|name| self.variables.environment.get(name));
        dirs.map(|dir| Path::new(dir).join("yarn-site.xml")).find(|path| path.exists())
    }
}

impl Process {
    /// Any user can start a process of that name, but only the agent has the group. One that sees
    /// another file at the config's path is a container's.
    fn find(config: &Path, group: Gid) -> Option<Self> {
        let ours = stat(config).ok()?;
        let examine = |dir: PathBuf| {
            let arguments = Some(words(&dir.join("cmdline")))
                .filter(|words| words.iter().any(|word| word == MAIN_CLASS))?;
            let status = String::from_utf8_lossy_owned(fs::read(dir.join("status")).ok()?);
            let uid = Uid::from_raw(field(&status, "Uid").split_whitespace().next()?.parse().ok()?);
            let mut groups =
                ["Gid", "Groups"].into_iter().flat_map(|name| field(&status, name).split_whitespace());
            let has_group = groups.any(|gid| gid.parse() == Ok(group.as_raw()));
            let theirs =
                stat(&dir.join("root").join(config.canonicalize().ok()?.strip_prefix("/").ok()?)).ok()?;
            // A wrapper such as su or sudo has the class among its arguments too.
            let is_java = Path::new(&arguments[0]).ends_with("java");
            (has_group && is_java && is_same_file(&ours, &theirs)).then_some(Self {
                dir,
                uid,
                arguments,
                status,
            })
        };
        fs::read_dir("/proc").ok()?.flatten().find_map(|entry| examine(entry.path()))
    }

    /// A line of `/proc/PID/status`.
    pub fn status(&self, name: &str) -> &str {
        field(&self.status, name)
    }

    fn unit(&self) -> Option<Unit> {
        let cgroups = fs::read_to_string(self.dir.join("cgroup")).ok()?;
        let systemds =
            cgroups.lines().find(|line| line.starts_with("0::") || line.contains(":name=systemd:"))?;
        Unit::named(systemds.split('/').find(|step| step.ends_with(".service"))?)
    }
}

fn field<'a>(status: &'a str, name: &str) -> &'a str {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default().trim()
}

/// The contents of a file in `/proc` that has a NUL after each word.
fn words(path: &Path) -> Vec<String> {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default())
        .split_terminator('\0')
        .map(str::to_owned)
        .collect()
}

fn assignments<'a>(words: impl Iterator<Item = &'a str>) -> BTreeMap<String, String> {
    words
        .filter_map(|word| word.split_once('='))
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}
