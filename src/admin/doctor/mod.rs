//! `ce-admin doctor`: every fault of a node in one run, each with a remedy that can be followed as written.

mod cgroups;
mod hadoop;
mod output;
mod proof;

use crate::yarn_site::{self, YarnSite};
use container_executor::cgroup::{Controller, Hierarchy};
use container_executor::config::Config;
use container_executor::model::devices::{CardKind, Kind, Machine, Major, Pattern};
use container_executor::model::error::{Context, Result};
use container_executor::model::text::shell_word;
use container_executor::os::installation::{self, Fault};
use container_executor::os::machine::ThisMachine;
use container_executor::os::sys::accounts::{self, Account};
use nix::unistd::{Gid, User};
use std::path::{Path, PathBuf};

pub struct Options<'a> {
    pub config: PathBuf,
    pub executor: Option<PathBuf>,
    pub fallback_executor: PathBuf,
    pub yarn_site: Option<PathBuf>,
    pub user: Option<&'a str>,
}

#[derive(Default)]
struct Findings {
    faults: Vec<Fault>,
    notes: Vec<String>,
}

impl Findings {
    fn fault(&mut self, problem: impl ToString, remedy: impl Into<String>) {
        self.faults.push(Fault::config(problem, remedy));
    }

    /// One check that cannot be made must not hide the others.
    fn unless_checked(&mut self, result: Result<()>) {
        result.unwrap_or_else(|error| self.fault(error, "remove that cause, and run doctor again"));
    }
}

/// What the checks compare with each other.
struct Node<'a> {
    config: &'a Config,
    config_path: &'a Path,
    executor: &'a Path,
    site: Option<&'a YarnSite>,
    user: Option<&'a Account>,
    group: Option<Gid>,
}

impl Node<'_> {
    fn set_in_config(&self, section: &str, setting: &str) -> String {
        let place = if section.is_empty() { String::new() } else { format!(" under [{section}]") };
        format!("set {setting}{place} in {}", self.config_path.display())
    }

    fn setup_cgroups(&self) -> String {
        let user = self.user.map_or("yarn", |user| &user.name);
        format!(
            "ce-admin --config {} setup-cgroups --user {}",
            shell_word(self.config_path),
            shell_word(user)
        )
    }
}

pub fn run(options: &Options) -> Result<()> {
    let mut findings = Findings::default();
    let loaded = installation::load_config(&options.config, &mut findings.faults);
    let site = read_site(options, &mut findings);
    let executor = find_executor(options, site.as_ref());
    let group = loaded
        .as_ref()
        .and_then(|(path, config)| installation::find_group(path, config, true, &mut findings.faults));
    let named_group = loaded.as_ref().zip(group).map(|((_, config), gid)| (config.group.as_str(), gid));
    let checked =
        check_executor(&executor, named_group, loaded.as_ref().map(|(path, _)| &**path), &mut findings);
    findings.unless_checked(checked);

    if let Some((config_path, config)) = &loaded {
        installation::check_device_lists(config_path, config, &mut findings.faults);
        let can_run = findings.faults.is_empty();
        let user = find_user(options.user, config, group, &mut findings);
        let node = Node {
            config,
            config_path,
            executor: &executor,
            site: site.as_ref(),
            user: user.as_ref(),
            group,
        };
        let checks: [fn(&Node, &mut Findings) -> Result<()>; 3] =
            [check_majors, hadoop::check, cgroups::check];
        for check in checks {
            let checked = check(&node, &mut findings);
            findings.unless_checked(checked);
        }
        if can_run && findings.faults.is_empty() {
            let checked = proof::check(&node, &mut findings);
            findings.unless_checked(checked);
        }
        let ignored = config
            .ignored
            .iter()
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .map(|(line, why)| format!("{}, line {line}: {why}", config_path.display()));
        findings.notes.extend(ignored);
        output::show_config(config, config_path)?;
    }
    output::show_findings(&findings)
}

fn read_site(options: &Options, findings: &mut Findings) -> Option<YarnSite> {
    let path = options.yarn_site.clone().unwrap_or(options.config.with_file_name("yarn-site.xml"));
    if options.yarn_site.is_none() && !path.exists() {
        findings
            .notes
            .push(format!("there is no {}, so nothing is compared with it; see --yarn-site", path.display()));
        return None;
    }
    let site = YarnSite::read(&path).inspect_err(|error| findings.fault(error, "correct the file")).ok()?;
    findings.notes.extend(
        site.has_includes.then(|| format!("the files that {} includes are not read", path.display())),
    );
    Some(site)
}

