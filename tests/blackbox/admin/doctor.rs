use nix::mount::MsFlags;

use super::*;
use crate::resources::pick;

per_version!(all_faults_are_named_at_once_and_their_remedies_work, hierarchy_of_another_user_is_taken_back);

per_version!(v1: cpu_handler_needs_its_hierarchy_whether_or_not_the_node_manager_may_mount);

const SITE: &str = "/run/sandbox/etc/hadoop/yarn-site.xml";

/// A sound `yarn-site.xml`, with `more` at its end.
pub(super) fn write_site(more: &str) {
    let cgroups = admin("setup-cgroups --user yarn").succeeds().stdout;
    make_file(SITE, "root:root 644", format!("<configuration>{cgroups}</configuration>"));
    for (name, value) in [
        ("container-executor.class", "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor"),
        ("local-dirs", &LOCAL_DIRS.join(",")),
        ("log-dirs", &LOG_DIRS.join(",")),
    ] {
        add_property(&format!("yarn.nodemanager.{name}"), value);
    }
    make_file(
        SITE,
        "root:root 644",
        read(SITE).replace("</configuration>", &format!("{more}</configuration>")),
    );
}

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
        ("linux-container-executor.cgroups.mount-path", "/run/elsewhere"),
        ("resource-plugins", "yarn.io/gpu"),
        ("resource-plugins.gpu.allowed-gpu-devices", "0:0,1:2"),
        ("pluggable-device-framework.enabled", "true"),
        ("local-dirs", &LOCAL_DIRS.join(",")),
        ("log-dirs", LOG_DIRS[0]),
    ] {
        add_property(&format!("yarn.nodemanager.{name}"), value);
    }
    let bin = format!("{HOME}/bin");
    set_ownership(EXECUTOR, "root:bob 750");
    set_ownership(CONFIG, "yarn:root 400");
    set_ownership(format!("{HOME}/etc"), "root:root 777");
    set_ownership(node.hierarchy("devices"), "yarn:root 777");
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
        "gpu lists disagree",
        "devices module is off",
        "world-writable",
        "local1/usercache",
        "log0",
        pick(&node, "does not find the devices controller", "no devices link"),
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
    node.configure("[gpu]\nmodule.enabled=true");
    write_site(&property("resource-plugins", "yarn.io/gpu"));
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

fn property(name: &str, value: &str) -> String {
    format!("<property><name>yarn.nodemanager.{name}</name><value>{value}</value></property>")
}

fn fault_ids(options: &str) -> Vec<String> {
    let outcome = admin(&format!("doctor --json {options}"));
    let report: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    let faults = report["faults"].as_array().unwrap();
    assert_eq!(outcome.code, i32::from(!faults.is_empty()), "{outcome}");
    faults.iter().map(|fault| fault["id"].as_str().unwrap().to_owned()).collect()
}

/// Exactly these faults are found, the verdict comes first, and the remedies leave none.
#[track_caller]
fn assert_mended(ids: &[&str]) -> Outcome {
    assert_eq!(fault_ids(""), ids);
    let outcome = admin("doctor").exits(1);
    assert!(outcome.stdout.starts_with(&format!("{} fault", ids.len())), "{outcome}");
    follow_remedies(&outcome);
    assert!(admin("doctor").succeeds().stdout.starts_with("No faults found."));
    outcome
}

#[test]
fn user_is_taken_from_the_disks_or_asked_for() {
    let node = Node::new();
    node.add_accounts("passwd", "ops:x:59010:59000::/:/bin/sh");
    write_site("");
    shell(&format!("chown -R ops {HOME}/lo*"));
    admin("doctor").succeeds().says("user is ops");
    shell(&format!("chown -R root {HOME}/lo*"));
    remove_hierarchies();
    assert_eq!(fault_ids(""), ["user-unknown"]);
}

/// Starts a process that looks like a NodeManager.
fn pose_as_node_manager(user: &str, variables: &[(&str, &str)]) -> Running {
    let mut java = as_user(user, "/bin/sh");
    std::os::unix::process::CommandExt::arg0(&mut java, "/usr/bin/java").envs(variables.iter().copied());
    let class = "org.apache.hadoop.yarn.server.nodemanager.NodeManager";
    Running::start(java.args(["-c", "echo ready; read -r _", "-Dyarn.log.dir=/run/logs", class]))
        .until("ready")
}

