//! `ce-admin` on a crowded node, and on large logs.

use super::*;
use crate::node::ORIGINAL;
use std::io::Write;

/// `CE_ADMIN` names another build to time.
fn admin(line: &str) -> f64 {
    let program = std::env::var("CE_ADMIN").unwrap_or(env!("CARGO_BIN_EXE_ce-admin").to_owned());
    time_as(0, command(&program, &format!("--config {CONFIG} {line}")))
}

/// Lines as a Spark executor logs them, with a record after each 100 KiB.
fn write_logs(path: &str, mebibytes: usize) {
    let line = |number| {
        format!(
            "27/01/05 12:00:00 INFO Executor: Finished task {number}.0 in container_e07_1700000000000_0001_01_000002\n"
        )
    };
    let text: String = (0..1000).map(line).collect();
    let mut file = fs::File::create(path).unwrap();
    for number in 0..(mebibytes << 20) / text.len() {
        let identity = format!(
            r#""id":"c{number}","application":"a{}","user":"u","owner":"u","runtime":"plain""#,
            number / 50
        );
        let figures = r#""start":1.5,"wall_seconds":9.5,"exit_status":0,"cause":"exited","memory":{"granted_bytes":1024},"cpu":{"weight":100}"#;
        writeln!(file, r#"{text}{{"container_usage":1,{identity},{figures}}}"#).unwrap();
    }
}

pub fn cases() -> Vec<Case> {
    let crowded = |line: &'static str, count: usize| {
        let sample = move |node: &Node, _: &str| {
            once("crowd", || {
                for container in (0..count).map(|_| node.ids().container) {
                    node.sandbox.make_cgroup("devices", &container).unwrap();
                    time(
                        EXECUTOR,
                        &format!("--module-resources -c {container} --memory 1g --cpus 1 --pids 99"),
                    );
                    time(EXECUTOR, &format!("--module-gpu -c {container} -e 1,2,3"));
                }
            });
            admin(line)
        };
        let config = "[resources]\nmodule.enabled=true\n[gpu]\nmodule.enabled=true";
        case(format!("ce-admin {line}, {count} containers"), if count > 500 { 5 } else { 21 }, sample)
            .with(config)
            .beside(Original::Nothing)
    };
    let report = |mebibytes| {
        let sample = move |_: &Node, program: &str| {
            let logs = format!("{DISKS}/logs");
            once("logs", || write_logs(&logs, mebibytes));
            match program {
                ORIGINAL => time_as(0, command("/bin/grep", &format!("-F container_usage {logs}"))),
                _ => admin(&format!("report {logs}")),
            }
        };
        case(format!("ce-admin report, {mebibytes} MiB (beside grep -F)"), 7, sample)
    };
    let commands =
        ["inspect", "metrics"].into_iter().flat_map(|line| [500, 5000].map(|count| crowded(line, count)));
    commands.chain([0, 500].map(|count| crowded("doctor", count))).chain([1, 1024].map(report)).collect()
}
