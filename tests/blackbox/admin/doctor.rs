use nix::mount::MsFlags;

use super::*;
use crate::resources::pick;

per_version!(all_faults_are_named_at_once_and_their_remedies_work, hierarchy_of_another_user_is_taken_back);

const SITE: &str = "/run/sandbox/etc/hadoop/yarn-site.xml";

fn add_property(name: &str, value: &str) {
    let property = format!("<property><name>{name}</name><value>{value}</value></property>");
    let earlier = fs::read_to_string(SITE).unwrap_or("<configuration></configuration>".into());
    // As in Hadoop, the last value wins.
    make_file(
        SITE,
        "root:root 644",
        earlier.replace("</configuration>", &format!("{property}\n</configuration>")),
    );
}

/// `place` is `in FILE` or `under [SECTION] in FILE`.
fn set(setting: &str, place: &str) {
    let ((key, value), (section, file)) =
        (setting.split_once('=').unwrap(), place.split_once("in ").unwrap());
    if file == SITE {
        return add_property(key, value);
    }
    let (section, text) = (section.trim_start_matches("under ").trim(), read(file));
    let mut lines: Vec<_> = [""].into_iter().chain(text.lines()).collect();
    if !lines.contains(&section) {
        lines.push(section);
    }
    let start = lines.iter().position(|line| *line == section).unwrap() + 1;
    let mut own = lines[start..].iter().take_while(|line| !line.starts_with('['));
    match own.position(|line| line.starts_with(&format!("{key}="))) {
        Some(offset) => lines[start + offset] = setting,
        None => lines.insert(start, setting),
    }
    fs::write(file, lines[1..].join("\n") + "\n").unwrap();
}

fn follow_remedies(outcome: &Outcome) {
    protect_machine();
    for remedy in outcome.lines().iter().filter_map(|line| line.strip_prefix("  remedy: ")) {
        match remedy.strip_prefix("set ").and_then(|rest| rest.split_once(' ')) {
            Some((setting, place)) => set(setting, place),
            None => drop(shell(&format!("PATH={}:$PATH; {remedy}", binary("").display()))),
        }
    }
}

fn faults(outcome: &Outcome) -> Vec<&str> {
    outcome.lines().into_iter().filter_map(|line| line.strip_prefix("FAULT: ")).collect()
}

fn all_faults_are_named_at_once_and_their_remedies_work(node: Node) {
    node.configure("[gpu]\nmodule.enabled=true\ngpu.allowed-device-minor-numbers=0,1");
    for (name, value) in [
        ("container-executor.class", "org.apache.hadoop.yarn.server.nodemanager.DefaultContainerExecutor"),
        ("linux-container-executor.group", "bob"),
        ("linux-container-executor.cgroups.hierarchy", "/other"),
        ("linux-container-executor.cgroups.mount-path", "/run/elsewhere"),
        ("resource-plugins", "yarn.io/gpu"),
        ("resource-plugins.gpu.allowed-gpu-devices", "0:0,1:2"),
        ("pluggable-device-framework.enabled", "true"),
        ("resource.network.enabled", "true"),
        ("local-dirs", &LOCAL_DIRS.join(",")),
        ("log-dirs", LOG_DIRS[0]),
    ] {
        add_property(&format!("yarn.nodemanager.{name}"), value);
    }
    let bin = format!("{HOME}/bin");
    set_ownership(EXECUTOR, "root:bob 750");
    set_ownership(CONFIG, "yarn:root 400");
    set_ownership(format!("{HOME}/etc"), "root:root 777");
    set_ownership(node.hierarchy("devices"), "root:root 777");
    set_ownership(format!("{}/usercache", LOCAL_DIRS[1]), "alice:hadoop 755");
    set_ownership(LOG_DIRS[0], "root:root 755");
    bind_mount(&bin, &bin, MsFlags::MS_NOSUID);
    let expected = [
        "must have the setuid bit",
        "must have the config's group",
        "nosuid mount",
        "container-executor.cfg is owned",
        "/run/sandbox/etc ",
        "DefaultContainerExecutor",
        "the group is \"bob\"",
        "hierarchy is /other",
        "gpu lists disagree",
        "devices module is off",
        "feature.tc.enabled",
        "world-writable",
        "not owned by yarn",
        "local1/usercache",
        "log0",
        pick(&node, "mount-path", "no devices link"),
    ];

    let before = snapshot(HOME);
    let outcome = admin("doctor").exits(1);
    assert!(snapshot(HOME) == before, "doctor changed something");
    assert_has(&faults(&outcome).join("\n"), &expected);
    assert!(faults(&outcome).len() == expected.len() && !outcome.stdout.contains('\x1b'), "{outcome}");

    follow_remedies(&outcome);
    admin("doctor").succeeds().says("isolation works").says("gpu.allowed-device-minor-numbers=0,2");
    assert!(node.cgroups().is_empty());
    node.launch(&Job::new("alice", 1), "").succeeds();
}

/// Taking that user for the NM's would have the remedies hand it the executor.
fn hierarchy_of_another_user_is_taken_back(node: Node) {
    node.configure("[devices]\nmodule.enabled=true");
    set_ownership(node.hierarchy("devices"), "alice:alice 755");
    let outcome = admin("doctor").exits(1);
    assert!(!outcome.stdout.contains("usermod"), "{outcome}");
    follow_remedies(&outcome);
    admin("doctor").succeeds();
    assert_ownership(node.hierarchy("devices"), "yarn:hadoop 755");
}

#[test]
fn unreadable_files_do_not_hide_other_faults() {
    let node = Node::new();
    node.configure(
        "min.user.id=many\nbanned.user=bob\n[fpga]\nmodule.enabled=true\nfpga.major-device-number=4000",
    );
    make_file(SITE, "root:root 644", "<configuration><property>");
    set_ownership(EXECUTOR, "root:hadoop 6055");
    let outcome = admin("doctor").exits(1).says("no driver has the major 4000");
    assert_has(&faults(&outcome).join("\n"), &["line 2", "line 3", SITE, "by others"]);

    fs::remove_file(CONFIG).unwrap();
    assert_has(&faults(&admin("doctor").exits(1)).join("\n"), &[CONFIG, SITE, "by others"]);
}

#[test]
fn isolation_is_proved_and_not_assumed() {
    let node = Node::new();
    node.configure("[devices]\nmodule.enabled=true");
    admin("doctor").succeeds().says("isolation works");
    shell(&format!("cp /bin/true {EXECUTOR}"));
    set_ownership(EXECUTOR, "root:hadoop 6050");
    admin("doctor").exits(1).says("FAULT: devices are not isolated");
    assert!(node.cgroups().is_empty());
}