#[test]
fn values_are_read_as_the_running_node_manager_has_them() {
    let _node = Node::new();
    let included =
        property("local-dirs", "file://${base}/${user.name}/${env.DISK:-a},\n ${base}/${env.UNSET-b}");
    make_file(
        format!("{HOME}/etc/hadoop/more.xml"),
        "root:root 644",
        format!("<configuration>{included}</configuration>"),
    );
    let base = "<configuration><property name='base' value='/run/data' final='true'/></configuration>";
    make_file(format!("{HOME}/etc/hadoop/core-site.xml"), "root:root 644", base);
    write_site(&format!(
        "<property name='base' value='/ignored'/><include href='more.xml'/><include href='none'><fallback>{}</fallback></include>",
        property("log-dirs", "${yarn.log.dir}/userlogs")
    ));
    for dir in ["/run/data/yarn/x", "/run/data/b", "/run/logs/userlogs"] {
        make_dir(dir, "bob:bob 755");
    }
    let _impostor = pose_as_node_manager("alice", &[("DISK", "evil")]);
    admin("doctor --user yarn")
        .exits(1)
        .says("/run/data/yarn/a does not")
        .says("${yarn.log.dir}/userlogs cannot be resolved");
    let _node_manager = pose_as_node_manager("yarn", &[("DISK", "x")]);
    assert_mended(&["disk-owner"; 3])
        .says("going by its process")
        .says("/run/data/yarn/x is")
        .says("/run/logs/userlogs is");

    write_site("<include href='yarn-site.xml'/>");
    assert_eq!(fault_ids(""), ["yarn-site"]);
}

#[test]
fn executor_is_the_one_in_the_yarn_home_beside_the_hadoop_home() {
    let _node = Node::new();
    write_site("");
    shell(&format!(
        "mkdir -p {HOME}-yarn/bin; ln -s {HOME}/etc {HOME}-yarn/etc; install -m 755 {EXECUTOR} {HOME}-yarn/bin"
    ));
    let called = format!("{HOME}-yarn/bin/container-executor");
    admin(&format!("install --hadoop-home {HOME}"))
        .succeeds()
        .says(&format!("The NodeManager calls {called}"));
    assert_mended(&["executor-mode"; 3]).says(&called);
}

fn cpu_handler_needs_its_hierarchy_whether_or_not_the_node_manager_may_mount(node: Node) {
    for mounts in ["false", "true"] {
        let handler = "org.apache.hadoop.yarn.server.nodemanager.util.CgroupsLCEResourcesHandler";
        write_site(
            &(property("linux-container-executor.resources-handler.class", handler)
                + &property("linux-container-executor.cgroups.mount", mounts)),
        );
        // Where cpu shares its tree, the NodeManager would try to mount it again.
        if mounts == "false" || !node.hierarchy("cpu").parent().unwrap().is_symlink() {
            admin("doctor").succeeds();
            fs::remove_dir(node.hierarchy("cpu")).unwrap();
            assert_mended(&["hierarchy-missing"]);
        }
    }
}

#[test]
fn cards_that_no_container_is_denied_are_closed_and_slices_are_not_opened() {
    let node = Node::new();
    add_nvidia_cards(&[&[], &[], &[], &[1]]).unwrap();
    let plugin = |cards| {
        property("resource-plugins", "yarn.io/gpu")
            + &property("resource-plugins.gpu.allowed-gpu-devices", cards)
    };
    node.configure("[gpu]\nmodule.enabled=true");
    write_site(&plugin("0:0,1:1"));
    assert_mended(&["card-open"]).says("/dev/nvidia2 (195:2) and /dev/nvidia3");

    let denied = "[devices]\nmodule.enabled=true\ndevices.denied-numbers=195:0,195:1,195:2";
    write_site(&plugin("0:417"));
    node.configure(&format!("{denied}\n[gpu]\nmodule.enabled=true\ngpu.major-device-number={CAPS_MAJOR}"));
    admin("doctor").succeeds().says("can change at a reboot");
    node.configure(&format!("{denied}\n[gpu]\nmodule.enabled=true\ngpu.major-device-number=240"));
    assert_mended(&["card-major"]).says("=nvidia-caps");
    node.configure("[devices]\nmodule.enabled=true\ndevices.allow-only=c-195:*");
    write_site("");
    assert_mended(&["cuda-closed"]);
}

#[test]
fn card_that_only_its_group_can_open_gets_a_note() {
    let node = Node::new();
    node.configure("[gpu]\nmodule.enabled=true");
    mount_tmpfs("/dev", "mode=755");
    shell("mknod -m 666 /dev/null c 1 3; mknod -m 660 /dev/nvidia0 c 195 0");
    admin("doctor").succeeds().says("/dev/nvidia0 (195:0) has mode 660");
}

