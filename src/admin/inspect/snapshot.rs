//! Reads what each container on the node was granted and uses now.

use container_executor::cgroup::{Cgroup, Controller, Hierarchy, systemd};
use container_executor::config::Config;
use container_executor::launch::lock::{ContainerLock, STATE_DIR};
use container_executor::model::devices::{Line, Machine, Policy, Target, Verdict};
use container_executor::model::error::{Context, Result};
use container_executor::model::names::ContainerId;
use container_executor::model::usage::{Cpu, Memory, Pids, Pressure, RuntimeKind};
use container_executor::os::machine::ThisMachine;
use container_executor::os::processes;
use container_executor::policy::devices::{AdminPolicy, all_cards, cards_held};
use nix::errno::Errno;
use nix::unistd::{Pid, SysconfVar, sysconf};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::time::UNIX_EPOCH;

const CONTROLLERS: [Controller; 5] =
    [Controller::Memory, Controller::Cpu, Controller::CpuAccounting, Controller::Pids, Controller::Devices];
const MAX_THREADS: usize = 4;

#[derive(Serialize)]
pub struct Snapshot {
    pub containers: Vec<Container>,
    pub node: Node,
}

#[derive(Default, Serialize)]
pub struct Container {
    pub id: String,
    pub application: String,
    pub user: Option<String>,
    pub owner: Option<String>,
    pub runtime: Option<RuntimeKind>,
    pub pid: Option<i32>,
    pub start: Option<f64>,
    pub age_seconds: Option<f64>,
    pub memory: Memory,
    pub cpu: Cpu,
    pub pids: Pids,
    pub pressure: Option<Pressure>,
    pub cards: Option<Vec<String>>,
    pub devices: Devices,
    /// `None` without a device cgroup, and while a call is unfinished.
    #[serde(skip)]
    pub policy: Option<Policy>,
}

#[derive(Default, Serialize)]
pub struct Devices {
    denied: Option<Vec<String>>,
    /// Exceptions to wildcards in `denied`.
    allowed: Option<Vec<String>>,
    pub rules: Option<Vec<DeviceRule>>,
}

#[derive(Serialize)]
pub struct DeviceRule {
    pub rule: String,
    pub name: Option<String>,
    /// `None` for an exception.
    pub denied_by: Option<&'static str>,
}

#[derive(Serialize)]
pub struct Node {
    pub memory_bytes: u64,
    pub memory_granted_bytes: u64,
    pub cores: Option<libc::c_long>,
}

/// YARN's hierarchy in each tree, and for each of [`CONTROLLERS`] the index of its tree.
struct Trees {
    hierarchies: Vec<Cgroup>,
    of_controller: Vec<Option<usize>>,
}

impl Snapshot {
    pub fn take(config: &Config, only: Option<&ContainerId>) -> Result<Self> {
        let trees = Trees::find(config)?;
        let ids = only.map_or_else(|| trees.container_ids(), |id| Ok(vec![id.clone()]))?;
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
        let mut containers = std::thread::scope(|scope| {
            let shares = ids.chunks(ids.len().div_ceil(threads).max(1));
            let readers: Vec<_> = shares
                .map(|share| scope.spawn(|| share.iter().map(|id| trees.read(id)).collect::<Vec<_>>()))
                .collect();
            let results = readers
                .into_iter()
                .flat_map(|reader| reader.join().unwrap_or_else(|_| vec![Err(error!("a reader failed"))]));
            results.filter_map(Result::transpose).collect::<Result<Vec<_>>>()
        })?;
        describe_devices(&mut containers, config);
        let node = Node {
            memory_bytes: nix::sys::sysinfo::sysinfo()?.ram_total(),
            memory_granted_bytes: containers
                .iter()
                .filter_map(|one| one.memory.granted_bytes)
                .fold(0, u64::saturating_add),
            cores: sysconf(SysconfVar::_NPROCESSORS_ONLN)?,
        };
        Ok(Self { containers, node })
    }
}

