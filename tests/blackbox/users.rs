//! Who may be the run-as user, and what identity the program gets.

use std::fs;

use nix::errno::Errno;

use crate::harness::*;

const SYSTEM_USERS: &str = "toor:x:0:0::/:/bin/sh\ndaemon:x:999:999::/:/bin/sh\nfirst:x:1000:1000::/:/bin/sh
hdfs:x:59010:59010::/:/bin/sh\nmapred:x:59011:59011::/:/bin/sh\nbin:x:59012:59012::/:/bin/sh";

/// A call of every command that takes a user.
fn every_command(user: &str) -> [Vec<String>; 6] {
    let job = Job { yarn_user: "alice".into(), ..Job::new(user, 1) };
    let short = |rest: &str| [vec![user.into(), "alice".into()], words(rest)].concat();
    [
        job.localize_args("echo started"),
        job.launch_args("echo started"),
        short(&format!("2 {} 0", i32::MAX)),
        short(&format!("3 {}", job.private("tokens"))),
        short("5 /"),
        short(&format!("6 {APP} {}", LOCAL_DIRS[0])),
    ]
}

#[track_caller]
fn assert_refused_everywhere(node: &Node, user: &str) {
    let commands = every_command(user);
    let disks = [LOCAL_DIRS[0], LOG_DIRS[0]].map(Bystander::watch);
    for args in commands {
        let outcome = node.call(args).exits(255);
        assert!(!outcome.stdout.contains("started"), "{outcome}");
    }
    disks.iter().for_each(Bystander::assert_untouched);
}

#[test]
fn running_as_root_is_refused_under_any_name_and_config() {
    let node = Node::new();
    node.add_accounts("passwd", SYSTEM_USERS);
    for settings in ["", "min.user.id=0\nbanned.users=bob", "allowed.system.users=root,toor"] {
        node.configure(&format!("feature.yarn.sysfs.enabled=true\n{settings}"));
        for user in ["root", "toor", "0"] {
            assert_refused_everywhere(&node, user);
        }
    }
}

/// To `setresuid`, that uid means "stay as you are".
#[test]
fn running_as_root_by_way_of_uid_minus_one_is_refused() {
    let node = Node::new();
    node.configure("feature.yarn.sysfs.enabled=true");
    node.add_accounts("passwd", "nouid:x:4294967295:59001::/:/bin/sh");
    for args in every_command("nouid") {
        let outcome = node.call(args).fails();
        assert!(!outcome.stdout.contains("started"), "{outcome}");
    }
}

#[test]
fn every_command_checks_the_user() {
    let node = Node::new();
    node.configure("feature.yarn.sysfs.enabled=true\nbanned.users=bob");
    assert_refused_everywhere(&node, "bob");
}

#[test]
fn refusal_names_the_user_and_the_rule() {
    let node = Node::new();
    node.add_accounts("passwd", SYSTEM_USERS);
    for (settings, permitted, refused, rule) in [
        ("", "first alice nobody", "daemon", "min.user.id"),
        ("", "", "yarn hdfs mapred bin", "banned.users"),
        ("", "", "stranger Alice 59001", ""),
        ("min.user.id=59002", "bob", "alice", "min.user.id"),
        ("banned.users=bob", "hdfs", "bob", "banned.users"),
        ("min.user.id=60000\nallowed.system.users=bob, daemon", "daemon bob", "alice", "min.user.id"),
        ("allowed.system.users=daemon\nbanned.users=daemon", "", "daemon", "banned.users"),
    ] {
        node.configure(settings);
        for user in words(permitted) {
            node.run(&format!("{user} someone 3 /run/missing")).succeeds();
        }
        for user in words(refused) {
            let outcome = node.localize(&Job::new(&user, 1), "true").exits(255).complains(rule);
            let reason = outcome.lines().concat();
            assert!(reason.contains(&user) && reason.contains(rule), "{outcome}");
        }
    }
}

