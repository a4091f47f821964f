//! The cgroups that a launch is told to join.

use std::path::PathBuf;

use crate::harness::*;

per_version!(
    container_joins_its_cgroups_and_the_parent_does_not,
    only_the_containers_own_cgroups_are_joined,
    hierarchy_does_not_pass_for_a_container,
);
per_version!(v2: two_different_cgroups_are_refused, child_that_dies_at_birth_is_started_another_way);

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

fn hierarchy_does_not_pass_for_a_container(node: Node) {
    node.configure("[resources]\nresources.stray-grace-seconds=0");
    let neighbour = Job::new("bob", 1).in_cgroups(&node, &["devices"]);
    let running = node.start(&neighbour, "");
    // Another one, that the config does not know.
    let other = node.device_cgroup("other-hierarchy");
    node.device_cgroup(&format!("other-hierarchy/{}", container_id(2)));
    for (id, cgroup) in [(HIERARCHY, node.hierarchy("devices")), ("other-hierarchy", other)] {
        let job = Job {
            id: id.into(),
            app: "app".into(),
            cgroups: vec![cgroup.join("tasks")],
            ..Job::new("alice", 2)
        };
        node.launch(&job, "true").exits(27).complains("hierarchy of cgroups");
    }
    running.finish().succeeds();
    let job = Job { id: "any-name".into(), ..Job::new("alice", 2) };
    node.launch(&job.in_cgroups(&node, &["devices"]), "true").succeeds();
}

/// As Debian's Linux 6.1.170 does to a child that `clone3` puts into a cgroup that was once killed.
fn child_that_dies_at_birth_is_started_another_way(node: Node) {
    let job = Job::new("alice", 1).in_cgroups(&node, &["devices"]);
    let (mut cloned_by, mut is_killed) = (None, false);
    let outcome = intercept(node.executor().args(job.launch_args("cat /proc/self/cgroup")), |call| {
        if call.number == libc::SYS_clone3 {
            cloned_by = Some(call.thread);
        }
        let is_child = cloned_by.is_some_and(|parent| parent != call.thread);
        if is_child && !std::mem::replace(&mut is_killed, true) { Verdict::Kill } else { Verdict::Proceed }
    });
    outcome.succeeds().says(&format!("/{}\n", job.id));
    assert!(is_killed || switched_on("CE_OLD_KERNEL"));
}

mod guest_v2 {
    use super::*;

    #[test]
    #[ignore = "needs a guest"]
    fn job_starts_in_a_cgroup_that_was_once_killed() {
        let node = Node::in_guest("v2");
        let job = Job::new("alice", 1).in_cgroups(&node, &["devices"]);
        std::fs::write(job.cgroups[0].with_file_name("cgroup.kill"), "1").unwrap();
        node.launch(&job, "cat /proc/self/cgroup").succeeds().says(&job.id);
    }
}
