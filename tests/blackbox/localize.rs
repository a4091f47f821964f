//! Command 0, which becomes the NM's localizer.

use std::fs;

use crate::harness::*;

#[test]
fn program_replaces_the_executor_beside_a_copy_of_the_tokens() {
    let node = Node::new();
    let job = Job::new("alice", 1);
    let tokens = format!("{}.tokens", job.id);
    let args = job.localize_args(&format!("echo $$; pwd; umask; /bin/cat {tokens}; exit 42"));
    let running = Running::start(node.executor_after("umask 026; exec").args(args));
    let pid = running.child.id().to_string();
    let outcome = running.finish().exits(42).says("main : command provided 0\n");
    assert!(outcome.lines().ends_with(&[&pid, &job.app_dir(LOCAL_DIRS[0]), "0026", TOKENS]), "{outcome}");
    assert_ownership(format!("{}/{tokens}", job.app_dir(LOCAL_DIRS[0])), "alice:hadoop 600");
    assert!(entries(job.app_dir(LOCAL_DIRS[1])).is_empty());
    let on_that_disk = Job { local_dirs: vec![LOCAL_DIRS[0].into()], ..job };
    node.localize(&on_that_disk, "true").exits(255).says(&tokens);
}

#[test]
fn tokens_go_to_the_first_usable_disk() {
    let node = Node::new();
    let job = Job::new("alice", 1);
    make_dir(job.app_dir(LOCAL_DIRS[0]), "alice:hadoop 2777");
    node.localize(&job, "pwd; /bin/cat *.tokens").succeeds().says(&job.app_dir(LOCAL_DIRS[1])).says(TOKENS);
}

#[test]
fn arguments_reach_the_program_as_they_are() {
    let node = Node::new();
    let extra = ["--help", "", "two words", "--", "-c", "50%"];
    let args = Job::new("alice", 1).localize_args(r#"printf '<%s>' "$0" "$@""#);
    run(node.executor().args(args).args(extra)).succeeds().says("<--help><><two words><--><-c><50%>");
}

#[test]
fn container_id_must_be_well_formed() {
    let node = Node::new();
    for (id, code) in
        [("container_1_2_3_4", 0), ("container_e1_2_3_4_5", 0), ("container_1", 43), ("box_1_2_3_4", 43)]
    {
        node.localize(&Job { id: id.into(), ..Job::new("alice", 1) }, "true").exits(code);
    }
}

#[test]
fn missing_program_or_tokens_is_reported_on_stdout() {
    let node = Node::new();
    let mut args = Job::new("alice", 1).localize_args("true");
    args[8] = "/no/such/java".into();
    assert!(node.call(args).exits(255).stdout.contains("/no/such/java"));

    let job = Job::new("alice", 2);
    let args = job.localize_args("true");
    fs::remove_file(job.private("tokens")).unwrap();
    assert!(node.call(args).exits(255).stdout.contains(&job.private("tokens")));
}

#[test]
fn stdin_is_dev_null() {
    let node = Node::new();
    node.localize(&Job::new("alice", 1), "/bin/readlink /proc/self/fd/0").succeeds().says("\n/dev/null\n");
}

#[test]
fn full_disk_is_skipped_and_kept_from_the_localizer() {
    let node = Node::new();
    // Without room for the tokens, for the application's directory, or for the user's.
    for (number, options) in ["size=4k", "nr_inodes=4", "nr_inodes=2"].into_iter().enumerate() {
        let usercache = format!("{}/usercache", LOCAL_DIRS[0]);
        mount_tmpfs(&usercache, &format!("uid={NM_UID},mode=755,{options}"));
        fs::write(format!("{usercache}/filler"), [0; 4096]).unwrap();
        let job = Job::new("alice", number);
        let args = job.localize_args(&format!(r#"echo "$0: $*"; /bin/cat {}.tokens"#, job.id));
        let outcome = run(node.executor().args(args).arg("disks").args(LOCAL_DIRS)).succeeds();
        outcome.says(&format!("disks: {}\n{TOKENS}", LOCAL_DIRS[1])).complains("No space left on device");
    }
}
