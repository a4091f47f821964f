//! The setuid program: its entry point, the capabilities of each command, and a file for each
//! command that starts no container.

mod delete;
mod devices;
#[cfg(feature = "docker")]
mod docker;
mod list;
mod localize;
mod mount_cgroups;
mod resources;
mod signal;
mod sysfs;

use crate::model::error::{Error, Exit, Result};
use crate::model::names::ContainerId;
use crate::model::request::{Action, Request, RunAs};
use crate::os::identity::{self, Caller};
use crate::os::installation::{Fault, Installation};
use crate::os::session::Session;
use crate::os::sys::{process, startup};
use crate::os::traffic::Batch;
use crate::os::{report, syslog};
use crate::{cli, launch};
use caps::Capability::{self, *};
use std::ffi::OsString;

pub fn main() -> ! {
    process::exit(run())
}

/// Returns the exit status.
fn run() -> u8 {
    // The default would read RUST_BACKTRACE and end in SIGABRT, which passes for a container's status.
    std::panic::set_hook(Box::new(|panic| {
        report::failure(&error!("internal error: {panic}"));
        process::exit(Exit::FAILURE.0)
    }));
    let caller = nix::unistd::getuid().as_raw();
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let audit = |error: &Error| {
        if !error.is_routine() {
            let container = container_in(&arguments).unwrap_or("-".to_owned());
            syslog::warn(format_args!(
                "caller={caller} container={container} exit={}: {error}",
                error.exit.0
            ));
        }
        error.exit.0
    };
    match serve(&arguments) {
        Ok(Ok(())) => 0,
        Ok(Err(faults)) => {
            for Fault { problem, remedy, .. } in &faults {
                report::warn(format_args!("{problem}. Remedy: {remedy}"));
            }
            audit(&error!("{}", faults[0].problem).exit(faults[0].exit))
        }
        Err(error) => {
            report::failure(&error);
            audit(&error)
        }
    }
}

/// The container that a call is about, even if the call is malformed or names it only within a path.
fn container_in(arguments: &[OsString]) -> Option<String> {
    arguments.iter().find_map(|argument| {
        let text = argument.to_string_lossy();
        let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        words.rfind(|word| ContainerId::parse(word).is_ok()).map(str::to_owned)
    })
}

/// The inner error lists what is wrong with the installation.
fn serve(arguments: &[OsString]) -> Result<Result<(), Vec<Fault>>> {
    let mut inherited = startup::clean_process()?;
    if let Some(text) = cli::help(arguments) {
        return report::print_raw(text).map(Ok);
    }
    let is_check = arguments.first().is_some_and(|first| first == "--checksetup");
    let Installation { executor, config_path, config, group } = match Installation::of_this_process(is_check)?
    {
        Ok(installation) => installation,
        Err(faults) => return Ok(Err(faults)),
    };
    let request = cli::parse(arguments, &config).inspect_err(|error| {
        if arguments.len() < 2 && error.exit == Exit::USAGE {
            let _ = report::print_raw(cli::grammar::command().render_help().to_string());
        }
    })?;
    if request == Request::CheckSetup {
        return Ok(Ok(()));
    }
    if runs_a_program_as_root(&request) {
        inherited.reset_signals()?;
    }
    let caller = Caller::take_over(group)?;
    identity::keep_capabilities(&capabilities_for(&request))?;
    carry_out(&request, &Session { config, caller, inherited, executor, config_path }).map(Ok)
}

fn runs_a_program_as_root(request: &Request) -> bool {
    match request {
        Request::Traffic(..) | Request::Shell(_) | Request::Docker(_) | Request::RunRunc(_) => true,
        Request::RunAs(RunAs { action: Action::Launch { job, .. }, .. }) => job.traffic_file.is_some(),
        Request::RunAs(RunAs { action: Action::LaunchDocker { .. }, .. }) => true,
        _ => false,
    }
}

