//! `ce-admin`'s command line.

use clap::{Arg, ArgAction, Command, value_parser};
use std::path::PathBuf;

fn text(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help)
}

fn path(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    text(name, value, help).value_parser(value_parser!(PathBuf))
}

fn flag(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).help(help).action(ArgAction::SetTrue)
}

pub fn command() -> Command {
    let demo = Command::new("demo").about("Show the kernel enforcing isolation on a throwaway node");
    let install = Command::new("install")
        .about("Put the executor under a Hadoop home, keeping the previous one")
        .args([
            path("hadoop-home", "DIR", "The directory that has bin/container-executor").required(true),
            text("group", "GROUP", "The NodeManager's group [default: the config's]"),
            path("executor", "FILE", "The binary to install [default: the one beside ce-admin]"),
            flag("dry-run", "Show what would change, and change nothing"),
            flag("rollback", "Put the previous binary back").conflicts_with_all(["group", "executor"]),
        ]);
    let setup_cgroups = Command::new("setup-cgroups")
        .about("Make YARN's cgroup hierarchy, and print the yarn-site.xml properties for it")
        .args([
            text("user", "USER", "The NodeManager's user").required(true),
            path("link-dir", "DIR", "On cgroup v2, where to put the devices link")
                .default_value(crate::setup_cgroups::LINK_DIR),
        ]);
    let doctor = Command::new("doctor").about("List every fault of this node, each with its remedy").args([
        path("executor", "FILE", "The installed executor [default: the one that the NodeManager calls]"),
        path(
            "yarn-site",
            "FILE",
            "The NodeManager's yarn-site.xml [default: the one that it uses, or the one beside the config]",
        ),
        text("user", "USER", "The NodeManager's user [default: from its process, unit or disks]"),
        flag("json", "Print JSON"),
    ]);
    let inspect = Command::new("inspect").about("Show what each container was granted and uses").args([
        Arg::new("id").value_name("ID").help("Only this container, with all its device rules"),
        path("device", "PATH", "Only the containers that can open this device"),
        flag("watch", "Refresh every two seconds, and show the current use of processors")
            .conflicts_with("json"),
        flag("json", "Print JSON"),
    ]);
    let metrics = Command::new("metrics").about("Print the containers' figures for Prometheus").arg(path(
        "output",
        "FILE",
        "Replace this file in one step, for node_exporter's textfile collector",
    ));
    let report =
        Command::new("report").about("Sum up the usage records in logs, and suggest container sizes").args([
            Arg::new("files")
                .value_name("FILE")
                .num_args(0..)
                .value_parser(value_parser!(PathBuf))
                .help("Any text that holds records [default: standard input]"),
            text("by", "KEY", "What each row stands for")
                .value_parser(["application", "user"])
                .default_value("application"),
            flag("json", "Print JSON"),
            flag("csv", "Print CSV").conflicts_with("json"),
        ]);
    let devices =
        Command::new("devices").about("List the node's accelerators, with all their device nodes").args([
            flag("json", "Print JSON"),
            flag("suggest", "Print the lines for the config and yarn-site.xml").conflicts_with("json"),
        ]);
    let manuals = Command::new("manuals")
        .about("Write the man pages and shell completions, for packaging")
        .arg(path("dir", "DIR", "Where to write them").required(true))
        .hide(true);

    Command::new("ce-admin")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Installs, checks and inspects the container executor of a Hadoop YARN node")
        .arg(
            path(
                "config",
                "FILE",
                "The executor's config [default: where the executor beside ce-admin finds it]",
            )
            .global(true),
        )
        .subcommands([demo, install, setup_cgroups, doctor, devices, inspect, metrics, report, manuals])
        .subcommand_required(true)
        .arg_required_else_help(true)
        .disable_help_subcommand(true)
}
