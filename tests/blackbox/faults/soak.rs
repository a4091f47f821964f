//! Many whole container lifecycles leave nothing behind.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use crate::devices::modules;
use crate::harness::*;

per_version!(lifecycles_leave_nothing_behind);

fn lifecycles_leave_nothing_behind(node: Node) {
    node.configure(
        &(modules("devices.denied-numbers=60:1", "", "") + "\n[resources]\nresources.stray-grace-seconds=0"),
    );
    let (count, at_once) = by_length(by_machine((128, 16), (4, 2)), (10_000, 64));
    let programs = Mutex::new(Vec::new());
    let mounts = mount_points();
    // The user's own directories, and that of the locks, are meant to stay.
    let files =
        || shell(&format!("find /run ! -name alice ! -name appcache ! -path {STATE_DIR} | sort")).stdout;
    let before = files();
    in_parallel(count, at_once, |number| {
        let ids = lifecycle(&node, number);
        programs.lock().unwrap().extend(ids);
    });

    wait_for("every process to end", || node_processes().is_empty());
    assert_eq!(node.cgroups(), Vec::<PathBuf>::new());
    assert_eq!(mount_points(), mounts);
    assert_eq!(files(), before);
    let programs = programs.into_inner().unwrap();
    assert_eq!(programs.len(), if node.version == CgroupVersion::V2 { count } else { 0 });
    wait_for("every BPF program to go", || !programs.iter().any(|id| program_is_loaded(*id)));
}

/// What the NM does for one container. Returns the device programs that it had.
fn lifecycle(node: &Node, number: usize) -> Vec<u32> {
    let (with_cgroups, is_killed) = (number % 2 == 1, number % 4 < 2);
    let mut job = Job { app: format!("app{number}"), ..Job::new("alice", number) };
    node.localize(&job, "true").succeeds();
    if with_cgroups {
        job = job.in_cgroups(node, &["devices", "cpu"]);
        node.run(&format!("--module-gpu -c {} -e {}", job.id, number % 8)).succeeds();
    }
    let running =
        node.start(&job, "mkfifo left; setsid sh -c 'echo >left; exec sleep 100' >/dev/null 2>&1 & cat left");
    let programs = match node.version {
        CgroupVersion::V1 => Vec::new(),
        CgroupVersion::V2 => device_programs(&node.hierarchy("devices").join(&job.id)),
    };
    if is_killed {
        node.run(&format!("alice alice 2 {} 9", job.pid())).succeeds();
    }
    running.finish().exits(if is_killed { 137 } else { 0 });

    if node.version == CgroupVersion::V1 {
        for procs in &job.cgroups {
            wait_for("the cgroup to empty", || fs::remove_dir(procs.parent().unwrap()).is_ok());
        }
    }
    node.run(&format!("alice alice 3 '' {}/{2} {}/{2}", LOG_DIRS[0], LOG_DIRS[1], job.app)).succeeds();
    for disk in LOCAL_DIRS {
        node.run(&format!("alice alice 3 {}", job.app_dir(disk))).succeeds();
    }
    for name in ["sh", "tokens", "pid", "pid.exitcode"] {
        fs::remove_file(job.private(name)).unwrap();
    }
    programs
}
