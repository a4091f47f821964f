use std::os::unix::fs::MetadataExt;

use nix::mount::MsFlags;

use super::*;

const PREVIOUS: &str = "/run/sandbox/bin/container-executor.previous";

/// A working executor that differs from the installed one.
fn other_build() -> &'static str {
    shell(&format!("(cat {EXECUTOR}; echo other) >/run/other"));
    "/run/other"
}

fn same_content(one: &str, other: &str) -> bool {
    fs::read(one).unwrap() == fs::read(other).unwrap()
}

fn install(options: &str) -> Outcome {
    admin(&format!("install --hadoop-home {HOME} {options}"))
}

#[test]
fn first_install_writes_a_config_and_later_ones_keep_it() {
    let _node = Node::new();
    make_dir("/run/hadoop", "root:root 755");
    let (executor, config) =
        ("/run/hadoop/bin/container-executor", "/run/hadoop/etc/hadoop/container-executor.cfg");
    admin("install --hadoop-home /run/hadoop").exits(1).complains("--group");
    admin("install --hadoop-home /run/hadoop --group missing").exits(1).complains("missing");
    assert!(entries("/run/hadoop").is_empty());

    admin("install --hadoop-home /run/hadoop --group bob").succeeds();
    assert_ownership(executor, "root:bob 6050");
    assert_ownership(config, "root:root 400");
    run(as_user("bob", executor).arg("--checksetup")).succeeds();

    let edited = read(config) + "# edited\n";
    make_file(config, "root:root 400", &edited);
    admin("install --hadoop-home /run/hadoop --group bob").succeeds();
    assert_eq!(read(config), edited);
    assert_eq!(entries("/run/hadoop/bin"), ["container-executor"]);
}

#[test]
fn previous_binary_is_kept_harmless_and_can_be_put_back() {
    let node = Node::new();
    install("--rollback").exits(1).complains("no previous");
    let (other, job) = (other_build(), Job::new("alice", 1));
    let running = node.start(&job, "");
    for _ in 0..2 {
        install(&format!("--group hadoop --executor {other}")).succeeds();
        assert!(same_content(EXECUTOR, other) && !same_content(PREVIOUS, other));
        assert_eq!(fs::metadata(PREVIOUS).unwrap().mode() & 0o6022, 0);
    }
    install("--rollback").succeeds();
    assert!(same_content(EXECUTOR, binary("container-executor").to_str().unwrap()));
    assert_ownership(EXECUTOR, "root:hadoop 6050");
    node.run("--checksetup").succeeds();
    running.finish().succeeds();
}

#[test]
fn rollback_gives_no_setuid_to_a_binary_that_could_not_have_had_it() {
    let _node = Node::new();
    for ownership in ["root:root 755", "yarn:hadoop 750"] {
        set_ownership(EXECUTOR, ownership);
        install(&format!("--executor {}", other_build())).succeeds();
        install("--rollback").succeeds();
        assert_ownership(EXECUTOR, ownership);
    }
}

#[test]
fn refused_install_changes_nothing() {
    let node = Node::new();
    let from_other = format!("--executor {}", other_build());
    let refused = |options: &str, reason: &str| {
        let home = Bystander::watch(HOME);
        install(options).exits(1).complains(reason);
        home.assert_untouched();
    };
    refused(&format!("{from_other} --group bob"), "bob");
    refused("--executor /etc/passwd", "/etc/passwd");
    for (settings, reason) in [
        ("banned.user=alice", "banned.users"),
        ("[devices]\nmodule.enabled=true\ndevices.denied-numbers=no-such-driver:1", "no-such-driver"),
    ] {
        node.configure(settings);
        refused(&from_other, reason);
    }
    node.configure("");
    let bin = format!("{HOME}/bin");
    for (path, ownership) in [(CONFIG, "yarn:root 400"), (&bin, "root:hadoop 775"), (HOME, "yarn:root 755")] {
        set_ownership(path, ownership);
        refused(&from_other, path);
        set_ownership(path, "root:root 755");
    }
    bind_mount(&bin, &bin, MsFlags::MS_NOSUID);
    refused(&from_other, "nosuid");
}

#[test]
fn calls_during_an_install_always_find_a_working_executor() {
    let node = Node::new();
    let from_other = format!("--executor {}", other_build());
    std::thread::scope(|scope| {
        let installer = scope.spawn(|| {
            for options in [&from_other, "--rollback"].repeat(by_length(5, 100)) {
                install(options).succeeds();
            }
        });
        node.run("--checksetup").succeeds();
        while !installer.is_finished() {
            node.run("--checksetup").succeeds();
        }
    });
    assert_eq!(entries(format!("{HOME}/bin")), ["container-executor"]);
}
