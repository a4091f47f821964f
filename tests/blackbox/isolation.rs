//! The `[isolation]` section.

use nix::mount::{MsFlags, mount};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::harness::*;
use crate::launch::leftovers::{NO_GRACE, stray};

per_version!(
    leftovers_keep_their_grace_period_through_the_node_managers_kill,
    injected_faults_never_half_isolate_a_job
);

pub const ISOLATED: &str = "[isolation]\nmodule.enabled=true";

fn isolated_node(more: &str) -> Node {
    let node = Node::new();
    prepare(&node, more);
    node
}

fn prepare(node: &Node, more: &str) {
    node.configure(&format!("{ISOLATED}\n{more}"));
    for dir in ["/tmp", "/var/tmp", "/dev/shm"] {
        mount_tmpfs(dir, "mode=1777");
        make_file(format!("{dir}/hosts"), "alice:alice 644", "");
    }
}

fn of_another_application(number: usize) -> Job {
    Job { app: "application_1700000000000_0002".into(), ..Job::new("alice", number) }
}

#[test]
fn two_applications_of_one_user_do_not_see_each_other() {
    let (node, job, other) = (isolated_node(""), Job::new("alice", 1), of_another_application(2));
    let _other = node.start(&other, "touch /tmp/o /var/tmp/o /dev/shm/o; ipcmk -M 9");
    assert_eq!(entries(format!("{}/private_slash_tmp", other.work_dir())), ["o"]);
    assert_eq!(entries(format!("{}/private_var_slash_tmp", other.work_dir())), ["o"]);
    assert_eq!(entries("/dev/shm"), ["hosts"]);

    let look = |script: &str| {
        job.prepare_relaunch();
        node.launch(&job, script).lines().join(" ")
    };
    assert_eq!(look("find /tmp /var/tmp /dev/shm -mindepth 1; tail -n +2 /proc/sysvipc/shm"), "");
    assert_eq!(
        look("echo /proc/[0-9]*; grep NoNewPrivs /proc/self/status"),
        "/proc/1 /proc/2 NoNewPrivs:\t1"
    );
    assert_eq!(look(&format!("kill -0 {} 2>&- || echo unreachable", other.pid())), "unreachable");
    assert_eq!(look("ls ../..; ls ../../.."), format!("{APP} appcache filecache"));
    assert_eq!(
        look(&format!("ls {0}; ls {1}; touch {1}/x 2>&- || echo closed", LOCAL_DIRS[1], LOG_DIRS[1])),
        format!("usercache {APP} closed")
    );
    assert_eq!(look(&format!("cat {}/container_tokens /proc/1/cwd/* 2>&-", other.work_dir())), "");
}

#[test]
fn containers_of_one_application_share_its_directories_and_the_caches() {
    let (node, first, second) = (isolated_node(""), Job::new("alice", 1), Job::new("alice", 2));
    make_dir(format!("{}/filecache", LOCAL_DIRS[1]), "yarn:hadoop 755");
    make_file(format!("{}/filecache/jar", LOCAL_DIRS[1]), "yarn:hadoop 644", "public\n");
    let shuffle = format!("{}/map-output", first.app_dir(LOCAL_DIRS[1]));
    node.launch(&first, &format!("echo map >{shuffle}; echo log >{}/stdout", first.log_dir())).succeeds();
    make_file(format!("{}/usercache/alice/filecache/jar", LOCAL_DIRS[0]), "alice:hadoop 600", "own\n");
    let script = format!("cat {shuffle} {}/filecache/jar ../../../filecache/jar", LOCAL_DIRS[1]);
    assert_eq!(node.launch(&second, &script).succeeds().lines(), ["map", "public", "own"]);
    assert_ownership(shuffle, "alice:hadoop 640");
    assert_eq!(read(format!("{}/stdout", first.log_dir())), "log\n");
}

#[test]
fn disks_below_tmp_and_behind_links_stay_usable_and_hidden() {
    let node = isolated_node("");
    let (local, logs) = ("/tmp/hadoop-yarn/local", "/tmp/hadoop-yarn/local/logs");
    make_local_dir(local);
    make_dir(logs, "yarn:hadoop 755");
    shell(&format!(
        "mv {0}/usercache /run/large; ln -s /run/large {0}/usercache; ln -s {local} /run/link",
        LOCAL_DIRS[0]
    ));
    let on_those_disks = |job| Job {
        local_dirs: vec![LOCAL_DIRS[0].into(), "/run/link".into()],
        log_dirs: vec![logs.into()],
        ..job
    };
    node.launch(&on_those_disks(of_another_application(2)), "").succeeds();
    let job = on_those_disks(Job::new("alice", 1));
    let script = format!(
        "touch {0}/a {logs}/{APP}/b; ls {0}/.. {logs} /run/large/*/* | grep ^application; ls /tmp",
        job.app_dir("/run/link")
    );
    assert_eq!(node.launch(&job, &script).succeeds().lines(), [APP, APP, "hadoop-yarn"]);
    assert!(exists(job.app_dir(local) + "/a") && exists(format!("{logs}/{APP}/b")));
    node.run(&format!("alice alice 3 {}", job.work_dir())).succeeds();
}

