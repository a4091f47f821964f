//! `ce-admin inspect` on a crowded node.

use super::*;

pub fn cases() -> Vec<Case> {
    let inspect = |count: usize| {
        move |node: &Node, _: &str| {
            let containers = || {
                fs::read_dir(node.sandbox.hierarchy("pids"))
                    .unwrap()
                    .flatten()
                    .filter(|entry| entry.path().is_dir())
            };
            for _ in containers().count()..count {
                let container = node.ids().container;
                node.sandbox.make_cgroup("devices", &container).unwrap();
                time(EXECUTOR, &format!("--module-resources -c {container} --memory 1g --cpus 1 --pids 99"));
                time(EXECUTOR, &format!("--module-gpu -c {container} -e 1,2,3"));
            }
            time_as(0, command(env!("CARGO_BIN_EXE_ce-admin"), &format!("--config {CONFIG} inspect")))
        }
    };
    let cases = [("1,000", 1000), ("10,000", 10_000)]
        .map(|(name, count)| case(format!("ce-admin inspect, {name} containers"), 7, inspect(count)));
    cases
        .map(|case| {
            case.with("[resources]\nmodule.enabled=true\n[gpu]\nmodule.enabled=true")
                .beside(Original::Nothing)
        })
        .into()
}