/// A driver that is missing, which doctor reports, must not hide the containers.
fn describe_devices(containers: &mut [Container], config: &Config) {
    let machine = ThisMachine::default();
    let admin = AdminPolicy::resolve(config, &machine).map(|admin| admin.merged()).unwrap_or_default();
    let cards = all_cards(config, &machine).unwrap_or_default();
    let mut names = BTreeMap::<Target, _>::new();
    for container in containers {
        let Some(policy) = &container.policy else { continue };
        let lines = policy.describe();
        let with =
            |verdict| Some(lines.iter().filter(|line| line.verdict == verdict).map(Line::rule).collect());
        let rules = lines.iter().map(|line| DeviceRule {
            rule: line.rule(),
            name: line
                .target
                .and_then(|target| names.entry(target).or_insert_with(|| machine.name_of(target)).clone()),
            denied_by: line.cause(&admin),
        });
        container.devices = Devices {
            denied: with(Verdict::Deny),
            allowed: with(Verdict::Allow),
            rules: Some(rules.collect()),
        };
        container.cards = cards_held(policy, &cards);
    }
}

impl Trees {
    fn find(config: &Config) -> Result<Self> {
        let mut hierarchies = Vec::<Cgroup>::new();
        let mut index_of = |Hierarchy(found)| {
            hierarchies.iter().position(|known| known.stat.st_dev == found.stat.st_dev).unwrap_or_else(|| {
                hierarchies.push(found);
                hierarchies.len() - 1
            })
        };
        let found = CONTROLLERS
            .map(|controller| Ok(Hierarchy::find(&config.cgroups, controller)?.map(&mut index_of)));
        let of_controller = found.into_iter().collect::<Result<_>>()?;
        // In systemd's hybrid layout, only its own tree shows pressure.
        for tree in systemd::trees()?.iter().filter(|tree| matches!(tree.0.pressure(), Ok(Some(_)))) {
            tree.hierarchy(&config.cgroups).if_exists()?.map(&mut index_of);
        }
        Ok(Self { hierarchies, of_controller })
    }

    fn container_ids(&self) -> Result<Vec<ContainerId>> {
        let mut names = BTreeSet::from_iter(ThisMachine::default().list(STATE_DIR)?);
        for hierarchy in &self.hierarchies {
            names.extend(
                hierarchy.dir.entries()?.into_iter().filter_map(|entry| entry.name.into_string().ok()),
            );
        }
        Ok(names.iter().filter_map(|name| ContainerId::parse(name).ok()).collect())
    }

    /// `None` for a container that has ended, or ends while it is read.
    fn read(&self, id: &ContainerId) -> Result<Option<Container>> {
        let read = || -> Result<_> {
            let cgroups =
                self.hierarchies.iter().map(|tree| tree.child(id).if_exists()).collect::<Result<Vec<_>>>()?;
            let of =
                |controller: usize| self.of_controller[controller].and_then(|tree| cgroups[tree].as_ref());
            let [memory, cpu, accounting, pids, devices] = std::array::from_fn(of);
            let mut container = Container {
                id: id.to_string(),
                application: id.application(),
                memory: memory
                    .map(|cgroup| cgroup.memory(cgroup.recorded_grant()?))
                    .transpose()?
                    .unwrap_or_default(),
                cpu: cpu.or(accounting).map(|cgroup| cgroup.cpu(accounting)).transpose()?.unwrap_or_default(),
                pids: pids.map(Cgroup::pids).transpose()?.unwrap_or_default(),
                pressure: cgroups
                    .iter()
                    .flatten()
                    .find_map(|cgroup| cgroup.pressure().transpose())
                    .transpose()?,
                policy: devices.map(Cgroup::device_policy).transpose()?.flatten(),
                ..Container::default()
            };
            if let Some(running) = ContainerLock::read_record(id)?.and_then(|record| record.running) {
                let (identity, now) =
                    (running.identity, UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64());
                container = Container {
                    application: identity.application,
                    user: Some(identity.user),
                    owner: Some(identity.owner),
                    runtime: Some(identity.runtime),
                    pid: running.pid,
                    start: Some(identity.start),
                    age_seconds: Some((now - identity.start).max(0.0).round()),
                    ..container
                };
            }
            // The files of a removed cgroup read as absent, which would pass for "no limit".
            let still_there = cgroups.iter().flatten().map(Cgroup::exists).collect::<Result<Vec<_>>>()?;
            let is_alive = || {
                container.pid.is_some_and(|pid| matches!(processes::is_alive(Pid::from_raw(pid)), Ok(true)))
            };
            let is_there = if still_there.is_empty() { is_alive() } else { !still_there.contains(&false) };
            Ok(is_there.then_some(container))
        };
        match read() {
            Err(error) if error.is(Errno::ENOENT) || error.is(Errno::ENODEV) => Ok(None),
            result => result,
        }
    }
}
