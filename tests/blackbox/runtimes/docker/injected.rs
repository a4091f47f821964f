//! Docker's commands, with each system call failing in turn and the executor killed at each.

use super::*;

fn started(docker: &Docker) -> Option<String> {
    docker.calls().into_iter().find(|call| call.starts_with("run "))
}

#[test]
fn container_starts_as_planned_or_not_at_all() {
    let docker = Docker::with_stand_in();
    docker.configure(STAND_IN, "docker.inspect.max.retries=1");
    faults::runtime_starts_as_planned_or_not_at_all(&docker, || started(&docker));
}

#[test]
fn refused_mount_stays_refused() {
    let docker = Docker::with_stand_in();
    faults::refused_mount_stays_refused(&docker, STAND_IN, || started(&docker));
}

#[test]
fn removal_is_complete_or_fails() {
    let docker = Docker::with_stand_in();
    with_each_fault(&docker.node, 7, |number, faulty| {
        let job = Job::new("alice", number);
        run(&mut docker.launcher(&job, "", &["/run/data/rw:/rw:rw"])).succeeds();
        let outcome = faulty(&words(&format!("--remove-docker-container {}", job.id)));
        assert!(outcome.code != 0 || leftovers().is_empty() && !exists("/run/made"), "{outcome}");
        docker.remove(&job);
        assert!(leftovers().is_empty() && exists("/run/data/rw/file"));
    });
}

#[test]
fn client_is_asked_or_the_call_fails() {
    let (docker, id) = (Docker::with_stand_in(), container_id(1));
    make_file("/run/made", "root:root 644", "");
    let file = command_file(SECTION, &format!("docker-command=kill; name={id}"));
    for line in [
        format!("--run-docker {file}"),
        format!("--inspect-docker-container --format={{{{.State.Status}}}} {id}"),
    ] {
        docker.node.run(&line).succeeds();
        let planned = docker.calls();
        with_each_fault(&docker.node, 7, |_, faulty| {
            let (outcome, calls) = (faulty(&words(&line)), docker.calls());
            assert!(calls == planned || calls.is_empty() && outcome.code != 0, "{calls:?}: {outcome}");
        });
    }
}

#[test]
fn bad_disk_does_not_stop_a_launch() {
    faults::bad_disk_does_not_stop_a_launch(&Docker::with_stand_in());
}
