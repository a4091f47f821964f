//! Collects why a container ended, what it was granted and what it has used.

use super::confinement::Confinement;
use super::memory_peak::Sampler;
use crate::cgroup::{Cgroup, CgroupSet, Controller, OomWatch};
use crate::config::Config;
use crate::model::devices::Policy;
use crate::model::error::Result;
use crate::model::limits::Grant;
use crate::model::text::{short_list, size_text};
use crate::model::usage::{Cpu, Identity, Io, Pressure, RuntimeKind, Shortage};
use crate::model::usage_record::{self, Cause, CpuUse, MemoryUse, UsageRecord};
use crate::os::machine::ThisMachine;
use crate::os::subprocess;
use crate::policy::devices::{all_cards, cards_held};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use std::time::Instant;

const MAX_DEVICE_RULES_SHOWN: usize = 64;
const DRIVER_PATIENCE_MILLISECONDS: u16 = 2000;
const KILLED: u8 = 128 + libc::SIGKILL as u8;
/// The statuses by which a shell reports a signal.
const SIGNALLED: std::ops::RangeInclusive<u8> = 129..=192;

/// Started before the container, since a relaunch finds the counters of the run before, and since
/// the waiting process lacks the capability to read the cgroups' records.
pub(super) struct Watch<'a> {
    confinement: &'a Confinement,
    identity: Identity,
    started: Instant,
    memory: Option<MemoryWatch<'a>>,
    forks: Option<Forks>,
    devices: Option<Policy>,
    before: Counters,
}

struct MemoryWatch<'a> {
    cgroup: &'a Cgroup,
    grant: Option<Grant>,
    oom: Box<dyn OomWatch>,
    sampler: Sampler<'a>,
}

struct Forks {
    refused: Option<u64>,
    most_processes: Option<u64>,
}

/// What only ever grows.
struct Counters {
    cpu: Cpu,
    io: Option<Io>,
    pressure: Option<Pressure>,
}

pub(super) struct Summary {
    pub record: UsageRecord,
    /// Lines for the job's `stderr`.
    causes: String,
    /// The text of `container-usage.log`.
    usage: String,
}

impl Forks {
    fn read(cgroup: &Cgroup) -> Result<Self> {
        Ok(Self { refused: cgroup.refused_forks()?, most_processes: cgroup.most_processes()? })
    }
}

impl Counters {
    fn read(cgroups: &CgroupSet, runtime: RuntimeKind) -> Result<Self> {
        let accounting = cgroups.with(Controller::CpuAccounting)?;
        let cpu =
            cgroups.with(Controller::Cpu)?.or(accounting).map(|cgroup| cgroup.cpu(accounting)).transpose()?;
        let mut counters = Self { cpu: cpu.unwrap_or_default(), io: None, pressure: None };
        for cgroup in cgroups.cgroups() {
            counters.pressure = counters.pressure.or(cgroup.pressure()?);
        }
        counters.io = cgroups.with(Controller::Io)?.map(Cgroup::io).transpose()?.flatten();
        // Without a cgroup, the kernel still adds up the processes that have been waited for.
        if runtime == RuntimeKind::Plain {
            const BLOCK_BYTES: u64 = 512;
            let children = getrusage(UsageWho::RUSAGE_CHILDREN)?;
            let [read_bytes, written_bytes] =
                [children.block_reads(), children.block_writes()].map(|blocks| blocks as u64 * BLOCK_BYTES);
            counters.io.get_or_insert(Io { read_bytes, written_bytes });
            counters.cpu.usage_seconds.get_or_insert(
                (children.user_time() + children.system_time()).num_microseconds() as f64 / 1e6,
            );
        }
        Ok(counters)
    }

