//! The description of every command, for `--help`, the man page and completions.

use super::modules;
use clap::{Arg, ArgAction, Command};

const ABOUT: &str = "Isolates, launches, signals and cleans up after Hadoop YARN containers";

/// Each option with its arguments and its purpose.
const OPTIONS: [(&str, &[&str], &str); 12] = [
    ("checksetup", &[], "Check the binary and the config, and list every fault"),
    ("dry-run", &[], "Before a module: print its plan and change nothing"),
    ("mount-cgroups", &["HIERARCHY", "CONTROLLERS=DIR..."], "Mount cgroup v1 controllers"),
    ("tc-modify-state", &["FILE"], "Change traffic shaping"),
    ("tc-read-state", &["FILE"], "Show traffic shaping"),
    ("tc-read-stats", &["FILE"], "Show traffic counters"),
    ("run-docker", &["FILE"], "Run the Docker command in FILE"),
    ("inspect-docker-container", &["--format=FORMAT", "ID"], "Inspect a Docker container"),
    ("remove-docker-container", &["[HIERARCHY] ID"], "Remove a Docker container and its cgroups"),
    ("exec-container", &["FILE"], "Open a shell in a container"),
    ("run-runc-container", &["FILE"], "Launch the runc container in FILE"),
    ("reap-runc-layer-mounts", &["N"], "Unmount unused image layers until N remain"),
];

const RUN_AS: &str = "\
Commands run as USER for the application's OWNER. Lists are joined with %.

  USER OWNER 0 APP CONTAINER TOKENS LOCAL_DIRS LOG_DIRS PROGRAM [ARG...]
      Prepare the application's directories and run its localizer
  USER OWNER 1 JOB cgroups=LIST|none [TC_FILE]
      Launch a container and wait for it
  USER OWNER 2 PID SIGNAL
      Signal a container's process group
  USER OWNER 3 PATH [BASE...]
      Delete PATH, or PATH in each BASE, or with an empty PATH each BASE
  USER OWNER 4 JOB COMMAND_FILE [TC_FILE]
      Launch a Docker container and wait for it
  USER OWNER 5 PATH
      List a directory
  USER OWNER 6 APP LOCAL_DIRS
      Update a service's app.json

  JOB is APP CONTAINER WORK_DIR SCRIPT TOKENS [--http | --https KEYSTORE TRUSTSTORE]
         PID_FILE LOCAL_DIRS LOG_DIRS";

pub fn command() -> Command {
    let options = OPTIONS.map(|(name, values, help)| match values {
        [] => Arg::new(name).long(name).help(help).action(ArgAction::SetTrue),
        _ => Arg::new(name).long(name).help(help).value_names(values),
    });
    let modules =
        modules::MODULES.into_iter().filter_map(|flag| Some(modules::command(flag)?.long_flag(&flag[2..])));
    Command::new("container-executor")
        .version(env!("CARGO_PKG_VERSION"))
        .about(ABOUT)
        .override_usage(
            "container-executor OPTION [ARG...]\n       container-executor USER OWNER NUMBER [ARG...]",
        )
        .args(options)
        .subcommands(modules)
        .disable_help_subcommand(true)
        .after_help(RUN_AS)
}

pub fn text() -> String {
    let mut command = command();
    let modules = command.get_subcommands_mut().map(|module| {
        let template = format!("--{}: {{about}}\n{{options}}", module.get_name());
        module.clone().help_template(template).render_help().to_string() + "\n"
    });
    let modules: String = modules.collect();
    let template = format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{{options}}\n\n{modules}{RUN_AS}");
    command.help_template(template).render_help().to_string()
}
