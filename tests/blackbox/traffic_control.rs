//! The `--tc-*` commands, against the real `tc` in a network namespace of their own.

use std::fs;

use nix::sched::{CloneFlags, unshare};

use crate::harness::*;

const BATCH: &str = "/run/sandbox/tc.cmds";
const ADD_QDISC: &str = "qdisc add dev lo root handle 42: htb default 2\n";

fn with_own_network(node: Node) -> Node {
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    node.configure("feature.tc.enabled=true");
    node
}

fn add_class(number: usize) -> String {
    format!("class add dev lo parent 42:0 classid 42:{number} htb rate 10mbit ceil 20mbit\n")
}

fn tc(node: &Node, command: &str, lines: &str) -> Outcome {
    make_file(BATCH, "yarn:hadoop 600", lines);
    node.run(&format!("--tc-{command} {BATCH}"))
}

fn state() -> String {
    shell("tc qdisc show dev lo; tc class show dev lo").stdout
}

#[test]
fn state_is_changed_and_read_back() {
    let node = with_own_network(Node::new());
    let remove = "qdisc del dev lo parent root\n";
    tc(&node, "modify-state", remove).exits(28);
    assert_eq!(
        tc(&node, "modify-state", &[ADD_QDISC, &add_class(4), &add_class(5)].concat()).succeeds().stdout,
        ""
    );
    assert!(exists(BATCH));
    tc(&node, "modify-state", "class del dev lo classid 42:5\n").succeeds();

    let shown =
        tc(&node, "read-state", "qdisc show dev lo\nfilter show dev lo\nclass show dev lo\n").succeeds();
    assert_eq!(shown.stdout, state());
    assert!(shown.stdout.starts_with("qdisc htb 42: root") && !shown.stdout.contains("42:5"), "{shown}");
    tc(&node, "read-stats", "class show dev lo\n").succeeds().says("class htb 42:4").says("Sent 0 bytes");
    tc(&node, "modify-state", remove).succeeds();
    assert!(!state().contains("htb"));
}

#[test]
fn only_each_commands_own_lines_are_allowed() {
    let node = with_own_network(Node::new());
    tc(&node, "modify-state", ADD_QDISC).succeeds();
    let before = state();
    for line in [
        "exec bpf import /run/socket run /bin/touch /run/ran",
        "qdisc replace dev lo root handle 1: pfifo",
        "qdisc add dev lo ingress",
        "qdisc show dev lo",
        "class add dev lo parent 42:0 classid 42:5 htb rate 1mbit ceil 1mbit prio 1",
        "class add dev lo parent 42:0 classid 42:5 htb rate 1mbit \\\nceil 1mbit",
        "class add dev 'lo' parent 42:0 classid 42:5 htb rate 1mbit ceil 1mbit",
        "class add dev lo\testimator\t1s\t8s parent 42:0 classid 42:5 htb rate 1mbit ceil 1mbit",
    ] {
        tc(&node, "modify-state", &format!("{}{line}\n", add_class(4))).exits(28);
    }
    for command in ["read-state", "read-stats"] {
        tc(&node, command, &format!("class show dev lo\n{}", add_class(4))).exits(28);
        tc(&node, command, "qdisc del dev lo parent root\n").exits(28);
    }
    assert_eq!(state(), before);
}

#[test]
fn batch_is_read_with_the_callers_rights() {
    let node = with_own_network(Node::new());
    make_file("/run/roots", "root:root 640", ADD_QDISC);
    make_link("/run/link", "yarn", "/run/roots");
    shell("mkfifo -m 666 /run/fifo");
    for path in ["/run/roots", "/run/link", "/run/fifo", "/run/missing", "-"] {
        node.run(&format!("--tc-modify-state {path}")).exits(28);
    }
    assert!(!state().contains("htb"));
}

#[test]
fn batch_is_read_once() {
    let node = with_own_network(Node::new());
    let before = shell(&format!("tc {ADD_QDISC} tc qdisc show dev lo")).stdout;
    sweep(5, |index| {
        make_file(BATCH, "yarn:hadoop 600", "qdisc show dev lo\n");
        let (_, reached) = at_call(node.executor().args(["--tc-read-state", BATCH]), index, || {
            fs::write(BATCH, "qdisc del dev lo parent root\n").unwrap();
            Verdict::Proceed
        });
        reached
    });
    assert_eq!(state(), before);
}

#[test]
fn tc_gets_none_of_the_callers_environment_or_descriptors() {
    let node = with_own_network(Node::new());
    make_program("/run/fake-tc", "/usr/bin/env; /bin/ls -l /proc/$$/fd");
    bind_mount("/run/fake-tc", "/sbin/tc", nix::mount::MsFlags::empty());
    make_file(BATCH, "yarn:hadoop 600", "class show dev lo\n");
    make_dir("/run/planted", "yarn:hadoop 755");
    let prelude = "export TC_LIB_DIR=/run/planted PATH=/run/planted; exec 7</run/planted";
    let outcome = run(node.executor_after(prelude).args(["--tc-read-stats", BATCH])).succeeds();
    assert!(outcome.stdout.contains("PWD=") && !outcome.stdout.contains("planted"), "{outcome}");
}

#[test]
fn launch_applies_its_batch_after_the_user_check() {
    let node = with_own_network(Node::new());
    tc(&node, "modify-state", ADD_QDISC).succeeds();
    let launch = |user, number, http: &str, lines: &str| {
        make_file(BATCH, "yarn:hadoop 600", lines);
        let job = Job { tc_file: Some(BATCH.into()), http: words(http), ..Job::new(user, number) };
        node.launch(&job, "exit 9")
    };
    launch("alice", 4, "--http", &add_class(4)).exits(9);
    launch("alice", 5, "", &add_class(5)).exits(9);
    let before = state();
    assert!(before.contains("class htb 42:4") && before.contains("class htb 42:5"), "{before}");

    launch("root", 6, "--http", &add_class(6)).exits(255);
    launch("alice", 7, "--http", "qdisc del dev lo parent root\n").exits(28);
    launch("alice", 8, "--http", &add_class(4)).exits(28);
    node.configure("");
    launch("alice", 9, "--http", &add_class(9)).exits(32);
    assert_eq!(state(), before);
}

mod guest {
    use super::*;

    /// Not every kernel has the cgroup classifier.
    #[test]
    #[ignore = "needs a guest"]
    fn cgroup_filter_is_added() {
        let node = with_own_network(Node::in_guest("v"));
        let filter = "filter add dev lo parent 42: protocol ip prio 10 handle 1: cgroup\n";
        tc(&node, "modify-state", &[ADD_QDISC, filter].concat()).succeeds();
        tc(&node, "read-state", "filter show dev lo\n").succeeds().says("filter parent 42: protocol ip");
    }
}