#[test]
fn disk_that_the_node_manager_has_marked_full_stays_hidden() {
    let node = isolated_node("");
    node.launch(&of_another_application(2), "").succeeds();
    node.launch(&Job::new("alice", 3), "").succeeds();
    let job = Job {
        local_dirs: vec![LOCAL_DIRS[0].into()],
        log_dirs: vec![LOG_DIRS[0].into()],
        ..Job::new("alice", 1)
    };
    let script = format!("ls {}/usercache/alice/appcache; ls {}", LOCAL_DIRS[1], LOG_DIRS[1]);
    assert_eq!(node.launch(&job, &script).succeeds().lines(), [APP, APP]);

    // One that has been taken out of YARN's hands is like any other directory.
    set_ownership(LOG_DIRS[1], "root:root 755");
    job.prepare_relaunch();
    assert_eq!(node.launch(&job, &script).succeeds().lines().len(), 3);
}

#[test]
fn first_process_that_leaves_its_group_still_gets_the_node_managers_signals() {
    let node = isolated_node("");
    for signal in [15, 9] {
        let job = Job::new("alice", signal);
        let script = "exec timeout 1000 sh -c 'echo ready; exec sleep 1000'";
        let running = Running::start(node.executor().args(job.launch_args(script))).until("ready");
        node.run(&format!("alice alice 2 {} {signal}", job.pid())).succeeds();
        // This also waits for the sleep, which holds the output open.
        running.finish().exits(128 + signal as i32);
    }
}

#[test]
fn lists_choose_what_is_private_and_what_is_shared() {
    let node = isolated_node(
        "isolation.private-dirs=/tmp,/run/scratch,/absent\nisolation.shared-paths=/tmp/krb5cc_%U,/tmp/a/b,/tmp/link,/tmp/none",
    );
    shell(
        "mkdir -p /run/scratch /tmp/a/b; touch /run/scratch/old /tmp/a/b/socket /tmp/a/other; echo ticket >/tmp/krb5cc_59001",
    );
    make_link("/tmp/link", "alice", LOCAL_DIRS[0]);
    let script = "cat /tmp/krb5cc_59001; find /tmp /var/tmp /run/scratch -mindepth 1 ! -type d | sort";
    assert_eq!(
        node.launch(&Job::new("alice", 1), script).succeeds().lines(),
        ["ticket", "/tmp/a/b/socket", "/tmp/krb5cc_59001", "/var/tmp/hosts"]
    );
}

#[test]
fn later_mounts_of_the_host_appear_and_the_jobs_do_not_leak() {
    let node = isolated_node("");
    mount(None::<&str>, "/run", None::<&str>, MsFlags::MS_SHARED | MsFlags::MS_REC, None::<&str>).unwrap();
    make_dir("/run/home", "root:root 755");
    let before = mount_points();
    let running = node.start(&Job::new("alice", 1), "trap 'ls /run/home' EXIT");
    assert_eq!(mount_points(), before);
    mount_tmpfs("/run/home", "mode=755");
    make_file("/run/home/automounted", "root:root 644", "");
    running.finish().succeeds().says("automounted");
}

#[test]
fn node_manager_sees_a_job_as_without_isolation() {
    let (node, job) = (isolated_node(""), Job::new("alice", 1));
    let running = node.start(&job, "(sleep 1000 >/dev/null 2>&1 &)");
    assert_unprivileged(&read(format!("/proc/{}/status", job.pid())), 59001);
    // It adds up the memory of all that descends from the pid in the file.
    let parent = |pid: &u32| process_status(*pid, "PPid")?.parse().ok().filter(|&parent| parent > 1);
    wait_for("the orphan", || {
        let everyone = entries("/proc").into_iter().filter_map(|name| name.parse().ok());
        let mut sleepers = everyone.filter(|&pid| process_status(pid, "Name").as_deref() == Some("sleep"));
        sleepers.any(|pid| std::iter::successors(Some(pid), parent).any(|ancestor| ancestor == job.pid()))
    });
    node.run(&format!("alice alice 2 {} 15", job.pid())).succeeds();
    running.finish().exits(143);
    wait_for("the group to end", || node.run(&format!("alice alice 2 {} 0", job.pid())).code == 9);

    node.launch(&Job::new("alice", 2), "trap 'exit 7' TERM; kill 0; sleep 9").exits(7);
}

