//! The one grammar of the dashed commands, which also gives `--help`, the man page and completions.

use clap::{Arg, ArgAction, Command, value_parser};
use std::ffi::OsString;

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

/// Each command's arguments are deferred, so that a call builds only those that it uses.
pub fn command() -> Command {
    let dry_run = Command::new("--dry-run")
        .about("Before a module: print its plan and change nothing")
        .defer(|command| command.subcommands(modules()).subcommand_required(true));
    Command::new("container-executor")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Isolates, launches, signals and cleans up after Hadoop YARN containers")
        .override_usage(
            "container-executor COMMAND [ARG...]\n       container-executor USER OWNER NUMBER [ARG...]",
        )
        .after_help(RUN_AS)
        .bin_name("container-executor")
        .no_binary_name(true)
        .disable_help_subcommand(true)
        .subcommand_required(true)
        .subcommands(node_commands())
        .subcommands(modules())
        .subcommand(dry_run)
        .subcommands(runtime_commands())
}

fn node_commands() -> [Command; 5] {
    [
        Command::new("--checksetup")
            .about("Check the binary and the config, and list every fault")
            .defer(|command| command.arg(operand("IGNORED").required(false).num_args(1..).hide(true))),
        Command::new("--mount-cgroups")
            .about("Mount cgroup v1 controllers")
            .defer(|command| command.args([operand("HIERARCHY"), operand("CONTROLLERS=DIR").num_args(1..)])),
        with_file("--tc-modify-state", "Change traffic shaping"),
        with_file("--tc-read-state", "Show traffic shaping"),
        with_file("--tc-read-stats", "Show traffic counters"),
    ]
}

fn runtime_commands() -> [Command; 6] {
    [
        with_file("--run-docker", "Run the Docker command in a file"),
        Command::new("--inspect-docker-container")
            .about("Inspect a Docker container")
            .defer(|command| command.args([operand("--format=FORMAT"), operand("ID")])),
        Command::new("--remove-docker-container")
            .about("Remove a Docker container and its cgroups")
            .allow_missing_positional(true)
            .defer(|command| command.args([operand("HIERARCHY").required(false), operand("ID")])),
        with_file("--exec-container", "Open a shell in a container"),
        with_file("--run-runc-container", "Launch the runc container in a file"),
        Command::new("--reap-runc-layer-mounts")
            .about("Unmount unused image layers until N remain")
            .defer(|command| command.arg(operand("N"))),
    ]
}

fn modules() -> [Command; 4] {
    const CARDS: &str = "The cards to deny, such as 0,1";
    [
        Command::new("--module-devices").about("Deny a container devices").defer(|command| {
            command.args([
                container_id(),
                option("excluded_devices", "RULES", "What to deny, such as b-8:32-rwm,c-195:1-rwm")
                    .short('e'),
                option("allowed_devices", "NUMBERS", "What it was granted, such as 8:16,195:0").short('a'),
            ])
        }),
        Command::new("--module-gpu").about("Deny a container GPUs").defer(|command| {
            command.args([container_id(), option("excluded_gpus", "MINORS", CARDS).short('e')])
        }),
        Command::new("--module-fpga").about("Deny a container FPGAs").defer(|command| {
            command.args([container_id(), option("excluded_fpgas", "MINORS", CARDS).short('e')])
        }),
        Command::new("--module-resources").about("Set a container's resource limits").defer(|command| {
            command.args([
                container_id(),
                option("memory", "SIZE", "The grant: protected from others, and the limit"),
                option("memory_headroom", "SIZE|N%", "How far a spike may go over the grant"),
                option("swap", "SIZE|max", "Swap on top of the limit"),
                option("cpus", "CORES|max", "Hard cap, such as 1.5"),
                option("cpu_weight", "N", "Share under contention, 1 to 10000; 100 is one vcore"),
                option("cpuset", "LIST", "Processors, such as 0-3,8"),
                option("mems", "LIST", "Memory nodes"),
                option("pids", "N|max", "Processes and threads"),
                option("io_max", "DISK,KEY=RATE", "Disk throttle, such as 8:0,rbps=100m,wiops=500")
                    .action(ArgAction::Append),
            ])
        }),
    ]
}

fn with_file(name: &'static str, about: &'static str) -> Command {
    Command::new(name).about(about).defer(|command| command.arg(operand("FILE")))
}

fn container_id() -> Arg {
    option("container_id", "ID", "The container").short('c').required(true)
}

/// Values may start with a dash, so that a negative number reaches the check that can explain it.
fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help).allow_hyphen_values(true)
}

fn operand(name: &'static str) -> Arg {
    Arg::new(name).required(true).allow_hyphen_values(true).value_parser(value_parser!(OsString))
}
