use super::*;
use crate::model::devices::CardKind;
use crate::model::request::{Action, Delete, Exclusion, ModuleCall};
use crate::policy::fixtures::{CONTAINER, config};
use std::assert_matches;

const JOB: &str = "app ID /work /script /tokens";

fn words(line: &str) -> Vec<OsString> {
    line.replace("JOB", JOB).replace("ID", CONTAINER).split(' ').map(OsString::from).collect()
}

fn parsed(line: &str) -> Result<Request> {
    parse(&words(line), &config("feature.mount-cgroup.enabled=true\nfeature.docker.enabled=true"))
}

fn action(line: &str) -> Action {
    match parsed(line).unwrap() {
        Request::RunAs(request) => request.action,
        other => panic!("{other:?}"),
    }
}

#[test]
fn grammar_is_consistent() {
    grammar::command().debug_assert();
}

#[test]
fn every_dashed_command_has_its_own_help() {
    for command in grammar::command().get_subcommands().map(clap::Command::get_name) {
        let text = help(&words(&format!("{command} --help"))).unwrap();
        assert!(text.contains(&format!("Usage: container-executor {command}")), "{text}");
    }
    assert_eq!(help(&words("alice alice 3 --help")), None);
}

#[test]
fn module_options_come_in_any_order_and_form() {
    let long = parsed("--dry-run --module-gpu --excluded_gpus=1,2 --container_id ID").unwrap();
    assert_eq!(long, parsed("--dry-run --module-gpu -c ID -e 1,2").unwrap());
    let cards = Exclusion::Cards { kind: CardKind::Gpu, excluded: vec![1, 2] };
    assert_matches!(long, Request::Devices(ModuleCall { request, is_dry_run: true, .. }) if request == cards);
}

#[test]
fn launch_has_the_same_meaning_with_and_without_http() {
    let old = action("alice alice 1 JOB /pid /a%/b /logs cgroups=none%/c/tasks");
    assert_eq!(old, action("alice alice 1 JOB --http /pid /a%/b /logs cgroups=/c/tasks"));
    assert_matches!(old, Action::Launch { job, .. } if job.placement.local_dirs.len() == 2);
}

#[test]
#[cfg(feature = "docker")]
fn docker_forms_of_every_hadoop_version_are_accepted() {
    let old = action("alice alice 4 JOB /pid /local /logs /cmd cgroups=none");
    assert_eq!(old, action("alice alice 4 JOB --http /pid /local /logs /cmd"));
    let hierarchy_of = |line| match parsed(line).unwrap() {
        Request::Docker(DockerCall::Remove { hierarchy, id }) if id == CONTAINER => hierarchy,
        other => panic!("{other:?}"),
    };
    assert_eq!(hierarchy_of("--remove-docker-container ID"), None);
    assert_eq!(hierarchy_of("--remove-docker-container yarn ID").as_deref(), Some("yarn"));
}

#[test]
fn delete_has_three_forms() {
    let paths = |paths: &[&str]| paths.iter().map(PathBuf::from).collect();
    assert_eq!(action("alice alice 3 /x /a /b"), Action::Delete(Delete::Paths(paths(&["/a/x", "/b/x"]))));
    assert_eq!(action("alice alice 3  /a"), Action::Delete(Delete::Bases(paths(&["/a"]))));
    assert_eq!(action("alice alice 3 link"), Action::Delete(Delete::Paths(paths(&[]))));
}

#[test]
fn mistakes_have_the_protocols_exit_codes() {
    for (line, exit) in [
        ("--no-such-command", 1),
        ("--module-gpu -e 1", 1),
        ("--dry-run --checksetup", 1),
        ("--mount-cgroups yarn", 1),
        ("--mount-cgroups yarn cpu,release_agent=/x", 3),
        ("alice alice 7 /", 3),
        ("alice alice 2 1 9", 9),
        ("alice alice 3", 21),
        ("--tc-read-state", 32),
        ("alice alice 1 JOB /pid /local /logs cgroups=none /tc", 32),
        ("alice alice 0 app x /tokens /local /logs program", 43),
    ] {
        assert_eq!(parsed(line).unwrap_err().exit, Exit(exit), "{line}");
    }
}
