use super::{request, spec};
use crate::model::job::Credentials;
use crate::policy::fixtures::{CONTAINER, assert_refused};
use serde_json::{Value, json};
use std::path::Path;

fn request(linux: Value) -> Vec<u8> {
    let cwd = format!("/local/usercache/alice/appcache/application_1_0001/{CONTAINER}");
    let request = json!({
        "runAsUser": "alice", "username": "alice", "applicationId": "application_1_0001", "containerId": CONTAINER,
        "pidFile": "/pid", "containerScriptPath": "/s", "containerCredentialsPath": "/t",
        "localDirs": ["/local"], "logDirs": ["/logs"],
        "layers": [{"mediaType": "application/vnd.squashfs", "path": "/layer"}],
        "ociRuntimeConfig": {"process": {"args": ["sh"], "env": [], "cwd": cwd, "user": {"uid": 0}}, "linux": linux},
    });
    request.to_string().into()
}

#[test]
fn runtime_runs_as_the_user_below_the_containers_cgroup() {
    let plan = request::plan(&request(json!({"cgroupsPath": format!("/yarn/runc-{CONTAINER}")}))).unwrap();
    assert_eq!(plan.hierarchy.as_ref().unwrap().to_path(), Path::new("yarn"));
    let user = Credentials { uid: 1001.into(), gid: 1001.into(), groups: vec![] };
    let cgroup = Some(Path::new("/yarn/id"));
    let around =
        spec::Surroundings { user: &user, node_name: "node", rootfs: "/rootfs".as_ref(), pins: &[], cgroup };
    let spec = spec::spec(&plan, &around);
    assert_eq!(spec["process"]["user"]["uid"], 1001);
    assert_eq!(spec["linux"]["cgroupsPath"], "/yarn/id/runc");
}

#[test]
fn request_cannot_choose_another_cgroup_or_its_devices() {
    assert_refused(request::plan(&request(json!({"cgroupsPath": "/hadoop-yarn"}))), "cgroupsPath");
    assert_refused(request::plan(&request(json!({"resources": {"devices": []}}))), "devices");
}
