//! The install checks that precede every command.

use std::fs;
use std::os::unix::process::CommandExt;

use nix::mount::MsFlags;
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;

use crate::harness::*;

const CONFIG_DIR: &str = "/run/sandbox/etc/hadoop";

#[test]
fn checksetup_is_silent_and_needs_no_hierarchy_yet() {
    let node = Node::new();
    node.configure("[gpu]\nmodule.enabled=true\n[devices]\nmodule.enabled=true\ndevices.denied-numbers=60:1");
    fs::remove_dir(node.hierarchy("devices")).unwrap();
    let outcome = node.run("--checksetup").succeeds();
    assert_eq!(outcome.stdout + &outcome.stderr, "");
}

#[test]
fn binary_must_be_roots_setuid_and_writable_by_nobody_else() {
    let node = Node::new();
    set_ownership(CONFIG, "root:root 644");
    for mode in ["6050", "4050", "4750", "6054"] {
        set_ownership(EXECUTOR, &format!("root:hadoop {mode}"));
        node.run("--checksetup").succeeds();
    }
    let modes = ["6070", "6052", "6051", "2050", "750"].map(|mode| format!("root:hadoop {mode}"));
    for ownership in modes.iter().map(String::as_str).chain(["alice:hadoop 6050", "root:bob 6055"]) {
        set_ownership(EXECUTOR, ownership);
        node.run("--checksetup").exits(22).complains(EXECUTOR);
        node.run("alice alice 5 /").exits(22);
    }
}

#[test]
fn binary_must_have_the_configured_group() {
    let node = Node::new();
    for (group, code) in [("bob", 22), ("no-such-group", 24), ("59000", 24)] {
        fs::write(CONFIG, format!("yarn.nodemanager.linux-container-executor.group={group}\n")).unwrap();
        node.run("--checksetup").exits(code).complains(group);
    }
}

#[test]
fn config_and_its_ancestors_must_be_writable_by_root_alone() {
    let node = Node::new();
    for (path, wrong) in [
        (CONFIG, "yarn:hadoop 400"),
        (CONFIG, "root:hadoop 420"),
        (CONFIG, "root:root 402"),
        (CONFIG_DIR, "yarn:hadoop 755"),
        (CONFIG_DIR, "root:hadoop 775"),
        (HOME, "root:root 1777"),
        ("/run", "alice:alice 755"),
    ] {
        let right = ownership(path);
        set_ownership(path, wrong);
        node.run("--checksetup").exits(24).complains(path);
        node.run("alice alice 5 /").exits(24);
        set_ownership(path, &right);
        node.run("--checksetup").succeeds();
    }
}

#[test]
fn root_directory_is_checked_too() {
    let _node = Node::new();
    shell(&format!(
        "mkdir -p /run/root/proc /run/root{HOME}; cd /run/root
         for top in /usr /etc /dev /proc /lib /lib64 {HOME}; do
             if [ -d $top ]; then mkdir -p .$top; mount --rbind $top .$top; fi
         done"
    ));
    for (mode, code) in [("755", 0), ("777", 24)] {
        set_ownership("/run/root", &format!("root:root {mode}"));
        let args = ["--userspec=yarn:hadoop", "/run/root", EXECUTOR, "--checksetup"];
        run(as_user("root", "/usr/sbin/chroot").args(args)).exits(code);
    }
}

#[test]
fn linked_config_is_judged_where_it_really_is() {
    let node = Node::new();
    make_dir("/run/elsewhere", "root:root 755");
    fs::rename(CONFIG, "/run/elsewhere/real.cfg").unwrap();
    make_link(CONFIG, "root", "/run/elsewhere/real.cfg");
    node.run("--checksetup").succeeds();
    set_ownership("/run/elsewhere", "yarn:hadoop 755");
    node.run("--checksetup").exits(24).complains("/run/elsewhere");
}

#[test]
fn config_must_be_a_regular_file() {
    let node = Node::new();
    fs::remove_file(CONFIG).unwrap();
    mkfifo(CONFIG, Mode::S_IRUSR).unwrap();
    node.run("--checksetup").exits(24).complains(CONFIG);
    fs::remove_file(CONFIG).unwrap();
    make_dir(CONFIG, "root:root 755");
    node.run("--checksetup").exits(24).complains(CONFIG);
}

