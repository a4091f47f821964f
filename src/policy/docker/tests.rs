use super::run::{Argument, Launch, Plan};
use super::{client_files, commands};
use crate::model::error::Result;
use crate::model::job::{Credentials, Job, Placement};
use crate::model::names::{AbsolutePath, Component};
use crate::policy::command_file::CommandFile;
use crate::policy::fixtures::{CONTAINER, assert_refused, config};

/// `settings` are separated by spaces, and come after the least that a `run` needs besides its image.
fn plan(settings: &str) -> Result<Plan> {
    let [work_dir, pid_file] = ["/work", "/pid"].map(|path| AbsolutePath::parse(path).unwrap());
    let [owner, application, container] =
        ["alice", "application_1_0001", CONTAINER].map(|name| Component::parse(name).unwrap());
    let placement = Placement { owner, application, container, local_dirs: vec![], log_dirs: vec![] };
    let job = Job {
        placement,
        work_dir,
        script: "s".into(),
        tokens: "t".into(),
        stores: None,
        pid_file,
        traffic_file: None,
    };
    let user = Credentials { uid: 1001.into(), gid: 1001.into(), groups: vec![1001.into()] };
    let config = config("[docker]\nmodule.enabled=true\ndocker.trusted.registries=local").docker.unwrap();
    let text =
        format!("[docker-command-execution] docker-command=run name={CONTAINER} user=alice {settings}");
    let file = CommandFile::parse(text.replace(' ', "\n").as_bytes())?;
    Launch { job: &job, user_name: "alice", user: &user, config: &config }.plan(&file)
}

#[test]
fn container_runs_as_the_users_numbers_without_privileges() {
    let plan = plan("image=local/job").unwrap();
    for word in ["--user=1001:1001", "--cap-drop=ALL", "--security-opt=no-new-privileges"] {
        assert!(plan.arguments.contains(&Argument::Text(word.into())), "{word}");
    }
}

#[test]
fn mounts_of_hadoop_2_get_their_keys_mode() {
    let plan = plan("image=local/job ro-mounts=/a:/b rw-mounts=/c:/d").unwrap();
    let binds: Vec<_> = plan.binds().map(|bind| (bind.source.to_string(), bind.is_writable)).collect();
    assert_eq!(binds, [("/a".to_owned(), false), ("/c".to_owned(), true)]);
    assert_eq!(plan.notices, [""; 0]);
}

#[test]
fn nothing_is_dropped_in_silence() {
    let plan = plan("image=other/job rw-mounts=/c:/d gpus=all").unwrap();
    assert_eq!(plan.binds().count(), 0);
    assert!(plan.notices[0].contains("gpus") && plan.notices[1].contains("rw-mounts"), "{:?}", plan.notices);
}

#[test]
fn what_the_config_does_not_grant_is_refused() {
    for (setting, rule) in [
        ("privileged=true", "docker.privileged-containers.enabled"),
        ("net=host", "docker.allowed.networks"),
        ("group-add=0", "group-add"),
        ("ro-mounts=/a:/b:rw", "SOURCE:DESTINATION:MODE"),
        ("cgroup-parent=/hadoop-yarn", "cgroup-parent"),
    ] {
        assert_refused(plan(&format!("image=local/job {setting}")), rule);
    }
}

#[test]
fn image_name_cannot_be_an_option() {
    assert!(commands::image("hub.example:5000/a/b:1@sha256:0123456789ab").is_ok());
    assert!(
        ["--privileged", "a//b", "a/../b", "a@sha256:0"].iter().all(|name| commands::image(name).is_err())
    );
}

#[test]
fn client_files_keep_only_data() {
    assert_eq!(client_files::environment(b"A=1\nDOCKER_HOST\n"), b"A=1\n");
    assert_eq!(client_files::credentials(br#"{"credsStore": "program"}"#).unwrap(), br#"{"auths":{}}"#);
}