fn find_executor(options: &Options, site: Option<&YarnSite>) -> PathBuf {
    let in_site = site
        .and_then(|site| site.get(&format!("{}.path", yarn_site::EXECUTOR)))
        .filter(|path| !path.contains("${"));
    let in_home = options.config.ancestors().nth(3).map(|home| home.join("bin/container-executor"));
    let found =
        options.executor.clone().or(in_site.map(PathBuf::from)).or(in_home.filter(|path| path.exists()));
    found.unwrap_or(options.fallback_executor.clone())
}

fn check_executor(
    path: &Path,
    group: Option<(&str, Gid)>,
    config: Option<&Path>,
    findings: &mut Findings,
) -> Result<()> {
    let path = path.canonicalize().context(|| format!("cannot find the executor {}", path.display()))?;
    installation::check_path(path.parent().unwrap_or(&path), &mut findings.faults)?;
    installation::check_binary(&path, &nix::sys::stat::stat(&path)?, group, &mut findings.faults);
    installation::check_mount(&path, &mut findings.faults);
    let its_config = installation::config_path_for(&path);
    if let Some(config) = config.filter(|config| !its_config.canonicalize().is_ok_and(|path| path == *config))
    {
        let problem = format!("{} reads {}, not {}", path.display(), its_config.display(), config.display());
        findings.fault(problem, "give doctor the matching --config and --executor");
    }
    Ok(())
}

fn find_user(
    given: Option<&str>,
    config: &Config,
    group: Option<Gid>,
    findings: &mut Findings,
) -> Option<Account> {
    let hierarchies = Controller::ALL
        .into_iter()
        .filter_map(|controller| Hierarchy::find(&config.cgroups, controller).ok()?);
    let is_member = |user: &Account| {
        group.is_none_or(|gid| accounts::groups_of(user).is_ok_and(|groups| groups.contains(&gid)))
    };
    let owners = hierarchies.map(|hierarchy| hierarchy.0.stat.st_uid).filter(|&uid| uid != 0);
    // An owner outside the group is a mistake, and must not be advised to join it.
    let owner = owners
        .filter_map(|uid| accounts::account(&User::from_uid(uid.into()).ok()??.name).ok()?)
        .find(is_member);
    let owner = owner.map(|owner| owner.name);
    let name = given.or(owner.as_deref()).unwrap_or("yarn");
    let Ok(Some(user)) = accounts::account(name) else {
        findings.fault(
            format_args!("there is no user {name:?} to be the NodeManager's"),
            "give doctor the right --user",
        );
        return None;
    };
    if !is_member(&user) {
        let remedy = format!("usermod -a -G {} {}", shell_word(&config.group), shell_word(name));
        findings.fault(
            format_args!("{name} is not in the group {}, and cannot run the executor", config.group),
            remedy,
        );
    }
    Some(user)
}

/// A wrong major denies the wrong devices, and leaves the right ones open.
fn check_majors(node: &Node, findings: &mut Findings) -> Result<()> {
    let machine = ThisMachine::default();
    let drivers = machine.drivers()?;
    let has_driver = |kind: Option<Kind>, major| {
        drivers.iter().any(|driver| driver.1 == major && kind.is_none_or(|kind| kind == driver.0))
    };
    for kind in CardKind::ALL {
        let Some(&Major::Number(major)) = node.config.cards(kind).map(|cards| &cards.major) else {
            continue;
        };
        let key = format!("{}.major-device-number", kind.section());
        let nvidia: Vec<_> =
            drivers.iter().filter(|(_, _, name)| kind == CardKind::Gpu && name == "nvidia").collect();
        if !nvidia.is_empty() && nvidia.iter().all(|driver| driver.1 != major) {
            let problem = format!("{key} is {major}, but the nvidia driver has the major {}", nvidia[0].1);
            findings.fault(problem, node.set_in_config("gpu", &format!("{key}=nvidia")));
        } else if !has_driver(Some(Kind::Char), major) {
            findings.notes.push(format!("no driver has the major {major} of {key}; see /proc/devices"));
        }
    }
    let patterns = node
        .config
        .devices
        .iter()
        .flat_map(|devices| devices.denied.iter().chain(devices.allow_only.iter().flatten()));
    let driverless = patterns.filter_map(|pattern| match *pattern {
        Pattern::Numbers { kind, major: Major::Number(major), .. } if !has_driver(kind, major) => Some(major),
        _ => None,
    });
    for major in driverless.collect::<std::collections::BTreeSet<_>>() {
        findings
            .notes
            .push(format!("no driver has the major {major} that [devices] lists; see /proc/devices"));
    }
    Ok(())
}
