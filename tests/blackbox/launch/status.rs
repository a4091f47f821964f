//! The container's process, and how its pid and exit status are reported.

use std::fs;

use nix::errno::Errno;

use crate::harness::*;

#[test]
fn script_leads_a_new_session_in_the_work_directory() {
    let node = Node::new();
    let job = Job::new("alice", 1);
    let running = node.start(&job, "echo $0 $#; pwd; umask; cut -d' ' -f1,5,6 /proc/$$/stat");
    let (pid, work) = (job.pid(), job.work_dir());
    assert!(!exists(job.private("pid.exitcode")));
    let expected = format!("{work}/launch_container.sh 0\n{work}\n0027\n{pid} {pid} {pid}\n");
    running.finish().succeeds().says(&expected);
    let names = ["pid", "pid.exitcode", "sh", "tokens"].map(|name| format!("{}.{name}", job.id));
    assert_eq!(entries(format!("{}/nmPrivate", LOCAL_DIRS[0])), names);
}

#[test]
fn status_is_returned_and_recorded() {
    let node = Node::new();
    for (script, status) in
        [("true", 0), ("exit 7", 7), ("exit 255", 255), ("kill $$", 143), ("kill -9 $$", 137)]
    {
        let job = Job::new("alice", status as usize);
        node.launch(&job, script).exits(status);
        assert_eq!(read(job.private("pid.exitcode")), status.to_string());
    }
}

#[test]
fn containers_own_22_or_24_does_not_take_the_node_out_of_service() {
    let node = Node::new();
    for (number, status) in [(1, "22"), (3, "24")] {
        let job = Job::new("alice", number);
        node.launch(&job, &format!("exit {status}")).exits(1).complains(status);
        assert_eq!(read(job.private("pid.exitcode")), status);
    }
}

#[test]
fn forms_of_hadoop_2_and_its_test_ids_are_accepted() {
    let node = Node::new();
    let job = Job { http: Vec::new(), app: "APP_1".into(), id: "CONTAINER_1".into(), ..Job::new("alice", 1) };
    node.launch(&job, "exit 9").exits(9);
    assert_eq!(read(job.private("pid.exitcode")), "9");
}

#[test]
fn script_without_an_interpreter_line_runs_under_sh() {
    let node = Node::new();
    for (number, script, code) in [(1, "exit 9", 9), (2, "#!/no/such/shell\n", 7)] {
        let job = Job::new("alice", number);
        let args = job.launch_args("");
        fs::write(job.private("sh"), script).unwrap();
        node.call(args).exits(code);
        assert_eq!(read(job.private("pid.exitcode")), code.to_string());
    }
}

#[test]
fn stale_files_of_an_earlier_launch_are_cleared_first() {
    let node = Node::new();
    let job = Job::new("alice", 1);
    for name in ["pid", "pid.tmp", "pid.exitcode", "pid.exitcode.tmp"] {
        make_file(job.private(name), "yarn:hadoop 700", "99999999");
    }
    let running = node.start(&job, "");
    assert!(is_alive(job.pid()) && !exists(job.private("pid.exitcode")));
    running.finish().succeeds();
    assert_eq!(read(job.private("pid.exitcode")), "0");
}

#[test]
fn status_is_returned_even_if_it_cannot_be_recorded() {
    let node = Node::new();
    let job = Job::new("alice", 1);
    let running = node.start(&job, "trap 'exit 9' EXIT");
    make_dir(job.private("pid.exitcode/in-the-way"), "root:root 755");
    running.finish().exits(9).complains("exitcode");
}

#[test]
fn failed_fork_is_reported() {
    let node = Node::new();
    let outcome = intercept(node.executor().args(Job::new("alice", 1).launch_args("true")), |call| {
        let forks = [libc::SYS_clone, libc::SYS_clone3].contains(&call.number);
        if forks { Verdict::Fail(Errno::EAGAIN) } else { Verdict::Proceed }
    });
    outcome.exits(255);
}

#[test]
fn pid_file_is_written_with_the_callers_rights_and_no_link_following() {
    let node = Node::new();
    let bystanders = ["root", "yarn"].map(Bystander::new);
    let mut args = Job::new("alice", 0).launch_args("echo started");
    args[9] = format!("{}/file", bystanders[0].path);
    assert!(!node.call(args).exits(26).stdout.contains("started"));

    for (number, bystander) in bystanders.iter().enumerate() {
        let job = Job::new("alice", 1 + number);
        for name in ["pid", "pid.tmp", "pid.exitcode", "pid.exitcode.tmp"] {
            make_link(job.private(name), "yarn", format!("{}/file", bystander.path));
        }
        node.launch(&job, "true").succeeds();
        bystander.assert_untouched();
    }
}

#[test]
fn parent_outlives_the_node_manager() {
    let node = Node::new();
    let job = Job::new("alice", 1);
    let mut running = node.start(&job, "trap 'exit 9' EXIT");
    for user in ["yarn", "alice"] {
        let kill = format!("kill -KILL {}", running.child.id());
        run(as_user(user, "/bin/sh").args(["-c", &kill])).complains("not permitted");
    }
    running.hang_up();
    running.finish().exits(9);
    assert_eq!(read(job.private("pid.exitcode")), "9");
}

#[test]
fn parent_does_not_wait_for_descendants() {
    let node = Node::new();
    let job = Job::new("alice", 1);
    let outcome = node.launch(&job, "sleep 100 >/dev/null 2>&1 & echo $!").succeeds();
    assert!(is_alive(outcome.lines().pop().unwrap().parse().unwrap()));
    node.run(&format!("alice alice 2 {} 9", job.pid())).succeeds();
}

#[test]
fn second_launch_of_a_running_container_changes_nothing() {
    let (node, job) = (Node::new(), Job::new("alice", 1));
    let running = node.start(&job, "");
    let again = job.launch_args("true");
    let mut elsewhere = again.clone();
    elsewhere[9] = job.private("other-pid");
    let disks = [LOCAL_DIRS, LOG_DIRS].concat().into_iter().map(Bystander::watch).collect::<Vec<_>>();
    for args in [again, elsewhere] {
        let outcome = node.call(args);
        disks.iter().for_each(Bystander::assert_untouched);
        outcome.exits(255).complains("still running");
    }
    running.finish().succeeds();
}

#[test]
fn old_pid_file_whose_pid_has_been_reused_does_not_stop_a_launch() {
    let (node, job) = (Node::new(), Job::new("alice", 1));
    make_file(job.private("pid"), "yarn:hadoop 700", std::process::id().to_string());
    shell(&format!("touch -d yesterday {}", job.private("pid")));
    node.launch(&job, "true").succeeds();
}

#[test]
fn waiting_process_cannot_regain_what_it_has_dropped() {
    let node = Node::new();
    let running = node.start(&Job::new("alice", 1), "");
    let field = |name| process_status(running.child.id(), name).unwrap();
    // DAC_OVERRIDE, KILL, SETGID, SETUID and SYS_NICE.
    assert_eq!(["CapPrm", "CapBnd", "NoNewPrivs"].map(field), ["00000000008000e2", "0000000000000000", "1"]);
}
