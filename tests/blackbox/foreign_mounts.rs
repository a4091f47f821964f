//! With a mount namespace of its own, a caller can make any file appear below its directories.

use std::process::Command;

use nix::mount::MsFlags;

use crate::harness::*;

/// Runs `args` with a working directory in another namespace, in which `source` covers `target`.
fn call_from_inside(node: &Node, source: &str, target: &str, args: &[String]) -> Outcome {
    let script = format!(
        "mount --bind {source} {target} && \
         exec setpriv --reuid yarn --regid hadoop --clear-groups sh -c 'echo ready; read end'"
    );
    let holder =
        Running::start(Command::new("unshare").args(["--mount", "sh", "-c", &script])).until("ready");
    let enter = format!("cd -P /proc/{}/root", holder.child.id());
    run(node.executor_after(&enter).args(args))
}

#[test]
fn root_does_not_hand_over_what_another_namespace_has_mounted() {
    let (node, job) = (Node::new(), Job::new("alice", 1));
    let application = format!("{}/{}", LOG_DIRS[0], job.app);
    make_dir(&application, "yarn:hadoop 755");
    make_dir("/run/secret", "root:root 700");
    let mut args = job.localize_args("true");
    let logs = args.iter_mut().find(|argument| argument.starts_with(LOG_DIRS[0])).unwrap();
    *logs = format!("/proc/self/cwd{}", LOG_DIRS[0]);
    call_from_inside(&node, "/run/secret", &application, &args);
    assert_ownership("/run/secret", "root:root 700");
}

#[test]
fn root_does_not_hand_over_a_bind_mount_of_the_same_file_system() {
    let (node, job) = (Node::new(), Job::new("alice", 1));
    let application = format!("{}/{}", LOG_DIRS[0], job.app);
    make_dir(&application, "yarn:hadoop 755");
    make_dir("/run/secret", "root:root 700");
    bind_mount("/run/secret", &application, MsFlags::empty());
    node.launch(&job, "true").complains("mount point");
    assert_ownership("/run/secret", "root:root 700");
}

per_version!(v1: root_does_not_write_through_a_covered_cgroup_file);

fn root_does_not_write_through_a_covered_cgroup_file(node: Node) {
    let mut job = Job::new("alice", 1).in_cgroups(&node, &["devices"]);
    make_file("/run/secret", "root:root 600", "untouched");
    let tasks = job.cgroups[0].with_file_name("tasks").display().to_string();
    job.cgroups = vec![format!("/proc/self/cwd{tasks}").into()];
    call_from_inside(&node, "/run/secret", &tasks, &job.launch_args("true"));
    assert_eq!(read("/run/secret"), "untouched");
}
