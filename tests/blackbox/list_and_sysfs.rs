//! Command 5, which lists a directory, and command 6, which hands an application its `app.json`.

use std::fs;

use crate::harness::*;

#[test]
fn list_prints_the_banner_and_names_alone() {
    let node = Node::new();
    make_dir("/run/hers/directory", "alice:alice 700");
    for name in [".hidden", "two words", "evil\nforged"] {
        make_file(format!("/run/hers/{name}"), "alice:alice 600", "");
    }
    let outcome = node.run("alice owner 5 /run/hers").succeeds();
    let banner =
        "main : command provided 5\nmain : run as user is alice\nmain : requested yarn user is owner\n";
    let mut names: Vec<_> = outcome.stdout.strip_prefix(banner).unwrap().lines().collect();
    names.sort();
    assert_eq!(names, [".hidden", "directory", "two words"]);
    assert!(!outcome.stderr.is_empty(), "no warning about the name with a newline");

    assert_eq!(node.run("alice owner 5 /run/hers/directory").succeeds().stdout, banner);
    assert_eq!(node.run("alice owner 5 /run/hers/.hidden").succeeds().lines(), ["/run/hers/.hidden"]);
    for line in ["bob bob 5 /run/hers", "alice alice 5 /run/missing", "root root 5 /run/hers"] {
        assert_eq!(node.run(line).exits(255).lines(), [""; 0]);
    }
}

#[test]
fn list_cannot_be_given_names_through_the_banner() {
    let node = Node::new();
    make_dir("/run/empty", "alice:alice 700");
    assert_eq!(node.call(["alice", "owner\nforged", "5", "/run/empty"]).lines(), [""; 0]);
}

#[test]
fn list_survives_a_closed_pipe() {
    let node = Node::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = node.executor().args(words("alice alice 5 /usr/bin")).stdout(writer).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 255)), "{output:?}");
}

/// Lays out the NM's `app.json` and the localized archive; returns the paths of source and target.
pub fn prepare_sysfs(job: &Job, source_disk: &str, target_disk: &str) -> (String, String) {
    let source = format!("{source_disk}/nmPrivate/{}/sysfs", job.app);
    let target = format!("{}/filecache/10/sysfs.tar/sysfs", job.app_dir(target_disk));
    make_dir(&source, "yarn:hadoop 700");
    make_dir(&target, "alice:hadoop 2750");
    make_file(format!("{source}/app.json"), "yarn:hadoop 600", "{}");
    make_file(format!("{target}/app.json"), "alice:hadoop 500", "an older and longer one");
    (format!("{source}/app.json"), format!("{target}/app.json"))
}

fn sync(node: &Node, job: &Job) -> Outcome {
    node.configure("feature.yarn.sysfs.enabled=true");
    node.run(&format!("alice alice 6 {} /run/missing%{}", job.app, LOCAL_DIRS.join("%")))
}

fn job(number: usize) -> Job {
    Job { app: format!("app{number}"), ..Job::new("alice", number) }
}

#[test]
fn sysfs_source_and_target_may_be_on_any_disks() {
    let node = Node::new();
    for number in 0..4 {
        let (_, target) = prepare_sysfs(&job(number), LOCAL_DIRS[number / 2], LOCAL_DIRS[number % 2]);
        sync(&node, &job(number)).succeeds();
        assert_eq!(read(&target), "{}");
        assert_ownership(&target, "alice:hadoop 750");
    }
}

#[test]
fn sysfs_needs_a_target_and_a_source_that_the_caller_may_read() {
    let node = Node::new();
    let (source, target) = prepare_sysfs(&job(1), LOCAL_DIRS[0], LOCAL_DIRS[0]);
    let before = read(&target);
    set_ownership(&source, "root:root 640");
    sync(&node, &job(1)).exits(18);
    fs::remove_file(&source).unwrap();
    sync(&node, &job(1)).exits(18);
    assert_eq!(read(&target), before);

    prepare_sysfs(&job(2), LOCAL_DIRS[0], "/run/unlisted");
    sync(&node, &job(2)).exits(18);
}

#[test]
fn sysfs_search_does_no_link_following() {
    let node = Node::new();
    for (number, end) in ["/app1", "/10", "/sysfs.tar", "/sysfs", "/app.json"].into_iter().enumerate() {
        let job = job(1 + number);
        let (_, target) = prepare_sysfs(&job, LOCAL_DIRS[0], LOCAL_DIRS[0]);
        let (link, moved) =
            (&target[..target.rfind(end).unwrap() + end.len()], format!("/run/moved{number}"));
        fs::rename(link, &moved).unwrap();
        make_link(link, "alice", &moved);
        let bystander = Bystander::watch(&moved);
        sync(&node, &job).exits(if link == target { 0 } else { 18 });
        bystander.assert_untouched();
    }
}
