//! Asks the Docker client about containers.

use crate::config::Docker;
use crate::model::error::{Context, Result};
use crate::model::names::ContainerId;
use crate::os::{namespaces, subprocess};
use nix::unistd::Pid;
use std::process::{Command, Stdio};

const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";

pub struct Client<'a>(&'a Docker);

#[derive(PartialEq)]
pub enum State {
    NotStarted,
    Running(Pid),
    Stopped,
}

impl<'a> Client<'a> {
    pub fn new(config: &'a Docker) -> Self {
        Self(config)
    }

    pub fn command(&self) -> Result<Command> {
        let mut command = subprocess::root_command(&self.0.runtime.binary)?;
        command.envs(self.0.host.iter().map(|host| ("DOCKER_HOST", host)));
        Ok(command)
    }

    /// The daemon looks a mount source up among its own mounts, which are not the agent's if that
    /// has a namespace of its own, as under systemd's `PrivateTmp=yes`.
    pub fn with_daemons_mounts<T>(&self, action: impl FnOnce() -> Result<T>) -> Result<T> {
        match self.0.host.as_deref().unwrap_or(DEFAULT_HOST).strip_prefix("unix://") {
            Some(socket) => namespaces::with_mounts_of_daemon(socket.as_ref(), action),
            None => action(),
        }
    }

    fn ask(&self, arguments: &[&str]) -> Result<String> {
        let mut command = self.command()?;
        let client =
            subprocess::spawn(command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        let output = client.wait_with_output().context(|| "cannot wait for docker")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "docker {} failed ({}): {}",
            arguments[0],
            output.status,
            complaint.trim()
        );
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    pub fn is_bridge(&self, network: &str) -> Result<bool> {
        // Podman cannot inspect these two.
        if matches!(network, "host" | "none") {
            return Ok(false);
        }
        Ok(self.ask(&["network", "inspect", network, "--format={{.Driver}}"])? == "bridge")
    }

    pub fn has_systemd_driver(&self) -> bool {
        let from_podman = |_| self.ask(&["info", "--format={{.Host.CgroupManager}}"]);
        self.ask(&["info", "--format={{.CgroupDriver}}"])
            .or_else(from_podman)
            .is_ok_and(|driver| driver == "systemd")
    }

    /// Fails if the daemon cannot be reached. Other commands fail alike for that and for a missing container.
    pub fn has_container(&self, id: &ContainerId) -> Result<bool> {
        Ok(!self.ask(&["ps", "--all", "--quiet", &format!("--filter=name=^/?{id}$")])?.is_empty())
    }

    /// Whether an existing container is privileged, and the cgroup parent that it was made with.
    pub fn placement(&self, id: &ContainerId) -> Result<(bool, String)> {
        let format = "--format={{.HostConfig.Privileged}} {{.HostConfig.CgroupParent}}";
        let answer = self.ask(&["inspect", "--type=container", format, id])?;
        let (privileged, parent) = answer.split_once(' ').unwrap_or((&answer, ""));
        Ok((privileged == "true", parent.to_owned()))
    }

    pub fn state(&self, id: &ContainerId) -> Result<State> {
        let answer =
            self.ask(&["inspect", "--type=container", "--format={{.State.Status}} {{.State.Pid}}", id])?;
        match answer.split_once(' ').map(|(status, pid)| (status, pid.parse())) {
            // Podman has a pid ready before the start.
            Some(("initialized", _)) => Ok(State::NotStarted),
            Some((_, Ok(pid @ 2..))) => Ok(State::Running(Pid::from_raw(pid))),
            Some(("exited" | "stopped" | "dead", Ok(_))) => Ok(State::Stopped),
            Some((_, Ok(_))) => Ok(State::NotStarted),
            _ => bail!("docker inspect answered {answer:?}, which is not a status and a pid"),
        }
    }

    /// Returns as soon as the container has stopped. The daemon watches it, so a reused pid cannot mislead.
    pub fn wait(&self, id: &ContainerId) -> Result<u8> {
        let answer = self.ask(&["wait", id])?;
        answer.parse().map_err(|_| error!("docker wait answered {answer:?}, which is not an exit code"))
    }

    pub fn kill(&self, id: &ContainerId) -> Result<()> {
        self.ask(&["kill", id]).map(drop)
    }

    /// Succeeds if there is no such container.
    pub fn remove(&self, id: &ContainerId) -> Result<()> {
        match self.ask(&["rm", "-f", id]) {
            // Clients before 20.10 take that for a failure.
            Err(_) if matches!(self.has_container(id), Ok(false)) => Ok(()),
            result => result.map(drop),
        }
    }
}
