//! Each system call of a command fails in turn, and the executor is killed at each.

use std::fs;

use nix::sched::{CloneFlags, unshare};

use crate::delete::make_tree;
use crate::devices::modules;
use crate::directories::{assert_layout, first_job};
use crate::harness::*;
use crate::list_and_sysfs::prepare_sysfs;

per_version!(device_call_never_claims_isolation_that_it_lacks, job_never_starts_unconfined);

fn device_call_never_claims_isolation_that_it_lacks(node: Node) {
    let devices = ["c195:1", "c195:2", "c60:1", "c195:0"];
    for policy in ["devices.denied-numbers=60:1", "devices.allow-only=195:0,195:1,195:2"] {
        with_each_fault(&node, 1, |number, faulty| {
            let id = container_id(number);
            let cgroup = node.device_cgroup(&id);
            node.configure(&modules("", "", ""));
            node.run(&format!("--module-gpu -c {id} -e 1")).succeeds();
            node.configure(&modules(policy, "", ""));
            let args = words(&format!("--module-gpu -c {id} -e 2"));
            let outcome = faulty(&args);
            let denied = if outcome.code == 0 { 3 } else { 1 };
            assert_eq!(access_without_opening(&cgroup, &devices[..denied]), vec!["---"; denied], "{outcome}");
            node.call(&args).succeeds();
            assert_eq!(access_without_opening(&cgroup, &devices), ["---", "---", "---", "rwm"]);
            fs::remove_dir(cgroup).unwrap();
        });
    }
}

fn job_never_starts_unconfined(node: Node) {
    node.configure(&modules("devices.denied-numbers=60:1", "", ""));
    let script = format!("cat /proc/self/status /proc/self/cgroup; true <{}; echo ran", device_node("c60:1"));
    let check = |job: &Job, outcome: Outcome| {
        if outcome.code == 0 || outcome.stdout.contains("Uid:") {
            assert_unprivileged(&outcome.stdout, user_ids("alice").0);
            let joined = if node.version == CgroupVersion::V1 { 1 + job.cgroups.len() } else { 1 };
            assert_eq!(outcome.stdout.matches(&format!("/{}\n", job.id)).count(), joined, "{outcome}");
            outcome.complains("c60:1: Operation not permitted");
        }
    };
    // With no cgroup passed, the launch makes its own.
    for controllers in [&[][..], &["cpu"]] {
        with_each_fault(&node, 3, |number, faulty| {
            let job = first_job(number).in_cgroups(&node, controllers);
            check(&job, faulty(&job.launch_args(&script)));

            job.prepare_relaunch();
            let job = job.in_cgroups(&node, controllers);
            check(&job, node.launch(&job, &script).succeeds());
            assert_layout(&job, true);
        });
    }
}

#[test]
fn localizer_never_starts_with_privilege() {
    let node = Node::new();
    with_each_fault(&node, 2, |number, faulty| {
        let job = first_job(number);
        let outcome = faulty(&job.localize_args("/bin/cat /proc/self/status *.tokens"));
        if outcome.code == 0 || outcome.stdout.contains("Uid:") {
            assert_unprivileged(&outcome.says(TOKENS).stdout, user_ids("alice").0);
        }
        // The NM names the tokens anew at each attempt.
        let job = Job { id: container_id(number + 1), ..job };
        node.localize(&job, "true").succeeds();
        assert_layout(&job, false);
    });
}

#[test]
fn refused_user_stays_refused() {
    let node = Node::new();
    node.configure("banned.users=alice");
    with_each_fault(&node, 2, |number, faulty| {
        let outcome = faulty(&first_job(number).localize_args("echo started"));
        assert!(outcome.code != 0 && !outcome.stdout.contains("started"), "{outcome}");
    });
}

#[test]
fn delete_never_claims_what_it_did_not_remove() {
    let node = Node::new();
    protect_machine();
    let tree = format!("{}/tree", LOG_DIRS[0]);
    let bystander = Bystander::new("bob");
    let args = words(&format!("alice alice 3 '' {tree}"));
    with_each_fault(&node, 2, |_, faulty| {
        make_link(format!("{}/link", make_tree(&tree)), "alice", &bystander.path);
        let outcome = faulty(&args);
        assert!(outcome.code != 0 || !exists(&tree), "{outcome}");
        node.call(&args).succeeds();
        assert!(!exists(&tree));
        bystander.assert_untouched();
    });
}

#[test]
fn signal_never_reaches_another_user() {
    let node = Node::new();
    let job = Job::new("alice", 1);
    let running = node.start(&job, "");
    with_each_fault(&node, 3, |_, faulty| {
        let outcome = faulty(&words(&format!("bob bob 2 {} 9", job.pid())));
        assert!(outcome.code != 0 && is_alive(job.pid()), "{outcome}");
    });
    running.finish().succeeds();
}

#[test]
fn list_is_complete_or_fails() {
    let node = Node::new();
    let tree = make_tree("/run/tree");
    with_each_fault(&node, 2, |_, faulty| {
        let outcome = faulty(&words(&format!("alice alice 5 {tree}")));
        assert!(outcome.code != 0 || outcome.lines().len() == 2, "{outcome}");
    });
}

#[test]
fn sysfs_is_replaced_or_fails() {
    let node = Node::new();
    node.configure("feature.yarn.sysfs.enabled=true");
    let args = words(&format!("alice alice 6 {APP} {}", LOCAL_DIRS[0]));
    with_each_fault(&node, 3, |_, faulty| {
        let (source, target) = prepare_sysfs(&Job::new("alice", 1), LOCAL_DIRS[0], LOCAL_DIRS[0]);
        let outcome = faulty(&args);
        assert!(outcome.code != 0 || read(&target) == read(&source), "{outcome}");
        node.call(&args).succeeds();
        assert_eq!(read(&target), read(&source));
    });
}

#[test]
fn traffic_class_is_added_or_fails() {
    let node = Node::new();
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    node.configure("feature.tc.enabled=true");
    shell("tc qdisc add dev lo root handle 42: htb default 2");
    let mut added = Vec::new();
    with_each_fault(&node, 3, |_, faulty| {
        let class = format!("42:{}", 10 + added.len());
        let line = format!("class add dev lo parent 42:0 classid {class} htb rate 1mbit ceil 1mbit\n");
        make_file("/run/batch", "yarn:hadoop 600", line);
        added.push((class, faulty(&words("--tc-modify-state /run/batch")).code == 0));
    });
    let state = shell("tc class show dev lo").stdout;
    for (class, _) in added.iter().filter(|(_, claimed)| *claimed) {
        assert!(state.contains(&format!("htb {class} ")), "no {class} in {state}");
    }
}

#[test]
fn faulty_installation_never_passes() {
    let node = Node::new();
    set_ownership(format!("{HOME}/etc"), "yarn:root 755");
    with_each_fault(&node, 3, |_, faulty| assert_ne!(faulty(&words("--checksetup")).code, 0));
}
