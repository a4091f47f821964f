//! Arguments to a [`Request`]. Parsing touches nothing outside the arguments and the config.

pub mod help;
mod modules;
mod run_as;

pub use modules::ModuleCall;
pub use run_as::{Action, RunAs};

use crate::cgroup::mount;
use crate::config::Config;
use crate::error::{Context, Exit, Result};
use crate::names::HierarchyName;
use crate::traffic::Purpose;
use crate::{devices, resources, runtime};
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

#[derive(Debug, PartialEq)]
pub enum Request {
    CheckSetup,
    Devices(ModuleCall<devices::Request>),
    Resources(ModuleCall<resources::Request>),
    MountCgroups(HierarchyName, Vec<mount::Request>),
    Traffic(Purpose, PathBuf),
    RunAs(RunAs),
    Runtime(runtime::Request),
}

/// `arguments` leaves out the program's name.
pub fn parse(arguments: &[OsString], config: &Config) -> Result<Request> {
    let (first, rest) = arguments.split_first().ok_or_else(|| usage("no command was given"))?;
    let traffic = |purpose| {
        require_feature(config.features.traffic_control, "traffic control", "feature.tc.enabled")?;
        exactly(first, rest).map(|[file]| Request::Traffic(purpose, file.into()))
    };
    match text(first)? {
        "--checksetup" => Ok(Request::CheckSetup),
        "--dry-run" => modules::parse(rest, true),
        "--tc-modify-state" => traffic(Purpose::Modify),
        "--tc-read-state" => traffic(Purpose::ReadState),
        "--tc-read-stats" => traffic(Purpose::ReadStats),
        "--mount-cgroups" => {
            require_feature(config.features.mount_cgroups, "mount cgroup", "feature.mount-cgroup.enabled")?;
            let [hierarchy, pairs @ ..] = rest else { return Err(wrong_count(first)) };
            let pairs =
                pairs.iter().map(|pair| mount::Request::parse(text(pair)?)).collect::<Result<Vec<_>>>()?;
            let hierarchy = HierarchyName::parse(text(hierarchy)?).exit(Exit::INVALID_COMMAND)?;
            if pairs.is_empty() {
                Err(wrong_count(first))
            } else {
                Ok(Request::MountCgroups(hierarchy, pairs))
            }
        }
        option if option.starts_with("--module-") => modules::parse(arguments, false),
        option if option.starts_with('-') => parse_runtime(option, rest, config).map(Request::Runtime),
        _ => run_as::parse(arguments, config).map(Request::RunAs),
    }
}

fn parse_runtime(option: &str, rest: &[OsString], config: &Config) -> Result<runtime::Request> {
    use runtime::Request::*;
    let file = || exactly(option.as_ref(), rest).map(|[file]| PathBuf::from(file));
    match option {
        "--exec-container" => {
            require_feature(config.features.terminal, "terminal", "feature.terminal.enabled")?;
            file().map(Shell)
        }
        "--run-docker" => require_docker(config).and_then(|()| file()).map(RunDocker),
        "--inspect-docker-container" => {
            require_docker(config)?;
            let [format, id] = exactly(option.as_ref(), rest)?;
            Ok(InspectDocker { format: text(format)?.to_owned(), id: text(id)?.to_owned() })
        }
        "--remove-docker-container" => {
            require_docker(config)?;
            let ([_, id] | [id]) = rest else { return Err(wrong_count(option.as_ref())) };
            let hierarchy = (rest.len() == 2).then(|| text(&rest[0]).map(str::to_owned)).transpose()?;
            Ok(RemoveDocker { hierarchy, id: text(id)?.to_owned() })
        }
        "--run-runc-container" => require_runc(config).and_then(|()| file()).map(RunRunc),
        "--reap-runc-layer-mounts" => {
            require_runc(config)?;
            let [count] = exactly(option.as_ref(), rest)?;
            crate::names::number(text(count)?, 0..=u32::MAX).map(ReapLayers).exit(Exit::INVALID_COMMAND)
        }
        _ => Err(usage(format_args!("{option:?} is not a command"))),
    }
}

fn usage(problem: impl std::fmt::Display) -> crate::error::Error {
    error!("{problem} (see --help)").exit(Exit::USAGE)
}

fn wrong_count(command: &OsStr) -> crate::error::Error {
    usage(format_args!("wrong number of arguments for {}", command.display()))
}

fn exactly<'a, const N: usize>(command: &OsStr, arguments: &'a [OsString]) -> Result<&'a [OsString; N]> {
    arguments.try_into().map_err(|_| wrong_count(command))
}

/// Paths may be any bytes; all else must be text.
fn text(argument: &OsStr) -> Result<&str> {
    argument.to_str().ok_or_else(|| usage(format_args!("the argument {argument:?} is not UTF-8")))
}

fn require_feature(is_on: bool, name: &str, key: &str) -> Result<()> {
    let off = || error!("Feature disabled: {name} (see {key} in the config)").exit(Exit::FEATURE_OFF);
    is_on.then_some(()).ok_or_else(off)
}

fn require_runtime(is_built: bool, is_on: bool, name: &str) -> Result<()> {
    if !is_built {
        return Err(
            error!("Feature disabled: {name} (this executor was built without it)").exit(Exit::FEATURE_OFF)
        );
    }
    require_feature(is_on, name, &format!("module.enabled under [{name}]"))
}

pub(crate) fn require_docker(config: &Config) -> Result<()> {
    require_runtime(cfg!(feature = "docker"), config.docker.is_some(), "docker")
}

fn require_runc(config: &Config) -> Result<()> {
    require_runtime(cfg!(feature = "runc"), config.runc.is_some(), "runc")
}
