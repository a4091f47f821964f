//! The options of the `--module-*` commands.

use super::{Request, usage};
use crate::devices::{self, CardKind, Rule};
use crate::error::{Context, Exit, Result};
use crate::names::{ContainerId, number};
use crate::resources::{self, Headroom, Limit, Throttle};
use clap::{Arg, ArgAction, ArgMatches, Command};
use std::ffi::OsString;

const MAX_ITEMS: usize = 8192;
const MAX_THROTTLES: usize = 1024;

#[derive(Debug, PartialEq)]
pub struct ModuleCall<T> {
    pub container: ContainerId,
    pub request: T,
    pub is_dry_run: bool,
}

pub(super) const MODULES: [&str; 4] =
    ["--module-devices", "--module-gpu", "--module-fpga", "--module-resources"];

fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    // So that a negative number reaches the check that can explain it.
    Arg::new(name).long(name).value_name(value).help(help).allow_hyphen_values(true)
}

/// Only the module in use is built, since that takes a good part of a call's time.
pub(super) fn command(module: &str) -> Option<Command> {
    let cards = |name| vec![option(name, "MINORS", "The cards to deny, such as 0,1").short('e')];
    let (name, about, options) = match module {
        "--module-devices" => (
            "module-devices",
            "Deny a container devices",
            vec![
                option("excluded_devices", "RULES", "What to deny, such as b-8:32-rwm,c-195:1-rwm")
                    .short('e'),
                option("allowed_devices", "NUMBERS", "What it was granted, such as 8:16,195:0").short('a'),
            ],
        ),
        "--module-gpu" => ("module-gpu", "Deny a container GPUs", cards("excluded_gpus")),
        "--module-fpga" => ("module-fpga", "Deny a container FPGAs", cards("excluded_fpgas")),
        "--module-resources" => (
            "module-resources",
            "Set a container's resource limits",
            vec![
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
            ],
        ),
        _ => return None,
    };
    let container = option("container_id", "ID", "The container").short('c').required(true);
    Some(Command::new(name).about(about).disable_help_flag(true).arg(container).args(options))
}

/// `arguments` starts with the module.
pub(super) fn parse(arguments: &[OsString], is_dry_run: bool) -> Result<Request> {
    let module = arguments.first().map_or(Ok(""), |module| super::text(module))?;
    let command = command(module)
        .ok_or_else(|| usage(format_args!("{module:?} is not one of {}", MODULES.join(", "))))?;
    let options = Options(command.try_get_matches_from(arguments).map_err(|error| {
        let message = error.to_string();
        let cause = message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        usage(cause.split_whitespace().collect::<Vec<_>>().join(" "))
    })?);

    let container =
        options.value("container_id", ContainerId::parse)?.ok_or_else(|| usage("no container was given"))?;
    let cards = |kind, name| {
        options.list(name, devices::parse_minor).map(|excluded| devices::Request::Cards { kind, excluded })
    };
    let request = match module {
        "--module-gpu" => cards(CardKind::Gpu, "excluded_gpus")?,
        "--module-fpga" => cards(CardKind::Fpga, "excluded_fpgas")?,
        "--module-devices" => devices::Request::Devices {
            excluded: options.list("excluded_devices", Rule::parse)?,
            allowed: options.list("allowed_devices", devices::parse_numbers)?,
        },
        _ => {
            return Ok(Request::Resources(ModuleCall {
                container,
                request: options.resources()?,
                is_dry_run,
            }));
        }
    };
    Ok(Request::Devices(ModuleCall { container, request, is_dry_run }))
}

struct Options(ArgMatches);

impl Options {
    fn value<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        self.0
            .get_one::<String>(name)
            .map(|text| parse(text))
            .transpose()
            .context(|| format!("--{name}"))
            .exit(Exit::USAGE)
    }

    fn list<T>(&self, name: &str, parse: fn(&str) -> Result<T>) -> Result<Vec<T>> {
        let items = self.value(name, |text| {
            ensure!(
                text.bytes().filter(|&byte| byte == b',').count() < MAX_ITEMS,
                "the list has more than {MAX_ITEMS} entries"
            );
            text.split(',').map(|item| parse(item).context(|| format!("the entry {item:?}"))).collect()
        });
        items.map(Option::unwrap_or_default)
    }

    fn resources(&self) -> Result<resources::Request> {
        let limit = |name, parse: fn(&str) -> Result<u64>| self.value(name, |text| Limit::parse(text, parse));
        let throttles = self.0.get_many::<String>("io_max").unwrap_or_default();
        if throttles.len() > MAX_THROTTLES {
            return Err(usage(format_args!("--io_max is given more than {MAX_THROTTLES} times")));
        }
        let throttles = throttles.map(|text| Throttle::parse(text)).collect::<Result<_>>();
        let request = resources::Request {
            memory: self.value("memory", resources::parse_memory)?,
            headroom: self.value("memory_headroom", Headroom::parse)?,
            swap: limit("swap", resources::parse_size)?,
            cpu_quota: limit("cpus", resources::parse_cpus)?,
            cpu_weight: self.value("cpu_weight", |text| number(text, 1..=10_000))?,
            cpuset: self.value("cpuset", resources::parse_id_list)?,
            mems: self.value("mems", resources::parse_id_list)?,
            pids: limit("pids", resources::parse_pids)?,
            throttles: throttles.context(|| "--io_max").exit(Exit::USAGE)?,
        };
        if request == resources::Request::default() { Err(usage("no limit was given")) } else { Ok(request) }
    }
}
