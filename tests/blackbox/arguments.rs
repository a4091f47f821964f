//! Command lines that no NodeManager would send.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;

use crate::harness::*;

#[test]
fn no_arguments_print_the_usage() {
    let node = Node::new();
    for name in [EXECUTOR, "", "--checksetup"] {
        let outcome = run(node.executor().arg0(name)).exits(1);
        assert!(outcome.stdout.contains("--checksetup"), "{outcome}");
    }
}

#[test]
fn counts_tokens_and_numbers_must_be_exact() {
    let node = Node::new();
    node.configure(
        "feature.tc.enabled=true\nfeature.mount-cgroup.enabled=true\nfeature.yarn.sysfs.enabled=1",
    );
    for (codes, lines) in [
        (
            &[1][..],
            &["--no-such-option", "alice", "alice alice", "--mount-cgroups", "--mount-cgroups yarn"][..],
        ),
        (&[1], &["--tc-read-state", "--tc-read-stats /a /b", "--tc-modify-state"]),
        (&[1], &["alice alice 0 app container_1_2_3_4 /tokens /local /log", "alice alice 1 app container"]),
        (&[1], &["alice alice 2", "alice alice 2 99", "alice alice 2 99 0 0"]),
        (&[1], &["alice alice 5", "alice alice 5 / /", "alice alice 6 app", "alice alice 6 app /a /b"]),
        (&[3], &["alice alice 7 /", "alice alice 99 /"]),
        (
            &[1, 3],
            &["alice alice 5x /", "alice alice list /", "alice alice '' /", "alice alice 4294967301 /"],
        ),
        (&[21], &["alice alice 3"]),
    ] {
        for line in lines {
            let outcome = node.run(line);
            assert!(codes.contains(&outcome.code), "expected one of {codes:?} from {outcome}");
        }
    }
}

#[test]
fn launch_tokens_must_be_exact() {
    let node = Node::new();
    let good = Job::new("alice", 1).launch_args("echo started");
    let disk = Bystander::watch(LOCAL_DIRS[0]);
    for (index, word) in
        [(8, "--ftp"), (8, "http"), (8, "--https"), (8, ""), (12, "cgroups"), (12, "memory=none"), (12, "")]
    {
        let mut args = good.clone();
        args[index] = word.into();
        node.call(args).exits(1);
    }
    for count in 3..good.len() {
        node.call(&good[..count]).exits(1);
    }
    node.call([good, words("/tc-file extra")].concat()).exits(1);
    disk.assert_untouched();
}

#[test]
fn features_are_off_until_configured() {
    let node = Node::new();
    for (line, key) in [
        ("--tc-modify-state /file", "feature.tc.enabled"),
        ("--tc-read-state /file", "feature.tc.enabled"),
        ("--tc-read-stats /file", "feature.tc.enabled"),
        ("--mount-cgroups yarn net_cls=/missing", "feature.mount-cgroup.enabled"),
        ("alice alice 6 app /run/sandbox/local0", "feature.yarn.sysfs.enabled"),
    ] {
        node.run(line).exits(32).complains(key);
    }
}

#[test]
fn failure_is_one_line_with_control_characters_escaped() {
    let node = Node::new();
    let outcome = node.call(["--module-gpu", "--container_id", "x\nforged\x1b[2J\r"]).exits(1);
    let line = outcome.stderr.strip_suffix('\n').unwrap();
    assert!(line.starts_with("Nonzero exit code=1, error message='"), "{outcome}");
    assert!(!line.contains(char::is_control), "{outcome}");
}

/// Each argument of each command in turn takes each hostile value.
#[test]
fn crafted_arguments_never_gain_root() {
    let node = Node::new();
    node.configure("feature.yarn.sysfs.enabled=true\n[gpu]\nmodule.enabled=true");
    protect_machine();
    let guarded = Bystander::new("root");
    let (directory, file) = (&guarded.path, format!("{}/file", guarded.path));
    let upwards = format!("../../../../../../../..{directory}");
    let mut hostile = ["", "..", "root", "0", "-1", "%n%s", "--help", "$(id)"].map(OsStr::new).to_vec();
    let cgroups = format!("cgroups={file}");
    hostile.extend([directory, &file, &upwards, &cgroups].map(OsStr::new));
    hostile.push(OsStr::from_bytes(b"\xff\xfe"));

    let commands: [fn(&Job) -> Vec<String>; 6] = [
        |job| job.launch_args("id; cat container_tokens"),
        |job| job.localize_args("id; cat *.tokens file"),
        |_| words("alice alice 3 '' /run/sandbox/missing"),
        |_| words("alice alice 5 /run/sandbox/bin"),
        |job| words(&format!("alice alice 6 {} {}", job.app, LOCAL_DIRS[0])),
        |job| words(&format!("--module-gpu --container_id {} --excluded_gpus 1", job.id)),
    ];
    let mut jobs = (0..).map(|number| Job::new("alice", number));
    for command in commands {
        let count = command(&jobs.next().unwrap()).len();
        let cases = (0..count).flat_map(|index| hostile.iter().map(move |value| (index, *value)));
        for (index, value) in cases.step_by(sweep_step(1)) {
            let args = command(&jobs.next().unwrap());
            let mut args: Vec<_> = args.iter().map(OsStr::new).collect();
            args[index] = value;
            let outcome = run(node.executor().current_dir(HOME).args(args));
            assert!(outcome.code >= 0 && ![22, 24, 101].contains(&outcome.code), "{outcome}");
            assert!(
                !outcome.stdout.contains("=0(root)") && !outcome.stdout.contains("precious"),
                "{outcome}"
            );
            assert!(!outcome.stdout.contains(",0(root)"), "{outcome}");
            guarded.assert_untouched();
        }
    }
}
