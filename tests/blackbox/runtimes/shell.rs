//! The plain form of `--exec-container`.

use super::*;

per_version!(
    injected_faults_never_unconfine_a_shell,
    shell_shares_the_containers_devices,
    shell_joins_cgroups_that_no_module_made,
    shell_outside_a_container_gets_the_administrators_rules,
);

fn node_with_container(node: &Node, config: &str, job: &Job) -> Running {
    node.configure(&format!("feature.terminal.enabled=true\n{config}"));
    node.start(job, "")
}

fn open_shell(node: &Node, job: &Job, changes: &str) -> Running {
    let usual =
        format!("command=exec; user=alice; workdir={}; launch-command=/bin/bash,--norc,-i", job.work_dir());
    let file = command_file("command-execution", &format!("{usual}; {changes}"));
    Running::start(node.executor().env("INHERITED", "1").args(["--exec-container", file]))
}

/// Puts a program in the shell's foreground, and tells its pid.
fn start_sleeper(shell: Running, job: &Job) -> (Running, u32) {
    let line = "/bin/sh -c 'echo $$ >sleeper; echo asleep-$((1+1)); exec /bin/sleep 1000'\n";
    let shell = press(shell, line).until("asleep-2");
    (shell, read(format!("{}/sleeper", job.work_dir())).trim().parse().unwrap())
}

#[test]
fn shell_runs_as_the_user_in_the_work_directory_with_a_fixed_environment() {
    let (node, job) = (Node::new(), Job::new("alice", 1));
    let _container = node_with_container(&node, "", &job);
    let run =
        |command: &str| open_shell(&node, &job, &format!("launch-command={command}")).finish().succeeds();
    assert_eq!(run("/usr/bin/env").lines(), [&format!("PWD={}", job.work_dir()), "TERM=xterm-256color"]);
    assert_eq!(run("/bin/pwd").lines(), [job.work_dir()]);
    assert_unprivileged(&run("/bin/cat,/proc/self/status").stdout, 59001);
    assert_eq!(run("/bin/ls,-1,/proc/self/fd").lines(), ["0", "1", "2", "3"]);
    run("/usr/bin/tty").says("/dev/pts/").complains("Remote Connection Closed.");
}

#[test]
fn shell_has_job_control_and_its_status_is_returned() {
    let (node, job) = (Node::new(), Job::new("alice", 1));
    let _container = node_with_container(&node, "", &job);
    let (shell, sleeper) = start_sleeper(open_shell(&node, &job, ""), &job);
    let is_stopped = || process_status(sleeper, "State").unwrap().starts_with('T');
    let shell = press(shell, "\x1a").until("Stopped");
    assert!(is_stopped());
    let shell = press(shell, "fg\n");
    wait_for("the job to resume", || !is_stopped());
    let shell = press(shell, "\x03");
    wait_for("the job to be interrupted", || !is_alive(sleeper));
    // The NM ends lines like this.
    press(shell, "exit 5\r\n").until("exit 5").finish().exits(5);
}

#[test]
fn end_of_input_ends_the_shell_and_its_foreground() {
    let (node, job) = (Node::new(), Job::new("alice", 1));
    let _container = node_with_container(&node, "", &job);
    press(open_shell(&node, &job, ""), "echo last-$((1+1))\n").until("last-2").finish().succeeds();

    let (shell, sleeper) = start_sleeper(open_shell(&node, &job, ""), &job);
    shell.finish().exits(128 + libc::SIGHUP);
    wait_for("the foreground to be hung up", || !is_alive(sleeper));

    let deaf = "launch-command=/bin/sh,-c,trap '' HUP && echo deaf && exec /bin/sleep 1000";
    open_shell(&node, &job, deaf).until("deaf").finish().exits(128 + libc::SIGKILL);
}

#[test]
fn failures_are_not_hidden() {
    let (node, job) = (Node::new(), Job::new("alice", 1));
    let _container = node_with_container(&node, "", &job);
    for (changes, reason) in [
        ("user=root", "root"),
        ("user=yarn", "banned"),
        ("user=", "user"),
        ("user=bob", "cannot enter"),
        ("workdir=/run/missing", "/run/missing"),
        ("workdir=", "workdir"),
        ("launch-command=bash", "absolute"),
        ("launch-command=/run/missing", "/run/missing"),
        ("launch-command=", "launch-command"),
        ("command=run", "command=exec"),
    ] {
        open_shell(&node, &job, changes).finish().exits(255).complains(reason);
    }
    node.run("--exec-container /run/missing").exits(53);
    open_shell(&node, &job, "launch-command=/bin/sh,-c,exit 24").finish().fails();
}

