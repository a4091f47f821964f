//! The script, tokens and stores, which are read as the NM and copied as the user.

use std::fs;

use nix::sys::stat::Mode;
use nix::unistd::mkfifo;

use crate::harness::*;

fn with_stores(job: Job, content: &str) -> Job {
    let stores = ["keystore", "truststore"].map(|name| {
        make_file(job.private(name), "yarn:hadoop 600", format!("{content} {name}\n"));
        job.private(name)
    });
    Job { http: [&["--https".into()], &stores[..]].concat(), ..job }
}

#[test]
fn relaunch_with_https_replaces_the_stores() {
    let node = Node::new();
    let bystander = Bystander::new("alice");
    for round in ["a longer first", "second", "third"] {
        let job = with_stores(Job::new("alice", 1), round);
        let expected = format!("{round} keystore\n{round} truststore\n{TOKENS}");
        node.launch(&job, "cat yarn_provided.* container_tokens").succeeds().says(&expected);
        let file = |name| format!("{}/{name}", job.work_dir());
        assert_ownership(file("yarn_provided.keystore"), "alice:hadoop 600");
        assert_ownership(file("yarn_provided.truststore"), "alice:hadoop 600");
        for name in ["launch_container.sh", "container_tokens"] {
            node.run(&format!("alice alice 3 {}", file(name))).succeeds();
        }
        if round == "second" {
            fs::remove_file(file("yarn_provided.keystore")).unwrap();
            make_link(file("yarn_provided.keystore"), "alice", format!("{}/file", bystander.path));
        }
    }
    bystander.assert_untouched();
}

#[test]
fn each_copy_that_fails_has_its_own_recorded_exit_code() {
    let node = Node::new();
    for (code, name) in [
        (33, "launch_container.sh"),
        (34, "container_tokens"),
        (45, "yarn_provided.keystore/inner/file"),
        (46, "yarn_provided.truststore/inner/file"),
    ] {
        let job = with_stores(Job::new("alice", code as usize), "new");
        let obstacle = format!("{}/{name}", job.work_dir());
        make_dir(obstacle.rsplit_once('/').unwrap().0, "alice:hadoop 2750");
        set_ownership(job.work_dir(), "alice:hadoop 2710");
        make_file(obstacle, "alice:hadoop 700", "exit 0");
        node.launch(&job, "true").exits(code);
        assert_eq!(read(job.private("pid.exitcode")), code.to_string());
    }
}

#[test]
fn source_must_be_a_regular_file_that_the_caller_may_read() {
    let node = Node::new();
    node.add_accounts("group", "video:x:44:alice");
    make_file("/run/roots", "root:root 640", "true");
    make_file("/run/alices", "alice:alice 640", "true");
    make_file("/run/her-groups", "root:video 640", "true");
    make_link("/run/link", "yarn", "/run/roots");
    mkfifo("/run/fifo", Mode::empty()).unwrap();
    set_ownership("/run/fifo", "yarn:hadoop 600");
    let job = with_stores(Job::new("alice", 1), "new");
    let sources = "/run/roots /run/alices /run/her-groups /run/link /run/fifo /dev/zero /run /run/missing";
    for source in words(sources) {
        // The script, the tokens and the two stores.
        for index in [6, 7, 9, 10] {
            let mut args = job.launch_args("true");
            args[index].clone_from(&source);
            node.call(args).exits(5).says(&source);
            assert!(!exists(job.private("pid")) && !exists(job.private("pid.exitcode")));
        }
        let mut args = job.localize_args("true");
        args[5] = source;
        node.call(args).exits(255);
    }
}

#[test]
fn callers_own_groups_count() {
    let node = Node::new();
    node.add_accounts("group", "spool:x:45:");
    for (number, groups) in
        ["--regid=spool --groups=hadoop", "--regid=hadoop --groups=spool"].iter().enumerate()
    {
        let job = Job::new("alice", number);
        let args = [words(&format!("--reuid=yarn {groups} {EXECUTOR}")), job.launch_args("id -Gn")].concat();
        set_ownership(job.private("tokens"), "root:spool 640");
        run(as_user("root", "/usr/bin/setpriv").args(args)).succeeds().says("\nalice\n");
    }
}

#[test]
fn work_directory_elsewhere_is_not_written_as_root() {
    let node = Node::new();
    let bystander = Bystander::new("root");
    for (number, directory) in [bystander.path.clone(), format!("{}/new", bystander.path)].iter().enumerate()
    {
        let mut args = Job::new("alice", number).launch_args("true");
        args[5].clone_from(directory);
        node.call(args).fails();
    }
    bystander.assert_untouched();
}

/// Hadoop's own `TestLinuxContainerExecutor` does this.
#[test]
fn dev_null_stands_for_no_tokens() {
    let (node, job) = (Node::new(), Job::new("alice", 1));
    for (mut args, index) in
        [(job.localize_args("/usr/bin/wc -c <null"), 5), (job.launch_args("wc -c <container_tokens"), 7)]
    {
        args[index] = "/dev/null".into();
        node.call(args).succeeds().says("\n0\n");
    }
}

#[test]
fn callers_securebits_do_not_lend_it_roots_rights() {
    let _node = Node::new();
    make_file("/run/roots", "root:root 600", "precious");
    for (number, bits) in ["+no_setuid_fixup", "+no_setuid_fixup,+no_setuid_fixup_locked"].iter().enumerate()
    {
        let call = |args: &[String]| {
            let options =
                words(&format!("--securebits={bits} --reuid=yarn --regid=hadoop --clear-groups {EXECUTOR}"));
            run(as_user("root", "/usr/bin/setpriv").args(options).args(args))
        };
        let mut args = Job::new("alice", number).launch_args("cat /proc/self/status");
        let tokens = std::mem::replace(&mut args[7], "/run/roots".into());
        call(&args).exits(5);
        args[7] = tokens;
        assert_unprivileged(&call(&args).succeeds().stdout, user_ids("alice").0);
    }
}
