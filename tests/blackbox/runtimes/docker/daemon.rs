//! Debian's Docker, with a daemon that belongs to the test.

use super::*;

const CLIENT: &str = "/usr/bin/docker";
const DIR: &str = "/run/own-docker";

/// In one of the node's cgroups, so that all it starts ends with the node.
fn start_daemon(node: &Node, command: &str, when_ready: &str) -> Running {
    let cgroup = node.hierarchy("pids").with_file_name("daemons");
    let script = format!("mkdir -p $0; echo $$ >$0/cgroup.procs; exec {command} 2>&1");
    let mut shell = as_user("root", "/bin/sh");
    shell.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").args(["-ec", &script]).arg(cgroup);
    Running::start(&mut shell).until(when_ready)
}

/// Docker would give a containerd of its own too little time to start in an emulated machine.
fn start_docker(node: &Node) -> [Running; 2] {
    make_dir(DIR, "root:root 700");
    make_file(format!("{DIR}/daemon.json"), "root:root 600", "{}");
    let settings = "version = 2\ndisabled_plugins = ['io.containerd.grpc.v1.cri']";
    make_file(format!("{DIR}/containerd.toml"), "root:root 600", settings);
    let containerd = format!(
        "/usr/bin/containerd --config {DIR}/containerd.toml --address {DIR}/containerd.sock \
         --root {DIR}/containerd --state {DIR}/state"
    );
    let dockerd = format!(
        "/usr/sbin/dockerd --config-file {DIR}/daemon.json --containerd {DIR}/containerd.sock --host {HOST} \
         --data-root {DIR}/data --exec-root {DIR}/exec --pidfile {DIR}/pid --storage-driver overlay2 \
         --exec-opt native.cgroupdriver=cgroupfs --bridge none --iptables=false --ip-forward=false"
    );
    [start_daemon(node, &containerd, "successfully booted"), start_daemon(node, &dockerd, "API listen on")]
}

fn status(docker: &Docker, job: &Job) -> Outcome {
    docker.node.call(["--inspect-docker-container", "--format={{.State.Status}}", &job.id])
}

/// Entry-point mode, with a device, a shell, a graceful stop and a relaunch.
fn life_of_a_service(docker: &Docker) {
    let job = Job::new("alice", 3);
    make_file("/run/data/job.env", "yarn:hadoop 600", "GREETING=a=b\n");
    make_file("/run/data/ro/status", "root:root 644", "2");
    let script =
        format!("[ -e ready ] && exit $(cat /status); echo $GREETING; cat /dev/gpu; {AWAITS_SIGNAL}");
    let changes = format!(
        "{}; use-entry-point=true; detach=false; environ=/run/data/job.env; devices=/run/devices/gpu0:/dev/gpu",
        script_mode(&job, &["/run/data/ro/status:/status:ro"])
    );
    let running = start_container(docker.request(&job, &script, &changes), &job);
    assert_eq!(status(docker, &job).succeeds().stdout, "running\n");

    let file =
        command_file(SECTION, &format!("docker-command=exec; name={}; launch-command=/bin/sh,-i", job.id));
    let session = Running::start(docker.node.executor().args(["--exec-container", file])).until("$ ");
    let session = press(session, "sh -c 'echo uid-$(id -u); exec sleep 1000'\n").until("uid-59001");
    let session = press(press(session, "\x1a").until("Stopped"), "exec sh -c 'echo bye-$((1+1)); exit 5'\n");
    let mut session = session.until("bye-2");
    wait_long_for("the shell to end", || session.child.try_wait().unwrap().is_some());
    session.finish().exits(5);

    docker.ask(&format!("docker-command=kill; name={}; signal=SIGTERM", job.id)).succeeds();
    running.finish().succeeds();
    let log = |name| read(format!("{}/{APP}/{}/{name}", LOG_DIRS[1], job.id));
    assert!(log("stdout.txt").ends_with("\na=b\n"));
    assert!(log("stderr.txt").contains("No such device"), "the granted device is denied");

    shell(&format!("cd {}; rm -r launch_container.sh container_tokens sysfs", job.work_dir()));
    shell("cd /run/data/ro; echo 3 >new; chmod 644 new; mv new status");
    run(&mut docker.request(&job, &script, "docker-command=start")).exits(3);
    in_parallel(2, 2, |_| docker.remove(&job));
    status(docker, &job).fails();
}

mod guest {
    use super::*;

    /// One test, since the daemon is slow to start.
    #[test]
    #[ignore = "needs a guest"]
    fn real_docker_runs_containers() {
        let docker = Docker { node: Node::in_guest("v") };
        make_sources(&docker.node);
        let _daemons = start_docker(&docker.node);
        make_image_tree("/run/image");
        shell(&format!("tar -C /run/image -c . | {CLIENT} --host {HOST} import - local/job"));

        real_containers_work(&docker, CLIENT);
        life_of_a_service(&docker);
        let job = Job::new("alice", 20);
        let launcher = docker.launcher(&job, "exit $(wc -c </ro/file)", &["/run/data/ro:/ro:ro"]);
        run(&mut in_own_mount_namespace(launcher.get_args())).exits(2);
        docker.remove(&job);

        let job = Job::new("alice", 4);
        let missing = "net=none; use-entry-point=true; detach=false; launch-command=/missing";
        run(&mut docker.request(&job, "", missing)).exits(7);
        docker.remove(&job);
        assert_eq!(shell(&format!("{CLIENT} --host {HOST} ps --all --quiet")).stdout, "");
        assert_eq!(leftovers(), [""; 0]);
    }
}