fn leftovers_keep_their_grace_period_through_the_node_managers_kill(node: Node) {
    prepare(&node, "");
    let job = Job::new("alice", 1).in_cgroups(&node, &["devices"]);
    let running = node.start(&job, &stray("echo >up; until [ -e go ]; do sleep 0.1; done; touch saved"));
    node.run(&format!("alice alice 2 {} 9", job.pid())).succeeds();
    running.finish().exits(137);
    make_file(format!("{}/go", job.work_dir()), "alice:alice 644", "");
    wait_for("the leftover to save its work", || exists(format!("{}/saved", job.work_dir())));
    job.release();
    wait_for("the cgroup to go", || node.cgroups().is_empty());

    node.configure(&format!("{ISOLATED}\n{NO_GRACE}"));
    let job = Job::new("alice", 2).in_cgroups(&node, &["devices"]);
    node.launch(&job, &stray("trap \"\" TERM; echo >up; exec sleep 1000")).succeeds();
    job.release();
    wait_for("the cgroup to go", || node.cgroups().is_empty());
}

fn injected_faults_never_half_isolate_a_job(node: Node) {
    prepare(&node, "");
    node.launch(&of_another_application(0), "").succeeds();
    let script = format!(
        "echo $$ $(ls /tmp /dev/shm {} {} | grep -e hosts -e _0002); grep NoNewPrivs /proc/self/status",
        Job::new("alice", 0).app_dir(LOCAL_DIRS[1]) + "/..",
        LOG_DIRS[1]
    );
    let before = mount_points();
    with_each_fault(&node, 5, |number, faulty| {
        let outcome = faulty(&Job::new("alice", number + 1).launch_args(&script));
        if outcome.code == 0 || outcome.stdout.contains("NoNewPrivs") {
            assert_eq!(outcome.lines(), ["2", "NoNewPrivs:\t1"], "{outcome}");
        }
        assert_eq!(mount_points(), before);
    });
}

#[test]
fn failure_to_isolate_is_the_containers_and_names_its_cause() {
    let (node, job) = (isolated_node(""), Job::new("alice", 1));
    let fail = |call: &Call| {
        if call.number == libc::SYS_unshare {
            Verdict::Fail(nix::errno::Errno::ENOSPC)
        } else {
            Verdict::Proceed
        }
    };
    let outcome = intercept(node.executor().args(job.launch_args("echo ran")), fail).exits(255);
    assert!(
        outcome.complains("cannot isolate the container: cannot make a mount namespace").lines().is_empty()
    );
}

/// Launches jobs until one's pid is published before its last mount, as nearly all are. `judge` gets the mounts
/// that come after the pid.
pub fn launch_judging_late_mounts(
    node: &Node,
    mut judge: impl FnMut(&Job, &Call) -> Verdict,
) -> (Job, Outcome) {
    let attempt = |number| {
        let (job, mut was_late) = (Job::new("alice", number), false);
        let outcome = intercept(node.executor().args(job.launch_args("echo ran")), |call| {
            let is_late = call.number == libc::SYS_mount && exists(job.private("pid"));
            was_late |= is_late;
            if is_late { judge(&job, call) } else { Verdict::Proceed }
        });
        was_late.then_some((job, outcome))
    };
    (1..20).find_map(attempt).expect("no mount came after the pid")
}

#[test]
fn mount_that_fails_after_the_pid_is_published_names_its_cause() {
    let node = isolated_node("");
    let (job, outcome) = launch_judging_late_mounts(&node, |_, _| Verdict::Fail(nix::errno::Errno::ENOSPC));
    let outcome = outcome.exits(255).complains("cannot isolate the container").complains("No space left");
    assert!(outcome.lines().is_empty());
    assert_eq!(read(job.private("pid.exitcode")), "255");
}

#[test]
fn signals_end_a_job_whose_mounts_are_not_made_yet() {
    let node = isolated_node("");
    for (signal, status) in [(Signal::SIGTERM, 143), (Signal::SIGKILL, 137)] {
        let (job, outcome) = launch_judging_late_mounts(&node, |job, _| {
            let _ = killpg(Pid::from_raw(job.pid() as i32), signal);
            Verdict::Proceed
        });
        assert!(outcome.exits(status).lines().is_empty());
        job.prepare_relaunch();
        job.release();
    }
}

#[test]
fn mount_that_hangs_would_hold_nothing_of_the_launch() {
    let mut held = Vec::new();
    launch_judging_late_mounts(&isolated_node(""), |_, call| {
        let descriptors =
            std::fs::read_dir(format!("/proc/{}/fd", call.thread)).into_iter().flatten().flatten();
        held =
            descriptors.flat_map(|fd| fd.path().read_link()).map(|path| path.display().to_string()).collect();
        Verdict::Proceed
    });
    assert_eq!(held[..3], ["/dev/null"; 3]);
    assert!(held.len() == 4 && held[3].starts_with("socket:"), "{held:?}");
}
