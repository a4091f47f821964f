//! Containers in images, under Docker or runc, and the shell into a running container.

pub mod command_file;
#[cfg(feature = "docker")]
pub mod docker;
#[cfg(feature = "images")]
pub mod mounts;
#[cfg(feature = "images")]
mod pins;
#[cfg(feature = "images")]
mod run_root;
#[cfg(feature = "runc")]
pub mod runc;
mod shell;
mod terminal;

use crate::container::job::Job;
use crate::container::user::RunAsUser;
use crate::error::{Exit, Result};
use crate::executor::Session;
use std::path::PathBuf;

#[derive(Debug, PartialEq)]
pub enum Request {
    Shell(PathBuf),
    RunDocker(PathBuf),
    InspectDocker { format: String, id: String },
    RemoveDocker { hierarchy: Option<String>, id: String },
    RunRunc(PathBuf),
    ReapLayers(u32),
}

/// Command 4.
#[derive(Debug, PartialEq)]
pub struct DockerLaunch {
    pub job: Job,
    pub command_file: PathBuf,
    pub traffic_file: Option<PathBuf>,
}

pub(crate) fn run(request: &Request, session: &Session) -> Result<()> {
    match request {
        Request::Shell(file) => shell::run(file, session),
        #[cfg(feature = "docker")]
        Request::RunDocker(file) => docker::run(file, session),
        #[cfg(feature = "docker")]
        Request::InspectDocker { format, id } => docker::inspect(format, id, session),
        #[cfg(feature = "docker")]
        Request::RemoveDocker { hierarchy, id } => docker::remove(hierarchy.as_deref(), id, session),
        #[cfg(feature = "runc")]
        Request::RunRunc(file) => runc::launch(file, session),
        #[cfg(feature = "runc")]
        Request::ReapLayers(keep) => runc::reap(*keep, session),
        #[cfg(not(all(feature = "docker", feature = "runc")))]
        _ => Err(switched_off()),
    }
}

#[cfg(feature = "docker")]
pub(crate) fn launch_docker(request: &DockerLaunch, user: &RunAsUser, session: &Session) -> Result<()> {
    docker::launch::run(request, user, session)
}

#[cfg(not(feature = "docker"))]
pub(crate) fn launch_docker(_: &DockerLaunch, _: &RunAsUser, _: &Session) -> Result<()> {
    Err(switched_off())
}

/// The argument parser has already refused such a call, naming the key.
fn switched_off() -> crate::error::Error {
    error!("Feature disabled").exit(Exit::FEATURE_OFF)
}
