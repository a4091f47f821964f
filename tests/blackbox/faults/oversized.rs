//! Input at and past the stated limits, with memory and processor time capped.

use std::fs::File;

use crate::devices::modules;
use crate::harness::*;

fn capped(node: &Node, line: &str) -> Outcome {
    let outcome = run(node.executor_after("ulimit -v 131072; ulimit -t 20; exec").args(words(line)));
    assert!(outcome.stderr.len() < 1 << 20, "{} bytes of complaint", outcome.stderr.len());
    outcome
}

fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(",")
}

#[test]
fn config_of_a_mebibyte_loads_and_a_larger_one_is_refused() {
    let node = Node::new();
    for filler in ["# a comment\n", "\n", "[gpu]\n", "banned.users=bob\n"] {
        node.configure(&filler.repeat((1 << 20) / filler.len() / sweep_step(1)));
        capped(&node, "--checksetup").succeeds();
    }
    node.configure(
        &(0..50_000 / sweep_step(1)).map(|key| format!("site.setting{key}=1\n")).collect::<String>(),
    );
    capped(&node, "--checksetup").succeeds();

    node.configure(&"#".repeat(2 << 20));
    capped(&node, "--checksetup").exits(24).complains(CONFIG);
    File::options().write(true).open(CONFIG).unwrap().set_len(1 << 40).unwrap();
    capped(&node, "--checksetup").exits(24).complains(CONFIG);
}

#[test]
fn config_full_of_faults_gets_a_bounded_answer() {
    let node = Node::new();
    for text in ["junk\n".repeat(200_000 / sweep_step(1)), format!("{}=1", "banned.users".repeat(80_000))] {
        node.configure(&format!("{text}\nmin.user.id=x"));
        capped(&node, "--checksetup").exits(24);
    }
}

#[test]
fn config_lists_have_a_limit() {
    let node = Node::new();
    for (count, code) in [(8192, 0), (8193, 24)] {
        node.configure(&format!("banned.users={}", list(count, |user| format!("user{user}"))));
        capped(&node, "--checksetup").exits(code);
        let denied = list(count, |minor| format!("c-60:{}", 2 * minor));
        node.configure(&modules(&format!("devices.denied-numbers={denied}"), "", ""));
        capped(&node, "--checksetup").exits(code);
    }
}

#[test]
fn oversized_arguments_are_refused() {
    let node = Node::new();
    node.configure(&format!("feature.tc.enabled=true\n{}", modules("", "", "")));
    let id = container_id(1);
    let cgroup = node.device_cgroup(&id);
    let long = "9".repeat(130_000);
    for line in [
        format!("--module-devices -c {id} -e {}", list(8193, |minor| format!("c-195:{minor}-r"))),
        format!("--module-gpu -c {id} -e {}", list(8193, |minor| minor.to_string())),
        format!("--module-gpu -c {id} -e 1,{long}"),
        format!("--module-gpu -c container_1_2_3_{long}"),
        format!("--module-gpu -c {id} {}", "-e 1 ".repeat(20_000)),
        format!("--{long}"),
    ] {
        capped(&node, &line).exits(1);
    }
    assert_devices(&cgroup, "c195:1", "");

    make_file("/run/batch", "yarn:hadoop 600", "");
    File::options().write(true).open("/run/batch").unwrap().set_len(1 << 40).unwrap();
    capped(&node, "--tc-modify-state /run/batch").exits(28);
    for line in
        [format!("{long} alice 5 /"), format!("alice alice 5 /{long}"), format!("alice alice 2 {long} 0")]
    {
        capped(&node, &line).fails();
    }
}
