//! What of the caller's process reaches the user's program, in commands 0 and 1 alike.

use crate::devices::modules;
use crate::harness::*;

/// The outcome of localizing and of launching `script`, each called after `prelude`.
fn both_after(node: &Node, prelude: &str, script: &str) -> [Outcome; 2] {
    let job = Job::new("alice", 1);
    [job.localize_args(script), job.launch_args(script)]
        .map(|args| run(node.executor_after(prelude).args(args)).succeeds())
}

#[test]
fn environment_passes_without_the_variables_that_are_unsafe() {
    let node = Node::new();
    let unsafe_names = "LD_LIBRARY_PATH LD_PRELOAD LD_AUDIT GCONV_PATH LOCPATH NLSPATH TMPDIR HOSTALIASES \
                        RES_OPTIONS MALLOC_TRACE TZDIR";
    let variables = words(unsafe_names).join("=/planted ");
    let prelude = format!("exec /usr/bin/env -i KEPT='a=b c' {variables}=/planted");
    for outcome in both_after(&node, &prelude, "exec /bin/cat /proc/$$/environ") {
        assert!(outcome.stdout.contains("KEPT=a=b c\0"), "{outcome}");
        assert!(!outcome.stdout.contains("/planted") && !outcome.stdout.contains("HOME="), "{outcome}");
    }
}

#[test]
fn only_the_three_standard_descriptors_pass() {
    let node = Node::new();
    node.configure(&modules("devices.denied-numbers=60:1", "", ""));
    // The fourth is the listing's own.
    for outcome in both_after(&node, "exec 3</ 4</ 9</", "exec /bin/ls -m /proc/self/fd") {
        outcome.says("\n0, 1, 2, 3\n");
    }
}

#[test]
fn closed_standard_streams_become_dev_null() {
    let node = Node::new();
    make_file("/run/report", "alice:alice 600", "");
    let script =
        "(/bin/readlink /proc/$$/fd/0 /proc/$$/fd/1 /proc/$$/fd/2 >>/run/report); echo out; echo error >&2";
    both_after(&node, "exec <&- >&- 2>&-", script);
    assert_eq!(read("/run/report"), "/dev/null\n".repeat(6));
}

#[test]
fn niceness_and_limits_pass() {
    let node = Node::new();
    // Loading a device filter may need a higher limit on locked memory than the caller's.
    node.configure(&modules("devices.denied-numbers=60:1", "", ""));
    let prelude = "ulimit -S -n 123; ulimit -S -l 64; ulimit -S -s 4000; exec /usr/bin/nice -n 40";
    for outcome in both_after(&node, prelude, "/usr/bin/nice; ulimit -n; ulimit -l; ulimit -s") {
        outcome.says("\n19\n123\n64\n4000\n");
    }
}

/// A NodeManager on Java 17 has QUIT blocked, so that a request for a thread dump spares the job's shell.
#[test]
fn callers_signal_settings_pass_and_sigpipe_is_ignored() {
    let node = Node::new();
    node.configure("feature.tc.enabled=true");
    make_file("/run/batch", "yarn:hadoop 600", "");
    let prelude = "exec /usr/bin/env --ignore-signal=CHLD,INT --block-signal=QUIT";
    // Unlike a shell, it leaves the mask as it finds it.
    let launch = |job: Job| {
        let args = job.launch_args("");
        std::fs::write(job.private("sh"), "#!/bin/cat /proc/self/status\n").unwrap();
        args
    };
    let mut localize = Job::new("alice", 1).localize_args("");
    localize.splice(8.., words("/bin/cat /proc/self/status"));
    // tc runs as root, with the signals reset.
    let after_tc = Job { tc_file: Some("/run/batch".into()), ..Job::new("alice", 2) };
    for args in [localize, launch(Job::new("alice", 1)), launch(after_tc)] {
        let outcome = run(node.executor_after(prelude).args(args)).succeeds();
        let mask = |field| u64::from_str_radix(&status_field(&outcome.stdout, field).unwrap(), 16).unwrap();
        // The C library keeps the signals from 32 up to itself.
        let found = [mask("SigBlk") as u32, mask("SigIgn") as u32 & !(1 << 31)];
        assert_eq!(found, [1 << (libc::SIGQUIT - 1), 1 << (libc::SIGPIPE - 1) | 1 << (libc::SIGINT - 1)]);
    }
}
