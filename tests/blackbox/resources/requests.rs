//! Requests that end before any cgroup is touched.

use super::*;

#[test]
fn bad_values_are_named_and_nothing_is_made() {
    let (node, job) = (Node::new(), Job::new("alice", 1));
    node.configure(ENABLED);
    for (option, values) in [
        ("--memory", "0 512 -1g 1x '' 99999999999999999999 2000000000t"),
        ("--memory_headroom", "-5% % 1.5.% ten"),
        ("--swap", "-1 none"),
        ("--cpus", "0 -1 nan inf 1e3 1,5 0.001"),
        ("--cpu_weight", "0 10001 1.5"),
        ("--cpuset", "3-1 0, a 0-1-2"),
        ("--mems", "- all"),
        ("--pids", "0 -1 1k 4194305"),
        ("--io_max", "8:0 8,rbps=1m 8:0,bps=1m 8:0,rbps=0 8:0,wiops=1m 8:0,rbps=1m,rbps=2m /dev/sda,rbps=1m"),
    ] {
        let good = if option == "--pids" { "--cpus 1" } else { "--pids 10" };
        for value in values.split(' ') {
            limit(&node, &job, &format!("{good} {option} {value}")).exits(1).complains(option);
        }
    }
    for options in ["", "--memory", "--gpus 1", "--pids 1 --pids 2"] {
        limit(&node, &job, options).exits(1);
    }
    node.run("--module-resources --container_id ../other --pids 10").exits(1).complains("container");
    assert!(node.cgroups().is_empty());
}

#[test]
fn module_must_be_on_and_the_caps_bind_the_agent() {
    let (node, job) = (Node::new(), Job::new("alice", 1));
    limit(&node, &job, "--pids 10").exits(255).complains("module.enabled");
    node.configure(&format!("{ENABLED}\nresources.pids-max=100\nresources.swap-max=1m"));
    for options in ["--pids 101", "--pids max", "--swap 1025k", "--swap max"] {
        let key = format!("resources.{}-max", &options[2..6]);
        limit(&node, &job, options).exits(255).complains(&key);
        node.run(&format!("--dry-run --module-resources -c {} {options}", job.id)).exits(255).complains(&key);
    }
    assert!(node.cgroups().is_empty());
}

#[test]
fn dry_run_prints_the_plan_and_makes_nothing() {
    let node = Node::new();
    node.configure(ENABLED);
    let plan = |options: &str| {
        node.run(&format!("--dry-run --module-resources -c {} {options}", container_id(1))).succeeds().stdout
    };
    for size in ["4g", "4G", "4GiB", "4096m", "4294967296"] {
        assert_has(&plan(&format!("--memory {size}")), &["memory 4294967296\n"]);
    }
    let all =
        plan("--memory_headroom 10% --cpus 1.5 --cpuset=0-3 --io_max 8:0,rbps=1k --io_max 8:16,wiops=500");
    assert_has(&all, &["10%", "150000", "0-3", "8:0 rbps=1024", "8:16 wiops=500"]);
    assert!(node.cgroups().is_empty());
}
