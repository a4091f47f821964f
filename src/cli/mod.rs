//! Arguments to a [`Request`]. Parsing touches nothing outside the arguments and the config.

pub mod grammar;
mod modules;
mod run_as;
#[cfg(test)]
mod tests;

use crate::config::{Config, feature_is_off};
use crate::model::error::{Context, Error, Exit, Result};
use crate::model::names::{AbsolutePath, HierarchyName, number};
use crate::model::request::{CgroupMount, DockerCall, Request, TrafficCommand};
use clap::ArgMatches;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// Any other mount option could name a program for the kernel to run as root.
const CONTROLLERS: &str = "blkio cpu cpuacct cpuset debug devices freezer hugetlb memory misc net_cls net_prio perf_event pids rdma";

/// The help or version text, if that is what the arguments ask for. It needs no config.
pub fn help(arguments: &[OsString]) -> Option<String> {
    let asks = |argument: &OsString| ["--help", "-h", "--version", "-V"].iter().any(|flag| argument == flag);
    if !arguments.iter().any(asks) {
        return None;
    }
    let outcome = grammar::command().try_get_matches_from(arguments).err()?;
    (!outcome.use_stderr()).then(|| outcome.to_string())
}

/// `arguments` leaves out the program's name.
pub fn parse(arguments: &[OsString], config: &Config) -> Result<Request> {
    let first = text(arguments.first().ok_or_else(|| usage("no command was given"))?)?;
    if !first.starts_with('-') {
        return run_as::parse(arguments, config).map(Request::RunAs);
    }
    // The protocol reports a feature that is off before any mistake in its arguments.
    require_feature_of(first, config)?;
    let matches = grammar::command().try_get_matches_from(arguments).map_err(|error| {
        let message = error.to_string();
        let cause = message.trim_prefix("error: ").split("\n\n").next().unwrap_or_default();
        usage(cause.split_whitespace().collect::<Vec<_>>().join(" "))
    })?;
    request(&matches, false)
}

fn request(matches: &ArgMatches, is_dry_run: bool) -> Result<Request> {
    let (command, matches) = matches.subcommand().ok_or_else(|| usage("no command was given"))?;
    let operand = |name| matches.get_one::<OsString>(name).map(OsString::as_os_str);
    let word = |name| text(operand(name).unwrap_or_default()).map(str::to_owned);
    let file = || PathBuf::from(operand("FILE").unwrap_or_default());
    Ok(match command {
        "--checksetup" => Request::CheckSetup,
        "--dry-run" => request(matches, true)?,
        "--mount-cgroups" => {
            let pairs = matches.get_many::<OsString>("CONTROLLERS=DIR").unwrap_or_default();
            let mounts = pairs.map(|pair| cgroup_mount(text(pair)?)).collect::<Result<_>>()?;
            Request::MountCgroups(
                HierarchyName::parse(&word("HIERARCHY")?).exit(Exit::INVALID_COMMAND)?,
                mounts,
            )
        }
        "--tc-modify-state" => Request::Traffic(TrafficCommand::Modify, file()),
        "--tc-read-state" => Request::Traffic(TrafficCommand::ReadState, file()),
        "--tc-read-stats" => Request::Traffic(TrafficCommand::ReadStats, file()),
        "--exec-container" => Request::Shell(file()),
        "--run-docker" => Request::Docker(DockerCall::Run(file())),
        "--inspect-docker-container" => {
            Request::Docker(DockerCall::Inspect { format: word("--format=FORMAT")?, id: word("ID")? })
        }
        "--remove-docker-container" => {
            let hierarchy = operand("HIERARCHY").map(|_| word("HIERARCHY")).transpose()?;
            Request::Docker(DockerCall::Remove { hierarchy, id: word("ID")? })
        }
        "--run-runc-container" => Request::RunRunc(file()),
        "--reap-runc-layer-mounts" => {
            Request::ReapLayers(number(&word("N")?, 0..=u32::MAX).exit(Exit::INVALID_COMMAND)?)
        }
        module => modules::request(module, matches, is_dry_run)?,
    })
}

/// `cpu,cpuacct=/sys/fs/cgroup/cpu`
fn cgroup_mount(text: &str) -> Result<CgroupMount> {
    let (controllers, dir) =
        text.split_once('=').ok_or_else(|| error!("{text:?} is not CONTROLLERS=DIRECTORY"))?;
    if let Some(unknown) =
        controllers.split(',').find(|name| !CONTROLLERS.split(' ').any(|known| known == *name))
    {
        return Err(error!("{unknown:?} is not a cgroup controller").exit(Exit::INVALID_COMMAND));
    }
    Ok(CgroupMount {
        controllers: controllers.to_owned(),
        dir: AbsolutePath::parse(dir).exit(Exit::INVALID_COMMAND)?,
    })
}

fn usage(problem: impl std::fmt::Display) -> Error {
    error!("{problem} (see --help)").exit(Exit::USAGE)
}

/// Paths may be any bytes; all else must be text.
fn text(argument: &OsStr) -> Result<&str> {
    argument.to_str().ok_or_else(|| usage(format_args!("the argument {argument:?} is not UTF-8")))
}

fn require_feature_of(command: &str, config: &Config) -> Result<()> {
    let features = &config.features;
    match command {
        "--mount-cgroups" => {
            require_feature(features.mount_cgroups, "mount cgroup", "feature.mount-cgroup.enabled")
        }
        "--tc-modify-state" | "--tc-read-state" | "--tc-read-stats" => require_traffic_control(config),
        "--exec-container" => require_feature(features.terminal, "terminal", "feature.terminal.enabled"),
        "--run-docker" | "--inspect-docker-container" | "--remove-docker-container" => {
            config.require_docker().map(drop)
        }
        "--run-runc-container" | "--reap-runc-layer-mounts" => config.require_runc().map(drop),
        _ => Ok(()),
    }
}

fn require_traffic_control(config: &Config) -> Result<()> {
    require_feature(config.features.traffic_control, "traffic control", "feature.tc.enabled")
}

fn require_feature(is_on: bool, name: &str, key: &str) -> Result<()> {
    is_on.ok_or_else(|| feature_is_off(name, key))
}
