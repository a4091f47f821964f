//! The directories that localizing and launching make, on good disks and bad.

use std::fs;

use nix::mount::MsFlags;

use crate::harness::*;

/// The two commands, as their arguments for a job and a script.
const COMMANDS: [fn(&Job, &str) -> Vec<String>; 2] = [Job::localize_args, Job::launch_args];

/// A job of a user and an application that the node has not seen yet.
pub fn first_job(number: usize) -> Job {
    Job { yarn_user: format!("user{number}"), app: format!("app{number}"), ..Job::new("alice", number) }
}

#[track_caller]
pub fn assert_layout(job: &Job, launched: bool) {
    let owned = |path: String, mode| assert_ownership(path, &format!("{}:hadoop {mode}", job.user));
    for disk in &job.local_dirs {
        owned(format!("{disk}/usercache/{}", job.yarn_user), 2750);
        owned(format!("{disk}/usercache/{}/appcache", job.yarn_user), 2750);
        owned(job.app_dir(disk), 2750);
        if launched {
            owned(format!("{}/{}", job.app_dir(disk), job.id), 2710);
        }
    }
    for disk in &job.log_dirs {
        owned(format!("{disk}/{}", job.app), 2750);
        owned(format!("{disk}/{}/{}", job.app, job.id), 2750);
    }
    if launched {
        for (name, mode) in [
            ("tmp", 2710),
            ("private_slash_tmp", 710),
            ("private_var_slash_tmp", 710),
            ("launch_container.sh", 700),
            ("container_tokens", 600),
        ] {
            owned(format!("{}/{name}", job.work_dir()), mode);
        }
        assert_ownership(job.private("pid"), "yarn:hadoop 700");
        assert_ownership(job.private("pid.exitcode"), "yarn:hadoop 700");
    }
}

#[test]
fn owners_and_modes_do_not_depend_on_the_callers_umask() {
    let node = Node::new();
    for (number, umask) in ["022", "077", "000", "777"].into_iter().enumerate() {
        for (index, command) in COMMANDS.iter().enumerate() {
            let job = first_job(2 * number + index);
            run(node.executor_after(&format!("umask {umask}; exec")).args(command(&job, "true"))).succeeds();
            assert_layout(&job, index == 1);
        }
    }
}

fn on_a_dozen_disks(number: usize) -> Job {
    let disks = |kind| (0..12).map(|number| format!("{HOME}/{kind}{number}")).collect::<Vec<_>>();
    disks("local").iter().for_each(|disk| make_local_dir(disk));
    disks("log").iter().for_each(|disk| make_dir(disk, "yarn:hadoop 755"));
    Job { local_dirs: disks("local"), log_dirs: disks("log"), ..first_job(number) }
}

#[test]
fn every_one_of_a_dozen_disks_is_prepared() {
    let node = Node::new();
    let own_cores = process_status(std::process::id(), "Cpus_allowed_list").unwrap();
    for (index, command) in COMMANDS.iter().enumerate() {
        let job = on_a_dozen_disks(index);
        let script = format!("cd {HOME}/log11/{}/* && grep Cpus_allowed_list /proc/self/status", job.app);
        node.call(command(&job, &script)).succeeds().says(&format!("\t{own_cores}\n"));
        assert_layout(&job, index == 1);
    }
}

#[test]
fn one_good_log_disk_of_a_dozen_is_needed() {
    let node = Node::new();
    let missing = (0..12).map(|number| format!("/run/missing{number}"));
    let mut job = Job { log_dirs: missing.collect(), ..on_a_dozen_disks(1) };
    assert!(node.launch(&job, "echo ran").exits(255).complains("/run/missing11").lines().is_empty());
    job.prepare_relaunch();
    job.log_dirs[5] = LOG_DIRS[0].into();
    node.launch(&job, "echo ran")
        .succeeds()
        .says("ran")
        .complains("skipping a disk: cannot open /run/missing11");
}

#[test]
fn job_on_a_dozen_disks_never_starts_with_privilege_or_without_a_log_directory() {
    let node = Node::new();
    with_each_fault(&node, 11, |number, faulty| {
        let job = on_a_dozen_disks(number);
        let script = format!("cat /proc/self/status; ls -d {HOME}/log*/{}/{}", job.app, job.id);
        let outcome = faulty(&job.launch_args(&script));
        if outcome.code == 0 || outcome.stdout.contains("Uid:") {
            assert_unprivileged(&outcome.says(&format!("/{}\n", job.id)).stdout, user_ids("alice").0);
        }
    });
}

