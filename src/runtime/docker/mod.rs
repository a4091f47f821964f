//! Docker. The client runs as root, so it is given only what a policy here has written.

mod client;
mod client_files;
pub mod commands;
pub(super) mod launch;
pub mod run_policy;
mod staging;

use super::command_file::{self, CommandFile};
use crate::cgroup::Cgroup;
use crate::config::Docker;
use crate::error::{Context, Exit, Result};
use crate::executor::Session;
use crate::files::Dir;
use crate::names::{ContainerId, HierarchyName};
use crate::subprocess;
use client::Client;
use commands::Plan;
use staging::Staging;
use std::path::Path;
use std::process::Command;

fn config(session: &Session) -> Result<&Docker> {
    session.config.docker.as_ref().ok_or_else(super::switched_off)
}

fn read(path: &Path, session: &Session) -> Result<CommandFile> {
    CommandFile::parse(&command_file::read(path, &session.caller)?).context(|| path.display())
}

/// Output and status are then the client's.
fn become_client(arguments: &[String], config: &Docker) -> Result<()> {
    subprocess::become_program(Client::new(config).command()?.args(arguments))
}

pub(super) fn run(path: &Path, session: &Session) -> Result<()> {
    let config = config(session)?;
    match read(path, session).and_then(|file| commands::plan(&file, config)).exit(Exit::DOCKER)? {
        Plan::Client(arguments) => become_client(&arguments, config),
        Plan::Remove(id) => remove_container(&id, config),
    }
    .exit(Exit::DOCKER)
}

pub(super) fn inspect(option: &str, id: &str, session: &Session) -> Result<()> {
    let inspect = || {
        let format =
            option.strip_prefix("--format=").ok_or_else(|| error!("{option:?} is not --format=FORMAT"))?;
        become_client(&commands::inspect(format, &ContainerId::parse(id)?)?, config(session)?)
    };
    inspect().exit(Exit::DOCKER)
}

pub(super) fn shell_client(file: &CommandFile, session: &Session) -> Result<Command> {
    let arguments = commands::exec(file).exit(Exit::DOCKER)?;
    let mut client = Client::new(config(session)?).command().exit(Exit::DOCKER)?;
    client.args(arguments);
    Ok(client)
}

pub(super) fn remove(hierarchy: Option<&str>, id: &str, session: &Session) -> Result<()> {
    let id = ContainerId::parse(id).exit(Exit::DOCKER)?;
    let hierarchy = hierarchy.map(HierarchyName::parse).transpose().exit(Exit::DOCKER)?;
    let removed = remove_container(&id, config(session)?).exit(Exit::DOCKER);
    removed.and(hierarchy.map_or(Ok(()), |hierarchy| remove_cgroups(&hierarchy, &id)))
}

fn remove_container(id: &ContainerId, config: &Docker) -> Result<()> {
    // Also makes a second call wait; the NodeManager sends two at once, and Docker would refuse one.
    let staging = Staging::existing(id, config)?;
    Client::new(config).remove(id)?;
    staging.map_or(Ok(()), Staging::release)
}

/// Docker makes the parent cgroup under every controller, also those that the NodeManager does not know.
fn remove_cgroups(hierarchy: &HierarchyName, id: &ContainerId) -> Result<()> {
    let mounts = std::fs::read("/proc/self/mounts").context(|| "cannot read /proc/self/mounts")?;
    let mounts = String::from_utf8_lossy(&mounts);
    let results = mounts.lines().map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, mount_point, "cgroup" | "cgroup2", ..] => {
            let path = Path::new(&mount_point.replace(r"\040", " ")).join(hierarchy.to_path()).join(id);
            // A mount that another has covered leads to something else.
            match Dir::open(&path).if_exists()?.map(Cgroup::new) {
                Some(Ok(cgroup)) => cgroup.remove(id).if_exists().map(drop),
                _ => Ok(()),
            }
        }
        _ => Ok(()),
    });
    results.fold(Ok(()), Result::and)
}
