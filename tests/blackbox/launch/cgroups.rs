//! The cgroups that a launch is told to join.

use std::path::PathBuf;

use crate::harness::*;

per_version!(
    container_joins_its_cgroups_and_the_parent_does_not,
    only_the_containers_own_cgroups_are_joined,
    strays_are_killed_but_the_process_group_keeps_its_grace,
    strays_are_spared_on_request,
    group_that_the_agent_has_forgotten_is_killed,
);
per_version!(v2: two_different_cgroups_are_refused);

/// Prints the pids of a process that left the process group and of one that did not.
const LEAVES_TWO: &str = "mkfifo left
    setsid sh -c 'echo $$ >left; exec sleep 100' >/dev/null 2>&1 &
    cat left
    sleep 100 >/dev/null 2>&1 & echo $!";

fn container_joins_its_cgroups_and_the_parent_does_not(node: Node) {
    for (number, file) in ["cgroup.procs", "tasks"].into_iter().enumerate() {
        let mut job = Job::new("alice", number).in_cgroups(&node, &["devices", "cpu", "memory", "cpu"]);
        let procs = job.cgroups.clone();
        job.cgroups = procs.iter().map(|path| path.with_file_name(file)).chain(["none".into()]).collect();
        let running = node.start(&job, "");
        for procs in &procs {
            assert_eq!(read(procs), format!("{}\n", job.pid()));
        }
        running.finish().succeeds();
        // The NM removes v1 cgroups itself; some versions cannot remove v2 ones.
        match node.version {
            CgroupVersion::V1 => assert!(procs.iter().all(exists)),
            CgroupVersion::V2 => wait_for("the cgroup to go", || !exists(&procs[0])),
        }
    }
}

fn only_the_containers_own_cgroups_are_joined(node: Node) {
    let job = Job::new("alice", 1);
    let hierarchy = node.hierarchy("devices");
    let others = node.device_cgroup(&container_id(2));
    let roots = hierarchy.join("roots").join(&job.id);
    make_dir(&roots, "root:root 755");
    let [plain, linked] = ["/run/plain", "/run/linked"].map(|parent| PathBuf::from(parent).join(&job.id));
    make_dir(&plain, "yarn:hadoop 755");
    make_file(plain.join("cgroup.procs"), "yarn:hadoop 644", "");
    make_dir(&linked, "yarn:hadoop 755");
    make_link(linked.join("cgroup.procs"), "yarn", others.join("cgroup.procs"));
    make_dir("/run/renamed", "yarn:hadoop 755");
    make_link(format!("/run/renamed/{}", job.id), "yarn", &others);

    let own = hierarchy.join(&job.id);
    let setting = if node.version == CgroupVersion::V1 { "notify_on_release" } else { "cgroup.max.depth" };
    let directories =
        [&others, &roots, &hierarchy, &plain, &linked, &PathBuf::from("/run/renamed").join(&job.id)];
    let files = directories.map(|directory| directory.join("cgroup.procs"));
    for file in files.into_iter().chain([own.join(setting), own.join("missing/cgroup.procs"), "".into()]) {
        let before = read(node.device_cgroup(&job.id).join(setting));
        let mut args = job.launch_args("echo started");
        args[12] = format!("cgroups={}", file.display());
        assert!(!node.call(args).exits(27).stdout.contains("started"));
        assert_eq!(read(node.device_cgroup(&job.id).join(setting)), before);
    }
    assert!(exists(others) && exists(roots) && read(plain.join("cgroup.procs")).is_empty());
}

fn two_different_cgroups_are_refused(node: Node) {
    let mut job = Job::new("alice", 1).in_cgroups(&node, &["cpu"]);
    node.device_cgroup("second");
    job.cgroups.push(node.device_cgroup(&format!("second/{}", job.id)).join("cgroup.procs"));
    assert!(!node.launch(&job, "echo started").exits(27).stdout.contains("started"));
}

fn leave_two(node: &Node, job: &Job) -> [u32; 2] {
    let outcome = node.launch(job, LEAVES_TWO).succeeds();
    outcome.lines().last_chunk().unwrap().map(|pid| pid.parse().unwrap())
}

fn strays_are_killed_but_the_process_group_keeps_its_grace(node: Node) {
    let job = Job::new("alice", 1).in_cgroups(&node, &["devices"]);
    let neighbour = Job::new("alice", 2).in_cgroups(&node, &["devices"]);
    let running = node.start(&neighbour, "");
    let [stray, member] = leave_two(&node, &job);
    wait_for("the stray to die", || !is_alive(stray));
    assert!(is_alive(member));
    node.run(&format!("alice alice 2 {} 15", job.pid())).succeeds();
    if node.version == CgroupVersion::V2 {
        wait_for("the cgroup to go", || !exists(&job.cgroups[0]));
    }
    running.finish().succeeds();
    wait_for("every process to end", || node_processes().is_empty());
}

fn strays_are_spared_on_request(node: Node) {
    node.configure("[resources]\nresources.kill-strays=false");
    let [stray, member] = leave_two(&node, &Job::new("alice", 1).in_cgroups(&node, &["devices"]));
    node.run(&format!("alice alice 2 {stray} 0")).succeeds();
    assert!(is_alive(stray) && is_alive(member));
}

fn group_that_the_agent_has_forgotten_is_killed(node: Node) {
    let job = Job::new("alice", 1).in_cgroups(&node, &["devices"]);
    let outcome = node.launch(&job, "sleep 100 >/dev/null 2>&1 & echo $!").succeeds();
    let member = outcome.lines().last().unwrap().parse().unwrap();
    assert!(is_alive(member));
    std::fs::remove_file(job.private("pid")).unwrap();
    wait_for("the group and its cgroup to go", || !is_alive(member) && !exists(&job.cgroups[0]));
}
