//! Containers that release 0.1.0 has started, in the hands of this build.

use serde_json::{Value, json};

use crate::harness::*;

const SETTINGS: &str = "[gpu]\nmodule.enabled=true\n[resources]\nmodule.enabled=true\nresources.pids-max=99";

fn admin(line: &str) -> Outcome {
    run(as_user("root", binary("ce-admin")).args(["--config", CONFIG]).args(words(line)))
}

#[test]
#[ignore = "needs a guest, and CE_RELEASED_BIN_DIR"]
fn running_containers_are_inspected_resized_signalled_recovered_and_deleted() {
    let (node, released) = (Node::in_guest("v"), std::env::var("CE_RELEASED_BIN_DIR").unwrap());
    node.configure(SETTINGS);
    admin(&format!("install --hadoop-home {HOME} --executor {released}/container-executor")).succeeds();
    let job = Job::new("alice", 1).in_cgroups(&node, &["devices"]);
    let limit = |options: &str| node.run(&format!("--module-resources -c {} {options}", job.id)).succeeds();
    limit("--memory 32m --memory_headroom 50%");
    node.run(&format!("--module-gpu -c {} -e 1", job.id)).succeeds();
    let mut running = node.start(&job, "");
    running.hang_up();

    admin(&format!("install --hadoop-home {HOME}")).succeeds().says("write the executor");
    limit("--memory 64m");
    node.run(&format!("--module-gpu -c {} -e 2", job.id)).succeeds();
    let report: Value = serde_json::from_str(&admin("inspect --json").succeeds().stdout).unwrap();
    for (path, expected) in [
        ("memory/granted_bytes", json!(64 << 20)),
        ("memory/limit_bytes", json!(96 << 20)),
        ("pids/limit", json!(99)),
        ("devices/denied", json!(["c 195:1 rwm", "c 195:2 rwm"])),
    ] {
        assert_eq!(report.pointer(&format!("/containers/0/{path}")), Some(&expected), "{path}");
    }
    assert_devices(&node.hierarchy("devices").join(&job.id), "c195:0", "c195:1 c195:2");
    node.launch(&job, "").exits(255).complains("still running");

    // As a NodeManager that has recovered it.
    let signal = |number| node.run(&format!("alice alice 2 {} {number}", job.pid()));
    signal(0).succeeds();
    signal(15).succeeds();
    wait_for("the status", || exists(job.private("pid.exitcode")));
    assert_eq!(read(job.private("pid.exitcode")), "143");
    signal(0).exits(9);
    node.run(&format!("alice alice 3 {}", job.work_dir())).succeeds();
    assert!(!exists(job.work_dir()));
}
