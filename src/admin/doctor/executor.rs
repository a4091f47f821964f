//! Finds the executor that the NodeManager calls, and checks how it is installed.

use super::{Findings, Options};
use crate::binary::{self, Binary, EXECUTOR, is_same_path};
use crate::hadoop_config::{EXECUTOR_PATH, HadoopConfig};
use crate::node_manager::NodeManager;
use container_executor::config::Config;
use container_executor::model::error::Result;
use container_executor::model::text::shell_word;
use container_executor::os::files::is_writable_by_others;
use container_executor::os::installation;
use nix::unistd::Gid;
use std::path::{Path, PathBuf};

/// Where Bigtop and its descendants have the home whose `etc/hadoop` links to `/etc/hadoop/conf`.
const USUAL_HOMES: [&str; 2] = ["/usr/lib/hadoop", "/opt/hadoop"];

pub(super) fn find(
    options: &Options,
    config_path: &Path,
    node_manager: &NodeManager,
    site: Option<&HadoopConfig>,
    findings: &mut Findings,
) -> PathBuf {
    let named = site.and_then(|site| site.get(EXECUTOR_PATH)).map(|path| (path.into(), EXECUTOR_PATH));
    let called = named
        .or_else(|| Some((node_manager.yarn_home()?.join("bin").join(EXECUTOR), "its HADOOP_YARN_HOME")));
    let by_layout = || {
        let homes = config_path.ancestors().nth(3).into_iter().chain(USUAL_HOMES.map(Path::new));
        let has_the_config = |home: &&Path| {
            is_same_path(&home.join("etc/hadoop").join(installation::CONFIG_NAME), config_path)
        };
        Some((homes.filter(has_the_config).find_map(binary::in_home)?, "the Hadoop home that has the config"))
    };
    if let (Some(given), Some((called, _)), Some(site)) = (&options.executor, &called, site)
        && !is_same_path(given, called)
    {
        let problem = format!("the NodeManager calls {}, not {}", called.display(), given.display());
        findings.fault("executor-path", problem, site.set(EXECUTOR_PATH, given.display()));
    }
    let given = options.executor.clone().map(|path| (path, "--executor"));
    let Some((path, source)) = given.or(called).or_else(by_layout) else {
        let path = options.fallback_executor.clone();
        findings.note(format_args!(
            "{} is checked, but the NodeManager calls it only if {EXECUTOR_PATH} names it",
            path.display()
        ));
        return path;
    };
    findings.note(format_args!("the executor is {}, going by {source}", path.display()));
    path
}

/// The config that the executor reads, if it is not `config_path`.
pub(super) fn other_config(executor: &Path, config_path: &Path) -> Option<PathBuf> {
    let its_config = Binary::read(executor).ok()?.config_path()?;
    Some(its_config).filter(|path| !is_same_path(path, config_path))
}

pub(super) fn check(
    path: &Path,
    config_path: &Path,
    config: Option<&Config>,
    group: Option<Gid>,
    site: Option<&HadoopConfig>,
    findings: &mut Findings,
) -> Result<()> {
    let Ok(real_path) = path.canonicalize() else {
        let home = config_path.ancestors().nth(3).and_then(binary::in_home);
        let installed = home.or(Some(Path::new("/usr/bin").join(EXECUTOR)).filter(|path| path.exists()));
        let remedy = match (site, installed) {
            (Some(site), Some(installed)) => site.set(EXECUTOR_PATH, installed.display()),
            _ => install_command(path, config_path),
        };
        findings.fault("executor-missing", format_args!("the executor {path:?} does not exist"), remedy);
        return Ok(());
    };
    let binary = Binary::read(&real_path)?;
    let named_group = config.zip(group).map(|(config, gid)| (config.group.as_str(), gid));
    let is_in_roots_hands = findings.collect("executor-directory", |faults| {
        installation::check_path(real_path.parent().unwrap_or(path), faults).map(|_| faults.is_empty())
    })? && binary.stat.st_uid == 0
        && !is_writable_by_others(&binary.stat);
    findings.collect("executor-mode", |faults| {
        installation::check_binary(&real_path, &binary.stat, named_group, faults);
        // Whoever could write that file, or name any program as the executor, would become root by a chmod.
        if !is_in_roots_hands || binary.config_path().is_none() {
            faults.iter_mut().for_each(|fault| fault.remedy = install_command(&real_path, config_path));
        }
    });
    findings.collect("executor-mount", |faults| installation::check_mount(&real_path, faults));
    if let Some(other) = other_config(path, config_path) {
        let problem = format!("{} reads {}, not {}", path.display(), other.display(), config_path.display());
        findings.fault("config-unused", problem, format!("ce-admin --config {} doctor", shell_word(other)));
    }
    if !binary.is_ours() {
        let problem = format!("{} is not this project's executor", path.display());
        if config.is_some_and(needs_this_executor) {
            let problem =
                format!("{problem}, and does not enforce the config's device lists, caps and isolation");
            findings.fault("executor-foreign", problem, install_command(&real_path, config_path));
        } else {
            findings
                .note(format_args!("{problem}; to swap it: {}", install_command(&real_path, config_path)));
        }
    }
    Ok(())
}

fn needs_this_executor(config: &Config) -> bool {
    config.devices.as_ref().is_some_and(|lists| !lists.denied.is_empty() || lists.allow_only.is_some())
        || config.gpu.iter().chain(&config.fpga).any(|cards| cards.allowed_minors.is_some())
        || config.isolation.is_some()
        || config.resources.pids_max.or(config.resources.swap_max).is_some()
}

fn install_command(executor: &Path, config_path: &Path) -> String {
    let home = executor.ancestors().nth(2).unwrap_or(executor);
    format!("ce-admin --config {} install --hadoop-home {}", shell_word(config_path), shell_word(home))
}
