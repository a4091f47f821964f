//! `--mount-cgroups`. A new hierarchy outlives the mount namespace that made it, so these need a guest.

use crate::harness::*;

fn node(version: &str) -> Node {
    let node = Node::in_guest(version);
    node.configure("feature.mount-cgroup.enabled=true");
    for (name, owner) in [("roots", "root"), ("nms", "yarn"), ("alices", "alice")] {
        make_dir(format!("/run/{name}"), &format!("{owner}:hadoop 755"));
    }
    node
}

mod guest_v1 {
    use super::*;

    #[test]
    #[ignore = "needs a guest"]
    fn controllers_are_mounted_and_the_hierarchy_is_delegated() {
        let node = node("v1");
        node.run("--mount-cgroups delegated net_cls=/run/roots cpu,cpuacct=/run/nms").succeeds();
        for (directory, file) in [("/run/roots", "net_cls.classid"), ("/run/nms", "cpuacct.usage")] {
            assert_ownership(format!("{directory}/delegated"), "yarn:hadoop 750");
            assert_ownership(format!("{directory}/delegated/{file}"), "yarn:hadoop 644");
            assert!(ownership(format!("{directory}/tasks")).starts_with("root:"));
        }
        node.run("--mount-cgroups delegated devices=/run/roots").exits(3);
    }

    #[test]
    #[ignore = "needs a guest"]
    fn controller_that_is_mounted_already_gets_its_hierarchy() {
        let node = node("v1");
        // It is mounted together with cpuacct. The second call finds it in place.
        for hierarchy in ["first", "second"] {
            node.run(&format!("--mount-cgroups {hierarchy} cpu=/run/roots")).succeeds();
            assert_ownership(format!("/run/roots/{hierarchy}/cpu.shares"), "yarn:hadoop 644");
        }
        assert_eq!(mount_points().iter().filter(|path| *path == "/run/roots").count(), 1);
        node.run("--mount-cgroups inner cpu=/run/roots/first").exits(3);
    }

    #[test]
    #[ignore = "needs a guest"]
    fn hierarchy_may_be_nested_but_not_taken_from_another_owner() {
        let node = node("v1");
        node.run("--mount-cgroups outer/inner hugetlb=/run/roots").succeeds();
        assert_ownership("/run/roots/outer/inner", "yarn:hadoop 750");
        make_dir("/run/roots/foreign", "root:root 755");
        node.run("--mount-cgroups foreign hugetlb=/run/nms").exits(3);
        assert_ownership("/run/roots/foreign", "root:root 755");
    }

    #[test]
    #[ignore = "needs a guest"]
    fn only_controllers_on_a_real_empty_directory_of_root_or_the_caller() {
        let node = node("v1");
        make_link("/run/link", "yarn", "/run/roots");
        let before = mount_points();
        for arguments in [
            "yarn net_cls=/run/alices",
            "yarn net_cls=/run/link",
            "yarn net_cls=/run/link/",
            "yarn net_cls=/run/missing",
            "yarn net_cls=/run/sandbox",
            "yarn net_cls=/run/nms/../roots",
            "../yarn net_cls=/run/roots",
        ] {
            node.run(&format!("--mount-cgroups {arguments}")).exits(3);
        }
        for options in ["net_cls,release_agent=/run/agent", "none,name=mine", "net_cls,noprefix", "all", ""] {
            node.run(&format!("--mount-cgroups yarn {options}=/run/roots")).fails();
        }
        for arguments in ["yarn net_cls", "'' net_cls=/run/roots", ". net_cls=/run/roots"] {
            node.run(&format!("--mount-cgroups {arguments}")).fails();
        }
        assert_eq!(mount_points(), before);
    }

    #[test]
    #[ignore = "needs a guest"]
    fn injected_faults_leave_the_hierarchy_delegated_or_the_call_repeatable() {
        let node = node("v1");
        with_each_fault(&node, 1, |number, faulty| {
            let args = words(&format!("--mount-cgroups yarn{number} net_cls=/run/roots"));
            if faulty(&args).code != 0 && !exists("/run/roots/tasks") {
                node.call(&args).succeeds();
            }
            assert_ownership(format!("/run/roots/yarn{number}/net_cls.classid"), "yarn:hadoop 644");
            nix::mount::umount("/run/roots").unwrap();
        });
    }

    #[test]
    #[ignore = "needs a guest"]
    fn every_failure_but_a_busy_controller_is_reported() {
        let node = node("v1");
        node.run("--mount-cgroups yarn cpu,memory=/run/roots").succeeds().complains("mounted apart");
        assert!(entries("/run/roots").is_empty());
        node.run("--mount-cgroups tasks/yarn net_cls=/run/roots").fails().complains("tasks");
    }
}

mod guest_v2 {
    use super::*;

    #[test]
    #[ignore = "needs a guest"]
    fn kernel_without_v1_is_reported() {
        node("v2").run("--mount-cgroups yarn cpu=/run/roots").exits(255).complains("/run/roots");
    }
}
