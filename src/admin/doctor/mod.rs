//! `ce-admin doctor`: every fault of a node in one run, each with a remedy that can be followed as written.
//!
//! A fault is what would make the NodeManager fail to start, fail jobs, or run them without the isolation
//! that the config asks for. Anything else is a note.

mod cards;
mod cgroups;
mod disks;
mod executor;
mod hadoop;
mod live;
mod output;
mod proof;
mod runtimes;
mod units;
mod user;

use crate::hadoop_config::HadoopConfig;
use crate::node_manager::NodeManager;
use container_executor::config::Config;
use container_executor::model::error::Result;
use container_executor::model::text::shell_word;
use container_executor::os::installation;
use nix::unistd::Gid;
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use user::User;

pub struct Options<'a> {
    pub config: PathBuf,
    pub is_config_given: bool,
    pub executor: Option<PathBuf>,
    pub fallback_executor: PathBuf,
    pub yarn_site: Option<PathBuf>,
    pub user: Option<&'a str>,
    pub as_json: bool,
}

#[derive(PartialEq, Serialize)]
struct Fault {
    /// Programs rely on these, and the manual lists them.
    id: &'static str,
    problem: String,
    remedy: String,
}

#[derive(Default, Serialize)]
struct Findings {
    faults: Vec<Fault>,
    notes: Vec<String>,
}

impl Findings {
    fn fault(&mut self, id: &'static str, problem: impl ToString, remedy: impl Into<String>) {
        let fault = Fault { id, problem: problem.to_string(), remedy: remedy.into() };
        if !self.faults.iter().any(|known| known.problem == fault.problem) {
            self.faults.push(fault);
        }
    }

    fn note(&mut self, note: impl ToString) {
        self.notes.push(note.to_string());
    }

    /// Runs one of the executor's own checks.
    fn collect<T>(&mut self, id: &'static str, check: impl FnOnce(&mut Vec<installation::Fault>) -> T) -> T {
        let mut faults = Vec::new();
        let result = check(&mut faults);
        faults.into_iter().for_each(|fault| self.fault(id, fault.problem, fault.remedy));
        result
    }

    /// One check that cannot be made must not hide the others.
    fn attempt(&mut self, check: impl FnOnce(&mut Self) -> Result<()>) {
        if let Err(error) = check(self) {
            self.fault("check-failed", error, "remove that cause, and run doctor again");
        }
    }
}

/// What the checks compare with each other.
struct Node<'a> {
    config: &'a Config,
    config_path: &'a Path,
    executor: &'a Path,
    node_manager: &'a NodeManager,
    site: Option<&'a HadoopConfig>,
    user: Option<&'a User>,
    group: Option<Gid>,
}

impl Node<'_> {
    fn set_in_config(&self, section: &str, setting: &str) -> String {
        let place = if section.is_empty() { String::new() } else { format!(" under [{section}]") };
        format!("set {setting}{place} in {}", self.config_path.display())
    }

    /// The text of a list in the config, with `item` added.
    fn add_in_config(&self, section: &str, key: &str, item: impl std::fmt::Display) -> String {
        let setting =
            self.config.effective.iter().find(|setting| setting.section == section && setting.key == key);
        let list = format!("{},{item}", setting.map_or("", |setting| &setting.value));
        self.set_in_config(section, &format!("{key}={}", list.trim_start_matches(',')))
    }

    fn setup_cgroups(&self) -> String {
        let user = self.user.map_or("USER".to_owned(), |user| shell_word(&user.name));
        format!("ce-admin --config {} setup-cgroups --user {user}", shell_word(self.config_path))
    }
}

pub fn run(options: &Options) -> Result<()> {
    let (findings, config) = examine(options, &options.config, !options.is_config_given);
    output::show(&findings, config.as_ref(), options.as_json)?;
    ensure!(findings.faults.is_empty(), "faults found: {}", findings.faults.len());
    Ok(())
}

/// With `may_switch`, starts again if the NodeManager's executor turns out to read another config.
fn examine(options: &Options, config_path: &Path, may_switch: bool) -> (Findings, Option<(PathBuf, Config)>) {
    let mut findings = Findings::default();
    let loaded = findings.collect("config", |faults| installation::load_config(config_path, faults));
    let config = loaded.as_ref().map(|(_, config)| config);
    let group = loaded.as_ref().and_then(|(path, config)| {
        findings.collect("config-group", |faults| installation::find_group(path, config, true, faults))
    });

    let node_manager = NodeManager::find(config_path, group);
    let mut site = read_site(options, config_path, &node_manager, &mut findings);
    let user = config.and_then(|config| {
        user::find(options.user, &node_manager, site.as_ref(), config, group, &mut findings)
    });
    if let (Some(site), Some(user)) = (&mut site, &user) {
        site.variables.system.entry("user.name".to_owned()).or_insert(user.name.clone());
    }
    let executor = executor::find(options, config_path, &node_manager, site.as_ref(), &mut findings);
    if may_switch
        && let Some(other) = executor::other_config(&executor, config_path).filter(|path| path.exists())
    {
        return examine(options, &other, false);
    }
    findings
        .attempt(|findings| executor::check(&executor, config_path, config, group, site.as_ref(), findings));

    if let Some((config_path, config)) = &loaded {
        findings
            .collect("device-list", |faults| installation::check_device_lists(config_path, config, faults));
        let (site, user) = (site.as_ref(), user.as_ref());
        let node =
            Node { config, config_path, executor: &executor, node_manager: &node_manager, site, user, group };
        let checks = [
            hadoop::check,
            cards::check,
            disks::check,
            cgroups::check,
            runtimes::check,
            units::check,
            live::check,
        ];
        for check in checks {
            findings.attempt(|findings| check(&node, findings));
        }
        if findings.faults.is_empty() {
            findings.attempt(|findings| proof::check(&node, findings));
        }
        for (line, why) in BTreeSet::from_iter(&config.ignored) {
            findings.note(format_args!("{}, line {line}: {why}", config_path.display()));
        }
    }
    findings.notes.extend(site.into_iter().flat_map(|site| site.notes.into_inner()));
    (findings, loaded)
}

fn read_site(
    options: &Options,
    config_path: &Path,
    node_manager: &NodeManager,
    findings: &mut Findings,
) -> Option<HadoopConfig> {
    let path = options.yarn_site.clone().or_else(|| node_manager.yarn_site());
    let beside_config = config_path.with_file_name("yarn-site.xml");
    if path.is_none() && !beside_config.exists() {
        findings.note(format_args!(
            "there is no {}, so nothing is compared with it; see --yarn-site",
            beside_config.display()
        ));
        return None;
    }
    let site = HadoopConfig::read(&path.unwrap_or(beside_config), node_manager.variables.clone());
    site.inspect_err(|error| findings.fault("yarn-site", error, "correct the file")).ok()
}
