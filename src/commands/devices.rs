//! `--module-devices`, `--module-gpu` and `--module-fpga`.

use crate::cgroup::{Controller, Mount};
use crate::config::Config;
use crate::model::error::{Context, Result};
use crate::model::request::{Exclusion, ModuleCall};
use crate::os::machine::ThisMachine;
use crate::os::report;
use crate::policy::devices::{AdminPolicy, plan};

pub fn run(call: &ModuleCall<Exclusion>, config: &Config) -> Result<()> {
    if call.is_dry_run {
        let machine = ThisMachine::default();
        let (policy, admin) =
            (plan(&call.request, config, &machine)?, AdminPolicy::resolve(config, &machine)?.merged());
        return report::print(policy.describe().iter().map(|line| line.explain(&admin, &machine)));
    }
    let policy = plan(&call.request, config, &ThisMachine::prepared_for(config)?)?;
    let mount = Mount::require(&config.cgroups, Controller::Devices)?;
    let cgroup = mount.0.child(config.cgroups.hierarchy.to_path().join(&call.container));
    cgroup.context(|| "the agent has to make the container's cgroup first")?.restrict_devices(policy)
}
