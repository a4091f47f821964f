//! What Docker and runc must both keep to when a system call fails or the executor is killed.

use std::process::Command;

use nix::errno::Errno;

use super::images::*;
use super::*;

fn arguments_of(command: &Command) -> Vec<String> {
    command.get_args().map(|argument| argument.to_str().unwrap().to_owned()).collect()
}

/// `started` takes what the stand-in was last started with, if it was.
pub fn runtime_starts_as_planned_or_not_at_all(runtime: &impl Runtime, started: impl Fn() -> Option<String>) {
    let launch = |job: &Job| {
        job.prepare_relaunch();
        runtime.launcher(job, "", &["/run/data/ro:/ro:ro", "/run/data/rw:/rw:rw"])
    };
    let started = |job: &Job| started().map(|text| text.replace(&job.id, "ID"));
    let job = Job::new("alice", 1_000_000);
    run(&mut launch(&job)).succeeds();
    let planned = started(&job);
    assert!(planned.is_some());
    runtime.remove(&job);

    with_each_fault(runtime.node(), 11, |number, faulty| {
        let job = Job::new("alice", number);
        let outcome = faulty(&arguments_of(&launch(&job)));
        let given = started(&job);
        if outcome.code == 0 || given.is_some() {
            assert_eq!(given, planned, "{outcome}");
        }
        runtime.remove(&job);
        run(&mut launch(&job)).succeeds();
        assert_eq!(started(&job), planned);
        runtime.remove(&job);
        assert_eq!(leftovers(), [""; 0]);
    });
}

pub fn refused_mount_stays_refused(
    runtime: &impl Runtime,
    binary: &str,
    started: impl Fn() -> Option<String>,
) {
    runtime.configure(binary, DENY_GPU1);
    // A disk that the NodeManager has marked bad is not in the call.
    make_dir("/run/data/rw/disk/nmPrivate", "yarn:hadoop 700");
    // The policy must compare with where these lead. Nothing but that refuses the other logs.
    let (disk, log_disk) = ("/run/linked-disk", "/run/linked-logs");
    make_link(disk, "root", LOCAL_DIRS[0]);
    make_link(log_disk, "root", LOG_DIRS[0]);
    make_dir(format!("{disk}/usercache/bob"), "bob:hadoop 755");
    make_dir(format!("{log_disk}/other"), "bob:hadoop 755");
    for mount in [
        "/run/data/rw/disk:/mnt:ro",
        &format!("{disk}/usercache/bob:/mnt:ro"),
        &format!("{}/other:/mnt:ro", LOG_DIRS[0]),
        &format!("{HOME}/bin:/mnt:rw"),
        "/run/devices/gpu1:/dev/gpu:ro",
    ] {
        with_each_fault(runtime.node(), 7, |number, faulty| {
            let job = Job {
                local_dirs: vec![disk.into()],
                log_dirs: vec![log_disk.into()],
                ..Job::new("alice", number)
            };
            let outcome = faulty(&arguments_of(&runtime.launcher(&job, "", &[mount])));
            assert!(outcome.code != 0 && started().is_none(), "{mount}: {outcome}");
            runtime.remove(&job);
        });
    }
}

pub fn bad_disk_does_not_stop_a_launch(runtime: &impl Runtime) {
    let (job, mut failed) = (Job::new("alice", 1), 0);
    let outcome =
        intercept(&mut runtime.launcher(&job, "", &[]), |call| match call.path() == LOCAL_DIRS[1] {
            true => {
                failed += 1;
                Verdict::Fail(Errno::EIO)
            }
            false => Verdict::Proceed,
        });
    outcome.succeeds();
    assert!(failed > 0);
    runtime.remove(&job);
}
