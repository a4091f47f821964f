//! `--module-resources`: sets all the limits of a call, or none.

use crate::cgroup::{Cgroup, Changes, Controller, Hierarchy, Mount};
use crate::config::Config;
use crate::model::error::{Context, Result};
use crate::model::limits::Limits;
use crate::model::names::ContainerId;
use crate::model::request::ModuleCall;
use crate::os::identity::Caller;
use crate::os::report;
use crate::policy;
use std::collections::{BTreeMap, BTreeSet};

pub fn run(call: &ModuleCall<Limits>, config: &Config, caller: &Caller) -> Result<()> {
    let ModuleCall { container: id, request, is_dry_run } = call;
    policy::limits::check(request, &config.resources)?;
    if *is_dry_run {
        return report::print(request.describe());
    }
    let mut made = Vec::new();
    let result = find_or_make(request, id, config, caller, &mut made).and_then(|cgroups| {
        change(request, &cgroups)?;
        if request.memory.is_some() || request.headroom.is_some() {
            Hierarchy::update_protection(&config.cgroups).unwrap_or_else(report::warn);
        }
        // The agent has to remove them in the end, also those that an interrupted call has made.
        let trees = cgroups.values().map(|cgroup| (cgroup.stat.st_dev, &cgroup.dir.path));
        let paths: BTreeSet<_> = BTreeMap::from_iter(trees).into_values().collect();
        paths.into_iter().for_each(|path| report::say(path.display()));
        Ok(())
    });
    result.inspect_err(|_| made.iter().for_each(|cgroup| cgroup.remove(id).unwrap_or_else(report::warn)))
}

fn find_or_make(
    request: &Limits,
    id: &ContainerId,
    config: &Config,
    caller: &Caller,
    made: &mut Vec<Cgroup>,
) -> Result<BTreeMap<Controller, Cgroup>> {
    let needed = [
        (
            Controller::Memory,
            request.memory.is_some() || request.headroom.is_some() || request.swap.is_some(),
        ),
        (Controller::Cpu, request.cpu_quota.is_some() || request.cpu_weight.is_some()),
        (Controller::Cpuset, request.cpuset.is_some() || request.mems.is_some()),
        (Controller::Pids, request.pids.is_some()),
        (Controller::Io, !request.throttles.is_empty()),
    ];
    let (mut cgroups, mut is_known_to_be_idle) = (BTreeMap::new(), false);
    for (controller, _) in needed.into_iter().filter(|&(_, is_needed)| is_needed) {
        let hierarchy = Mount::require(&config.cgroups, controller)?.hierarchy_or_make(&config.cgroups)?;
        let (cgroup, is_new) = hierarchy.0.child_or_make(id)?;
        if is_new {
            made.push(cgroup.child(".")?);
        }
        // One that is not new may be as an interrupted call has left it.
        if is_new || cgroup.processes()?.is_empty() {
            ensure!(
                is_known_to_be_idle || !is_running(id, config)?,
                "the container is already running outside its {} cgroup, so the limit would not reach it",
                controller.name()
            );
            is_known_to_be_idle = true;
            // The files stay root's, so that the caps hold against the agent too.
            if cgroup.stat.st_uid == 0 {
                cgroup.dir.set_owner(".", caller.uid, caller.group)?;
            }
        }
        cgroup.require(controller)?;
        cgroups.insert(controller, cgroup);
    }
    Ok(cgroups)
}

/// On v1 it can be so in one tree while it has no cgroup in another.
fn is_running(id: &ContainerId, config: &Config) -> Result<bool> {
    for controller in Controller::ALL {
        if let Some(Hierarchy(hierarchy)) = Hierarchy::find(&config.cgroups, controller)?
            && let Some(cgroup) = hierarchy.child(id).if_exists()?
            && !cgroup.processes()?.is_empty()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn change(request: &Limits, cgroups: &BTreeMap<Controller, Cgroup>) -> Result<()> {
    let mut changes = Changes::default();
    // Memory comes last: what lowering its limit does cannot be undone.
    let result =
        cgroups.iter().rev().try_for_each(|(controller, cgroup)| changes.apply(cgroup, *controller, request));
    result.inspect_err(|_| changes.undo())
}
