//! How command 4 follows a container to its end.

use super::*;

const ENTRY_POINT: &str = "use-entry-point=true; detach=false";

fn last_log_dir(job: &Job) -> String {
    format!("{}/{APP}/{}", LOG_DIRS[1], job.id)
}

#[test]
fn status_comes_from_the_daemon_and_is_recorded() {
    let docker = Docker::with_stand_in();
    let cases = [
        ("", "wait", "echo 42; exit", 42),
        ("", "wait", "echo 24; exit", 1),
        ("", "wait", "exit 1", 255),
        ("", "wait", "exit 0", 255),
        ("", "inspect", "exit 1", 7),
        ("", "run", "exit 125", 7),
        (ENTRY_POINT, "run", "exit 125", 7),
        (ENTRY_POINT, "run", ": >/run/made; exit 125", 0),
    ];
    docker.configure(STAND_IN, "docker.inspect.max.retries=1");
    for (number, (changes, verb, script, code)) in cases.into_iter().enumerate() {
        let job = Job::new("alice", number);
        docker.on(verb, script);
        run(&mut docker.request(&job, "", changes)).exits(code);
        let recorded = read(job.private("pid.exitcode"));
        assert_eq!(recorded, if script.contains("24") { 24 } else { code }.to_string(), "{script}");
        assert!(!exists(job.private("pid")));
        docker.on(verb, "");
        docker.remove(&job);
    }
}

#[test]
fn success_is_reported_without_asking_twice() {
    let (docker, job) = (Docker::with_stand_in(), Job::new("alice", 1));
    run(&mut docker.launcher(&job, "", &[])).succeeds();
    let verbs: Vec<_> = docker.calls().iter().map(|call| words(call).remove(0)).collect();
    assert_eq!(verbs, ["run", "inspect", "wait"]);
    assert_ownership(job.private("pid.exitcode"), "yarn:hadoop 700");
    assert_ownership(format!("{}/usercache/alice/filecache", LOCAL_DIRS[1]), "alice:hadoop 2710");
}

#[test]
fn slow_pull_is_awaited_and_the_output_is_logged() {
    let (docker, job) = (Docker::with_stand_in(), Job::new("alice", 1));
    docker.configure(STAND_IN, "docker.inspect.max.retries=1");
    docker.on(
        "run",
        "until [ $(grep -c ^inspect /run/calls) -gt 4 ]; do sleep 0.05; done; echo out; echo err >&2",
    );
    run(&mut docker.request(&job, "", ENTRY_POINT)).succeeds();
    let [stdout, stderr] = ["stdout.txt", "stderr.txt"].map(|name| format!("{}/{name}", last_log_dir(&job)));
    let text = read(&stdout);
    assert!(
        text.starts_with("Launching docker container...\nDocker run command: ") && text.ends_with("\nout\n")
    );
    assert_eq!(read(stderr), "err\n");
    assert_ownership(stdout, "alice:hadoop 640");
}

#[test]
fn logs_must_be_the_users_regular_files() {
    let (docker, bystander) = (Docker::with_stand_in(), Bystander::new("alice"));
    let link = format!("ln -s {}/file", bystander.path);
    for (number, make) in [&*link, "mkfifo -m 666", "install -m 644 /dev/null"].into_iter().enumerate() {
        let job = Job::new("alice", number);
        make_dir(last_log_dir(&job), "alice:hadoop 2750");
        shell(&format!("{make} {}/stdout.txt", last_log_dir(&job)));
        run(&mut docker.request(&job, "", ENTRY_POINT)).exits(7).complains("stdout.txt");
        assert_eq!(read(job.private("pid.exitcode")), "7");
    }
    bystander.assert_untouched();
    assert_eq!(docker.calls(), [""; 0]);
}

#[test]
fn logs_may_lie_below_a_directory_that_is_closed_to_the_user() {
    let docker = Docker::with_stand_in();
    let job = Job { log_dirs: vec!["/run/closed/logs".into()], ..Job::new("alice", 1) };
    make_dir("/run/closed", "yarn:hadoop 750");
    make_dir("/run/closed/logs", "yarn:hadoop 755");
    run(&mut docker.request(&job, "", ENTRY_POINT)).succeeds();
    let log_dir = format!("/run/closed/logs/{}/{}", job.app, job.id);
    assert!(exists(format!("{log_dir}/stdout.txt")));
    assert!(read(format!("{log_dir}/container-usage.json")).contains(&job.id));
}