#[test]
fn existing_user_and_log_directories_are_reset_but_not_their_contents() {
    let node = Node::new();
    for (index, command) in COMMANDS.iter().enumerate() {
        let job = first_job(index);
        let user_dir = format!("{}/usercache/{}", LOCAL_DIRS[0], job.yarn_user);
        make_dir(format!("{user_dir}/filecache"), "bob:bob 777");
        make_dir(format!("{}/{}", LOG_DIRS[1], job.app), "yarn:hadoop 700");
        node.call(command(&job, "true")).succeeds();
        assert_layout(&job, index == 1);
        assert_ownership(format!("{user_dir}/filecache"), "bob:bob 777");
    }
}

#[test]
fn container_directory_from_an_older_version_is_accepted() {
    let node = Node::new();
    let job = Job::new("alice", 1);
    make_dir(job.work_dir(), "alice:hadoop 2750");
    node.launch(&Job { local_dirs: vec![LOCAL_DIRS[0].into()], ..job }, "true").succeeds();
}

#[test]
fn names_must_be_single_path_components() {
    let node = Node::new();
    let good = Job::new("alice", 1);
    let commands = COMMANDS.map(|command| command(&good, "true"));
    let disks = LOCAL_DIRS.iter().chain(&LOG_DIRS).map(|disk| Bystander::watch(disk)).collect::<Vec<_>>();
    for good in commands {
        // The yarn user, the application and the container.
        for index in [1, 3, 4] {
            for name in ["", ".", "..", "a/b", "../nmPrivate", "/run/absolute"] {
                let mut args = good.clone();
                args[index] = name.into();
                node.call(args).fails();
            }
        }
    }
    disks.iter().for_each(Bystander::assert_untouched);
}

#[test]
fn disks_and_work_directory_must_be_absolute_without_dot_dot() {
    let node = Node::new();
    let job = Job::new("alice", 1);
    for (command, indices) in COMMANDS.iter().zip([&[6, 7][..], &[5, 10, 11]]) {
        for index in indices {
            for start in ["", "/run/../run/sandbox/"] {
                let mut args = command(&job, "echo started");
                args[*index] = args[*index].replace("/run/sandbox/", start);
                let outcome = run(node.executor().current_dir(HOME).args(args)).fails();
                assert!(!outcome.stdout.contains("started"), "{outcome}");
            }
        }
    }
}

#[test]
fn disks_may_be_links_and_lists_may_have_empty_items() {
    let node = Node::new();
    make_link("/run/local", "root", LOCAL_DIRS[1]);
    make_link("/run/log", "yarn", LOG_DIRS[1]);
    for (index, command) in COMMANDS.iter().enumerate() {
        let local_dirs = words(&format!("'' {} '' /run/local", LOCAL_DIRS[0]));
        let job =
            Job { local_dirs, log_dirs: words(&format!("/run/log {} ''", LOG_DIRS[0])), ..first_job(index) };
        node.call(command(&job, "true")).succeeds();
        assert_layout(&first_job(index), index == 1);
    }
}

#[test]
fn link_following_stops_below_the_disks() {
    let node = Node::new();
    let bystanders = ["root", "alice"].map(Bystander::new);
    let mut number = 0;
    for command in COMMANDS {
        for (place, bystander) in (0..10).flat_map(|place| bystanders.iter().map(move |it| (place, it))) {
            number += 1;
            let job = first_job(number);
            let (user_dir, work) = (format!("{}/usercache/{}", LOCAL_DIRS[0], job.yarn_user), job.work_dir());
            let (link, target) = [
                (format!("{user_dir}/appcache"), ""),
                (user_dir, ""),
                (job.app_dir(LOCAL_DIRS[0]), ""),
                (format!("{}/{}", LOG_DIRS[0], job.app), ""),
                (job.log_dir(), ""),
                (format!("{work}/tmp"), ""),
                (format!("{work}/launch_container.sh"), "/file"),
                (format!("{work}/container_tokens"), "/new"),
                (work, ""),
                (format!("{}/{}.tokens", job.app_dir(LOCAL_DIRS[0]), job.id), "/file"),
            ][place]
                .clone();
            let parent = link.rsplit_once('/').unwrap().0;
            if !exists(parent) {
                make_dir(parent, "alice:hadoop 2750");
            }
            make_link(&link, "alice", format!("{}{target}", bystander.path));
            let outcome = node.call(command(&job, "true"));
            println!("with a link at {link}: {outcome}");
            bystander.assert_untouched();
        }
    }
}

