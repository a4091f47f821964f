//! `ce-admin inspect`: what each container on the node was granted, and what it uses.

use crate::table::{self, cell};
use bytesize::ByteSize;
use container_executor::cgroup::{Cgroup, Controller, Hierarchy};
use container_executor::config::Config;
use container_executor::model::devices::Verdict;
use container_executor::model::error::{Context, Result};
use container_executor::model::names::ContainerId;
use container_executor::model::text::short_list;
use container_executor::model::usage::{Cpu, Memory, Pids};
use nix::errno::Errno;
use nix::unistd::{SysconfVar, sysconf};
use serde::Serialize;
use std::collections::BTreeSet;

const CONTROLLERS: [Controller; 5] =
    [Controller::Memory, Controller::Cpu, Controller::CpuAccounting, Controller::Pids, Controller::Devices];
const MAX_THREADS: usize = 4;
const DEVICES_IN_A_ROW: usize = 4;

#[derive(Serialize)]
struct Report {
    containers: Vec<Container>,
    node: Node,
}

#[derive(Serialize)]
struct Container {
    id: String,
    memory: Memory,
    cpu: Cpu,
    pids: Pids,
    devices: Devices,
}

#[derive(Default, Serialize)]
struct Devices {
    denied: Option<Vec<String>>,
    /// Exceptions to wildcards in `denied`.
    allowed: Option<Vec<String>>,
}

#[derive(Serialize)]
struct Node {
    memory_bytes: u64,
    memory_granted_bytes: u64,
    cores: Option<libc::c_long>,
}

/// YARN's hierarchy in each tree, and for each of [`CONTROLLERS`] the index of its tree.
struct Trees {
    hierarchies: Vec<Cgroup>,
    of_controller: Vec<Option<usize>>,
}

pub fn run(config: &Config, only: Option<&ContainerId>, as_json: bool) -> Result<()> {
    let trees = Trees::find(config)?;
    let ids = only.map_or_else(|| trees.container_ids(), |id| Ok(vec![id.clone()]))?;
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
    let containers = std::thread::scope(|scope| {
        let shares = ids.chunks(ids.len().div_ceil(threads).max(1));
        let readers: Vec<_> = shares
            .map(|share| scope.spawn(|| share.iter().map(|id| trees.read(id)).collect::<Vec<_>>()))
            .collect();
        let results = readers
            .into_iter()
            .flat_map(|reader| reader.join().unwrap_or_else(|_| vec![Err(error!("a reader failed"))]));
        results.filter_map(Result::transpose).collect::<Result<Vec<_>>>()
    })?;
    if let Some(id) = only {
        ensure!(!containers.is_empty(), "{id} has no cgroup on this node");
    }

    let node = Node {
        memory_bytes: nix::sys::sysinfo::sysinfo()?.ram_total(),
        memory_granted_bytes: containers
            .iter()
            .filter_map(|one| one.memory.granted_bytes)
            .fold(0, u64::saturating_add),
        cores: sysconf(SysconfVar::_NPROCESSORS_ONLN)?,
    };
    let report = Report { containers, node };
    if as_json {
        crate::show(serde_json::to_string(&report).map_err(|cause| error!("{cause}"))?)
    } else {
        crate::show(table(&report, if only.is_some() { usize::MAX } else { DEVICES_IN_A_ROW }))
    }
}

impl Trees {
    fn find(config: &Config) -> Result<Self> {
        let mut trees = Self { hierarchies: Vec::new(), of_controller: Vec::new() };
        for controller in CONTROLLERS {
            let index = Hierarchy::find(&config.cgroups, controller)?.map(|Hierarchy(found)| {
                trees
                    .hierarchies
                    .iter()
                    .position(|known| known.stat.st_dev == found.stat.st_dev)
                    .unwrap_or_else(|| {
                        trees.hierarchies.push(found);
                        trees.hierarchies.len() - 1
                    })
            });
            trees.of_controller.push(index);
        }
        let (name, root) = (config.cgroups.hierarchy.to_path(), &config.cgroups.root);
        ensure!(
            !trees.hierarchies.is_empty(),
            "there is no hierarchy {} below {root}; ce-admin setup-cgroups makes it",
            name.display()
        );
        Ok(trees)
    }