/// The NM asks for the removal only of a container that exists.
#[test]
fn failed_launch_leaves_no_pins() {
    let (docker, job) = (Docker::with_stand_in(), Job::new("alice", 1));
    docker.on("run", "exit 125");
    run(&mut docker.launcher(&job, "", &["/run/data/rw:/mnt:rw"])).exits(7).complains("cgroupfs");
    assert!(leftovers().is_empty() && exists("/run/data/rw/file"));
}

#[test]
fn daemon_that_is_down_does_not_pass_for_a_missing_container() {
    let (docker, job) = (Docker::with_stand_in(), Job::new("alice", 1));
    docker.configure(STAND_IN, "docker.inspect.max.retries=1");
    let launcher = || docker.launcher(&job, "", &["/run/data/rw:/mnt:rw"]);
    run(&mut launcher()).succeeds();
    let pins = leftovers();
    for verb in ["run", "inspect", "ps", "rm"] {
        docker.on(verb, "echo 'Cannot connect to the Docker daemon' >&2; exit 1");
    }
    shell(&format!("rm -r {}/launch_container.sh {0}/container_tokens", job.work_dir()));
    let outcome = run(&mut launcher()).exits(7);
    assert_eq!(leftovers(), pins, "the container that exists has lost its mounts");
    outcome.complains("Cannot connect");
    docker.node.call(["--remove-docker-container", &job.id]).exits(29);
    assert_eq!(leftovers(), pins);
}

/// With `live-restore`, containers run on while the daemon is down.
#[test]
fn running_container_is_waited_for_however_long_the_daemon_is_down() {
    let (docker, job) = (Docker::with_stand_in(), Job::new("alice", 1));
    docker.configure(STAND_IN, "docker.inspect.max.retries=1");
    docker.on("inspect", &format!("[ ! -e /run/down ] && echo running {}; exit", std::process::id()));
    docker.on("wait", "[ -e /run/down ] && echo 42 && exit; : >/run/down; exit 1");
    run(&mut docker.request(&job, "", "")).exits(42);
}

/// As under systemd's `PrivateTmp=yes`.
#[test]
fn pins_are_made_where_the_daemon_sees_them() {
    let (docker, job) = (Docker::with_stand_in(), Job::new("alice", 1));
    make_dir("/run/own-docker", "root:root 700");
    // In place of the daemon: a process of root's that has listened, and whose mounts are the node's.
    let listen = "use IO::Socket; $s = IO::Socket::UNIX->new(Local => shift, Listen => 9); $| = 1; print 'up'; <STDIN>";
    let mut daemon = as_user("root", "/usr/bin/perl");
    let _daemon = Running::start(daemon.args(["-e", listen, HOST.trim_prefix("unix://")])).until("up");

    let launcher = docker.request(&job, "", "mounts=/run/data/rw:/mnt:rw");
    run(&mut in_own_mount_namespace(launcher.get_args())).succeeds();
    let call = words(&docker.calls()[0]);
    let pin = call.iter().find_map(|word| word.strip_suffix(":/mnt:rw")).unwrap();
    assert_eq!(entries(pin), ["file"]);
    run(&mut in_own_mount_namespace(["--remove-docker-container", &job.id])).succeeds();
    assert!(leftovers().is_empty() && exists("/run/data/rw/file"));
}

/// The NM sends two at once.
#[test]
fn simultaneous_removals_succeed_and_spare_the_sources() {
    let docker = Docker::with_stand_in();
    let source = Bystander::watch("/run/data/rw");
    for job in (0..5).map(|number| Job::new("alice", number)) {
        run(&mut docker.launcher(&job, "", &["/run/data/rw:/mnt:rw", "/run/data/rw/file:/file:rw"]))
            .succeeds();
        assert!(!leftovers().is_empty(), "a relaunch needs the pins");
        in_parallel(2, 2, |_| docker.remove(&job));
        assert_eq!(leftovers(), [""; 0]);
    }
    source.assert_untouched();
}