#[test]
fn root_changes_only_directories_whose_parent_is_the_callers() {
    let node = Node::new();
    for (disk, usercache) in [("root", "root"), ("yarn", "root"), ("yarn", "bob"), ("bob", "yarn")] {
        let path = format!("/run/{disk}-{usercache}");
        make_dir(&path, &format!("{disk}:hadoop 755"));
        make_dir(format!("{path}/usercache"), &format!("{usercache}:hadoop 755"));
        make_dir(format!("{path}/usercache/alice"), "root:root 700");
        let bystander = Bystander::watch(&path);
        for command in COMMANDS {
            node.call(command(&Job { local_dirs: vec![path.clone()], ..Job::new("alice", 1) }, "true"))
                .fails();
        }
        bystander.assert_untouched();
    }
    let bystander = Bystander::new("root");
    let usercache = format!("{}/usercache", LOCAL_DIRS[0]);
    let job = Job { yarn_user: "inner".into(), app: "inner".into(), ..Job::new("alice", 1) };
    for command in COMMANDS {
        node.call(command(&Job { log_dirs: words(&bystander.path), ..job.clone() }, "true")).exits(255);
    }
    fs::remove_dir_all(&usercache).unwrap();
    make_link(usercache, "yarn", &bystander.path);
    for command in COMMANDS {
        let job = Job { local_dirs: vec![LOCAL_DIRS[0].into()], ..job.clone() };
        node.call(command(&job, "true"))
            .exits(20)
            .complains(&format!("the link {}/usercache", LOCAL_DIRS[0]));
    }
    bystander.assert_untouched();
}

#[test]
fn directory_of_root_or_of_a_banned_user_is_not_handed_to_a_job() {
    let node = Node::new();
    node.add_accounts("passwd", "hdfs:x:59010:59010::/:/bin/sh\ndaemon:x:2:2::/:/bin/sh");
    for (name, ownership) in
        [("lost+found", "root:root 700"), ("blocks", "hdfs:hadoop 750"), ("spool", "daemon:root 755")]
    {
        let paths = [format!("{}/{name}", LOG_DIRS[0]), format!("{}/usercache/{name}", LOCAL_DIRS[0])];
        paths.iter().for_each(|path| make_dir(path, ownership));
        let job = Job {
            local_dirs: vec![LOCAL_DIRS[0].into()],
            log_dirs: vec![LOG_DIRS[0].into()],
            ..Job::new("alice", 1)
        };
        let jobs = [Job { app: name.into(), ..job.clone() }, Job { yarn_user: name.into(), ..job }];
        for (job, path) in jobs.iter().zip(paths) {
            for command in COMMANDS {
                node.call(command(job, "true")).fails().complains(&path);
                assert_ownership(&path, ownership);
            }
        }
    }
}

#[test]
fn user_cache_may_be_a_link_to_a_larger_disk() {
    let node = Node::new();
    let usercache = format!("{}/usercache", LOCAL_DIRS[0]);
    make_dir("/run/large-disk", "yarn:hadoop 755");
    fs::remove_dir(&usercache).unwrap();
    make_link(usercache, "root", "/run/large-disk");
    for (index, command) in COMMANDS.iter().enumerate() {
        let job = first_job(index);
        node.call(command(&job, "/bin/pwd -P")).succeeds().says("/run/large-disk/");
        assert_layout(&job, index == 1);
        node.run(&format!("alice alice 3 {}", job.app_dir(LOCAL_DIRS[0]))).succeeds();
        assert!(!exists(job.app_dir(LOCAL_DIRS[0])));
    }
}

/// Missing, foreign and read-only, whether taken as a local or as a log disk.
fn bad_disks() -> [&'static str; 3] {
    make_dir("/run/foreign/usercache", "bob:bob 755");
    make_local_dir("/run/read-only");
    bind_mount("/run/read-only", "/run/read-only", MsFlags::MS_RDONLY);
    ["/run/missing", "/run/foreign", "/run/read-only"]
}

#[test]
fn launch_skips_a_bad_disk_and_says_so() {
    let node = Node::new();
    for (number, disk) in bad_disks().into_iter().enumerate() {
        let (mut bad_local, mut bad_log) = (first_job(number), first_job(10 + number));
        bad_local.local_dirs.insert(0, disk.into());
        bad_log.log_dirs.insert(0, disk.into());
        for (job, number) in [(bad_local, number), (bad_log, 10 + number)] {
            node.launch(&job, "true").succeeds().complains(disk);
            assert_layout(&first_job(number), true);
        }
    }
}