fn shell_shares_the_containers_devices(node: Node) {
    let job = Job::new("alice", 1).in_cgroups(&node, &["devices"]);
    let _container = node_with_container(&node, "[gpu]\nmodule.enabled=true", &job);
    node.run(&format!("--module-gpu -c {} -e 1", job.id)).succeeds();
    for (device, answer) in [("c195:0", "No such device"), ("c195:1", "Operation not permitted")] {
        let command = format!("launch-command=/bin/cat,{}", device_node(device));
        open_shell(&node, &job, &command).finish().exits(1).says(answer);
    }
    assert_eq!(read(&job.cgroups[0]), format!("{}\n", job.pid()));
}

/// Otherwise a shell is a way round the limits that a stock NM has set.
fn shell_joins_cgroups_that_no_module_made(node: Node) {
    let job = Job::new("alice", 1).in_cgroups(&node, &["cpu", "memory"]);
    let _container = node_with_container(&node, "", &job);
    make_link("/run/shortcut", "alice", job.work_dir());
    for dir in [job.work_dir(), format!("{}/tmp", job.work_dir()), "/run/shortcut/tmp".into()] {
        let shell =
            open_shell(&node, &job, &format!("workdir={dir}; launch-command=/bin/cat,/proc/self/cgroup"));
        assert_eq!(shell.finish().succeeds().stdout, read(format!("/proc/{}/cgroup", job.pid())), "{dir}");
    }
}

fn shell_outside_a_container_gets_the_administrators_rules(node: Node) {
    node.configure(
        "feature.terminal.enabled=true\n[devices]\nmodule.enabled=true\ndevices.denied-numbers=195:1",
    );
    let command = format!("workdir=/; launch-command=/bin/cat,{}", device_node("c195:1"));
    open_shell(&node, &Job::new("alice", 1), &command).finish().exits(1).says("Operation not permitted");
    wait_for("its cgroup to go", || node.cgroups().is_empty());
}

fn injected_faults_never_unconfine_a_shell(node: Node) {
    let job = Job::new("alice", 1).in_cgroups(&node, &["cpu"]);
    let _container = node_with_container(&node, "", &job);
    let cgroups = read(format!("/proc/{}/cgroup", job.pid()));
    // The terminal may be gone, so the shell reports in a file.
    let (work_dir, command) = (job.work_dir(), "/bin/sh,-c,cat /proc/self/status /proc/self/cgroup >>seen");
    let settings = format!("command=exec; user=alice; workdir={work_dir}; launch-command={command}");
    let args = words(&format!("--exec-container {}", command_file("command-execution", &settings)));
    let seen = format!("{work_dir}/seen");
    with_each_fault(&node, 7, |_, faulty| {
        make_file(&seen, "alice:alice 666", "");
        let (outcome, seen) = (faulty(&args), read(&seen));
        if outcome.code == 0 || seen.contains("\n0::") {
            assert_unprivileged(&seen, 59001);
            assert!(seen.ends_with(&cgroups), "{seen}: {outcome}");
        }
    });
}

#[test]
fn shell_joins_the_namespaces_of_an_isolated_container() {
    let (node, job) = (Node::new(), Job::new("alice", 1));
    node.configure(&format!("feature.terminal.enabled=true\n{}", crate::isolation::ISOLATED));
    let look =
        "readlink /proc/self/ns/pid /proc/self/ns/mnt /proc/self/ns/ipc; grep NoNewPrivs /proc/self/status";
    let container = node.start(&job, &format!("echo '{look}' >look; sh look >seen"));
    let shell = open_shell(&node, &job, "launch-command=/bin/sh,look").finish().succeeds();
    assert_eq!(shell.lines(), Vec::from_iter(read(format!("{}/seen", job.work_dir())).lines()));
    container.finish().succeeds();
    open_shell(&node, &job, "").finish().exits(255).complains("isolation is on");
}

#[test]
fn shell_is_refused_until_the_containers_mounts_are_made() {
    let node = Node::new();
    node.configure(&format!("feature.terminal.enabled=true\n{}", crate::isolation::ISOLATED));
    let mut shells = Vec::new();
    let (_, launch) = crate::isolation::launch_judging_late_mounts(&node, |job, _| {
        shells.push(open_shell(&node, job, "launch-command=/bin/true").finish());
        Verdict::Proceed
    });
    launch.succeeds();
    shells.into_iter().for_each(|shell| drop(shell.exits(255).complains("the container is starting")));
}
