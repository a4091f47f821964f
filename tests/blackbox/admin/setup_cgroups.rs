use super::*;
use crate::resources::{guest_node, limited, spike};

per_version!(hierarchy_is_the_nms_alone_and_a_second_run_disturbs_nothing);
per_version!(v2: link_goes_only_where_root_alone_can_change_it);

fn property(name: &str, value: &str) -> String {
    format!("container-executor.cgroups.{name}</name>\n  <value>{value}</value>")
}

fn hierarchy_is_the_nms_alone_and_a_second_run_disturbs_nothing(node: Node) {
    node.configure("[gpu]\nmodule.enabled=true");
    remove_hierarchies();
    admin("setup-cgroups --user missing").exits(1).complains("missing");
    assert!(!exists(node.hierarchy("devices")));

    let properties = admin("setup-cgroups --user yarn").succeeds().stdout;
    assert_has(&properties, &[&property("hierarchy", "/hadoop-yarn"), &property("mount", "false")]);
    if node.version == CgroupVersion::V1 {
        assert_has(&properties, &[&property("mount-path", CGROUP_ROOT)]);
    } else {
        assert_has(
            &properties,
            &[&property("mount-path", "/run/yarn-cgroups"), &property("v2.enabled", "true")],
        );
        assert_eq!(fs::read_link("/run/yarn-cgroups/devices").unwrap().as_os_str(), CGROUP_ROOT);
        assert_ownership("/run/yarn-cgroups", "root:root 755");
    }
    let mut job = Job::new("alice", 1);
    for controller in ["devices", "cpu", "memory", "pids"] {
        let cgroup = node.hierarchy(controller).join(&job.id);
        run(as_user("alice", "/bin/mkdir").arg(cgroup.with_file_name("alices"))).fails();
        run(as_user("yarn", "/bin/mkdir").arg("-p").arg(&cgroup)).succeeds();
        job.cgroups.push(cgroup.join("cgroup.procs"));
    }
    node.run(&format!("--module-gpu -c {} -e 1", job.id)).succeeds();
    let running = node.start(&job, "");

    let (hierarchy, members) = (node.hierarchy("devices"), node.hierarchy("devices").join("cgroup.procs"));
    set_ownership(&hierarchy, "bob:bob 777");
    set_ownership(&members, "bob:bob 666");
    assert_eq!(admin("setup-cgroups --user yarn").succeeds().stdout, properties);
    assert_ownership(&hierarchy, "yarn:hadoop 755");
    run(as_user("bob", "/usr/bin/test").arg("-w").arg(members)).exits(1);
    assert_devices(&hierarchy.join(&job.id), "c195:0", "c195:1");
    running.finish().succeeds();
}

fn link_goes_only_where_root_alone_can_change_it(_node: Node) {
    make_dir("/run/nms", "yarn:hadoop 755");
    admin("setup-cgroups --user yarn --link-dir /run/nms/links").exits(1).complains("/run/nms");
    assert!(entries("/run/nms").is_empty());
    admin("setup-cgroups --user yarn --link-dir /run/a/b")
        .succeeds()
        .says(&property("mount-path", "/run/a/b"));
    assert_eq!(entries("/run/a/b"), ["devices"]);
}

mod guest {
    use super::*;

    #[test]
    #[ignore = "needs a guest"]
    fn every_limit_works_on_a_fresh_hierarchy() {
        let node = guest_node();
        remove_hierarchies();
        let is_v2 = node.version == CgroupVersion::V2;
        if is_v2 {
            fs::write(format!("{CGROUP_ROOT}/cgroup.subtree_control"), "-cpu -cpuset -io -memory -pids")
                .unwrap();
        }
        admin("setup-cgroups --user yarn").succeeds();
        if is_v2 {
            // In this order, since the NM loses the last.
            assert_eq!(
                read(node.hierarchy("").join("cgroup.subtree_control")),
                "cpuset cpu io memory pids\n"
            );
        }
        let job = limited(&node, 1, "--memory 16m --swap 0 --cpus 2 --cpuset 0 --pids 9");
        node.launch(&job, &spike("32M")).exits(137);
    }
}

mod guest_v2 {
    use super::*;

    #[test]
    #[ignore = "needs a guest"]
    fn hierarchy_is_protected_by_the_sum_of_the_live_grants() {
        let node = guest_node();
        let file = node.hierarchy("").join("memory.low");
        let protected_mib = || read(&file).trim().parse::<u64>().ok().map(|bytes| bytes >> 20);
        fs::write(&file, "max").unwrap();
        admin("setup-cgroups --user yarn").succeeds();
        assert_eq!(protected_mib(), Some(0));

        let jobs = [(1, "--memory 64m"), (2, "--memory 32m"), (3, "--memory 1g")]
            .map(|(number, grant)| limited(&node, number, grant));
        fs::write(&file, "max").unwrap();
        let [first, second] = [0, 1].map(|index| node.start(&jobs[index], ""));
        wait_for("both grants", || protected_mib() == Some(96));
        node.run(&format!("--module-resources -c {} --memory 16m", jobs[1].id)).succeeds();
        assert_eq!(protected_mib(), Some(80));
        first.finish().succeeds();
        assert_eq!(protected_mib(), Some(16));
        second.finish().succeeds();
        assert_eq!(protected_mib(), Some(0));
    }
}
