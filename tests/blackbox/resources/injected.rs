//! `--module-resources`, with each system call failing in turn and the executor killed at each.

use nix::errno::Errno;

use super::*;

in_guests!(
    limits_are_in_force_or_the_call_fails,
    killed_call_does_not_mislead_later_ones,
    undoing_happens_under_the_lock,
    retry_keeps_the_values_that_the_call_does_not_name,
    retry_keeps_a_grant_that_the_agent_wrote,
);

/// On v2 a call reads every other container's cgroup, so those of earlier trials would prolong a sweep.
fn remove_cgroups(node: &Node) {
    node.cgroups().iter().for_each(|cgroup| fs::remove_dir(cgroup).unwrap());
}

fn limits_are_in_force_or_the_call_fails(node: Node) {
    let limits = [("pids.max", "9\n"), (pick(&node, "memory.limit_in_bytes", "memory.max"), "67108864\n")];
    with_each_fault(&node, 1, |number, faulty| {
        remove_cgroups(&node);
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
    with_each_fault(&node, 1, |number, faulty| {
        remove_cgroups(&node);
        let job = limited(&node, number, "--memory 64m --memory_headroom 25% --swap 16m");
        let args = words(&format!("--module-resources -c {} --memory_headroom 50%", job.id));
        faulty(&args);
        if number % 2 == 0 {
            limit(&node, &job, "--swap 16m").succeeds();
        }
        node.call(&args).succeeds();
        assert_eq!(limit_and_swap(&node, &job), [96, 16]);
    });
}

fn retry_keeps_a_grant_that_the_agent_wrote(node: Node) {
    with_each_fault(&node, 1, |number, faulty| {
        remove_cgroups(&node);
        let job = of_stock_nm(&node, number, "64m");
        let args = words(&format!("--module-resources -c {} --memory_headroom 50%", job.id));
        faulty(&args);
        node.call(&args).succeeds();
        let limit = read(file(&node, &job, pick(&node, "memory.limit_in_bytes", "memory.max")));
        assert_eq!(limit, format!("{}\n", 96 << 20));
    });
}

fn killed_call_does_not_mislead_later_ones(node: Node) {
    let killed_at_its_end = |job: &Job, options: &str| {
        let args = words(&format!("--module-resources -c {} {options}", job.id));
        // It prints its cgroups last.
        let outcome = intercept(node.executor().args(args), |call| match call.number {
            libc::SYS_write if call.descriptor().starts_with("pipe:") => Verdict::Kill,
            _ => Verdict::Proceed,
        });
        outcome.exits(-libc::SIGKILL);
    };
    let job = limited(&node, 1, "--memory 64m --swap 0");
    killed_at_its_end(&job, "--memory 128m --swap 32m");
    limit(&node, &job, "--memory_headroom 25%").succeeds();
    assert_eq!(limit_and_swap(&node, &job), [160, 32]);

    killed_at_its_end(&job, "--memory 400m --memory_headroom 0");
    // The agent's own write is the grant from then on.
    fs::write(file(&node, &job, pick(&node, "memory.limit_in_bytes", "memory.max")), "200m").unwrap();
    limit(&node, &job, "--memory_headroom 10%").succeeds();
    assert_eq!(limit_and_swap(&node, &job)[0], 220);
}

fn undoing_happens_under_the_lock(node: Node) {
    let job = limited(&node, 1, "--memory 64m --swap 16m");
    let lock =
        file(&node, &job, "memory.max").with_file_name(pick(&node, "memory.force_empty", "cgroup.kill"));
    let is_locked = || {
        let file = fs::File::options().write(true).open(&lock);
        file.is_ok_and(|file| file.try_lock().is_err())
    };
    let (mut has_failed, mut undone) = (false, Vec::new());
    let limit_file = file(&node, &job, pick(&node, "memory.limit_in_bytes", "memory.max"));
    let args = words(&format!("--module-resources -c {} --memory 128m", job.id));
    // The record of the grant is the last step.
    let outcome = intercept(node.executor().args(args), |call| match call.number {
        libc::SYS_fsetxattr if !has_failed && read(&limit_file) == format!("{}\n", 128 << 20) => {
            has_failed = true;
            Verdict::Fail(Errno::EIO)
        }
        libc::SYS_write if has_failed && call.descriptor().contains("memory.") => {
            undone.push(is_locked());
            Verdict::Proceed
        }
        _ => Verdict::Proceed,
    });
    outcome.fails();
    undone.dedup();
    assert_eq!((undone, limit_and_swap(&node, &job)), (vec![true], [64, 16]));
}

/// In MiB.
fn limit_and_swap(node: &Node, job: &Job) -> [u64; 2] {
    let files = pick(
        node,
        ["memory.limit_in_bytes", "memory.memsw.limit_in_bytes"],
        ["memory.max", "memory.swap.max"],
    );
    let [limit, second] = files.map(|name| read(file(node, job, name)).trim().parse::<u64>().unwrap() >> 20);
    [limit, pick(node, second.wrapping_sub(limit), second)]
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
