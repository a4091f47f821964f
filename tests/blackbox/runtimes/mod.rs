//! Docker, runc and the shell into a container.

#[cfg(feature = "docker")]
mod docker;
#[cfg(any(feature = "docker", feature = "runc"))]
mod faults;
#[cfg(any(feature = "docker", feature = "runc"))]
mod images;
#[cfg(feature = "runc")]
mod runc;
mod shell;

use std::io::Write;

use crate::harness::*;

const COMMAND_FILE: &str = "/run/sandbox/local0/nmPrivate/request.cmd";

/// Writes a `.cmd` file as the NM does. `settings` are separated by `; `, and the last of a key wins.
fn command_file(section: &str, settings: &str) -> &'static str {
    let pairs = settings.split("; ").filter_map(|setting| setting.split_once('='));
    let pairs: std::collections::BTreeMap<_, _> = pairs.collect();
    let lines: String = pairs.iter().map(|(key, value)| format!("  {key}={value}\n")).collect();
    make_file(COMMAND_FILE, "yarn:hadoop 644", format!("[{section}]\n{lines}"));
    COMMAND_FILE
}

fn press(shell: Running, keys: &str) -> Running {
    shell.child.stdin.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
    shell
}

/// Calls that need the runtime, with the wrong arguments where that must not be noticed first.
fn assert_disabled(node: &Node, runtime: &str) {
    let launch = format!("alice alice 4 {APP} {} /w /s /t --http /p /l /l /c", container_id(1));
    let calls = match runtime {
        "docker" => {
            vec!["--run-docker /c", "--inspect-docker-container", "--remove-docker-container", &launch]
        }
        _ => vec!["--run-runc-container /c", "--reap-runc-layer-mounts"],
    };
    for call in calls {
        node.run(call).exits(32).complains(&format!("Feature disabled: {runtime}"));
    }
    if runtime == "docker" {
        let settings = format!("docker-command=exec; name={}; launch-command=/bin/sh", container_id(1));
        let file = command_file("docker-command-execution", &settings);
        node.call(["--exec-container", file]).exits(32).complains("Feature disabled: docker");
    }
}

#[test]
fn runtimes_are_off_until_the_config_enables_them() {
    let node = Node::new();
    node.run("--exec-container /c").exits(32).complains("Feature disabled: terminal");
    node.configure("feature.terminal.enabled=true\n[docker]\nmodule.enabled=false");
    assert_disabled(&node, "docker");
    assert_disabled(&node, "runc");
}

#[test]
#[cfg(not(all(feature = "docker", feature = "runc")))]
fn config_cannot_enable_what_was_not_built() {
    let node = Node::new();
    node.configure(
        "feature.terminal.enabled=true\n[docker]\nmodule.enabled=true\n[runc]\nmodule.enabled=true",
    );
    #[cfg(not(feature = "docker"))]
    assert_disabled(&node, "docker");
    #[cfg(not(feature = "runc"))]
    assert_disabled(&node, "runc");
}
