//! `--module-resources`, with each system call failing in turn and the executor killed at each.

use super::*;

in_guests!(limits_are_in_force_or_the_call_fails, retry_keeps_the_values_that_the_call_does_not_name);

fn limits_are_in_force_or_the_call_fails(node: Node) {
    let limits = [("pids.max", "9\n"), (pick(&node, "memory.limit_in_bytes", "memory.max"), "67108864\n")];
    with_each_fault(&node, 1, |number, faulty| {
        let job = Job::new("alice", number);
        let args = words(&format!("--module-resources -c {} --pids 9 --memory 64m", job.id));
        let are_in_force = || limits.iter().all(|(name, value)| read(file(&node, &job, name)) == *value);
        let outcome = faulty(&args);
        assert!(outcome.code != 0 || are_in_force(), "{outcome}");
        let retried = node.call(&args).succeeds();
        assert!(are_in_force());
        for (name, _) in limits {
            let cgroup = file(&node, &job, name).parent().unwrap().display().to_string();
            assert!(ownership(&cgroup).starts_with("yarn:hadoop") && retried.lines().contains(&&*cgroup));
        }
    });
}

fn retry_keeps_the_values_that_the_call_does_not_name(node: Node) {
    let files = pick(
        &node,
        ["memory.limit_in_bytes", "memory.memsw.limit_in_bytes"],
        ["memory.max", "memory.swap.max"],
    );
    with_each_fault(&node, 1, |number, faulty| {
        let job = limited(&node, number, "--memory 64m --memory_headroom 25% --swap 16m");
        let args = words(&format!("--module-resources -c {} --memory_headroom 50%", job.id));
        faulty(&args);
        node.call(&args).succeeds();
        let mebibytes = files.map(|name| read(file(&node, &job, name)).trim().parse::<u64>().unwrap() >> 20);
        assert_eq!(mebibytes, [96, pick(&node, 96 + 16, 16)]);
    });
}

mod guest_v1 {
    use super::*;

    /// What a call leaves that is killed right after it has made the cgroup.
    #[test]
    #[ignore = "needs a guest"]
    fn leftover_cgroup_does_not_pass_for_the_containers() {
        let node = guest_node();
        let job = Job::new("alice", 1).in_cgroups(&node, &["cpu"]);
        let _container = node.start(&job, "");
        fs::create_dir(node.hierarchy("pids").join(&job.id)).unwrap();
        limit(&node, &job, "--pids 9").fails().complains("already running");
    }
}
