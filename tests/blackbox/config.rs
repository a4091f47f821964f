//! What the config reader accepts, and what it refuses as ambiguous.

use std::fs;

use crate::harness::*;

const GROUP: &str = "yarn.nodemanager.linux-container-executor.group=hadoop";

#[track_caller]
fn assert_bans(node: &Node, banned: &str, permitted: &str) {
    let config = read(CONFIG);
    for (users, code) in [(banned, 255), (permitted, 0)] {
        for user in words(users) {
            let outcome = node.run(&format!("{user} {user} 5 {HOME}/bin"));
            assert_eq!(outcome.code, code, "{config:.500}\n{outcome}");
        }
    }
}

#[test]
fn stray_whitespace_and_many_sections_do_not_hide_a_ban() {
    let node = Node::new();
    let sections: String = (0..100).map(|number| format!("[site{number}]\nnote=1\n")).collect();
    for text in [
        format!("{GROUP}\nbanned.users=bob").into_bytes(),
        format!("\u{feff}banned.users=bob\n{GROUP}\n").into(),
        format!("{GROUP}\r\n\r\nbanned.users=bob\r\n[gpu]\r\n").into(),
        format!(" \t\n  # note\n\t{GROUP} \n banned.users = bob # note\n  [gpu] # note\n").into(),
        format!("{GROUP}#note\nbanned.users=bob#,alice\n").into(),
        format!("{GROUP}\nbanned.users=yarn, bob ,,\n").into(),
        format!("{GROUP}\nbanned.users=bob\n{sections}").into(),
        format!("{GROUP}\nbanned.users=bob\nbanned.users=bob\n{GROUP}\n[gpu]\n[gpu]\n").into(),
        format!("{GROUP}\nbanned.users=\nbanned.users=bob\n").into(),
        format!("{GROUP}\nbanned.users=bob\nsite.owner=ops\n[gpu]\ngpu.major-device-number\n").into(),
        format!("{GROUP}\nbanned.users=bob\n[gpu]\nmodule.enabled=false\ngpu.major-device-number=x").into(),
        [b"# caf\xe9 \xff\n", GROUP.as_bytes(), b"\nbanned.users=bob # \xfe\n"].concat(),
    ] {
        fs::write(CONFIG, text).unwrap();
        assert_bans(&node, "bob", "alice");
    }
}

#[test]
fn blank_value_leaves_the_default() {
    let node = Node::new();
    node.add_accounts("passwd", "daemon:x:999:999::/:/bin/sh");
    for blank in ["", "=", "= ", "=#note", "= #note", "=\r"] {
        node.configure(&format!("banned.users{blank}\nmin.user.id{blank}"));
        assert_bans(&node, "yarn daemon", "alice");
    }
}

#[test]
fn booleans_take_any_case_or_a_digit() {
    let node = Node::new();
    let id = container_id(1);
    node.device_cgroup(&id);
    for (values, on) in [("true TRUE True 1", true), ("false FALSE 0", false)] {
        for value in words(values) {
            node.configure(&format!("feature.yarn.sysfs.enabled={value}\n[gpu]\nmodule.enabled={value}"));
            node.run(&format!("--module-gpu -c {id}")).exits(if on { 0 } else { 255 });
            node.run(&format!("alice alice 6 app {}", LOCAL_DIRS[0])).exits(if on { 18 } else { 32 });
        }
    }
}

