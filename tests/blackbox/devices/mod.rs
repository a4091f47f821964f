//! Device isolation, judged by what the kernel then allows.
//!
//! Majors 60 to 63 are reserved for local use, so opening them reaches no hardware.

mod cards;
mod cgroups;
mod launch;
mod model;
mod policy;
mod repeated;
mod requests;

use std::path::PathBuf;

use crate::harness::*;

/// Switches all three modules on, each with its own further lines.
pub fn modules(devices: &str, gpu: &str, fpga: &str) -> String {
    let on = "module.enabled=true";
    format!(
        "[gpu]\n{on}\n{gpu}\n[fpga]\n{on}\nfpga.major-device-number=61\n{fpga}\n[devices]\n{on}\n{devices}"
    )
}

/// A container for which the NM has made a cgroup.
struct Container<'a> {
    node: &'a Node,
    id: String,
    cgroup: PathBuf,
}

impl<'a> Container<'a> {
    fn new(node: &'a Node, number: usize) -> Self {
        let id = container_id(number);
        Self { node, cgroup: node.device_cgroup(&id), id }
    }

    /// `request` is a module's name and its options, such as `gpu -e 0,1`.
    fn call(&self, request: &str) -> Outcome {
        self.node.run(&format!("--module-{request} --container_id {}", self.id))
    }

    #[track_caller]
    fn assert(&self, open: &str, denied: &str) {
        assert_devices(&self.cgroup, open, denied);
    }
}
