//! What a call asks of the executor, once its arguments are parsed.

use super::devices::{CardKind, Rule};
use super::job::{Job, Placement};
use super::limits::Limits;
use super::names::{AbsolutePath, Component, ContainerId, HierarchyName};
use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Debug, PartialEq)]
pub enum Request {
    CheckSetup,
    Devices(ModuleCall<Exclusion>),
    Resources(ModuleCall<Limits>),
    MountCgroups(HierarchyName, Vec<CgroupMount>),
    Traffic(TrafficCommand, PathBuf),
    RunAs(RunAs),
    Shell(PathBuf),
    Docker(DockerCall),
    RunRunc(PathBuf),
    ReapLayers(u32),
}

#[derive(Debug, PartialEq)]
pub struct ModuleCall<T> {
    pub container: ContainerId,
    pub request: T,
    pub is_dry_run: bool,
}

/// The devices that a module call takes from a container.
#[derive(Debug, PartialEq)]
pub enum Exclusion {
    Devices { excluded: Vec<Rule>, allowed: Vec<(u32, u32)> },
    Cards { kind: CardKind, excluded: Vec<u32> },
}

#[derive(Debug, PartialEq)]
pub struct CgroupMount {
    /// Controller names, with commas between them.
    pub controllers: String,
    pub dir: AbsolutePath,
}

/// The command that a `tc` batch file was given to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TrafficCommand {
    Launch,
    Modify,
    ReadState,
    ReadStats,
}

/// The Docker commands that start no container.
#[derive(Debug, PartialEq)]
pub enum DockerCall {
    Run(PathBuf),
    Inspect { format: String, id: String },
    Remove { hierarchy: Option<String>, id: String },
}

/// A numbered command.
#[derive(Debug, PartialEq)]
pub struct RunAs {
    pub user: String,
    pub owner: Component,
    pub number: u8,
    pub action: Action,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Localize(Localize),
    /// `cgroups` are `tasks` or `cgroup.procs` files.
    Launch {
        job: Job,
        cgroups: Vec<PathBuf>,
    },
    /// `group` is at least 2, since to the kernel 1 means every process of the user.
    Signal {
        group: i32,
        signal: i32,
    },
    Delete(Delete),
    LaunchDocker {
        job: Job,
        command_file: PathBuf,
    },
    List(PathBuf),
    SyncSysfs(SyncSysfs),
}

#[derive(Debug, PartialEq)]
pub struct Localize {
    pub placement: Placement,
    pub tokens: PathBuf,
    /// The program and its arguments.
    pub command: Vec<OsString>,
}

#[derive(Debug, PartialEq)]
pub enum Delete {
    /// Removed by the user.
    Paths(Vec<PathBuf>),
    /// Emptied by the user. They lie in the NodeManager's directories, so it removes what is left.
    Bases(Vec<PathBuf>),
}

#[derive(Debug, PartialEq)]
pub struct SyncSysfs {
    pub owner: Component,
    pub application: Component,
    pub local_dirs: Vec<AbsolutePath>,
}
