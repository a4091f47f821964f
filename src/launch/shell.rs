//! `--exec-container`: an interactive shell in a running container.

use super::confinement::Confinement;
use super::isolation::Namespaces;
use super::lock::ContainerLock;
use super::record::Running;
use super::sweeper::{self, Ended};
use crate::model::error::{Context, Exit, Result, pass_on_status};
use crate::model::names::Component;
use crate::os::session::Session;
use crate::os::subprocess::{Child, Parent};
use crate::os::sys::process;
use crate::os::terminal::Terminal;
use crate::os::user::RunAsUser;
use crate::os::{agent_files, identity, report};
use crate::policy::command_file::{CommandFile, DOCKER_SECTION};
use crate::policy::shell::{self, Plan};
use caps::Capability::{CAP_DAC_OVERRIDE, CAP_KILL};
use nix::unistd::Pid;
use std::path::Path;

pub fn run(path: &Path, session: &Session) -> Result<()> {
    let text = agent_files::read_request(path, &session.caller).exit(Exit::COMMAND_FILE)?;
    let file = CommandFile::parse(&text).exit(Exit::DOCKER)?;
    let status = match (file.section.as_str(), file.get("docker-command"), file.get("command")) {
        (DOCKER_SECTION, Some("exec"), _) => in_docker(&file, session),
        ("command-execution", _, Some("exec")) => beside_the_job(&shell::plan(&file)?, session),
        _ => {
            Err(error!("{} has neither docker-command=exec nor command=exec in its section", path.display()))
        }
    };
    pass_on_status(status?)
}

/// Returns the shell's status.
fn relay(terminal: Terminal, child: Child) -> Result<u8> {
    let dropped = identity::keep_capabilities_for_good(&[CAP_KILL, CAP_DAC_OVERRIDE]);
    let relayed = terminal.relay_until_end(&child).exit(Exit::TERMINAL);
    let status = child.wait()?;
    report::warn("Remote Connection Closed.");
    dropped.and(relayed).map(|()| status)
}

#[cfg(feature = "docker")]
fn in_docker(file: &CommandFile, session: &Session) -> Result<u8> {
    let client = super::docker::Client::new(session.config.require_docker()?);
    let arguments = crate::policy::docker::commands::exec(file).exit(Exit::DOCKER)?;
    let mut command = client.command().exit(Exit::DOCKER)?;
    command.args(arguments).stdin(std::process::Stdio::inherit());
    let terminal = Terminal::open(true).exit(Exit::TERMINAL)?;
    let child = Child::start(process::fork, |_| {
        terminal.attach().exit(Exit::TERMINAL)?;
        crate::os::subprocess::become_program(&mut command).exit(Exit::DOCKER)
    })?;
    relay(terminal, child)
}

#[cfg(not(feature = "docker"))]
fn in_docker(_: &CommandFile, session: &Session) -> Result<u8> {
    session.config.require_docker().map(|_| unreachable!("this build refuses Docker"))
}

fn beside_the_job(plan: &Plan, session: &Session) -> Result<u8> {
    let user = session.run_as(plan.user)?.with_groups()?;
    let own_name = Component::parse(&format!("shell-{}", std::process::id()))?;
    let through_links = || shell::container_of(&plan.work_dir.canonicalize().ok()?);
    // Outside any container, the administrator's rules still hold.
    let container = shell::container_of(&plan.work_dir).or_else(through_links).unwrap_or(own_name.clone());
    let namespaces = namespaces_of(&container, session)?;
    let mut confinement = Confinement::for_shell(&container, &session.config)?;

    let makes_cgroups = confinement.missing().next().is_some();
    let lock = if makes_cgroups { ContainerLock::acquire(&own_name)? } else { None };
    let status = confinement
        .apply(lock.as_ref(), &confinement.record(None))
        .and_then(|()| start(plan, &user, &confinement, namespaces.as_ref(), session));
    if makes_cgroups {
        lock.iter().try_for_each(ContainerLock::allow_relaunch).unwrap_or_else(report::warn);
        sweeper::sweep(lock, &confinement, Ended::default(), &session.config).unwrap_or_else(report::warn);
    }
    status
}

/// `None` for a container that was launched without isolation.
fn namespaces_of(container: &Component, session: &Session) -> Result<Option<Namespaces>> {
    match ContainerLock::read_record(container)?.and_then(|record| record.running) {
        Some(Running { pid: Some(leader), isolated_since: Some(started), .. }) => {
            Namespaces::of(Pid::from_raw(leader), started).map(Some)
        }
        None if session.config.isolation.is_some() => bail!(
            "isolation is on, and {container} is no running container whose namespaces a shell could join"
        ),
        _ => Ok(None),
    }
}

fn start(
    plan: &Plan,
    user: &RunAsUser,
    confinement: &Confinement,
    namespaces: Option<&Namespaces>,
    session: &Session,
) -> Result<u8> {
    let Plan { work_dir, command, .. } = plan;
    let terminal = Terminal::open(false).exit(Exit::TERMINAL)?;
    let run_shell = |parent: &Parent| {
        parent.announce()?;
        nix::unistd::fchown(&terminal.slave, Some(user.uid), None)
            .context(|| "cannot hand over the terminal")?;
        terminal.attach().exit(Exit::TERMINAL)?;
        namespaces.map_or(Ok(()), Namespaces::join)?;
        identity::become_user(user)?;
        nix::unistd::chdir(&**work_dir).context(|| format!("cannot enter {work_dir}"))?;
        session.inherited.restore_limits()?;
        let environment =
            [("PWD".into(), work_dir.as_os_str().into()), ("TERM".into(), "xterm-256color".into())];
        let Err(cause) = process::exec(command, &environment);
        Err(cause).context(|| format!("cannot execute {:?}", command[0]))
    };
    let start = || confinement.cgroups.start_child(run_shell);
    let child = namespaces.map_or_else(start, |namespaces| namespaces.for_children(start))?;
    relay(terminal, child)
}
