//! Command 4's back end: the container is the Docker daemon's, and a client that runs as root is our way to it.

mod cgroups;
mod checks;
mod client;
mod staging;

pub use client::Client;

use super::confinement::Confinement;
use super::directories::UnopenedDir;
use super::pipeline::{Backend, Launch};
use super::workspace::Workspace;
use crate::config::Docker;
use crate::model::error::{Context, Exit, Result};
use crate::model::job::Job;
use crate::model::names::ContainerId;
use crate::model::text::{one_line, shell_word};
use crate::model::usage::RuntimeKind;
use crate::os::session::Session;
use crate::os::user::RunAsUser;
use crate::os::{processes, report, subprocess};
use crate::policy::docker::run::Argument;
use caps::Capability;
use checks::Checked;
use client::State;
use nix::unistd::Pid;
use staging::Staging;
use std::cell::Cell;
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

const RETRY_PAUSE: Duration = Duration::from_secs(3);
const OUTPUT_PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_POLL: Duration = Duration::from_millis(500);

pub fn launch(job: &Job, command_file: &Path, user: &RunAsUser, session: &Session) -> Result<()> {
    let config = session.config.require_docker()?;
    let (launch, client) = (Launch { job, user, session }, Client::new(config));
    let checked = checks::check(&launch, command_file, config).exit(Exit::DOCKER)?;
    let (confinement, cgroup_options) = cgroups::plan(&checked.plan, &client, &session.config)?;
    checked.plan.notices.iter().for_each(report::warn);
    let attached_client = Cell::new(None);
    launch.run(
        &DockerBackend { launch: &launch, config, client, checked, cgroup_options, attached_client },
        confinement,
    )
}

/// Removes the container, and then its pinned mounts.
pub fn remove_container(id: &ContainerId, config: &Docker) -> Result<()> {
    let client = Client::new(config);
    client.with_daemons_mounts(|| {
        // Also makes a second call wait; the NodeManager sends two at once, and Docker would refuse one.
        let staging = Staging::existing(id, config)?;
        client.remove(id)?;
        staging.map_or(Ok(()), Staging::release)
    })
}

struct DockerBackend<'a> {
    launch: &'a Launch<'a>,
    config: &'a Docker,
    client: Client<'a>,
    checked: Checked<'a>,
    cgroup_options: Vec<String>,
    attached_client: Cell<Option<Child>>,
}

struct Started {
    client: Child,
    first_process: Option<Pid>,
}

impl Backend for DockerBackend<'_> {
    type Process = Started;

    const KIND: RuntimeKind = RuntimeKind::Docker;

    /// Podman's client does the daemon's work itself.
    const CAPABILITIES: Option<&'static [Capability]> = None;

    fn start(&self, workspace: Workspace, _: &Confinement) -> Result<(Started, Option<Pid>)> {
        let Launch { user, session, .. } = self.launch;
        let logs = session.caller.act_as(user, move || open_logs(&workspace.log_dirs)).exit(Exit::EXEC)?;
        let mut has_staged = false;
        let started = self.client.with_daemons_mounts(|| {
            let staging = if self.checked.plan.is_restart {
                self.restage().map(|()| None)
            } else {
                self.stage().map(Some)
            };
            let staging = staging.exit(Exit::EXEC)?;
            has_staged = staging.is_some();
            let command = self.command(staging.as_ref()).exit(Exit::DOCKER)?;
            self.spawn(command, logs).exit(Exit::EXEC)
        });
        let started = started.and_then(|mut client| {
            let first_process = self.await_start(&mut client).exit(Exit::EXEC)?;
            Ok((Started { client, first_process }, first_process))
        });
        if started.is_err() && has_staged {
            self.release_unused_staging().context(|| "its mounts stay pinned").unwrap_or_else(report::warn);
        }
        started
    }

    fn abort(&self, _: &Started) {
        self.client.kill(&self.checked.plan.id).unwrap_or_else(report::warn);
    }

    fn wait(&self, started: Started) -> Result<u8> {
        self.attached_client.set(Some(started.client));
        self.persistently(started.first_process, || self.client.wait(&self.checked.plan.id))
    }

    fn clean_up(&self) -> Result<()> {
        // It is still copying the last of the output, unless the log disk is frozen.
        if let Some(mut client) = self.attached_client.take() {
            let started = Instant::now();
            while client.try_wait()?.is_none() && started.elapsed() < OUTPUT_PATIENCE {
                sleep(Duration::from_millis(5));
            }
        }
        let plan = &self.checked.plan;
        if plan.removes_at_end { remove_container(&plan.id, self.config) } else { Ok(()) }
    }
}

/// Runs as the user. The last log directory is the one that the C program uses.
fn open_logs(log_dirs: &[UnopenedDir]) -> Result<[File; 2]> {
    let dir = log_dirs.last().ok_or_else(|| error!("there is no log directory"))?.open()?;
    Ok([dir.open_log("stdout.txt")?, dir.open_log("stderr.txt")?])
}

