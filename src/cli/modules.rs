//! The options of the `--module-*` commands.

use super::usage;
use crate::model::devices::{self, CardKind, Rule};
use crate::model::error::{Context, Exit, Result};
use crate::model::limits::{self, Headroom, Limit, Limits, Throttle};
use crate::model::names::{ContainerId, number};
use crate::model::request::{Exclusion, ModuleCall, Request};
use clap::ArgMatches;

const MAX_ITEMS: usize = 8192;
const MAX_THROTTLES: usize = 1024;

pub(super) fn request(module: &str, matches: &ArgMatches, is_dry_run: bool) -> Result<Request> {
    let options = Options(matches);
    let container =
        options.value("container_id", ContainerId::parse)?.ok_or_else(|| usage("no container was given"))?;
    let cards = |kind, name| {
        options.list(name, devices::parse_minor).map(|excluded| Exclusion::Cards { kind, excluded })
    };
    let request = match module {
        "--module-gpu" => cards(CardKind::Gpu, "excluded_gpus")?,
        "--module-fpga" => cards(CardKind::Fpga, "excluded_fpgas")?,
        "--module-devices" => Exclusion::Devices {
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

struct Options<'a>(&'a ArgMatches);

impl Options<'_> {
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

    fn resources(&self) -> Result<Limits> {
        let limit = |name, parse: fn(&str) -> Result<u64>| self.value(name, |text| Limit::parse(text, parse));
        let throttles = self.0.get_many::<String>("io_max").unwrap_or_default();
        if throttles.len() > MAX_THROTTLES {
            return Err(usage(format_args!("--io_max is given more than {MAX_THROTTLES} times")));
        }
        let throttles = throttles.map(|text| Throttle::parse(text)).collect::<Result<_>>();
        let request = Limits {
            memory: self.value("memory", limits::parse_memory)?,
            headroom: self.value("memory_headroom", Headroom::parse)?,
            swap: limit("swap", limits::parse_size)?,
            cpu_quota: limit("cpus", limits::parse_cpus)?,
            cpu_weight: self.value("cpu_weight", |text| number(text, 1..=10_000))?,
            cpuset: self.value("cpuset", limits::parse_id_list)?,
            mems: self.value("mems", limits::parse_id_list)?,
            pids: limit("pids", limits::parse_pids)?,
            throttles: throttles.context(|| "--io_max").exit(Exit::USAGE)?,
        };
        if request == Limits::default() { Err(usage("no limit was given")) } else { Ok(request) }
    }
}