    fn container_ids(&self) -> Result<Vec<ContainerId>> {
        let mut ids = BTreeSet::new();
        for hierarchy in &self.hierarchies {
            ids.extend(
                hierarchy
                    .dir
                    .entries()?
                    .iter()
                    .filter_map(|entry| ContainerId::parse(entry.name.to_str()?).ok()),
            );
        }
        Ok(ids.into_iter().collect())
    }

    /// `None` for a container that has ended, or ends while it is read.
    fn read(&self, id: &ContainerId) -> Result<Option<Container>> {
        let read = || -> Result<_> {
            let cgroups =
                self.hierarchies.iter().map(|tree| tree.child(id).if_exists()).collect::<Result<Vec<_>>>()?;
            let of =
                |controller: usize| self.of_controller[controller].and_then(|tree| cgroups[tree].as_ref());
            let [memory, cpu, accounting, pids, devices] = std::array::from_fn(of);
            let container = Container {
                id: id.to_string(),
                memory: memory
                    .map(|cgroup| cgroup.memory(cgroup.recorded_grant()?))
                    .transpose()?
                    .unwrap_or_default(),
                cpu: cpu.or(accounting).map(|cgroup| cgroup.cpu(accounting)).transpose()?.unwrap_or_default(),
                pids: pids.map(Cgroup::pids).transpose()?.unwrap_or_default(),
                devices: devices.map(read_devices).transpose()?.unwrap_or_default(),
            };
            // The files of a removed cgroup read as absent, which would pass for "no limit".
            let still_there = cgroups.iter().flatten().map(Cgroup::exists).collect::<Result<Vec<_>>>()?;
            Ok((!still_there.is_empty() && !still_there.contains(&false)).then_some(container))
        };
        match read() {
            Err(error) if error.is(Errno::ENOENT) || error.is(Errno::ENODEV) => Ok(None),
            result => result,
        }
    }
}

fn read_devices(cgroup: &Cgroup) -> Result<Devices> {
    let Some(policy) = cgroup.device_policy()? else { return Ok(Devices::default()) };
    let rules = policy.describe();
    let with =
        |wanted| Some(rules.iter().filter(|line| line.verdict == wanted).map(|line| line.rule()).collect());
    Ok(Devices { denied: with(Verdict::Deny), allowed: with(Verdict::Allow) })
}

fn table(Report { containers, node }: &Report, most_devices: usize) -> String {
    let header = [
        "CONTAINER",
        "GRANTED",
        "LIMIT",
        "USED",
        "PEAK",
        "OOM KILLS",
        "WEIGHT",
        "CORES",
        "CPU",
        "THROTTLED",
        "PIDS",
        "DENIED DEVICES",
    ];
    let mut table = table::new(&header, 1..header.len() - 1);
    for Container { id, memory, cpu, pids, devices } in containers {
        let size = |bytes: Option<u64>| cell(bytes.map(ByteSize));
        let seconds = |time: Option<f64>| cell(time.map(|time| format!("{time:.1} s")));
        let denied = devices
            .denied
            .as_deref()
            .filter(|rules| !rules.is_empty())
            .map(|rules| short_list(rules.iter(), most_devices));
        let exceptions = devices.allowed.as_deref().filter(|rules| !rules.is_empty());
        table.add_row([
            id.clone(),
            size(memory.granted_bytes),
            size(memory.limit_bytes),
            size(memory.usage_bytes),
            size(memory.peak_bytes),
            cell(memory.oom_kills),
            cell(cpu.weight),
            cell(cpu.limit_cores.map(|cores| format!("{cores:.2}"))),
            seconds(cpu.usage_seconds),
            seconds(cpu.throttled_seconds),
            cell(pids.current) + &pids.limit.map_or(String::new(), |limit| format!("/{limit}")),
            cell(denied)
                + &exceptions.map_or(String::new(), |rules| {
                    format!("; except {}", short_list(rules.iter(), most_devices))
                }),
        ]);
    }
    format!(
        "{}\n\nContainers: {}. Memory granted: {} of the node's {}. Cores: {}.",
        table.trim_fmt(),
        containers.len(),
        ByteSize(node.memory_granted_bytes),
        ByteSize(node.memory_bytes),
        cell(node.cores)
    )
}
