//! What a job leaves running, and what a killed executor leaves behind.

use nix::errno::Errno;

use crate::devices::modules;
use crate::harness::*;

per_version!(
    leftovers_finish_their_output,
    leftovers_get_term_and_then_kill_and_are_named,
    process_group_is_spared_until_the_pid_file_is_gone,
    leftovers_are_spared_on_request,
    relaunch_takes_over_from_the_sweeper,
    cgroup_of_a_killed_executor_goes_with_the_next_launch,
    job_of_a_killed_executor_runs_on_and_is_swept_in_the_end,
    failure_of_the_sweeper_is_logged_and_made_up_for,
);

pub const NO_GRACE: &str = "[resources]\nresources.stray-grace-seconds=0";

/// Leaves `script` running in a session of its own, and prints its pid.
pub fn stray(script: &str) -> String {
    format!("rm -f up; mkfifo up; setsid sh -c '{script}' >/dev/null 2>&1 & cat up")
}

/// Returns the pids of a process that has left the process group and of one that has not.
fn leave_two(node: &Node, job: &Job) -> [u32; 2] {
    let script = stray("echo $$ >up; exec sleep 1000") + "\nsleep 1000 >/dev/null 2>&1 & echo $!";
    node.launch(job, &script).succeeds().lines().last_chunk().unwrap().map(|pid| pid.parse().unwrap())
}

fn wait_until_nothing_is_left(node: &Node) {
    wait_for("processes and cgroups to go", || node_processes().is_empty() && node.cgroups().is_empty());
    assert_eq!(entries(STATE_DIR), [""; 0]);
}

fn leftovers_finish_their_output(node: Node) {
    let job = Job::new("alice", 1).in_cgroups(&node, &["devices"]);
    let writer = stray("mkfifo go; echo >up; cat go; seq 1000 >checkpoint");
    node.launch(&job, &writer).succeeds();
    // The call has returned and the NM is done, while the writer has not even begun.
    job.release();
    let work_dir = job.work_dir();
    shell(&format!("sleep 1; timeout 10 tee {work_dir}/go"));
    wait_until_nothing_is_left(&node);
    assert_eq!(read(format!("{work_dir}/checkpoint")).lines().count(), 1000);
}

