//! Command 3, which removes a user's trees.

use std::fs;
use std::os::unix::net::UnixListener;

use nix::fcntl::{OFlag, open, openat};
use nix::mount::MsFlags;
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::fchown;

use crate::harness::*;

/// Alice may remove what is in the first; only the NM may remove what is in the second.
const HERS: &str = "/run/sandbox/hers";
const NMS: &str = LOG_DIRS[0];

fn node() -> Node {
    let node = Node::new();
    protect_machine();
    make_dir(HERS, "alice:hadoop 2750");
    node
}

/// A small tree of Alice's.
pub fn make_tree(path: &str) -> &str {
    for directory in [path.into(), format!("{path}/inner"), format!("{path}/inner/.inner")] {
        make_dir(&directory, "alice:hadoop 2750");
        make_file(format!("{directory}/file"), "alice:hadoop 640", "data");
    }
    path
}

fn delete(node: &Node, arguments: &str) -> Outcome {
    node.run(&format!("alice alice 3 {arguments}"))
}

#[test]
fn each_form_removes_what_it_names() {
    let node = node();
    let [one, two] = ["one", "two"].map(|name| format!("{NMS}/{name}"));
    for base in [&one, &two] {
        make_tree(base);
    }
    delete(&node, &format!("{one}/file")).succeeds();
    delete(&node, &format!("inner/.inner {one} /run/missing {two}")).succeeds();
    assert_eq!([entries(format!("{one}/inner")), entries(format!("{two}/inner"))], [["file"], ["file"]]);
    delete(&node, &format!("{one}/inner/")).succeeds();
    assert!(entries(&one).is_empty());
    delete(&node, &format!("'' {one} /run/missing {two}")).succeeds();
    assert!(entries(NMS).is_empty());
}

#[test]
fn base_is_removed_when_the_caller_ignores_sigchld() {
    let (node, base) = (node(), format!("{NMS}/one"));
    let mut call = node.executor_after("exec /usr/bin/env --ignore-signal=CHLD");
    run(call.args(["alice", "alice", "3", "", make_tree(&base)])).succeeds();
    assert!(entries(NMS).is_empty());
}

#[test]
fn nothing_to_remove_is_success() {
    let node = node();
    for arguments in
        ["''", "/run/missing", "/run/missing/below", "'' /run/missing", &format!("missing {HERS}")]
    {
        delete(&node, arguments).succeeds();
    }
    assert!(exists(HERS));
}

#[test]
fn relative_path_without_a_base_is_left_alone() {
    let node = node();
    let tree = Bystander::watch(make_tree(HERS));
    for path in ["inner", "file", "."] {
        run(node.executor().current_dir(HERS).args(["alice", "alice", "3", path])).succeeds();
    }
    tree.assert_untouched();
}