#[test]
fn ambiguous_lines_are_refused_with_file_and_line() {
    let node = Node::new();
    // Each text starts at line 71, a number that is in no message by chance.
    for (text, mentions) in [
        ("banned.users=bob\nbanned.users=alice", "71 72 banned.users"),
        ("[cgroups]\nroot=/a\n[cgroups]\nroot=/b", "72 74 root"),
        ("[gpu]\nbanned.users=bob", "72 banned.users"),
        ("[site]\nmin.user.id=60000", "72 min.user.id"),
        ("devices.denied-numbers=60:1", "71 [devices]"),
        ("[gpu]\nmodule.enabled=true\ndevices.denied-numbers=60:1", "73 [devices]"),
        ("banned.user=bob", "71 banned.users"),
        ("baned.users=bob", "71 banned.users"),
        ("Banned.Users=bob", "71 banned.users"),
        ("min.user_id=60000", "71 min.user.id"),
        ("[devices]\nmodule.enabled=true\ndevices.denied_numbers=60:1", "73 devices.denied-numbers"),
        ("[devices]\nmodule.enable=true\ndevices.denied-numbers=60:1", "72 module.enabled"),
        ("banned.users=[alice, bob]", "71 banned.users"),
        ("banned.users=\"alice,bob\"", "71 banned.users"),
        ("banned.users='bob'", "71 banned.users"),
        ("banned.users=alice=bob", "71 banned.users"),
        ("banned.users=alice bob", "71 banned.users"),
        ("banned.users=alice,\n  bob", "72"),
        ("banned.users: bob", "71"),
        ("banned.users=alice\0,bob", "71"),
        ("min.user.id=high", "71 min.user.id"),
        ("min.user.id=1000x", "71 min.user.id"),
        ("min.user.id=-1", "71 min.user.id"),
        ("min.user.id=4294968296", "71 min.user.id"),
        ("feature.tc.enabled=yes", "71 feature.tc.enabled"),
        ("[gpu]\nmodule.enabled=on", "72 module.enabled"),
        ("[gpu]\nmodule.enabled=true\ngpu.major-device-number=4096", "73"),
        ("[gpu]\nmodule.enabled=true\ngpu.allowed-device-minor-numbers=0,one", "73"),
        ("[devices]\nmodule.enabled=true\ndevices.denied-numbers=60", "73"),
        ("[devices]\nmodule.enabled=true\ndevices.denied-numbers=60:1 60:2", "73"),
        ("[devices]\nmodule.enabled=true\ndevices.denied-numbers=60:1048576", "73"),
        ("[gpu\nmodule.enabled=true", "71"),
    ] {
        fs::write(CONFIG, format!("{GROUP}{}{text}\n", "\n".repeat(70))).unwrap();
        let outcome = node.run("--checksetup");
        let told =
            outcome.stderr.contains(CONFIG) && words(mentions).iter().all(|it| outcome.stderr.contains(it));
        assert!(outcome.code == 24 && told, "expected 24 and {mentions} for {text:?} from {outcome}");
    }
}

#[test]
fn empty_or_utf16_file_is_refused() {
    let node = Node::new();
    let utf16 = format!("\u{feff}{GROUP}\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in [Vec::new(), b"# nothing\n".into(), b"min.user.id=1000\n".into(), utf16] {
        fs::write(CONFIG, text).unwrap();
        node.run("--checksetup").exits(24).complains(CONFIG);
    }
}

#[test]
fn example_loads_as_it_is_and_with_every_key_uncommented() {
    let example = read(concat!(env!("CARGO_MANIFEST_DIR"), "/c-e.cfg.example"));
    let node = Node::new();
    fs::write(CONFIG, &example).unwrap();
    assert_bans(&node, "root yarn", "alice");

    let uncomment = |line| str::strip_prefix(line, '#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line);
    let everything = example.lines().map(uncomment).collect::<Vec<_>>().join("\n");
    for key in ["min.user.id", "devices.allow-only", "gpu.allowed-device-minor-numbers", "resources.pids-max"]
    {
        assert!(everything.contains(&format!("\n{key}=")), "the example lacks {key}");
    }
    fs::write(CONFIG, &everything).unwrap();
    assert_bans(&node, "root yarn", "alice");
    // Values count only in a section that is on.
    fs::write(CONFIG, everything.replace("enabled=false", "enabled=true")).unwrap();
    node.run("root root 5 /").exits(255);
}

#[test]
fn hadoops_template_loads_once_its_group_is_filled_in() {
    let node = Node::new();
    let template = include_str!("configs/template.cfg");
    fs::write(CONFIG, template).unwrap();
    node.run("--checksetup").exits(24).complains("yarn.nodemanager.linux-container-executor.group");
    fs::write(CONFIG, template.replacen("group=", "group=hadoop", 1)).unwrap();
    assert_bans(&node, "yarn", "alice");
}

#[test]
fn file_from_a_cluster_manager_loads() {
    let node = Node::new();
    fs::write(CONFIG, include_str!("configs/managed.cfg")).unwrap();
    assert_bans(&node, "yarn bob", "alice");
    let id = container_id(1);
    let cgroup = node.device_cgroup(&id);
    node.run(&format!("--module-gpu -c {id} -e 1")).succeeds();
    assert_devices(&cgroup, "c195:0", "c195:1");
}

/// GPU set-up scripts append their sections at every run, with that boot's major.
#[test]
fn appended_sections_load_until_they_disagree() {
    let node = Node::new();
    let appended = |major| format!("\n[gpu]\nmodule.enabled=true\n{major}\n[cgroups]\nroot=/sys/fs/cgroup\n");
    let id = container_id(1);
    let cgroup = node.device_cgroup(&id);
    let twice = appended("") + &appended("gpu.major-device-number=61");
    node.configure(&twice);
    node.run(&format!("--module-gpu -c {id} -e 1")).succeeds();
    assert_devices(&cgroup, "c195:1", "c61:1");

    node.configure(&(twice + &appended("gpu.major-device-number=62")));
    node.run("--checksetup").exits(24).complains("gpu.major-device-number");
}