fn leftovers_get_term_and_then_kill_and_are_named(node: Node) {
    let syslog = Syslog::listen();
    node.configure("[resources]\nresources.stray-grace-seconds=1");
    let job = Job::new("alice", 1).in_cgroups(&node, &["devices"]);
    let stubborn =
        stray(r#"mkfifo never; trap "echo got >>term" TERM; echo $$ >up; while :; do read _ <>never; done"#);
    let pid = node.launch(&job, &stubborn).succeeds().lines().pop().unwrap().to_owned();
    job.release();
    wait_until_nothing_is_left(&node);
    assert_eq!(read(format!("{}/term", job.work_dir())), "got\n");

    let (logged, name) = (syslog.messages(), format!("{pid} (sh)"));
    let [term, kill] = &logged[..] else { panic!("{logged:?}") };
    let stderr = read(format!("{}/stderr", job.log_dir()));
    for (line, signal) in [(term, "SIGTERM"), (kill, "SIGKILL"), (&stderr, "SIGTERM")] {
        assert!(line.contains(signal) && line.contains(&name) && line.contains(&job.id), "{line}");
    }
}

fn process_group_is_spared_until_the_pid_file_is_gone(node: Node) {
    node.configure(NO_GRACE);
    let job = Job::new("alice", 1).in_cgroups(&node, &["devices"]);
    let neighbour = Job::new("alice", 2).in_cgroups(&node, &["devices"]);
    let running = node.start(&neighbour, "");
    let [stray, member] = leave_two(&node, &job);
    wait_for("the stray to die", || !is_alive(stray));
    assert!(is_alive(member));
    job.release();
    wait_for("the group and its cgroup to go", || !is_alive(member) && !exists(&job.cgroups[0]));
    running.finish().succeeds();
}

fn leftovers_are_spared_on_request(node: Node) {
    node.configure(&format!("{NO_GRACE}\nresources.kill-strays=false"));
    let job = Job::new("alice", 1).in_cgroups(&node, &["devices"]);
    let [stray, member] = leave_two(&node, &job);
    job.release();
    shell("sleep 1");
    assert!(is_alive(stray) && is_alive(member));
}

fn relaunch_takes_over_from_the_sweeper(node: Node) {
    node.configure(NO_GRACE);
    let job = Job::new("alice", 1).in_cgroups(&node, &["devices"]);
    let [_, earlier] = leave_two(&node, &job);
    job.prepare_relaunch();
    // To the earlier sweeper, all of this would be a stray.
    node.launch(&job, "sleep 1; exit 5").exits(5);
    job.release();
    wait_until_nothing_is_left(&node);
    assert!(!is_alive(earlier));
}

/// Returns the job's end of its standard input.
fn start_and_kill_the_executor(node: &Node, job: &Job) -> std::process::ChildStdin {
    node.configure(&(modules("devices.denied-numbers=60:1", "", "") + "\n" + NO_GRACE));
    let mut running = node.start(job, &stray("echo $$ >up; exec sleep 1000"));
    assert_eq!(node.cgroups().len(), 1);
    running.child.stdin.take().unwrap()
}

fn cgroup_of_a_killed_executor_goes_with_the_next_launch(node: Node) {
    node.configure(&modules("devices.denied-numbers=60:1", "", ""));
    drop(node.start(&Job::new("alice", 1), ""));
    wait_for("the job to end", || node_processes().is_empty());
    assert_eq!(node.cgroups().len(), 1);
    node.launch(&Job::new("alice", 2), "true").succeeds();
    wait_until_nothing_is_left(&node);
}

fn job_of_a_killed_executor_runs_on_and_is_swept_in_the_end(node: Node) {
    let job = Job::new("alice", 1);
    let input = start_and_kill_the_executor(&node, &job);
    node.launch(&job, "true").exits(255).complains("still running");
    node.launch(&Job::new("alice", 2), "sleep 1").succeeds();
    assert!(is_alive(job.pid()));
    drop(input);
    job.release();
    wait_until_nothing_is_left(&node);
}

fn failure_of_the_sweeper_is_logged_and_made_up_for(node: Node) {
    let syslog = Syslog::listen();
    node.configure(NO_GRACE);
    let job = Job::new("alice", 1).in_cgroups(&node, &["devices"]);
    let launch = job.launch_args(&stray("echo $$ >up; exec sleep 1000"));
    let cannot_signal = |call: &Call| match call.number {
        libc::SYS_pidfd_send_signal => Verdict::Fail(Errno::EIO),
        _ => Verdict::Proceed,
    };
    let mut logged = Vec::new();
    std::thread::scope(|scope| {
        // This returns only once the stray is gone.
        scope.spawn(|| intercept(node.executor().args(launch), cannot_signal));
        wait_long_for("the failure to be logged", || {
            logged.extend(syslog.messages());
            logged.iter().any(|line| line.contains("cannot clean up") && line.contains(&job.id))
        });
        wait_for("the sweeper to end", || node_processes().len() == 1);
        job.release();
        node.launch(&Job::new("alice", 2), "true").succeeds();
    });
    wait_until_nothing_is_left(&node);
}

mod guest {
    use super::*;

    /// Each of its processes ignores TERM, and takes any place that becomes free.
    const BOMB: &str =
        r#"$SIG{TERM} = "IGNORE"; until (defined fork) { open my $full, ">", "full"; sleep 1 } redo"#;

    #[test]
    #[ignore = "needs a guest"]
    fn fork_bomb_does_not_outlive_the_sweep() {
        let node = Node::in_guest("v");
        node.configure(&format!("{NO_GRACE}\nresources.pids-max=2048"));
        let job = Job::new("alice", 1);
        let script =
            format!("setsid perl -e '{{ {BOMB} }}' >/dev/null 2>&1 &\necho ready; read -r _; exit 0");
        let running = Running::start(node.executor().args(job.launch_args(&script))).until("ready");
        wait_long_for("the bomb to reach its cap", || exists(format!("{}/full", job.work_dir())));
        running.finish().succeeds();
        wait_long_for("the bomb to end", || node.cgroups().is_empty());
    }
}