#[test]
fn closed_directories_and_odd_entries_go_too() {
    let node = node();
    let tree = format!("{HERS}/tree");
    make_tree(&tree);
    UnixListener::bind(format!("{tree}/socket")).unwrap();
    shell(&format!(r#"cd {tree}; mkfifo fifo; touch -- -rf "$(printf 'a\nb\377')" {}"#, "n".repeat(255)));
    for (directory, mode) in [("/inner/.inner", "0"), ("/inner", "500"), ("", "300")] {
        set_ownership(format!("{tree}{directory}"), &format!("alice:hadoop {mode}"));
    }
    delete(&node, &tree).succeeds();
    assert!(entries(HERS).is_empty());
}

#[test]
fn link_following_never_happens() {
    let node = node();
    let path = Bystander::new("alice").path;
    set_ownership(format!("{path}/inner"), "alice:alice 0");
    let bystander = Bystander::watch(&path);
    let tree = format!("{HERS}/tree");
    make_tree(&tree);
    for (index, target) in ["", "/file", "/inner", "/missing"].into_iter().enumerate() {
        let target = format!("{path}{target}");
        make_link(format!("{tree}/inner/{index}"), "alice", &target);
        for (parent, arguments) in [
            (HERS, format!("{HERS}/link")),
            (HERS, format!("{HERS}/link/")),
            (HERS, format!("link {HERS}")),
            (HERS, format!("'' {HERS}/link")),
            (NMS, format!("'' {NMS}/link")),
        ] {
            make_link(format!("{parent}/link"), "alice", &target);
            delete(&node, &arguments).succeeds();
            assert!(!exists(format!("{parent}/link")), "{arguments}");
        }
    }
    delete(&node, &tree).succeeds();
    bystander.assert_untouched();
}

#[test]
fn mount_points_are_not_crossed() {
    let node = node();
    let bystander = Bystander::new("alice");
    let tree = format!("{HERS}/tree");
    let [bound, other] = ["bound", "other"].map(|name| format!("{}/{name}", make_tree(&tree)));
    make_dir(&bound, "alice:hadoop 750");
    make_dir(&other, "alice:hadoop 750");
    // The first is of the same filesystem, so its device number gives nothing away.
    bind_mount(&bystander.path, &bound, MsFlags::empty());
    mount_tmpfs(&other, "");
    let mounted = Bystander::watch(make_tree(&other));
    delete(&node, &tree).exits(255);
    assert_eq!(entries(&tree), ["bound", "other"]);
    bystander.assert_untouched();
    mounted.assert_untouched();
}

#[test]
fn tree_5000_deep_goes_with_1024_descriptors() {
    let node = node();
    let flags = OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
    let (uid, gid) = user_ids("alice");
    let mut directory = open(HERS, flags, Mode::empty()).unwrap();
    for _ in 0..5000 {
        for name in ["before", "deep", "later"] {
            mkdirat(&directory, name, Mode::S_IRWXU).unwrap();
            let made = openat(&directory, name, flags, Mode::empty()).unwrap();
            fchown(made, Some(uid.into()), Some(gid.into())).unwrap();
        }
        directory = openat(&directory, "deep", flags, Mode::empty()).unwrap();
    }
    drop(directory);
    run(node.executor_after("ulimit -n 1024; exec").args(words(&format!("alice alice 3 {HERS}/deep"))))
        .succeeds();
    assert_eq!(entries(HERS), ["before", "later"]);
}

#[test]
fn wide_tree_goes_whole() {
    let node = node();
    let tree = format!("{HERS}/tree");
    for directory in 0..40 {
        make_dir(format!("{tree}/{directory}"), "alice:hadoop 2750");
        // One directory needs several reads to list.
        for file in 0..if directory == 0 { 3000 } else { 20 } {
            fs::write(format!("{tree}/{directory}/a-rather-long-name-{file}"), "").unwrap();
        }
    }
    delete(&node, &tree).succeeds();
    assert!(entries(HERS).is_empty());
}

#[test]
fn identity_is_chosen_for_each_base() {
    let node = node();
    let [file, nms, hers] = [format!("{NMS}/file"), format!("{NMS}/tree"), format!("{HERS}/tree")];
    for order in [[&file, &nms, &hers], [&hers, &file, &nms]] {
        make_file(&file, "alice:hadoop 640", "log");
        make_tree(&nms);
        make_tree(&hers);
        delete(&node, &format!("'' {} {} {}", order[0], order[1], order[2])).succeeds();
        assert!(entries(NMS).is_empty() && entries(HERS).is_empty());
    }
}

#[test]
fn contents_are_removed_with_the_users_rights_alone() {
    let node = node();
    for bystander in ["root", "yarn", "bob"].map(Bystander::new) {
        let path = &bystander.path;
        for arguments in
            [path.clone(), format!("{path}/file"), format!("'' {path}/inner"), format!("inner {path}")]
        {
            delete(&node, &arguments).exits(255).says(path);
        }
        bystander.assert_untouched();
    }
}

#[test]
fn failure_does_not_stop_the_rest() {
    let node = node();
    let [first, second] = ["first", "second"].map(|name| format!("{NMS}/{name}"));
    make_tree(&second);
    make_dir(format!("{}/bobs/kept", make_tree(&first)), "bob:bob 755");
    delete(&node, &format!("'' {first} {second}")).exits(255).says("bobs");
    assert_eq!([entries(NMS), entries(&first)], [["first"], ["bobs"]]);
}

/// Also for the commands that list and search.
#[test]
fn trees_are_walked_without_a_way_back_to_root() {
    let node = node();
    node.configure("feature.yarn.sysfs.enabled=true");
    let job = Job::new("alice", 1);
    crate::list_and_sysfs::prepare_sysfs(&job, LOCAL_DIRS[0], LOCAL_DIRS[0]);
    let (tree, app_dir) = (format!("{NMS}/tree"), job.app_dir(LOCAL_DIRS[0]));
    make_tree(&tree);
    for (arguments, walked) in [
        (format!("6 {APP} {}", LOCAL_DIRS[0]), &app_dir),
        (format!("5 {tree}"), &tree),
        (format!("3 {app_dir}"), &app_dir),
        (format!("3 '' {tree}"), &tree),
    ] {
        let mut identities = Vec::new();
        let outcome = intercept(node.executor().args(words(&format!("alice alice {arguments}"))), |call| {
            if call.number == libc::SYS_getdents64 && call.descriptor().starts_with(walked) {
                identities.push(read(format!("/proc/{}/status", call.thread)));
            }
            Verdict::Proceed
        });
        outcome.succeeds();
        assert!(!identities.is_empty(), "{arguments} read no directory");
        identities.iter().for_each(|status| assert_unprivileged(status, user_ids("alice").0));
    }
}

#[test]
fn supplementary_groups_are_listed_only_for_what_is_refused_without_them() {
    let node = Node::new();
    node.add_accounts("group", "team:x:59100:alice");
    let lists_groups = |arguments: &str| {
        let mut has_more_groups = false;
        intercept(node.executor().args(words(arguments)), |call| {
            has_more_groups |= call.number == libc::SYS_setgroups && call.first_argument > 1;
            Verdict::Proceed
        })
        .succeeds();
        has_more_groups
    };
    make_dir("/run/own/tree/inner", "alice:alice 700");
    assert!(!lists_groups("alice alice 3 /run/own/tree"));
    make_dir("/run/own/tree/inner", "root:team 770");
    assert!(lists_groups("alice alice 3 /run/own/tree"));
    assert!(!exists("/run/own/tree"));
}