    fn since(mut self, before: &Self) -> Self {
        let less = |now: f64, before: f64| to_milliseconds((now - before).max(0.0));
        let seconds = |now: Option<f64>, before: Option<f64>| now.map(|now| less(now, before.unwrap_or(0.0)));
        self.cpu.usage_seconds = seconds(self.cpu.usage_seconds, before.cpu.usage_seconds);
        self.cpu.throttled_seconds = seconds(self.cpu.throttled_seconds, before.cpu.throttled_seconds);
        if let (Some(now), Some(before)) = (&mut self.io, before.io) {
            now.read_bytes = now.read_bytes.saturating_sub(before.read_bytes);
            now.written_bytes = now.written_bytes.saturating_sub(before.written_bytes);
        }
        if let (Some(now), Some(before)) = (&mut self.pressure, before.pressure) {
            now.cpu_seconds = less(now.cpu_seconds, before.cpu_seconds);
            now.memory_seconds = less(now.memory_seconds, before.memory_seconds);
            now.io_seconds = less(now.io_seconds, before.io_seconds);
        }
        self
    }
}

pub(super) fn to_milliseconds(seconds: f64) -> f64 {
    (seconds * 1e3).round() / 1e3
}

impl<'a> Watch<'a> {
    pub fn start(confinement: &'a Confinement, identity: Identity) -> Result<Self> {
        let cgroups = &confinement.cgroups;
        let watch_memory = |cgroup: &'a Cgroup| -> Result<_> {
            Ok(MemoryWatch {
                cgroup,
                grant: cgroup.recorded_grant()?,
                oom: cgroup.watch_oom()?,
                sampler: Sampler::start(cgroup),
            })
        };
        Ok(Self {
            memory: cgroups.with(Controller::Memory)?.map(watch_memory).transpose()?,
            forks: cgroups.with(Controller::Pids)?.map(Forks::read).transpose()?,
            devices: cgroups.with(Controller::Devices)?.map(Cgroup::device_policy).transpose()?.flatten(),
            before: Counters::read(cgroups, identity.runtime)?,
            confinement,
            identity,
            started: Instant::now(),
        })
    }

    pub fn during<T>(&mut self, wait: impl FnOnce() -> T) -> T {
        match &mut self.memory {
            Some(memory) => memory.sampler.during(wait),
            None => wait(),
        }
    }

    pub fn finish(self, status: u8, config: &Config) -> Result<Summary> {
        let (cgroups, is_nested) = (&self.confinement.cgroups, self.confinement.is_for_image());
        let Counters { cpu, io, pressure } =
            Counters::read(cgroups, self.identity.runtime)?.since(&self.before);
        let cards = self.devices.as_ref().and_then(|policy| find_cards(policy, config));
        let Cpu { weight, limit_cores, usage_seconds, throttled_seconds } = cpu;
        let record = UsageRecord {
            container_usage: usage_record::VERSION,
            identity: self.identity,
            wall_seconds: to_milliseconds(self.started.elapsed().as_secs_f64()),
            exit_status: status,
            cause: if SIGNALLED.contains(&status) { Cause::Signal } else { Cause::Exited },
            memory: MemoryUse::default(),
            cpu: CpuUse { weight, limit_cores, usage_seconds, throttled_seconds },
            io,
            pressure,
            cards,
            leftovers_ended: Vec::new(),
        };
        let mut summary = Summary { record, causes: String::new(), usage: String::new() };
        if let Some(memory) = self.memory {
            summary.add_memory(memory, is_nested)?;
        }
        if weight.is_some() {
            summary.usage += &describe_cpu(&cpu);
        }
        if !summary.usage.is_empty() {
            let devices = describe_devices(
                &self.devices.unwrap_or_default(),
                &self.confinement.admin_devices(),
                &ThisMachine::default(),
            );
            summary.usage += &format!("devices denied at launch: {devices}\n");
        }
        if let Some(before) = &self.forks
            && let Some(cgroup) = cgroups.with(Controller::Pids)?
        {
            summary.add_forks(cgroup, before, is_nested)?;
        }
        Ok(summary)
    }
}

