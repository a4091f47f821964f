//! The calls that start no container.

use super::*;

const FORMATS: [&str; 4] = [
    "{{.State.Status}}",
    "{{.State.Status}},{{.Config.StopSignal}}",
    "{{range(.NetworkSettings.Networks)}}{{.IPAddress}},{{end}}{{.Config.Hostname}}",
    "{{json .NetworkSettings.Ports}}",
];

per_version!(removal_takes_the_cgroups_along_and_reports_a_failure);

#[test]
fn verbs_become_these_arguments() {
    let (docker, id) = (Docker::with_stand_in(), container_id(1));
    for (settings, expected) in [
        ("rm", "rm -f ID"),
        ("stop", "stop ID"),
        ("stop; time=10", "stop -t 10 ID"),
        ("kill", "kill ID"),
        ("kill; signal=SIGUSR1", "kill --signal=SIGUSR1 ID"),
        ("kill; signal=SIGRTMIN+3", "kill --signal=SIGRTMIN+3 ID"),
        ("kill; signal=64", "kill --signal=64 ID"),
        ("pull; image=hub.example:5000/any:1", "pull hub.example:5000/any:1"),
        ("images; image=job", "images job '--format={{json .}}' --filter=dangling=false"),
        ("volume; sub-command=ls", "volume ls"),
        ("volume; sub-command=create; volume=v1; driver=local", "volume create --driver=local v1"),
    ] {
        docker.ask(&format!("name={id}; docker-command={settings}")).succeeds();
        assert_eq!(docker.calls(), [expected.replace("ID", &id)]);
    }
}

#[test]
fn client_does_not_inherit_ignored_signals() {
    let docker = Docker::with_stand_in();
    docker.on("pull", "exec /bin/cat /proc/self/status");
    let mut call = docker.node.executor_after("exec /usr/bin/env --ignore-signal=TERM,INT");
    let request = command_file(SECTION, "docker-command=pull; image=local/job");
    let outcome = run(call.args(["--run-docker", request])).succeeds();
    let ignored = u64::from_str_radix(&status_field(&outcome.stdout, "SigIgn").unwrap(), 16).unwrap();
    assert_eq!(ignored & (1 << (libc::SIGTERM - 1) | 1 << (libc::SIGINT - 1)), 0);
}

#[test]
fn bad_calls_never_reach_the_client() {
    let (docker, id) = (Docker::with_stand_in(), container_id(1));
    for (settings, rule) in [
        ("run; image=local/job; user=alice", "not allowed"),
        ("start", "not allowed"),
        ("exec; launch-command=sh", "not allowed"),
        ("load; image=/run/image.tar", "not allowed"),
        ("cp", "unknown"),
        ("rm; name=--help", "name"),
        ("stop; time=-1", "time"),
        ("kill; signal=0", "signal"),
        ("kill; signal=65", "signal"),
        ("kill; signal=-KILL", "signal"),
        ("kill; docker-config=/run", "docker-config"),
        ("pull; image=-a", "image"),
        ("inspect; format={{.Config.Env}}", "format"),
        ("volume; sub-command=ls; format={{.Name}}", "format"),
        ("volume; sub-command=rm; volume=v1", "sub-command"),
        ("volume; sub-command=create; volume=-v; driver=local", "volume name"),
        ("volume; sub-command=create; volume=v1; driver=other", "docker.allowed.volume-drivers"),
    ] {
        docker.ask(&format!("name={id}; docker-command={settings}")).exits(29).complains(rule);
    }
    for call in [
        "--inspect-docker-container --format={{.Config.Env}} ID",
        "--inspect-docker-container ID ID",
        "--inspect-docker-container --format={{.State.Status}} other",
        "--remove-docker-container other",
        "--remove-docker-container hadoop-yarn --all",
        "--remove-docker-container ../hadoop-yarn ID",
        "--run-docker /run/missing",
    ] {
        docker.node.run(&call.replace("ID", &id)).exits(29);
    }
    for call in ["--inspect-docker-container ID", "--remove-docker-container", "--run-docker"] {
        docker.node.run(&call.replace("ID", &id)).exits(1);
    }
    assert_eq!(docker.calls(), [""; 0]);
}

#[test]
fn inspect_gives_the_clients_output_and_status_alone() {
    let (docker, id) = (Docker::with_stand_in(), container_id(1));
    docker.on("inspect", r#"echo "$*"; exit 3"#);
    for format in FORMATS {
        let direct = docker.node.call(["--inspect-docker-container", &format!("--format={format}"), &id]);
        for outcome in [direct, docker.ask(&format!("docker-command=inspect; name={id}; format={format}"))] {
            assert_eq!(outcome.exits(3).stdout, format!("inspect --type=container --format={format} {id}\n"));
        }
    }
}

#[test]
fn shell_is_the_client_on_a_controlling_terminal() {
    let (docker, id) = (Docker::with_stand_in(), container_id(1));
    docker.on("exec", "echo ready >/dev/tty; read -r status; exit $status");
    let file = command_file(SECTION, &format!("docker-command=exec; name={id}; launch-command=/bin/bash,-i"));
    let shell = Running::start(docker.node.executor().args(["--exec-container", file])).until("ready");
    press(shell, "6\n").finish().exits(6);
    assert_eq!(docker.calls(), [format!("exec -it {id} /bin/bash -i")]);
    let file = command_file(SECTION, "docker-command=exec; name=--privileged; launch-command=/bin/bash");
    docker.node.call(["--exec-container", file]).exits(29).complains("name");
}

fn removal_takes_the_cgroups_along_and_reports_a_failure(node: Node) {
    let (docker, job) = (Docker::with_stand_in_on(node), Job::new("alice", 1));
    let neighbour = docker.node.device_cgroup(&container_id(2));
    for (script, code) in
        [("", 0), ("echo 'No such container' >&2; exit 1", 0), (": >/run/made; echo busy >&2; exit 1", 29)]
    {
        for controller in ["devices", "pids"] {
            make_dir(docker.node.make_cgroup(controller, &job.id).unwrap().join("child"), "root:root 755");
        }
        docker.on("rm", script);
        docker.node.call(["--remove-docker-container", HIERARCHY, &job.id]).exits(code);
        assert_eq!(docker.node.cgroups(), [neighbour.as_path()]);
    }
}
