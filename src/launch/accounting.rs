//! Tells a job's user why the container died and what it had.

use super::confinement::Confinement;
use crate::cgroup::{Cgroup, Controller, OomWatch};
use crate::model::devices::Policy;
use crate::model::error::Result;
use crate::model::limits::Grant;
use crate::model::text::{short_list, size_text};
use crate::model::usage::{Cpu, Shortage};
use crate::os::machine::ThisMachine;

const MAX_DEVICE_RULES_SHOWN: usize = 64;
const KILLED: u8 = 128 + libc::SIGKILL as u8;

/// Started before the container, since a relaunch finds the counters of the run before, and since
/// the waiting process lacks the capability to read the cgroups' records.
pub(super) struct Watch {
    memory: Option<(Option<Grant>, Box<dyn OomWatch>)>,
    forks: Option<Forks>,
    devices: Policy,
}

struct Forks {
    refused: Option<u64>,
    most_processes: Option<u64>,
}

#[derive(Default)]
pub(super) struct Summary {
    causes: String,
    usage: String,
}

impl Forks {
    fn read(cgroup: &Cgroup) -> Result<Self> {
        Ok(Self { refused: cgroup.refused_forks()?, most_processes: cgroup.most_processes()? })
    }
}

impl Watch {
    pub fn start(confinement: &Confinement) -> Result<Self> {
        let cgroups = &confinement.cgroups;
        let memory = match cgroups.with(Controller::Memory)? {
            Some(cgroup) => Some((cgroup.recorded_grant()?, cgroup.watch_oom()?)),
            None => None,
        };
        let forks = cgroups.with(Controller::Pids)?.map(Forks::read).transpose()?;
        let policy = cgroups.with(Controller::Devices)?.map(Cgroup::device_policy).transpose()?;
        Ok(Self { memory, forks, devices: policy.flatten().unwrap_or_default() })
    }

    pub fn finish(self, confinement: &Confinement, status: u8) -> Result<Summary> {
        let (cgroups, is_nested) = (&confinement.cgroups, confinement.is_for_image());
        let mut summary = Summary::default();
        if let Some((grant, oom)) = &self.memory
            && let Some(cgroup) = cgroups.with(Controller::Memory)?
        {
            let memory = cgroup.memory(*grant)?;
            let granted = or_else(memory.granted_bytes.map(size_text), "no limit");
            let limit = or_else(memory.limit_bytes.map(size_text), "none");
            let peak = or_else(memory.peak_bytes.map(size_text), "not recorded by this kernel");
            summary.usage += &format!("memory: granted {granted}, limit {limit}, peak {peak}\n");
            if let Some(shortage) = oom.shortage(cgroup, is_nested, status == KILLED)? {
                let cause = match shortage {
                    Shortage::OwnLimit => "the container reached its own limit",
                    Shortage::Node => "the node ran short of memory",
                    Shortage::Unknown => "the container or the node ran short of memory",
                };
                summary.add_cause(format_args!(
                    "out of memory: the kernel killed a process because {cause} (limit {limit}, peak {peak})"
                ));
            }
        }
        if let Some(cgroup) = cgroups.with(Controller::Cpu)? {
            summary.usage += &describe_cpu(&cgroup.cpu(cgroups.with(Controller::CpuAccounting)?)?);
        }
        if !summary.usage.is_empty() {
            summary.usage += &format!(
                "devices denied at launch: {}\n",
                describe_devices(&self.devices, &confinement.admin_devices())
            );
        }
        if let Some(before) = &self.forks
            && let Some(cgroup) = cgroups.with(Controller::Pids)?
        {
            let (now, limit) = (Forks::read(cgroup)?, cgroup.pids()?.limit);
            // A runtime has removed the cgroup in which the refusals were counted.
            let was_full =
                is_nested && now.most_processes > before.most_processes && now.most_processes == limit;
            let limit = or_else(limit.map(|limit| limit.to_string()), "the node's");
            if now.refused > before.refused {
                summary.add_cause(format_args!(
                    "process limit reached: the kernel refused a new process or thread (pids.max {limit})"
                ));
            } else if was_full {
                summary.add_cause(format_args!(
                    "process limit reached: there was no room for another process or thread (pids.max {limit})"
                ));
            }
        }
        Ok(summary)
    }
}

impl Summary {
    fn add_cause(&mut self, cause: std::fmt::Arguments) {
        self.causes += &format!("container-executor: {cause}\n");
    }

    /// Each log's name, and what to add to it.
    pub fn logs(&self) -> [(&str, &str); 2] {
        [("stderr", &self.causes), ("container-usage.log", &self.usage)]
    }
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

fn describe_devices(policy: &Policy, admin: &Policy) -> String {
    if policy.is_empty() {
        return "none".to_owned();
    }
    let machine = ThisMachine::default();
    let rules = policy.describe().into_iter().map(|line| line.explain(admin, &machine));
    short_list(rules, MAX_DEVICE_RULES_SHOWN)
}
