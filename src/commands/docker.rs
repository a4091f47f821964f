//! The Docker commands that start no container.

use crate::cgroup::mount_table;
use crate::config::Docker;
use crate::launch::docker::{Client, remove_container};
use crate::model::error::{Context, Exit, Result};
use crate::model::names::{ContainerId, HierarchyName};
use crate::model::request::DockerCall;
use crate::os::session::Session;
use crate::os::{agent_files, subprocess};
use crate::policy::command_file::CommandFile;
use crate::policy::docker::commands::{self, Plan};
use std::path::Path;

pub fn run(call: &DockerCall, session: &Session) -> Result<()> {
    let config = session.config.require_docker()?;
    match call {
        DockerCall::Run(path) => run_file(path, config, session).exit(Exit::DOCKER),
        DockerCall::Inspect { format, id } => inspect(format, id, config).exit(Exit::DOCKER),
        DockerCall::Remove { hierarchy, id } => remove(hierarchy.as_deref(), id, config),
    }
}

/// Output and status are then the client's.
fn become_client(arguments: &[String], config: &Docker) -> Result<()> {
    subprocess::become_program(Client::new(config).command()?.args(arguments))
}

fn run_file(path: &Path, config: &Docker, session: &Session) -> Result<()> {
    let file =
        CommandFile::parse(&agent_files::read_request(path, &session.caller)?).context(|| path.display())?;
    match commands::plan(&file, config)? {
        Plan::Client(arguments) => become_client(&arguments, config),
        Plan::Remove(id) => remove_container(&id, config),
    }
}

fn inspect(option: &str, id: &str, config: &Docker) -> Result<()> {
    let format =
        option.strip_prefix("--format=").ok_or_else(|| error!("{option:?} is not --format=FORMAT"))?;
    become_client(&commands::inspect(format, &ContainerId::parse(id)?)?, config)
}

fn remove(hierarchy: Option<&str>, id: &str, config: &Docker) -> Result<()> {
    let id = ContainerId::parse(id).exit(Exit::DOCKER)?;
    let hierarchy = hierarchy.map(HierarchyName::parse).transpose().exit(Exit::DOCKER)?;
    let removed = remove_container(&id, config).exit(Exit::DOCKER);
    let Some(hierarchy) = hierarchy else { return removed };
    let cgroups = mount_table::in_every_tree(&hierarchy.to_path().join(&id))?;
    cgroups.iter().map(|cgroup| cgroup.remove(&id).if_exists().map(drop)).fold(removed, Result::and)
}