/// ARCHITECTURE.md has this table.
fn capabilities_for(request: &Request) -> Vec<Capability> {
    const USERS: &[Capability] = &[CAP_SETUID, CAP_SETGID];
    const FILES: &[Capability] = &[CAP_DAC_OVERRIDE, CAP_CHOWN, CAP_FOWNER];
    // Which of these BPF needs depends on the kernel.
    const DEVICES: &[Capability] = &[CAP_SYS_ADMIN, CAP_NET_ADMIN, CAP_BPF];
    const SUPERVISION: &[Capability] = &[CAP_KILL, CAP_SYS_NICE, CAP_SETPCAP];
    // For entering those of Docker's daemon, or of an isolated container.
    const NAMESPACES: &[Capability] = &[CAP_SYS_ADMIN, CAP_SYS_CHROOT, CAP_SYS_PTRACE];
    let groups: &[&[Capability]] = match request {
        Request::CheckSetup => &[],
        Request::Devices(_) => &[&[CAP_DAC_OVERRIDE], DEVICES],
        Request::Resources(_) => &[&[CAP_DAC_OVERRIDE, CAP_CHOWN, CAP_SYS_ADMIN]],
        Request::MountCgroups(..) => &[&[CAP_SETUID, CAP_DAC_OVERRIDE, CAP_CHOWN, CAP_SYS_ADMIN]],
        Request::Traffic(..) => &[&[CAP_SETUID]],
        Request::ReapLayers(_) => &[&[CAP_DAC_OVERRIDE, CAP_SYS_ADMIN]],
        Request::Docker(_) => &[&[CAP_SETUID, CAP_DAC_OVERRIDE], NAMESPACES],
        Request::Shell(_) => &[USERS, FILES, DEVICES, SUPERVISION, NAMESPACES],
        Request::RunRunc(_) => &[USERS, FILES, DEVICES, SUPERVISION],
        Request::RunAs(request) => match request.action {
            Action::Localize(_) => &[USERS, FILES],
            Action::Launch { .. } => &[USERS, FILES, DEVICES, SUPERVISION],
            Action::LaunchDocker { .. } => &[USERS, FILES, DEVICES, SUPERVISION, NAMESPACES],
            _ => &[USERS],
        },
    };
    groups.concat()
}

fn carry_out(request: &Request, session: &Session) -> Result<()> {
    let Session { config, caller, .. } = session;
    match request {
        Request::CheckSetup => Ok(()),
        Request::Devices(call) => devices::run(call, config),
        Request::Resources(call) => resources::run(call, config, caller),
        Request::MountCgroups(hierarchy, mounts) => {
            mounts.iter().try_for_each(|mount| mount_cgroups::run(mount, hierarchy, caller))
        }
        Request::Traffic(command, file) => Batch::read(file, *command, caller)?.run(),
        Request::RunAs(request) => run_as(request, session),
        Request::Shell(file) => launch::shell::run(file, session),
        #[cfg(feature = "docker")]
        Request::Docker(call) => docker::run(call, session),
        #[cfg(feature = "runc")]
        Request::RunRunc(file) => launch::runc::launch(file, session),
        #[cfg(feature = "runc")]
        Request::ReapLayers(keep) => launch::runc::reap(*keep, config.require_runc()?),
        #[cfg(not(all(feature = "docker", feature = "runc")))]
        _ => unreachable!("the parser refuses a runtime that was not built"),
    }
}

fn run_as(request: &RunAs, session: &Session) -> Result<()> {
    let _ = report::print([
        format!("main : command provided {}", request.number),
        format!("main : run as user is {}", request.user),
        format!("main : requested yarn user is {}", request.owner),
    ]);
    // For these the NodeManager shows the job's user our standard output. A listing must have nothing else there.
    let tell_user = |error: &Error| {
        if !matches!(request.action, Action::List(_)) {
            report::say(error);
        }
    };
    let mut user = session.run_as(&request.user).inspect_err(tell_user)?;
    if !matches!(request.action, Action::Signal { .. } | Action::Delete(_)) {
        user = user.with_groups().inspect_err(tell_user)?;
    }
    match &request.action {
        Action::Localize(request) => localize::run(request, &user, session).inspect_err(tell_user),
        Action::Launch { job, cgroups } => launch::plain::launch(job, cgroups, &user, session),
        Action::Signal { group, signal } => signal::run(*group, *signal, &user),
        Action::Delete(request) => delete::run(request, user, &session.caller),
        #[cfg(feature = "docker")]
        Action::LaunchDocker { job, command_file } => {
            launch::docker::launch(job, command_file, &user, session)
        }
        #[cfg(not(feature = "docker"))]
        Action::LaunchDocker { .. } => unreachable!("the parser refuses a runtime that was not built"),
        Action::List(path) => list::run(path, &user),
        Action::SyncSysfs(request) => sysfs::run(request, &user, &session.caller),
    }
}
