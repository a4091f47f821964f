//! runc: policy against a stand-in, the layers' mounts, and the whole against runc and crun.

mod injected;
mod layers;
mod policy;

use std::process::Command;

use serde_json::{Value, json};

use super::images::*;
use super::*;

const RUNC: &str = "/usr/sbin/runc";
const STAND_IN: &str = "/run/programs/runc";
const BASE_LAYER: &str = "/run/layers/base";

/// Keeps its arguments and the spec, then runs the job's script as root, in the root file system.
const STAND_IN_SCRIPT: &str = r#"
echo "$*" >/run/call; cp "$5/config.json" /run/spec
rootfs=$(sed 's/.*"root":{"path":"\([^"]*\)".*/\1/' "$5/config.json")
cgroup=$(sed -n 's|.*"cgroupsPath":"\([^"]*\)/runc".*|\1|p' "$5/config.json")
for dir in ${cgroup:+/sys/fs/cgroup$cgroup /sys/fs/cgroup/*$cgroup}; do [ -d $dir ] && echo $$ >$dir/cgroup.procs; done
echo $$ >"$3"
. /run/sandbox/local0/nmPrivate/$6.sh"#;

struct Runc {
    node: Node,
}

/// A squashfs file with the file `marker`, and the contents of `/run/trees/NAME` if that exists.
fn make_layer(name: &str) -> String {
    shell(&format!(
        "mkdir -p /run/layers /run/trees/{name}; echo {name} >/run/trees/{name}/marker
        mksquashfs /run/trees/{name} /run/layers/{name} -noappend -quiet -no-progress -noI -noD -noF -mem 64M"
    ));
    format!("/run/layers/{name}")
}

fn layers(paths: &[&str]) -> Value {
    paths.iter().map(|path| json!({"mediaType": "application/vnd.squashfs", "path": path})).collect()
}

/// What the NM sends.
fn request(job: &Job, script: &str, mounts: &[&str]) -> Value {
    job.launch_args(script);
    let (work, own) = (job.work_dir(), format!("{0}:{0}:rw", job.work_dir()));
    let mounts = [&*own].into_iter().chain(mounts.iter().copied()).map(|mount| {
        let fields: Vec<_> = mount.split(':').collect();
        json!({"type": "bind", "source": fields[0], "destination": fields[1], "options": [fields[2], "rbind", "rprivate"]})
    });
    json!({
        "version": "0.1", "runAsUser": job.user, "username": job.yarn_user,
        "applicationId": job.app, "containerId": job.id, "pidFile": job.private("pid"),
        "containerScriptPath": job.private("sh"), "containerCredentialsPath": job.private("tokens"),
        "localDirs": job.local_dirs, "logDirs": job.log_dirs, "layers": layers(&[BASE_LAYER]),
        "ociRuntimeConfig": {
            "process": {"args": ["sh", format!("{work}/launch_container.sh")], "env": ["PATH=/bin"], "cwd": work},
            "mounts": mounts.collect::<Vec<_>>(),
            "linux": {"cgroupsPath": format!("/{HIERARCHY}/runc-{}", job.id)},
        },
    })
}

/// Sets the field at a path such as `ociRuntimeConfig/hostname`. Null removes it.
fn set(request: &mut Value, path: &str, value: Value) {
    let path = format!("/{}", path.replace("OCI", "ociRuntimeConfig"));
    let (parent, key) = path.rsplit_once('/').unwrap();
    let fields = request.pointer_mut(parent).unwrap().as_object_mut().unwrap();
    match value {
        Value::Null => fields.remove(key),
        value => fields.insert(key.into(), value),
    };
}

impl Runc {
    fn with_stand_in() -> Self {
        Self::new(Node::new(), STAND_IN)
    }

    fn new(node: Node, binary: &str) -> Self {
        make_sources(&node);
        match binary {
            STAND_IN => drop(make_runtime("runc", STAND_IN_SCRIPT)),
            _ => make_image_tree("/run/trees/base"),
        }
        if guest().is_some() {
            shell("modprobe loop");
        }
        make_layer("base");
        let runc = Self { node };
        runc.configure(binary, "");
        runc
    }

    fn send(&self, job: &Job, request: impl ToString) -> Command {
        make_file(job.private("json"), "yarn:hadoop 644", request.to_string());
        let mut command = self.node.executor();
        command.args(["--run-runc-container", &job.private("json")]);
        command
    }

    /// With `changes` to the usual request.
    fn launcher_with(&self, job: &Job, script: &str, changes: &[(&str, Value)]) -> Command {
        let mut request = request(job, script, &[]);
        changes.iter().for_each(|(path, value)| set(&mut request, path, value.clone()));
        self.send(job, request)
    }
}

impl Runtime for Runc {
    const REFUSED: i32 = 77;

    fn node(&self) -> &Node {
        &self.node
    }

    fn configure(&self, binary: &str, settings: &str) {
        let mounts = mount_settings("runc");
        self.node
            .configure(&format!("[runc]\nmodule.enabled=true\nrunc.binary={binary}\n{mounts}\n{settings}"));
    }

    fn launcher(&self, job: &Job, script: &str, mounts: &[&str]) -> Command {
        self.send(job, request(job, script, mounts))
    }

    fn remove(&self, _: &Job) {}
}

mod guest {
    use super::*;

    fn runs_containers(binary: &str) {
        let runc = Runc::new(Node::in_guest("v"), binary);
        real_containers_work(&runc, binary);

        runc.configure(binary, "[resources]\nresources.pids-max=8");
        let refuse_mkdir = json!({"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"});
        let changes = [
            ("layers", layers(&[BASE_LAYER, &make_layer("top")])),
            ("OCI/hostname", json!("chosen")),
            ("OCI/linux/resources", json!({"cpu": {"shares": 2}})),
            ("OCI/linux/seccomp", json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [refuse_mkdir]})),
        ];
        let script = "exec 2>&1; cat /marker /proc/keys; hostname; mkdir d; touch /new
            for n in 1 2 3 4 5 6 7 8; do sleep 1000 & done";
        let outcome = run(&mut runc.launcher_with(&Job::new("alice", 3), script, &changes)).exits(2);
        assert_eq!(outcome.lines()[..2], ["top", "chosen"]);
        outcome.says("'d': Operation not permitted").says("/new: Read-only").says("can't fork");
        assert!(read(format!("{}/stderr", Job::new("alice", 3).log_dir())).contains("process limit reached"));
    }

    #[test]
    #[ignore = "needs a guest"]
    fn real_runc_runs_containers() {
        runs_containers(RUNC);
    }

    #[test]
    #[ignore = "needs a guest"]
    fn real_crun_runs_containers() {
        runs_containers("/usr/bin/crun");
    }
}