#[test]
fn missing_config_falls_back_to_etc_and_the_caller_cannot_redirect_it() {
    let node = Node::new();
    mount_tmpfs("/etc", "mode=755");
    for name in ["passwd", "group", "nsswitch.conf"] {
        fs::copy(format!("{HOME}/etc/{name}"), format!("/etc/{name}")).unwrap();
    }
    let text = read(CONFIG);
    fs::remove_file(CONFIG).unwrap();
    for directory in ["/run/decoy", "/run/decoy/etc/hadoop", "/run/decoy/bin"] {
        make_dir(directory, "root:root 755");
        make_file(format!("{directory}/container-executor.cfg"), "root:root 400", &text);
    }
    let variables = ["HADOOP_CONF_DIR", "HADOOP_HOME", "HADOOP_YARN_HOME"].map(|name| (name, "/run/decoy"));
    let mut command = node.executor();
    command.arg0("/run/decoy/bin/container-executor").current_dir("/run/decoy/bin").envs(variables);
    run(command.arg("--checksetup")).exits(24).complains(CONFIG);

    make_dir("/etc/hadoop/conf", "root:root 755");
    make_file("/etc/hadoop/conf/container-executor.cfg", "root:root 400", &text);
    node.run("--checksetup").succeeds();
    make_file(CONFIG, "root:root 400", "junk");
    node.run("--checksetup").exits(24);
}

#[test]
fn link_to_the_binary_finds_the_real_config() {
    let _node = Node::new();
    make_link("/run/executor", "yarn", EXECUTOR);
    run(as_user("yarn", "/run/executor").arg("--checksetup")).succeeds();
}

#[test]
fn every_fault_is_listed_at_once_with_its_remedy() {
    let node = Node::new();
    node.configure("min.user.id=many\nbanned.user=bob");
    set_ownership(EXECUTOR, "root:hadoop 6070");
    node.run("--checksetup").exits(24).complains("min.user.id").complains("banned.user").complains(EXECUTOR);

    node.configure("");
    set_ownership(CONFIG, "yarn:hadoop 400");
    set_ownership(CONFIG_DIR, "root:root 777");
    let outcome = node.run("--checksetup").exits(24).complains("6070").complains("777");
    for (path, remedy) in [(EXECUTOR, "chmod"), (CONFIG, "chown"), (CONFIG_DIR, "chmod")] {
        let names_path = |line: &str| line.split([' ', ':', ',', '\'', '"', '`']).any(|word| word == path);
        let listed = outcome.stderr.lines().any(|line| names_path(line) && line.contains(remedy));
        assert!(listed, "no {remedy} for {path} from {outcome}");
    }
}

#[test]
fn nosuid_mount_is_named() {
    let node = Node::new();
    bind_mount(HOME, HOME, MsFlags::MS_NOSUID);
    let outcome = node.run("--checksetup").complains("nosuid");
    assert!([22, 24].contains(&outcome.code), "{outcome}");
}

#[test]
fn help_and_version_need_no_install() {
    let node = Node::new();
    fs::remove_file(CONFIG).unwrap();
    set_ownership(EXECUTOR, "root:root 755");
    node.run("--help").succeeds().says("--checksetup").says("--module-gpu");
    node.run("--version").succeeds().says(env!("CARGO_PKG_VERSION"));
}

#[test]
fn library_loading_ignores_the_callers_directories() {
    let node = Node::new();
    // The loader gives up on the first of these that it tries.
    for directory in ["bin", "lib", "lib/native", "planted"].map(|name| format!("{HOME}/{name}")) {
        make_dir(&directory, "root:root 755");
        for library in ["libc.so.6", "libgcc_s.so.1", "libcrypto.so", "libcrypto.so.3"] {
            make_file(format!("{directory}/{library}"), "yarn:hadoop 755", "not a library");
        }
    }
    let planted = format!("{HOME}/planted");
    let mut command = node.executor();
    command.env("LD_LIBRARY_PATH", &planted).env("LD_PRELOAD", format!("{planted}/libcrypto.so"));
    let outcome = run(command.current_dir(&planted).arg("--checksetup")).succeeds();
    assert_eq!(outcome.stderr, "");
}

#[test]
fn library_loading_has_no_rpath() {
    let _node = Node::new();
    let dynamic = shell(&format!("readelf --dynamic {EXECUTOR}")).says("libc.so.6");
    assert!(!dynamic.stdout.contains("RPATH") && !dynamic.stdout.contains("RUNPATH"), "{dynamic}");
}
