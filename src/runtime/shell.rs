//! `--exec-container`: an interactive shell in a running container.

use super::command_file::{self, CommandFile, DOCKER_SECTION};
use super::terminal::Terminal;
use crate::cgroup::Controller;
use crate::container::cgroups::Membership;
use crate::container::status::pass_on;
use crate::container::user::RunAsUser;
use crate::error::{Context, Exit, Result};
use crate::executor::Session;
use crate::names::{AbsolutePath, Component};
use crate::subprocess::Child;
use crate::sys::process;
use crate::{identity, report};
use caps::Capability::{CAP_DAC_OVERRIDE, CAP_KILL};
use nix::errno::Errno;
use std::ffi::OsString;
use std::path::Path;

pub fn run(path: &Path, session: &Session) -> Result<()> {
    let text = command_file::read(path, &session.caller).exit(Exit::COMMAND_FILE)?;
    let file = CommandFile::parse(&text).exit(Exit::DOCKER)?;
    let status = match (file.section.as_str(), file.get("docker-command"), file.get("command")) {
        (DOCKER_SECTION, Some("exec"), _) => in_docker(&file, session),
        ("command-execution", _, Some("exec")) => beside_the_job(&file, session),
        _ => {
            Err(error!("{} has neither docker-command=exec nor command=exec in its section", path.display()))
        }
    };
    pass_on(status?)
}

fn attend(terminal: Terminal, child: Child) -> Result<u8> {
    let dropped = identity::keep_capabilities(&[CAP_KILL, CAP_DAC_OVERRIDE]);
    let attended = terminal.attend(&child).exit(Exit::TERMINAL);
    let status = child.wait()?;
    report::warn("Remote Connection Closed.");
    dropped.and(attended).map(|()| status)
}

#[cfg(feature = "docker")]
fn in_docker(file: &CommandFile, session: &Session) -> Result<u8> {
    crate::cli::require_docker(&session.config)?;
    let mut client = super::docker::shell_client(file, session)?;
    let terminal = Terminal::open(true).exit(Exit::TERMINAL)?;
    let child = Child::start(process::fork, |_| {
        terminal.adopt().exit(Exit::TERMINAL)?;
        crate::subprocess::become_program(client.stdin(std::process::Stdio::inherit())).exit(Exit::DOCKER)
    })?;
    attend(terminal, child)
}

#[cfg(not(feature = "docker"))]
fn in_docker(_: &CommandFile, session: &Session) -> Result<u8> {
    crate::cli::require_docker(&session.config).and(Err(super::switched_off()))
}

/// The shell joins the container's cgroups, or it would be a way round their limits and device rules.
fn beside_the_job(file: &CommandFile, session: &Session) -> Result<u8> {
    let user = RunAsUser::check(file.require("user")?, &session.config.users)?;
    let work_dir = AbsolutePath::parse(file.require("workdir")?)?;
    let command: Vec<OsString> = file.launch_command()?.into_iter().map(OsString::from).collect();
    ensure!(Path::new(&command[0]).is_absolute(), "the shell {:?} is not an absolute path", command[0]);
    let container = Component::parse(work_dir.file_name().and_then(|name| name.to_str()).unwrap_or("shell"))?;

    let mut membership = Membership::new(&container);
    let status = membership.assemble(&[], &session.config, &session.caller).and_then(|()| {
        membership.include_existing(Controller::ALL, &session.config).exit(Exit::CGROUP)?;
        let terminal = Terminal::open(false).exit(Exit::TERMINAL)?;
        let child = membership.start_child(|_| {
            nix::unistd::fchown(&terminal.shells, Some(user.uid), None)
                .context(|| "cannot hand over the terminal")?;
            terminal.adopt().exit(Exit::TERMINAL)?;
            user.assume()?;
            nix::unistd::chdir(&*work_dir).context(|| format!("cannot enter {work_dir}"))?;
            session.inherited.restore_limits()?;
            let environment =
                [("PWD".into(), work_dir.as_os_str().into()), ("TERM".into(), "xterm-256color".into())];
            let Err(cause) = process::exec(&command, &environment);
            Err(cause).context(|| format!("cannot execute {:?}", command[0]))
        })?;
        attend(terminal, child)
    });
    // They are busy for as long as the container runs, and then its launch removes them.
    membership.remove_ours().unless(Errno::EBUSY).map(drop).unwrap_or_else(report::warn);
    status
}
