//! runc's commands, with each system call failing in turn and the executor killed at each.

use std::fs;

use super::layers::{assert_no_layer_is_left, mounted_layers};
use super::*;

fn started() -> Option<String> {
    let mut spec: Value = serde_json::from_slice(&fs::read("/run/spec").ok()?).unwrap();
    fs::remove_file("/run/spec").unwrap();
    // getgrouplist has no way to report a database that it could not read: it gives fewer groups.
    let groups = spec["process"]["user"]["additionalGids"].as_array_mut().unwrap();
    groups.retain(|gid| *gid != 59001 && *gid != 59100);
    Some(spec.to_string())
}

#[test]
fn container_starts_as_planned_or_not_at_all() {
    let runc = Runc::with_stand_in();
    faults::runtime_starts_as_planned_or_not_at_all(&runc, started);
    assert_no_layer_is_left();
}

#[test]
fn refused_mount_stays_refused() {
    faults::refused_mount_stays_refused(&Runc::with_stand_in(), STAND_IN, started);
}

#[test]
fn runtime_that_outlives_its_executor_is_not_launched_over() {
    let (runc, job) = (Runc::with_stand_in(), Job::new("alice", 1));
    runc.configure(&make_runtime("slow", "echo $$ >/run/runtime; echo starting; exec sleep 1000"), "");
    let mut running = Running::start(&mut runc.launcher(&job, "", &[])).until("starting");
    running.child.kill().unwrap();
    running.child.wait().unwrap();
    run(&mut runc.launcher(&job, "", &[])).exits(77).complains("still running");
    assert!(exists(format!("{RUN_ROOT}/{}/config.json", job.id)));
    shell("kill $(cat /run/runtime)");
}

#[test]
fn reaping_is_complete_or_fails() {
    let runc = Runc::with_stand_in();
    with_each_fault(&runc.node, 7, |number, faulty| {
        run(&mut runc.keeping(number, &[BASE_LAYER], "")).succeeds();
        let outcome = faulty(&words("--reap-runc-layer-mounts 0"));
        assert!(outcome.code != 0 || mounted_layers().is_empty(), "{outcome}");
        runc.reap(0);
        assert_no_layer_is_left();
    });
}

#[test]
fn bad_disk_does_not_stop_a_launch() {
    faults::bad_disk_does_not_stop_a_launch(&Runc::with_stand_in());
}
