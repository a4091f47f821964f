//! `--module-resources`, the administrator's caps, and the account of a container in its logs.

mod injected;
mod limits;
mod memory;
mod requests;

use std::fs;
use std::path::PathBuf;

use crate::harness::*;

const ENABLED: &str = "[resources]\nmodule.enabled=true";

/// Makes the tests `guest::NAME` of each `fn NAME(node: Node)`, on a node with the module on.
macro_rules! in_guests {
    ($($name:ident),+ $(,)?) => {
        mod guest {
            $(#[test]
            #[ignore = "needs a guest"]
            fn $name() {
                super::$name($crate::resources::guest_node());
            })+
        }
    };
}
use in_guests;

pub fn guest_node() -> Node {
    let node = Node::in_guest("v");
    node.configure(ENABLED);
    // One test gives the machine swap.
    fs::write(node.hierarchy("memory").join(pick(&node, "memory.swappiness", "memory.swap.max")), "0")
        .unwrap();
    node
}

pub fn pick<T>(node: &Node, v1: T, v2: T) -> T {
    if node.version == CgroupVersion::V1 { v1 } else { v2 }
}

pub fn limit(node: &Node, job: &Job, options: &str) -> Outcome {
    node.run(&format!("--module-resources --container_id {} {options}", job.id))
}

/// A job of alice's that has been given these limits.
pub fn limited(node: &Node, number: usize, options: &str) -> Job {
    let job = Job::new("alice", number);
    limit(node, &job, options).succeeds();
    job
}

/// A job whose memory limit was written as a stock NM writes it.
pub fn of_stock_nm(node: &Node, number: usize, bytes: &str) -> Job {
    let job = Job::new("alice", number).in_cgroups(node, &["memory", "cpu"]);
    fs::write(file(node, &job, pick(node, "memory.limit_in_bytes", "memory.max")), bytes).unwrap();
    job
}

/// A file of the job's cgroup, such as `pids.max`.
fn file(node: &Node, job: &Job, name: &str) -> PathBuf {
    node.hierarchy(name.split('.').next().unwrap()).join(&job.id).join(name)
}

/// Empty if there is no such log.
fn log(job: &Job, name: &str) -> String {
    fs::read_to_string(format!("{}/{name}", job.log_dir())).unwrap_or_default()
}

/// A command that holds `size` of memory for a moment.
pub fn spike(size: &str) -> String {
    format!("dd if=/dev/zero of=/dev/null bs={size} count=1 iflag=fullblock status=none")
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in {text:?}");
}