#[test]
fn docker_needs_its_client_its_driver_and_the_node_managers_directories() {
    let node = Node::new();
    let settings = "[gpu]\nmodule.enabled=true\n[docker]\nmodule.enabled=true\ndocker.binary=/run/docker";
    node.configure(settings);
    write_site(
        &(property("runtime.linux.allowed-runtimes", "default,docker")
            + &property("resource-plugins", "yarn.io/gpu")),
    );
    assert_eq!(fault_ids(""), ["runtime-mounts", "runtime-binary"]);
    for (script, id) in [("exit 1", "docker-daemon"), ("echo systemd", "docker-driver")] {
        make_program("/run/docker", script);
        assert_eq!(fault_ids(""), ["runtime-mounts", id]);
    }
    make_program("/run/docker", "echo cgroupfs");
    assert_mended(&["runtime-mounts"]);
}

#[test]
fn job_outside_its_cgroup_is_put_back_and_dead_cgroups_are_listed() {
    let node = Node::new();
    node.configure("[gpu]\nmodule.enabled=true");
    let job = Job::new("alice", 1).in_cgroups(&node, &["devices"]);
    let _running = node.start(&job, "");
    node.device_cgroup(&container_id(2));
    admin("doctor").succeeds().says(&format!("no process is left in the cgroups of {}", container_id(2)));
    let elsewhere = node.hierarchy("devices").with_file_name("elsewhere");
    shell(&format!("mkdir {0}; echo {1} >{0}/cgroup.procs", elsewhere.display(), job.pid()));
    assert_mended(&["job-outside-cgroup"]).says(&job.id);
}

#[test]
fn directory_of_another_account_is_named_by_the_call_and_by_doctor() {
    let (node, job) = (Node::new(), Job::new("alice", 1));
    write_site(&property("linux-container-executor.nonsecure-mode.limit-users", "false"));
    node.launch(&job, "").succeeds();
    let cache = format!("{}/usercache/alice/appcache", LOCAL_DIRS[0]);
    set_ownership(&cache, "bob:bob 750");
    node.launch(&Job::new("alice", 2), "").fails().complains(&format!("{cache} belongs to uid 59002"));
    assert_mended(&["cache-owner"]).says(&cache);
    node.launch(&Job::new("alice", 3), "").succeeds();
}

#[test]
fn remedy_for_a_binary_that_cannot_read_its_config_is_whole() {
    let node = Node::new();
    set_ownership(EXECUTOR, "root:root 755");
    let outcome = node.run("--checksetup").exits(22);
    shell(outcome.stderr.lines().next().unwrap().split_once("Remedy: ").unwrap().1);
    node.run("--checksetup").succeeds();
}

#[test]
fn file_that_is_not_roots_executor_is_never_to_be_made_setuid() {
    let _node = Node::new();
    write_site("");
    for (source, ownership) in [("/bin/sh", "root:root 755"), (EXECUTOR, "yarn:hadoop 750")] {
        shell(&format!("cp {source} /run/copy; mv /run/copy {EXECUTOR}"));
        set_ownership(EXECUTOR, ownership);
        let outcome = admin("doctor").exits(1);
        assert!(!outcome.stdout.contains("chmod"), "{outcome}");
        follow_remedies(&outcome);
        admin("doctor").succeeds();
    }
}

#[test]
fn remedy_leaves_a_home_and_a_shared_directory_alone() {
    let node = Node::new();
    node.add_accounts("passwd", &format!("ops:x:59010:59000::{HOME}:/bin/sh"));
    for change in ["chown 59010", "chown root", "chmod 1777"] {
        shell(&format!("{change} {HOME}"));
        let said = admin("doctor --user yarn").stdout;
        assert_eq!(said.contains(&format!("leave {HOME} as it is")), change != "chown root", "{said}");
        assert!(!said.contains("chown") && !said.contains("chmod"), "{said}");
    }
}

#[test]
fn member_of_the_executors_group_is_not_admitted_as_the_local_user() {
    let node = Node::new();
    node.add_accounts("passwd", "hdfs:x:900:59000::/:/bin/sh");
    write_site(&property("linux-container-executor.nonsecure-mode.local-user", "hdfs"));
    admin("doctor").exits(1).says("local-user=nobody");
}
