//! Docker: policy and supervision against a stand-in client, and the whole against a real daemon.

mod cgroups;
mod commands;
mod daemon;
mod injected;
mod run_policy;
mod supervision;

use std::process::Command;

use super::images::*;
use super::*;

const SECTION: &str = "docker-command-execution";
const HOST: &str = "unix:///run/own-docker/socket";
const STAND_IN: &str = "/run/programs/docker";

/// Logs each call, runs `/run/on-VERB` if there is one, and otherwise has a container that ends at once.
const STAND_IN_SCRIPT: &str = r#"
for word; do case $word in *' '*) word="'$word'";; esac; line="$line $word"; done
printf '%s\n' "${line# }" >>/run/calls
case $1 in --config=*) shift;; esac
[ -e /run/on-$1 ] && . /run/on-$1
case $1 in
run) : >/run/made;;
inspect) [ -e /run/made ] && echo exited 0 || { echo 'No such container' >&2; exit 1; };;
ps) [ ! -e /run/made ] || echo 0123456789ab;;
wait) echo 0;;
rm) rm -f /run/made;;
network) echo $3;;
esac"#;

struct Docker {
    node: Node,
}

impl Docker {
    fn with_stand_in() -> Self {
        Self::with_stand_in_on(Node::new())
    }

    fn with_stand_in_on(node: Node) -> Self {
        let docker = Self { node };
        make_sources(&docker.node);
        make_file("/run/calls", "root:root 644", "");
        docker.configure(&make_runtime("docker", STAND_IN_SCRIPT), "");
        docker
    }

    /// Has the stand-in run `script` first when it is given `verb`.
    fn on(&self, verb: &str, script: &str) {
        make_file(format!("/run/on-{verb}"), "root:root 644", script);
    }

    /// The stand-in's calls since this was last asked.
    fn calls(&self) -> Vec<String> {
        let calls = read("/run/calls");
        make_file("/run/calls", "root:root 644", "");
        calls.lines().map(String::from).collect()
    }

    /// Command 4, with `changes` to the least that the NM sends.
    fn request(&self, job: &Job, script: &str, changes: &str) -> Command {
        let usual = format!("docker-command=run; name={}; image=local/job; user=alice; detach=true", job.id);
        let mut args = job.launch_args(script);
        args[2] = "4".into();
        *args.last_mut().unwrap() = command_file(SECTION, &format!("{usual}; {changes}")).into();
        let mut command = self.node.executor();
        command.args(args);
        command
    }

    /// `--run-docker`.
    fn ask(&self, settings: &str) -> Outcome {
        self.node.call(["--run-docker", command_file(SECTION, settings)])
    }
}

/// The executor, called by a NM that has a mount namespace of its own.
fn in_own_mount_namespace(args: impl IntoIterator<Item: AsRef<std::ffi::OsStr>>) -> Command {
    let mut command = as_user("root", "/usr/bin/unshare");
    command.args(words(&format!("--mount --setuid={NM_UID} --setgid={NM_GID} {EXECUTOR}"))).args(args);
    command
}

/// What the NM adds for a launch script.
fn script_mode(job: &Job, mounts: &[&str]) -> String {
    let (work, id) = (job.work_dir(), &job.id);
    format!(
        "net=none; workdir={work}; launch-command=sh,{work}/launch_container.sh; group-add=59001,59100; \
         cgroup-parent=/{HIERARCHY}/{id}; mounts={work}:{work}:rw,{}",
        mounts.join(",")
    )
}

impl Runtime for Docker {
    const REFUSED: i32 = 29;

    fn node(&self) -> &Node {
        &self.node
    }

    fn configure(&self, binary: &str, settings: &str) {
        self.node.configure(&format!(
            "feature.terminal.enabled=true\n[docker]\nmodule.enabled=true\n\
             docker.binary={binary}\ndocker.host={HOST}\n{}\n\
             docker.trusted.registries=local, hub.example:5000/team/, library-old\n\
             docker.allowed.networks=none, host, bridge, overlay\n\
             docker.allowed.capabilities=CHOWN, KILL\n\
             docker.allowed.runtimes=nvidia\ndocker.allowed.volume-drivers=local\n\
             docker.allowed.devices=/run/devices/gpu0, regex:/run/devices/(gpu1|link)\n{settings}",
            mount_settings("docker")
        ));
    }

    fn launcher(&self, job: &Job, script: &str, mounts: &[&str]) -> Command {
        self.request(job, script, &script_mode(job, mounts))
    }

    fn remove(&self, job: &Job) {
        self.node.call(["--remove-docker-container", HIERARCHY, &job.id]).succeeds();
    }
}