#[test]
fn yarn_user_only_names_directories() {
    let node = Node::new();
    for (number, name) in ["root", "joe@EXAMPLE.COM", "host-1$", "a..b"].into_iter().enumerate() {
        let job = Job { yarn_user: name.into(), ..Job::new("nobody", number) };
        let banner = format!(
            "main : command provided 1\nmain : run as user is nobody\nmain : requested yarn user is {name}\n"
        );
        let outcome = node.launch(&job, "id -un").succeeds();
        assert!(outcome.stdout.starts_with(&banner) && outcome.stdout.ends_with("\nnobody\n"), "{outcome}");
        assert_ownership(format!("{}/usercache/{name}", LOCAL_DIRS[0]), "nobody:hadoop 2750");
    }
}

/// Both commands that run a program must give it exactly this identity.
#[track_caller]
fn assert_runs_as(node: &Node, user: &str, id: u32, other_groups: impl IntoIterator<Item = u32>) {
    let mut groups: Vec<_> = other_groups.into_iter().chain([id]).collect();
    groups.sort();
    let groups = groups.iter().map(u32::to_string).collect::<Vec<_>>().join(" ");
    let (job, script) = (Job::new(user, 1), "/bin/cat /proc/self/status");
    for outcome in [node.localize(&job, script), node.launch(&job, script)] {
        let status = outcome.succeeds().stdout;
        assert_unprivileged(&status, id);
        assert_eq!(status_field(&status, "Groups").as_ref(), Some(&groups));
        assert_eq!(status_field(&status, "NoNewPrivs").unwrap(), "0");
    }
}

#[test]
fn program_gets_the_users_identity_and_nothing_of_the_callers() {
    let node = Node::new();
    node.add_accounts("group", "video:x:44:bob,alice\nsecret:x:45:yarn");
    assert_runs_as(&node, "alice", 59001, [44]);
}

#[test]
fn user_in_2000_groups_gets_them_all() {
    let node = Node::new();
    let groups: String = (70000..72000).map(|gid| format!("g{gid}:x:{gid}:alice\n")).collect();
    node.add_accounts("group", &groups);
    assert_runs_as(&node, "alice", 59001, 70000..72000);
}

#[test]
fn large_account_entries_are_read_whole() {
    let node = Node::new();
    let members: String = (0..20000).map(|number| format!("member{number},")).collect();
    let groups = read("/etc/group").replace("hadoop:x:59000:", &format!("hadoop:x:59000:{members}yarn"));
    fs::write(format!("{HOME}/etc/group"), format!("{groups}staff:x:50:{members}carol\n")).unwrap();
    node.add_accounts("passwd", &format!("carol:x:59003:59003:{}:/:/bin/sh", "Carol ".repeat(20000)));
    assert_runs_as(&node, "carol", 59003, [50]);
}

#[test]
fn users_and_groups_come_through_any_nss_module() {
    let node = Node::new();
    assert!(exists("/var/lib/extrausers"), "needs libnss-extrausers");
    mount_tmpfs("/var/lib/extrausers", "mode=755");
    fs::write("/var/lib/extrausers/passwd", "carol:x:59003:59003::/:/bin/sh\n").unwrap();
    fs::write("/var/lib/extrausers/group", "carol:x:59003:\nremote:x:59100:carol\n").unwrap();
    node.run("carol carol 5 /").exits(255);
    fs::write(format!("{HOME}/etc/nsswitch.conf"), "passwd: files extrausers\ngroup: files extrausers\n")
        .unwrap();
    assert_runs_as(&node, "carol", 59003, [59100]);
}

#[test]
fn failed_look_up_is_told_from_a_missing_user() {
    let node = Node::new();
    let missing = node.run("carol carol 5 /").exits(255);
    let failed = intercept(node.executor().args(words("carol carol 5 /")), |call| {
        let reads_passwd = call.number == libc::SYS_read && call.descriptor() == "/etc/passwd";
        if reads_passwd { Verdict::Fail(Errno::EIO) } else { Verdict::Proceed }
    });
    assert_ne!(failed.exits(255).stderr, missing.stderr);
}
