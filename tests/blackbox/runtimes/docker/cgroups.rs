//! The cgroup that a Docker container is put below.

use super::*;

per_version!(
    parent_has_the_administrators_list_whether_or_not_the_request_names_it,
    cgroup_that_the_node_manager_made_is_used_without_being_named,
    container_that_docker_puts_elsewhere_is_killed,
);

/// Runs `check` while the stand-in's container is running.
fn while_running(docker: &Docker, job: &Job, changes: &str, check: impl FnOnce()) {
    docker.on("wait", "echo waiting >/run/waiting; while [ -e /run/waiting ]; do sleep 0.05; done");
    let running = Running::start(&mut docker.request(job, "", changes));
    wait_for("the container to start", || exists("/run/waiting"));
    check();
    std::fs::remove_file("/run/waiting").unwrap();
    running.finish().succeeds();
}

fn run_call(docker: &Docker) -> String {
    docker.calls().into_iter().find(|call| call.starts_with("run ")).unwrap()
}

fn parent_has_the_administrators_list_whether_or_not_the_request_names_it(node: Node) {
    let docker = Docker::with_stand_in_on(node);
    docker.configure(STAND_IN, DENY_GPU1);
    for (number, key) in ["cgroup-parent", "hierarchy"].into_iter().enumerate() {
        let job = Job::new("alice", number);
        let (parent, cgroup) =
            (format!("/{HIERARCHY}/{}", job.id), docker.node.hierarchy("devices").join(&job.id));
        while_running(&docker, &job, &format!("runtime=nvidia; {key}={parent}"), || {
            assert!(exists(&cgroup), "the launch has not made {}", cgroup.display());
            assert_eq!(access(&cgroup, &["c195:0", "c195:1"]), ["rwm", "--m"]);
        });
        assert!(run_call(&docker).contains(&format!(" --cgroup-parent={parent} ")));
        wait_for("the cgroup to go", || !exists(&cgroup));
        docker.remove(&job);
    }
}

/// On a pure v2 host the NM names it only if a device plugin is on.
fn cgroup_that_the_node_manager_made_is_used_without_being_named(node: Node) {
    let docker = Docker::with_stand_in_on(node);
    let job = Job::new("alice", 1).in_cgroups(&docker.node, &["cpu"]);
    run(&mut docker.request(&job, "", "")).succeeds();
    assert!(run_call(&docker).contains(&format!(" --cgroup-parent=/{HIERARCHY}/{} ", job.id)));
}

fn container_that_docker_puts_elsewhere_is_killed(node: Node) {
    let (docker, job) = (Docker::with_stand_in_on(node), Job::new("alice", 1));
    docker.configure(STAND_IN, DENY_GPU1);
    docker.on("inspect", &format!("echo running {}; exit", std::process::id()));
    run(&mut docker.request(&job, "", "")).exits(27).complains("outside");
    assert!(docker.calls().contains(&format!("kill {}", job.id)) && !exists(job.private("pid")));
}

/// That driver refuses a path, but such a job runs under the C program.
#[test]
fn systemd_driver_is_given_the_limits_instead_of_the_cgroup() {
    let (docker, job) = (Docker::with_stand_in(), Job::new("alice", 1));
    docker.configure(STAND_IN, &format!("{DENY_GPU1}\n[resources]\nresources.pids-max=77"));
    // Docker's answer, and then Podman's.
    for script in ["echo systemd", "case $2 in *Host*) echo systemd ;; *) exit 125 ;; esac"] {
        docker.on("info", script);
        docker.refuses(&mut docker.request(&job, "", "runtime=nvidia"), 29, "cgroupfs");
    }
    run(&mut docker.request(&job, "", "")).succeeds().complains("cgroupfs");
    let call = run_call(&docker);
    assert!(call.contains(" --pids-limit=77 ") && !call.contains("--cgroup-parent"), "{call}");
}
