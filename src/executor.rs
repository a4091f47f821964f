//! The one way through the setuid program.

use crate::cgroup::Mount;
use crate::cli::{self, Action, ModuleCall, Request, RunAs};
use crate::config::Config;
use crate::container::user::RunAsUser;
use crate::container::{delete, launch, list, localize, signal, sysfs};
use crate::error::{Context, Error, Exit, Result};
use crate::identity::{self, Caller};
use crate::installation::{Fault, Installation};
use crate::sys::process;
use crate::sys::startup::{self, Inherited};
use crate::{devices, report, resources, runtime, traffic};
use caps::Capability::{self, *};
use std::ffi::OsString;
use std::path::PathBuf;

/// All that a command knows besides its request.
pub(crate) struct Session {
    pub config: Config,
    pub caller: Caller,
    pub inherited: Inherited,
    /// The executor and its config, which no container may be able to change.
    #[cfg_attr(not(feature = "images"), expect(dead_code))]
    pub own_files: [PathBuf; 2],
}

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
        if !error.routine {
            report::audit(caller, &arguments, error);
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

fn serve(arguments: &[OsString]) -> Result<Result<(), Vec<Fault>>> {
    let inherited = startup::clean_process()?;
    let first = arguments.first().and_then(|first| first.to_str());
    match first {
        Some("--help" | "-h") => return report::print_raw(cli::help::text()).map(Ok),
        Some("--version" | "-V") => return report::print_raw(cli::help::command().render_version()).map(Ok),
        _ => {}
    }

    let Installation { executor, config_path, config, group } =
        match Installation::of_this_process(first == Some("--checksetup"))? {
            Ok(installation) => installation,
            Err(faults) => return Ok(Err(faults)),
        };
    let request = cli::parse(arguments, &config).inspect_err(|error| {
        if arguments.len() < 2 && error.exit == Exit::USAGE {
            let _ = report::print_raw(cli::help::text());
        }
    })?;
    if request == Request::CheckSetup {
        return Ok(Ok(()));
    }
    if may_start_a_program(&request) {
        startup::reset_all_signals()?;
    }
    let caller = Caller::take_over(group)?;
    identity::keep_capabilities(capabilities_for(&request))?;
    carry_out(&request, &Session { config, caller, inherited, own_files: [executor, config_path] }).map(Ok)
}

fn may_start_a_program(request: &Request) -> bool {
    !matches!(
        request,
        Request::Devices(_)
            | Request::Resources(_)
            | Request::RunAs(RunAs { action: Action::Signal { .. } | Action::Delete(_), .. })
    )
}

/// SECURITY.md has this table.
fn capabilities_for(request: &Request) -> &'static [Capability] {
    match request {
        Request::CheckSetup => &[],
        // Which of the last three BPF needs depends on the kernel.
        Request::Devices(_) => &[CAP_DAC_OVERRIDE, CAP_SYS_ADMIN, CAP_NET_ADMIN, CAP_BPF],
        Request::Resources(_) => &[CAP_DAC_OVERRIDE, CAP_CHOWN, CAP_SYS_ADMIN],
        Request::MountCgroups(..) => &[CAP_SETUID, CAP_DAC_OVERRIDE, CAP_CHOWN, CAP_SYS_ADMIN],
        Request::Traffic(..) => &[CAP_SETUID],
        Request::RunAs(RunAs { action: Action::Localize(_), .. }) => {
            &[CAP_SETUID, CAP_SETGID, CAP_DAC_OVERRIDE, CAP_CHOWN, CAP_FOWNER]
        }
        Request::RunAs(RunAs { action: Action::Launch(_) | Action::LaunchDocker(_), .. })
        | Request::Runtime(_) => &[
            CAP_SETUID,
            CAP_SETGID,
            CAP_DAC_OVERRIDE,
            CAP_CHOWN,
            CAP_FOWNER,
            CAP_KILL,
            CAP_SYS_ADMIN,
            CAP_NET_ADMIN,
            CAP_BPF,
        ],
        Request::RunAs(_) => &[CAP_SETUID, CAP_SETGID],
    }
}

fn carry_out(request: &Request, session: &Session) -> Result<()> {
    let Session { config, caller, .. } = session;
    match request {
        Request::CheckSetup => Ok(()),
        Request::Devices(call) => isolate_devices(call, config),
        Request::Resources(call) => {
            call.request.check(&config.resources)?;
            match call.is_dry_run {
                true => report::print(call.request.describe()),
                false => resources::apply(&call.request, &call.container, config, caller),
            }
        }
        Request::MountCgroups(hierarchy, mounts) => {
            mounts.iter().try_for_each(|mount| mount.carry_out(hierarchy, caller))
        }
        Request::Traffic(purpose, file) => traffic::run(file, *purpose, caller),
        Request::RunAs(request) => run_as(request, session),
        Request::Runtime(request) => runtime::run(request, session),
    }
}

fn isolate_devices(call: &ModuleCall<devices::Request>, config: &Config) -> Result<()> {
    let policy = devices::plan(&call.request, config, &devices::ThisMachine::default())?;
    if call.is_dry_run {
        return report::print(policy.describe().iter().map(|(verdict, rule)| format!("{verdict} {rule}")));
    }
    let mount = Mount::require(&config.cgroups, crate::cgroup::Controller::Devices)?;
    let cgroup = mount.0.child(config.cgroups.hierarchy.to_path().join(&call.container));
    cgroup.context(|| "the agent has to make the container's cgroup first")?.restrict_devices(policy)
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
    let user = RunAsUser::check(&request.user, &session.config.users).inspect_err(tell_user)?;
    match &request.action {
        Action::Localize(request) => localize::run(request, &user, session).inspect_err(tell_user),
        Action::Launch(request) => launch::run(request, &user, session),
        Action::Signal { group, signal } => signal::run(*group, *signal, &user),
        Action::Delete(request) => delete::run(request, &user, &session.caller),
        Action::LaunchDocker(request) => runtime::launch_docker(request, &user, session),
        Action::List(path) => list::run(path, &user),
        Action::SyncSysfs(request) => sysfs::run(request, &user, &session.caller),
    }
}