impl Summary {
    fn add_memory(
        &mut self,
        MemoryWatch { cgroup, grant, oom, sampler }: MemoryWatch,
        is_nested: bool,
    ) -> Result<()> {
        let memory = cgroup.memory(grant)?;
        self.record.memory = MemoryUse {
            granted_bytes: memory.granted_bytes,
            limit_bytes: memory.limit_bytes,
            peak_bytes: memory.peak_bytes,
            peak_without_cache_bytes: sampler.finish(),
        };
        let granted = or_else(memory.granted_bytes.map(size_text), "no limit");
        let limit = or_else(memory.limit_bytes.map(size_text), "none");
        let peak = or_else(memory.peak_bytes.map(size_text), "not recorded by this kernel");
        self.usage += &format!("memory: granted {granted}, limit {limit}, peak {peak}\n");
        if let Some(shortage) = oom.shortage(cgroup, is_nested, self.record.exit_status == KILLED)? {
            let (cause, why) = match shortage {
                Shortage::OwnLimit => (Cause::OutOfMemory, "the container reached its own limit"),
                Shortage::Node => (Cause::NodeOutOfMemory, "the node ran short of memory"),
                Shortage::Unknown => (Cause::OutOfMemory, "the container or the node ran short of memory"),
            };
            self.add_cause(
                cause,
                format_args!(
                    "out of memory: the kernel killed a process because {why} (limit {limit}, peak {peak})"
                ),
            );
        }
        Ok(())
    }

    fn add_forks(&mut self, cgroup: &Cgroup, before: &Forks, is_nested: bool) -> Result<()> {
        let (now, limit) = (Forks::read(cgroup)?, cgroup.pids()?.limit);
        let what = if now.refused > before.refused {
            "the kernel refused a new process or thread"
        } else if is_nested && now.most_processes > before.most_processes && now.most_processes == limit {
            // A runtime has removed the cgroup in which the refusals were counted.
            "there was no room for another process or thread"
        } else {
            return Ok(());
        };
        let limit = or_else(limit.map(|limit| limit.to_string()), "the node's");
        self.add_cause(Cause::ProcessLimit, format_args!("process limit reached: {what} (pids.max {limit})"));
        Ok(())
    }

    /// A job that has got over it and succeeded keeps `exited` as its cause.
    fn add_cause(&mut self, cause: Cause, line: std::fmt::Arguments) {
        if self.record.exit_status != 0 && self.causes.is_empty() {
            self.record.cause = cause;
        }
        self.causes += &format!("container-executor: {line}\n");
    }

    /// The logs beside the job's own, each with what to add to it.
    pub fn logs(&self) -> [(&str, &str); 2] {
        [("stderr", &self.causes), ("container-usage.log", &self.usage)]
    }
}

/// The driver of a sick card may never answer, which must not hide the job's end from the NodeManager.
fn find_cards(policy: &Policy, config: &Config) -> Option<Vec<String>> {
    config.gpu.as_ref().or(config.fpga.as_ref())?;
    let find = || Ok(cards_held(policy, &all_cards(config, &ThisMachine::default())?));
    subprocess::ask_child(DRIVER_PATIENCE_MILLISECONDS, find).ok()?
}

fn or_else(text: Option<String>, absent: &str) -> String {
    text.unwrap_or_else(|| absent.to_owned())
}

fn describe_cpu(cpu: &Cpu) -> String {
    let weight = or_else(cpu.weight.map(|weight| weight.to_string()), "unknown");
    let cap = or_else(cpu.limit_cores.map(|cores| format!("a cap of {cores:.2} cores")), "no cap");
    let [used, throttled] = [cpu.usage_seconds, cpu.throttled_seconds]
        .map(|time| or_else(time.map(|time| format!("{time:.2} s")), "unknown"));
    format!("cpu: granted weight {weight} and {cap}, used {used}, throttled {throttled}\n")
}

fn describe_devices(policy: &Policy, admin: &Policy, machine: &ThisMachine) -> String {
    if policy.is_empty() {
        return "none".to_owned();
    }
    let rules = policy.describe().into_iter().map(|line| line.explain(admin, machine));
    short_list(rules, MAX_DEVICE_RULES_SHOWN)
}
