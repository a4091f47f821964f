//! `ce-admin`.

mod demo;
mod devices;
mod doctor;
mod inspect;
mod install;
mod metrics;
mod report;
mod setup_cgroups;

use std::fs;

use crate::harness::*;
use crate::resources::assert_has;

/// Runs it as root, on this thread's node.
fn admin(line: &str) -> Outcome {
    run(as_user("root", binary("ce-admin")).args(["--config", CONFIG]).args(words(line)))
}

/// Leaves the node as it is before `setup-cgroups`.
fn remove_hierarchies() {
    shell(&format!("find {CGROUP_ROOT} -name {HIERARCHY} -prune -exec rmdir {{}} +"));
}

#[test]
fn commands_need_root_and_a_config_that_the_executor_would_take() {
    let node = Node::new();
    // The build directory may be closed to others.
    shell(&format!("cp {} /run/ce-admin", binary("ce-admin").display()));
    for line in ["demo", "doctor", "inspect", "setup-cgroups --user yarn", "install --hadoop-home /run"] {
        run(as_user("yarn", "/run/ce-admin").args(words(line))).exits(1).complains("root");
    }
    node.configure("min.user.id=many");
    for line in ["inspect", "setup-cgroups --user yarn"] {
        admin(line).exits(1).complains("min.user.id");
    }
}