impl DockerBackend<'_> {
    fn stage(&self) -> Result<Staging<'_>> {
        let plan = &self.checked.plan;
        let stale = Staging::existing(&plan.id, self.config)?;
        // We would take the old container's end for the new one's, or pull its mounts from under it.
        if stale.is_some() || !plan.is_detached {
            ensure!(
                !self.client.has_container(&plan.id)?,
                "Docker already has a container named {}",
                plan.id
            );
        }
        stale.map_or(Ok(()), Staging::release)?;
        let staging = Staging::make(&plan.id, self.config)?;
        staging.save_binds(plan.arguments.iter().enumerate().filter_map(
            |(number, argument)| match argument {
                Argument::Bind { bind, .. } => Some((number, bind)),
                _ => None,
            },
        ))?;
        Ok(staging)
    }

    fn restage(&self) -> Result<()> {
        let open = |bind: &_| self.launch.session.caller.act(|| self.checked.sources.open(bind));
        Staging::existing(&self.checked.plan.id, self.config)?
            .map_or(Ok(()), |staging| staging.pin_again(open))
    }

    /// The NodeManager asks for the removal only of a container that exists.
    fn release_unused_staging(&self) -> Result<()> {
        let id = &self.checked.plan.id;
        self.client.with_daemons_mounts(|| match Staging::existing(id, self.config)? {
            Some(staging) if !self.client.has_container(id)? => staging.release(),
            _ => Ok(()),
        })
    }

    fn command(&self, staging: Option<&Staging>) -> Result<Command> {
        let Checked { plan, sources, ports, environment, credentials } = &self.checked;
        let staging = || staging.ok_or_else(|| error!("a restart takes no files"));
        let mut command = self.client.command()?;
        if let Some(credentials) = credentials {
            let dir = staging()?.dir.child_or_make("client", 0o700)?;
            dir.create("config.json", 0o600, &credentials[..])?;
            command.arg(OsString::from_iter(["--config=".as_ref(), dir.path.as_os_str()]));
        }
        for (number, argument) in plan.arguments.iter().enumerate() {
            match argument {
                Argument::Text(word) => command.arg(word),
                Argument::Cgroup => command.args(&self.cgroup_options),
                Argument::Ports { .. } => command.args(ports),
                Argument::Device { item, .. } => command.arg(format!("--device={item}")),
                Argument::Environment(_) => {
                    staging()?.dir.create("environment", 0o600, &environment[..])?;
                    command.arg("--env-file").arg(staging()?.dir.path.join("environment"))
                }
                Argument::Bind { bind, mode } => {
                    let source = self.launch.session.caller.act(|| sources.open(bind))?;
                    let pinned = source.pin(bind, &staging()?.pins()?, number)?;
                    command.arg("-v").arg(format!("{}:{}:{mode}", pinned.display(), bind.destination))
                }
            };
        }
        Ok(command)
    }

    fn spawn(&self, mut command: Command, [mut stdout, stderr]: [File; 2]) -> Result<Child> {
        if self.checked.plan.is_entry_point {
            let words = [command.get_program()].into_iter().chain(command.get_args());
            let line = one_line(words.map(shell_word).collect::<Vec<_>>().join(" "));
            writeln!(stdout, "Launching docker container...\nDocker run command: {line}")
                .context(|| "cannot write stdout.txt")?;
            command.stdout(stdout).stderr(stderr);
        }
        subprocess::spawn(&mut command)
    }

    /// Returns the container's pid, unless it has ended already. An attached client may pull the
    /// image first, for as long as that takes.
    fn await_start(&self, client: &mut Child) -> Result<Option<Pid>> {
        let plan = &self.checked.plan;
        let state = || self.client.state(&plan.id);
        let mut pause = Duration::from_millis(20);
        while !plan.is_detached && client.try_wait()?.is_none() {
            sleep(pause);
            pause = (pause * 2).min(LONGEST_POLL);
            match state() {
                Ok(State::Running(pid)) => return Ok(Some(pid)),
                Ok(State::Stopped) => return Ok(None),
                Ok(State::NotStarted) | Err(_) => {}
            }
        }
        let status = client.wait()?;
        let state = if status.success() {
            self.persistently(None, state)?
        } else if plan.is_detached {
            State::NotStarted
        } else {
            // The status of an attached client is the container's, if there was one.
            self.persistently(None, || {
                if self.client.has_container(&plan.id)? { state() } else { Ok(State::NotStarted) }
            })?
        };
        let hint = if plan.cgroup_parent.is_some() {
            "; note that YARN's cgroups need Docker's cgroupfs driver, not systemd"
        } else {
            ""
        };
        match state {
            State::Running(pid) => Ok(Some(pid)),
            State::Stopped => Ok(None),
            State::NotStarted => bail!("docker ended ({status}) without having started the container{hint}"),
        }
    }

    /// Outlasts a restart of the daemon, and any outage for as long as the container's process lives.
    fn persistently<T>(&self, first_process: Option<Pid>, ask: impl Fn() -> Result<T>) -> Result<T> {
        let mut failures = 0;
        loop {
            let error = match ask() {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            if !first_process.is_some_and(|pid| processes::is_alive(pid).unwrap_or(false)) {
                failures += 1;
                if failures >= self.config.inspect_retries {
                    return Err(error);
                }
            }
            sleep(RETRY_PAUSE);
        }
    }
}
