//! Docker, runc and the shell. Stand-ins run in their place, so that the executor's own share is measured.

use super::launches::job;
use super::*;

const DOCKER_STAND_IN: &str = "[docker]\nmodule.enabled=true\ndocker.binary=/run/sandbox/disks/bin/docker\ndocker.trusted.registries=local";

pub fn cases() -> Vec<Case> {
    let kill = |node: &Node, program: &str| {
        let file =
            format!("[docker-command-execution]\n  docker-command=kill\n  name={}\n", node.ids().container);
        time(program, &format!("--run-docker {}", node.private("kill.cmd", &file)))
    };
    let inspect = |node: &Node, program: &str| {
        time(
            program,
            &format!("--inspect-docker-container --format={{{{.State.Status}}}} {}", node.ids().container),
        )
    };
    let remove = |node: &Node, program: &str| {
        time(program, &format!("--remove-docker-container {}", node.ids().container))
    };
    let shell = |node: &Node, program: &str| {
        let file =
            "[command-execution]\n  command=exec\n  launch-command=/bin/true\n  user=alice\n  workdir=/tmp\n";
        time(program, &format!("--exec-container {}", node.private("shell.cmd", file)))
    };
    let docker = "[docker]\nmodule.enabled=true\ndocker.binary=/bin/true";
    let runc = "[runc]\nmodule.enabled=true\nrunc.binary=/bin/true";
    vec![
        case("Launch in Docker, job exits 0", 1, launch_docker(0)).with(DOCKER_STAND_IN),
        case("Launch in Docker, job exits 1", 51, launch_docker(1)).with(DOCKER_STAND_IN),
        case("--run-docker", 201, kill).with(docker),
        case("--inspect-docker-container", 201, inspect).with(docker),
        case("--remove-docker-container", 201, remove).with(docker),
        case("--exec-container", 101, shell).with("feature.terminal.enabled=true"),
        case("--run-runc-container, 1 layer", 51, run_runc).with(runc),
        case("--reap-runc-layer-mounts", 201, |_, program| time(program, "--reap-runc-layer-mounts 100"))
            .with(runc),
    ]
}

/// The container has ended by the time that the executor first asks about it.
fn launch_docker(status: i32) -> impl Fn(&Node, &str) -> f64 {
    move |node, program| {
        let client = format!(
            "#!/bin/sh\ncase $* in *Status*) echo exited 0;; *Pid*) echo 0;; wait*|*ExitCode*) echo {status};; esac\n"
        );
        write(&format!("{DISKS}/bin/docker"), client, 0, 0o755);
        let ids = node.ids();
        let file = format!(
            "[docker-command-execution]\n  docker-command=run\n  name={}\n  image=local/job\n  user=alice\n  detach=true\n",
            ids.container
        );
        let line = format!("{} {}", job(node, &ids, 4, 1, ""), node.private("run.cmd", &file));
        time_ending(status, NM_UID, command(program, &line))
    }
}

fn run_runc(node: &Node, program: &str) -> f64 {
    let (Ids { application, container }, [local, logs]) = (node.ids(), node.disks(1));
    let layer = format!("{DISKS}/layer");
    if !fs::exists(&layer).unwrap() {
        time_as(0, command("/usr/bin/mksquashfs", &format!("{DISKS}/private {layer}")));
    }
    let request = serde_json::json!({
        "runAsUser": "alice", "username": "alice", "applicationId": application, "containerId": container,
        "pidFile": directory(&format!("{DISKS}/private/{container}"), NM_UID) + "/pid",
        "containerScriptPath": node.private("script", ""), "containerCredentialsPath": node.private("tokens", ""),
        "localDirs": [local], "logDirs": [logs], "reapLayerKeepCount": 100,
        "layers": [{"mediaType": "application/vnd.squashfs", "path": layer}],
        "ociRuntimeConfig": {
            "process": {"args": ["true"], "env": ["A=b"], "cwd": format!("{local}/usercache/alice/appcache/{application}/{container}")},
            "linux": {},
        },
    });
    time(program, &format!("--run-runc-container {}", node.private("runc.json", &request.to_string())))
}
