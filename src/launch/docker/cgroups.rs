//! Puts a Docker container below the cgroups that have its limits and the administrator's rules.

use super::Client;
use crate::cgroup::Controller;
use crate::config::Config;
use crate::launch::confinement::Confinement;
use crate::model::devices::Policy;
use crate::model::error::{Context, Exit, Result};
use crate::model::names::{AbsolutePath, HierarchyName};
use crate::os::machine::ThisMachine;
use crate::os::report;
use crate::policy::devices::AdminPolicy;
use crate::policy::docker::run::Plan;

/// Also returns the options of `docker run` that go with it.
pub fn plan(plan: &Plan, client: &Client, config: &Config) -> Result<(Confinement, Vec<String>)> {
    let outside = || Confinement::outside_cgroups(&plan.id, config);
    let (is_privileged, parent) = if plan.is_restart {
        // Both were fixed when the container was made.
        let (is_privileged, parent) = client.placement(&plan.id).exit(Exit::EXEC)?;
        match AbsolutePath::parse(parent) {
            Ok(parent) if parent.ends_with(&plan.id) => (is_privileged, Some(parent)),
            _ => return Ok((outside(), Vec::new())),
        }
    } else {
        (plan.privileged_for.is_some(), plan.cgroup_parent.clone())
    };
    // It is root on the node, and would not start below a v1 cgroup that has a list of allowed devices.
    let devices = if is_privileged {
        Policy::default()
    } else {
        AdminPolicy::above_a_runtime(config, &ThisMachine::prepared_for(config)?).exit(Exit::CGROUP)?
    };
    let has_device_rules = !devices.is_empty();
    let hierarchy = parent.as_ref().map(HierarchyName::above).transpose().exit(Exit::DOCKER)?;
    let confinement = Confinement::for_runtime(&plan.id, hierarchy.as_ref(), devices, config)?;
    let Some(path) = confinement.runtime_parent() else { return Ok((confinement, Vec::new())) };
    if parent.is_some() || !client.has_systemd_driver() {
        return Ok((confinement, vec![format!("--cgroup-parent={}", path.display())]));
    }

    // That driver refuses YARN's cgroups, but runs a job whose request names none.
    const REMEDY: &str = "start dockerd with --exec-opt native.cgroupdriver=cgroupfs";
    if has_device_rules && plan.has_runtime {
        let problem =
            "with Docker's systemd cgroup driver, a runtime could add devices that the config denies";
        return Err(error!("{problem}: {REMEDY}").exit(Exit::DOCKER));
    }
    report::warn(format_args!(
        "Docker applies the container's limits, and its usage is not logged: {REMEDY}"
    ));
    Ok((outside(), limits_as_options(&confinement, config).exit(Exit::CGROUP)?))
}

fn limits_as_options(confinement: &Confinement, config: &Config) -> Result<Vec<String>> {
    let (cgroups, caps) = (&confinement.cgroups, &config.resources);
    let memory = cgroups.with(Controller::Memory)?.map(|cgroup| cgroup.memory(None)).transpose()?;
    let memory = memory.and_then(|memory| memory.limit_bytes);
    let cpu = cgroups.with(Controller::Cpu)?.map(|cgroup| cgroup.cpu(None)).transpose()?;
    let options = [
        memory.map(|bytes| format!("--memory={bytes}")),
        memory.zip(caps.swap_max).map(|(bytes, swap)| format!("--memory-swap={}", bytes + swap)),
        cpu.and_then(|cpu| cpu.limit_cores).map(|cores| format!("--cpus={cores:.2}")),
        caps.pids_max.map(|cap| format!("--pids-limit={cap}")),
    ];
    Ok(options.into_iter().flatten().collect())
}
