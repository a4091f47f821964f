//! Command 4: launches or restarts a Docker container, and waits for its end.

use super::client::{Client, State};
use super::client_files;
use super::run_policy::{self, Argument, Plan};
use super::staging::Staging;
use crate::config::Docker;
use crate::container::directories::Provided;
use crate::container::status::StatusFiles;
use crate::container::user::RunAsUser;
use crate::container::workspace::{Source, furnish_for_image};
use crate::devices::Target;
use crate::error::{Context, Exit, Result};
use crate::executor::Session;
use crate::files::walk;
use crate::runtime::DockerLaunch;
use crate::runtime::pins::Sources;
use crate::runtime::run_root;
use crate::sys::accounts;
use crate::{report, subprocess, traffic};
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

const RETRY_PAUSE: Duration = Duration::from_secs(3);
const LONGEST_POLL: Duration = Duration::from_millis(500);

/// A plan, with all that had to be learned from the machine to accept it.
struct Accepted<'a> {
    plan: Plan,
    config: &'a Docker,
    sources: Sources<'a>,
    ports: Vec<String>,
    environment: Vec<u8>,
    credentials: Option<Vec<u8>>,
}

pub(in crate::runtime) fn run(request: &DockerLaunch, user: &RunAsUser, session: &Session) -> Result<()> {
    let (job, caller) = (&request.job, &session.caller);
    let accepted = accept(request, user, session).exit(Exit::DOCKER)?;
    let files = Source::open_all(job, caller)?;
    if let Some(path) = &request.traffic_file {
        traffic::run(path, traffic::Purpose::Launch, caller)?;
    }
    accepted.plan.notices.iter().for_each(report::warn);

    let status_files = StatusFiles::open(&job.pid_file, caller)?;
    let outcome = furnish_for_image(job, files, user, caller).and_then(|log_dirs| {
        let logs = caller.act_as(user, move || open_logs(&log_dirs)).exit(Exit::EXEC)?;
        accepted.run(logs, &status_files, session)
    });
    status_files.conclude(outcome)
}

