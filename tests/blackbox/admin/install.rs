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

/// Without `--config`.
fn install_into(home: &str, options: &str) -> Outcome {
    run(as_user("root", binary("ce-admin")).args(["install", "--hadoop-home", home]).args(words(options)))
}

/// Stands for Hadoop's own executor, which has the path of its config compiled in.
fn make_foreign_executor(path: &str, config: &str) -> Vec<u8> {
    let bytes = format!("\x7fELF\0%s is not in container-executor.cfg\0{config}\0").into_bytes();
    make_file(path, "root:hadoop 6050", &bytes);
    bytes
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
    install_into("/run/hadoop", "").exits(1).complains("--group");
    install_into("/run/hadoop", "--group missing").exits(1).complains("missing");
    assert!(entries("/run/hadoop").is_empty());

    install_into("/run/hadoop", "--group bob").succeeds();
    assert_ownership(executor, "root:bob 6050");
    assert_ownership(config, "root:root 400");
    run(as_user("bob", executor).arg("--checksetup")).succeeds();

    let edited = read(config) + "# edited\n";
    make_file(config, "root:root 400", &edited);
    install_into("/run/hadoop", "--group bob").succeeds();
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
    bind_mount(&bin, &bin, MsFlags::MS_NOEXEC);
    refused(&from_other, "noexec");
    admin("doctor").exits(1).says("noexec");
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

#[test]
fn config_that_the_old_executor_read_stays_in_force() {
    for names_it in [true, false] {
        let node = Node::new();
        let site_config = "/run/site/container-executor.cfg";
        node.configure("banned.users=bob");
        shell(&format!("mkdir /run/site; cp -p {CONFIG} {site_config}"));
        make_foreign_executor(EXECUTOR, if names_it { "none" } else { site_config });
        let options = if names_it { format!("--config {site_config}") } else { String::new() };
        install_into(HOME, &options).exits(1).complains(site_config);

        fs::remove_file(CONFIG).unwrap();
        let before = Bystander::watch(HOME);
        install_into(HOME, &format!("{options} --dry-run"))
            .succeeds()
            .says("Would link")
            .says("Would write the executor");
        before.assert_untouched();
        install_into(HOME, &format!("{options} --group hadoop")).succeeds();
        node.launch(&Job::new("bob", 1), "").exits(255).complains(site_config);
        install_into(HOME, &options).succeeds().says("installed already");
    }
}

#[test]
fn original_binary_outlasts_any_number_of_upgrades() {
    let _node = Node::new();
    let other = other_build();
    let original = make_foreign_executor(EXECUTOR, "../etc/hadoop/container-executor.cfg");
    for options in ["", &format!("--executor {other}")].repeat(3) {
        install_into(HOME, options).succeeds();
    }
    for _ in 0..2 {
        install("--rollback").succeeds();
    }
    assert_eq!(fs::read(EXECUTOR).unwrap(), original);
    assert_ownership(EXECUTOR, "root:hadoop 6050");
}

#[test]
fn executor_behind_a_link_keeps_the_config_beside_its_real_place() {
    let _node = Node::new();
    shell("mkdir -p /run/hadoop/bin /run/real/bin /run/real/conf");
    make_foreign_executor("/run/real/bin/container-executor", "../conf/container-executor.cfg");
    shell(&format!("cp {CONFIG} /run/real/conf; ln -s /run/real/bin/container-executor /run/hadoop/bin"));
    install_into("/run/hadoop", "--group hadoop").succeeds();
    let config = fs::canonicalize("/run/hadoop/etc/hadoop/container-executor.cfg").unwrap();
    assert_eq!(config.to_str(), Some("/run/real/conf/container-executor.cfg"));
}
