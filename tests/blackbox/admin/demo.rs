use std::process::Command;

use super::*;

/// Outside any node, since it makes its own.
fn demo() -> Outcome {
    let before = (mount_points(), exists(HOME));
    let running = Running::start(Command::new(binary("ce-admin")).arg("demo"));
    let name = format!("ce-sandbox-{}-*", running.child.id());
    let outcome = running.finish().succeeds();
    assert_eq!((mount_points(), exists(HOME)), before);
    // It fails when the cgroups of other tests vanish under it.
    assert_eq!(run(Command::new("find").args([CGROUP_ROOT, "-name", &name])).stdout, "");
    outcome
}

#[test]
fn demo_shows_refusals_and_leaves_nothing() {
    let shown = [
        "195:0: allowed",
        "195:1: refused by the kernel",
        "195:2: refused",
        "Nonzero exit code=255",
        "CONTAINER",
    ];
    assert_has(&demo().stdout, &shown);
}

mod guest {
    use super::*;

    #[test]
    #[ignore = "needs a guest"]
    fn demo_shows_a_limit_biting() {
        drop(Node::in_guest("v"));
        assert_has(&demo().stdout, &["process limit reached", "granted 64 MiB"]);
    }
}
