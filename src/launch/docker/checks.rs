//! The part of command 4's checks that needs a look at the machine. Nothing here changes anything.

use super::Client;
use crate::config::Docker;
use crate::launch::image::run_root;
use crate::launch::image::sources::MountSources;
use crate::launch::pipeline::Launch;
use crate::model::devices::Target;
use crate::model::error::{Context, Result};
use crate::os::files::walk;
use crate::os::sys::accounts;
use crate::os::{agent_files, subprocess};
use crate::policy::command_file::CommandFile;
use crate::policy::docker::client_files;
use crate::policy::docker::run::{self, Argument, Plan};
use std::path::Path;
use std::process::Stdio;

/// A plan, with all that had to be learned from the machine to accept it.
pub struct Checked<'a> {
    pub plan: Plan,
    pub sources: MountSources<'a>,
    pub ports: Vec<String>,
    pub environment: Vec<u8>,
    pub credentials: Option<Vec<u8>>,
}

pub fn check<'a>(launch: &Launch<'a>, command_file: &Path, config: &Docker) -> Result<Checked<'a>> {
    let Launch { job, user, session } = *launch;
    let (caller, client) = (&session.caller, Client::new(config));
    let file = CommandFile::parse(&agent_files::read_request(command_file, caller)?)
        .context(|| command_file.display())?;
    let plan = run::Launch { job, user_name: user.name(), user, config }.plan(&file)?;
    client.command()?;
    run_root::existing(&config.runtime)?;
    plan.privileged_for.as_deref().map_or(Ok(()), check_entitlement)?;

    let sources = MountSources::new(&config.runtime, &job.placement, session)?;
    caller.act(|| plan.binds().try_for_each(|bind| sources.preview(bind)))?;
    let (mut ports, mut environment) = (Vec::new(), Vec::new());
    for argument in &plan.arguments {
        match argument {
            Argument::Text(_) | Argument::Bind { .. } | Argument::Cgroup => {}
            Argument::Environment(path) => {
                environment = client_files::environment(&agent_files::read_request(path, caller)?)
            }
            // Docker looks the path up again, and for a directory would pass every device below it.
            Argument::Device { host, .. } => {
                let node = walk::root_controlled(host).context(|| format!("the device {host}"))?;
                let device =
                    Target::of_node(&node.stat).ok_or_else(|| error!("{host} is not a device node"))?;
                sources.check_device(host, device)?;
            }
            Argument::Ports { network, mappings } => {
                ports = match network.as_deref().map(|network| client.is_bridge(network)).transpose()? {
                    Some(false) => Vec::new(),
                    Some(true) if mappings.is_empty() => vec!["-P".to_owned()],
                    _ => mappings.iter().flat_map(|mapping| ["-p".to_owned(), mapping.clone()]).collect(),
                };
            }
        }
    }
    let credentials = plan.credentials_dir.as_deref().map(|dir| {
        let path = dir.join("config.json");
        let json = agent_files::read_request(&path, caller).if_exists()?.unwrap_or(b"{}".into());
        client_files::credentials(&json).context(|| path.display())
    });
    Ok(Checked { credentials: credentials.transpose()?, plan, sources, ports, environment })
}

/// Only for those who could have root through Docker anyway.
fn check_entitlement(name: &str) -> Result<()> {
    let account = accounts::account(name)?
        .ok_or_else(|| error!("the user {name:?} of a privileged container is no account"))?;
    let groups = accounts::groups_of(&account)?;
    for group in ["root", "docker"] {
        if accounts::group(group)?.is_some_and(|gid| groups.contains(&gid)) {
            return Ok(());
        }
    }
    let asked = subprocess::root_command(Path::new("/usr/bin/sudo")).if_exists()?.map(|mut sudo| {
        sudo.args(["-U", &account.name, "-n", "-l", "docker"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
    });
    ensure!(
        asked.is_some_and(|status| status.is_ok_and(|status| status.success())),
        "a privileged container needs a user in the group root or docker, or one who may sudo docker; {name} is neither"
    );
    Ok(())
}
