//! `ce-admin`: the administrator's side of the executor. An ordinary program, run under sudo.

#[macro_use]
extern crate container_executor;

mod accelerators;
mod binary;
mod cli;
mod demo;
mod devices;
mod doctor;
mod hadoop_config;
mod inspect;
mod install;
mod manuals;
mod metrics;
mod node_manager;
mod programs;
mod report;
mod setup_cgroups;
mod table;
mod unit;

use clap::ArgMatches;
use container_executor::config::Config;
use container_executor::model::error::{Context, Result};
use container_executor::model::names::ContainerId;
use container_executor::model::text::one_line;
use container_executor::os::installation::{self, Fault};
use nix::errno::Errno;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

fn main() -> ExitCode {
    match run(&cli::command().get_matches()) {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as `head` has seen enough.
        Err(error) if error.is(Errno::EPIPE) => ExitCode::from(128 + libc::SIGPIPE as u8),
        Err(error) => {
            eprintln!("ce-admin: {}", one_line(error));
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &ArgMatches) -> Result<()> {
    let (command, options) = arguments.subcommand().ok_or_else(|| error!("no command was given"))?;
    let path = |name| options.get_one::<PathBuf>(name).map(std::path::absolute).transpose();
    let text = |name| options.get_one::<String>(name).map(String::as_str);
    if command == "manuals" {
        return manuals::write(&path("dir")?.unwrap_or_default());
    }
    if command == "report" {
        let files: Vec<_> = options.get_many::<PathBuf>("files").into_iter().flatten().cloned().collect();
        let format = match (options.get_flag("json"), options.get_flag("csv")) {
            (true, _) => report::Format::Json,
            (_, true) => report::Format::Csv,
            _ => report::Format::Table,
        };
        return report::run(&files, text("by") == Some("user"), format);
    }
    if command == "devices" {
        return if options.get_flag("suggest") {
            devices::suggest()
        } else {
            devices::list(options.get_flag("json"))
        };
    }
    ensure!(nix::unistd::geteuid().is_root(), "{command} needs root: run it under sudo");
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));

    let beside_us =
        std::env::current_exe().context(|| "cannot find our own path")?.with_file_name("container-executor");
    let config_path = path("config")?.unwrap_or_else(|| default_config_path(&beside_us));
    match command {
        "demo" => demo::run(&beside_us),
        "install" => {
            let install = install::Options {
                home: path("hadoop-home")?.unwrap_or_default(),
                source: path("executor")?.unwrap_or(beside_us),
                config: path("config")?,
                group: text("group"),
                is_dry_run: options.get_flag("dry-run"),
            };
            if options.get_flag("rollback") {
                install::roll_back(&install)
            } else {
                install::install(&install)
            }
        }
        "setup-cgroups" => {
            let (user, link_dir) = (text("user").unwrap_or_default(), path("link-dir")?.unwrap_or_default());
            setup_cgroups::run(&load_config(&config_path)?, user, &link_dir)
        }
        "doctor" => doctor::run(&doctor::Options {
            config: config_path,
            is_config_given: options.contains_id("config"),
            as_json: options.get_flag("json"),
            executor: path("executor")?,
            fallback_executor: beside_us,
            yarn_site: path("yarn-site")?,
            user: text("user"),
        }),
        "metrics" => metrics::run(&load_config(&config_path)?, path("output")?.as_deref()),
        _ => {
            let inspect = inspect::Options {
                only: text("id").map(ContainerId::parse).transpose()?,
                device: path("device")?,
                as_json: options.get_flag("json"),
                watches: options.get_flag("watch"),
            };
            inspect::run(&load_config(&config_path)?, &inspect)
        }
    }
}

/// The config of the executor beside us, or else the usual one.
fn default_config_path(executor: &Path) -> PathBuf {
    let found = Some(installation::config_path_for(executor)).filter(|path| path.exists());
    found.unwrap_or_else(|| Path::new(installation::FALLBACK_CONFIG_DIR).join(installation::CONFIG_NAME))
}

/// Refuses what the executor would refuse.
fn load_config(path: &Path) -> Result<Config> {
    let mut faults = Vec::new();
    let loaded = installation::load_config(path, &mut faults);
    refuse_if_any(&faults)?;
    loaded.map(|(_, config)| config).ok_or_else(|| error!("cannot read {}", path.display()))
}

fn refuse_if_any(faults: &[Fault]) -> Result<()> {
    for fault in faults {
        eprintln!("ce-admin: {}\n  remedy: {}", one_line(&fault.problem), one_line(&fault.remedy));
    }
    ensure!(faults.is_empty(), "nothing was changed");
    Ok(())
}

/// For text of our own making, which may have several lines.
fn show(text: impl std::fmt::Display) -> Result<()> {
    container_executor::os::report::print_raw(format!("{text}\n"))
}