#[test]
fn localize_skips_a_bad_disk_and_says_so() {
    let node = Node::new();
    for (number, disk) in bad_disks().into_iter().enumerate() {
        let (mut bad_local, mut bad_log) = (first_job(number), first_job(10 + number));
        bad_local.local_dirs.push(disk.into());
        bad_log.log_dirs.insert(0, disk.into());
        node.localize(&bad_local, "true").succeeds().complains(disk);
        node.localize(&bad_log, "true").succeeds();
    }
}

#[test]
fn unusable_directories_have_their_own_exit_codes() {
    let node = Node::new();
    type Spoil = fn(&Job) -> Vec<String>;
    let cases: [(Spoil, [i32; 2]); 5] = [
        (|job| vec![job.app_dir(LOCAL_DIRS[1])], [0, 0]),
        (|job| LOCAL_DIRS.map(|disk| job.app_dir(disk)).into(), [255, 35]),
        (|job| LOCAL_DIRS.map(|disk| format!("{}/{}", job.app_dir(disk), job.id)).into(), [0, 35]),
        (|job| LOG_DIRS.map(|disk| format!("{disk}/{}/{}", job.app, job.id)).into(), [255, 36]),
        (|job| vec![format!("{}/tmp", job.work_dir())], [0, 37]),
    ];
    for (number, (spoil, codes)) in cases.into_iter().enumerate() {
        for (index, command) in COMMANDS.iter().enumerate() {
            let job = first_job(2 * number + index);
            for path in spoil(&job) {
                make_dir(path.rsplit_once('/').unwrap().0, "alice:hadoop 2750");
                make_file(path, "alice:hadoop 750", "a file in the way");
            }
            node.call(command(&job, "true")).exits(codes[index]);
        }
    }
    let job = Job { local_dirs: vec![LOCAL_DIRS[0].into()], ..first_job(99) };
    make_dir(job.app_dir(LOCAL_DIRS[0]), "alice:hadoop 2777");
    node.localize(&job, "true").exits(255);
    node.launch(&job, "true").exits(35);
}

#[test]
fn full_or_read_only_disk_is_reported_with_path_and_cause() {
    let node = Node::new();
    let usercache = format!("{}/usercache", LOCAL_DIRS[0]);
    for (options, flags, cause) in [
        ("size=4k", MsFlags::empty(), "No space left on device"),
        ("nr_inodes=2", MsFlags::empty(), "No space left on device"),
        ("size=1m", MsFlags::MS_RDONLY, "Read-only file system"),
    ] {
        mount_tmpfs(&usercache, &format!("uid={NM_UID},gid={NM_GID},mode=755,{options}"));
        fs::write(format!("{usercache}/filler"), [0; 4096]).unwrap();
        bind_mount(&usercache, &usercache, flags);
        for (index, command) in COMMANDS.iter().enumerate() {
            let job = Job { local_dirs: vec![LOCAL_DIRS[0].into()], ..first_job(index) };
            node.call(command(&job, "true")).fails().complains(&usercache).complains(cause);
        }
    }
}

#[test]
fn two_hundred_simultaneous_launches_of_a_new_user_all_succeed() {
    let node = Node::new();
    let count = by_machine(200, 20);
    in_parallel(count, count, |number| {
        let job = Job::new("alice", number);
        node.launch(&job, "true").succeeds();
        assert_layout(&job, true);
    });
}

#[test]
fn one_users_files_and_memory_are_closed_to_another() {
    let node = Node::new();
    let alices = Job::new("alice", 1);
    let running = node.start(&alices, &format!("echo log >{}/stdout", alices.log_dir()));
    let targets = [
        format!("{}/container_tokens", alices.work_dir()),
        format!("{}/stdout", alices.log_dir()),
        alices.private("tokens"),
        format!("/proc/{}/environ", alices.pid()),
        format!("/proc/{}/mem", running.child.id()),
    ];
    let bobs = Job { app: "other".into(), ..Job::new("bob", 2) };
    let outcome = node.launch(&bobs, &format!("cat {}", targets.join(" "))).exits(1);
    assert_eq!(outcome.stderr.matches("Permission denied").count(), targets.len(), "{outcome}");
}