fn accept<'a>(request: &'a DockerLaunch, user: &RunAsUser, session: &'a Session) -> Result<Accepted<'a>> {
    let (job, caller, config) = (&request.job, &session.caller, super::config(session)?);
    let launch = run_policy::Launch {
        job,
        user_name: user.name(),
        user,
        config,
        pids_max: session.config.resources.pids_max,
    };
    let plan = launch.plan(&super::read(&request.command_file, session)?)?;
    Client::new(config).command()?;
    run_root::existing(&config.runtime)?;
    plan.privileged_for.as_deref().map_or(Ok(()), check_entitlement)?;

    let sources = Sources::new(&config.runtime, &job.placement, session)?;
    caller.act(|| plan.binds().try_for_each(|bind| sources.preview(bind)))?;
    let (mut ports, mut environment) = (Vec::new(), Vec::new());
    for argument in &plan.arguments {
        match argument {
            Argument::Text(_) | Argument::Bind { .. } => {}
            Argument::Environment(path) => environment = client_files::read_environment(path, caller)?,
            // Docker looks the path up again, and for a directory would pass every device below it.
            Argument::Device { host, .. } => {
                let device = Target::of_node(
                    &walk::root_controlled(host).context(|| format!("the device {host}"))?.stat,
                );
                sources.check_device(host, device.ok_or_else(|| error!("{host} is not a device node"))?)?;
            }
            Argument::Ports { network, mappings } => {
                let is_bridge =
                    network.as_deref().map(|network| Client::new(config).is_bridge(network)).transpose()?;
                ports = match is_bridge {
                    Some(false) => Vec::new(),
                    Some(true) if mappings.is_empty() => vec!["-P".to_owned()],
                    _ => mappings.iter().flat_map(|mapping| ["-p".to_owned(), mapping.clone()]).collect(),
                };
            }
        }
    }
    let credentials =
        plan.credentials_dir.as_deref().map(|dir| client_files::read_credentials(dir, caller)).transpose()?;
    Ok(Accepted { plan, config, sources, ports, environment, credentials })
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

/// Runs as the user, whose directory it is.
fn open_logs(log_dirs: &[Provided]) -> Result<[File; 2]> {
    let dir = log_dirs.last().ok_or_else(|| error!("there is no log directory"))?.open()?;
    Ok([dir.open_log("stdout.txt")?, dir.open_log("stderr.txt")?])
}

impl Accepted<'_> {
    fn run(&self, logs: [File; 2], status_files: &StatusFiles, session: &Session) -> Result<u8> {
        let (id, client) = (&self.plan.id, Client::new(self.config));
        let staging = (!self.plan.is_restart).then(|| self.stage()).transpose().exit(Exit::EXEC)?;
        let outcome = self.command(staging.as_ref(), session).exit(Exit::DOCKER).and_then(|command| {
            let mut running = self.start(command, logs).exit(Exit::EXEC)?;
            let outcome = self.supervise(&mut running, status_files);
            // An attached client is still copying the last of the output.
            let _ = running.wait();
            outcome
        });

        // The NodeManager removes only a container that exists. A general failure is a daemon lost later on.
        if self.plan.removes_at_end {
            super::remove_container(id, self.config).unwrap_or_else(report::warn);
        } else if outcome.as_ref().is_err_and(|error| error.exit != Exit::FAILURE)
            && client.state(id).is_err()
        {
            staging.map_or(Ok(()), Staging::release).unwrap_or_else(report::warn);
        }
        outcome
    }

    fn stage(&self) -> Result<Staging<'_>> {
        let id = &self.plan.id;
        let stale = Staging::existing(id, self.config)?;
        // We would take the old container's end for the new one's, or pull its mounts from under it.
        if stale.is_some() || !self.plan.is_detached {
            ensure!(Client::new(self.config).state(id).is_err(), "Docker already has a container named {id}");
        }
        stale.map_or(Ok(()), Staging::release)?;
        Staging::make(id, self.config)
    }

    fn command(&self, staging: Option<&Staging>, session: &Session) -> Result<Command> {
        let staging = || staging.ok_or_else(|| error!("a restart takes no files"));
        let mut command = Client::new(self.config).command()?;
        if let Some(credentials) = &self.credentials {
            let dir = staging()?.dir.child_or_make("client", 0o700)?;
            dir.create("config.json", 0o600, &credentials[..])?;
            command.arg(OsString::from_iter(["--config=".as_ref(), dir.path.as_os_str()]));
        }
        for (number, argument) in self.plan.arguments.iter().enumerate() {
            match argument {
                Argument::Text(word) => command.arg(word),
                Argument::Ports { .. } => command.args(&self.ports),
                Argument::Device { item, .. } => command.arg(format!("--device={item}")),
                Argument::Environment(_) => {
                    staging()?.dir.create("environment", 0o600, &self.environment[..])?;
                    command.arg("--env-file").arg(staging()?.dir.path.join("environment"))
                }
                Argument::Bind { bind, mode } => {
                    let pinned = session.caller.act(|| self.sources.open(bind))?.pin(
                        bind,
                        &staging()?.pins()?,
                        number,
                    )?;
                    command.arg("-v").arg(format!("{}:{}:{mode}", pinned.display(), bind.destination))
                }
            };
        }
        Ok(command)
    }

    fn start(&self, mut command: Command, [mut stdout, stderr]: [File; 2]) -> Result<Child> {
        if self.plan.is_entry_point {
            let words = [command.get_program()].into_iter().chain(command.get_args());
            let line = report::one_line(words.map(report::shell_word).collect::<Vec<_>>().join(" "));
            writeln!(stdout, "Launching docker container...\nDocker run command: {line}")
                .context(|| "cannot write stdout.txt")?;
            command.stdout(stdout).stderr(stderr);
        }
        subprocess::spawn(&mut command)
    }

    fn supervise(&self, running: &mut Child, status_files: &StatusFiles) -> Result<u8> {
        let (id, client) = (&self.plan.id, Client::new(self.config));
        if let State::Running(pid) = self.await_start(running).exit(Exit::EXEC)? {
            // Without the pid file the NodeManager could not stop it.
            status_files
                .publish_pid(pid, || Ok(()))
                .inspect_err(|_| client.remove(id).unwrap_or_else(report::warn))?;
        }
        crate::sys::process::release_free_memory();
        self.persistently(|| client.wait(id))
    }

    /// An attached client may pull the image first, for as long as that takes.
    fn await_start(&self, running: &mut Child) -> Result<State> {
        let state = || Client::new(self.config).state(&self.plan.id);
        let mut pause = Duration::from_millis(20);
        while !self.plan.is_detached && running.try_wait()?.is_none() {
            sleep(pause);
            pause = (pause * 2).min(LONGEST_POLL);
            if let Ok(state @ (State::Running(_) | State::Stopped)) = state() {
                return Ok(state);
            }
        }
        let status = running.wait()?;
        let state = match (status.success(), self.plan.is_detached) {
            (true, _) => Some(self.persistently(state)?),
            // The status of an attached client is the container's, if there was one.
            (false, false) => state().ok(),
            (false, true) => None,
        };
        let has_parent = self
            .plan
            .arguments
            .iter()
            .any(|word| matches!(word, Argument::Text(text) if text.starts_with("--cgroup-parent=")));
        let hint = if has_parent {
            "; note that YARN's cgroups need Docker's cgroupfs driver, not systemd"
        } else {
            ""
        };
        let started = state.filter(|state| *state != State::NotStarted);
        started.ok_or_else(|| error!("docker ended ({status}) without having started the container{hint}"))
    }

    /// Outlasts a restart of the daemon.
    fn persistently<T>(&self, ask: impl Fn() -> Result<T>) -> Result<T> {
        let mut failures = 0;
        loop {
            match ask() {
                Err(_) if failures + 1 < self.config.inspect_retries => sleep(RETRY_PAUSE),
                result => return result,
            }
            let is_running = matches!(Client::new(self.config).state(&self.plan.id), Ok(State::Running(_)));
            failures = if is_running { 0 } else { failures + 1 };
        }
    }
}
