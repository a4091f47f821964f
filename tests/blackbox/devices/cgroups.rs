//! Finding a container's cgroup, and failing when it cannot be isolated.

use std::fs;

use super::*;

per_version!(
    cgroup_settings_have_defaults_and_ignore_outer_slashes,
    missing_cgroup_is_refused,
    directory_that_is_no_cgroup_is_not_written_to,
    link_following_is_limited_to_roots_links,
);
per_version!(v1: cgroup_with_children_takes_denials_but_not_allow_only);
per_version!(v2: foreign_programs_are_left_in_place, full_or_exclusive_cgroup_is_refused);

fn configure_cgroups(settings: &str) {
    let group = "yarn.nodemanager.linux-container-executor.group=hadoop";
    fs::write(CONFIG, format!("{group}\n[gpu]\nmodule.enabled=true\n[cgroups]\n{settings}\n")).unwrap();
}

fn cgroup_settings_have_defaults_and_ignore_outer_slashes(node: Node) {
    make_dir(node.hierarchy("devices").join("inner"), "yarn:hadoop 755");
    for (number, (settings, below)) in [
        ("", ""),
        ("root=/sys/fs/cgroup/\nyarn-hierarchy=/hadoop-yarn/", ""),
        ("yarn-hierarchy=hadoop-yarn/inner", "inner/"),
    ]
    .into_iter()
    .enumerate()
    {
        configure_cgroups(settings);
        let id = container_id(number);
        let cgroup = node.device_cgroup(&format!("{below}{id}"));
        node.run(&format!("--module-gpu -c {id} -e 1")).succeeds();
        assert_devices(&cgroup, "", "c195:1");
    }
}

fn missing_cgroup_is_refused(node: Node) {
    configure_cgroups("");
    let id = container_id(1);
    node.run(&format!("--module-gpu -c {id} -e 1")).exits(255).complains(&id);
    assert!(node.cgroups().is_empty());
    Container::new(&node, 2).assert("c195:1", "");
}

fn directory_that_is_no_cgroup_is_not_written_to(node: Node) {
    configure_cgroups("root=/run/fake");
    let id = container_id(1);
    let controller = if node.version == CgroupVersion::V1 { "devices" } else { "" };
    let directory = format!("/run/fake/{controller}/{HIERARCHY}/{id}");
    make_dir(&directory, "root:root 755");
    for file in ["devices.deny", "devices.allow", "devices.list", "cgroup.procs"] {
        make_file(format!("{directory}/{file}"), "root:root 644", "");
    }
    let fake = Bystander::watch("/run/fake");
    node.run(&format!("--module-gpu -c {id} -e 1")).exits(255).complains("/run/fake");
    fake.assert_untouched();
}

fn link_following_is_limited_to_roots_links(node: Node) {
    configure_cgroups("root=/run/links");
    let container = Container::new(&node, 1);
    let hierarchy = node.hierarchy("devices");
    let top = hierarchy.parent().unwrap();
    let below = format!("devices/{HIERARCHY}");
    for (link, owner, target, code) in [
        ("devices", "yarn", top, 255),
        (&below, "yarn", &hierarchy, 255),
        (&format!("{below}/{}", container.id), "yarn", &container.cgroup, 255),
        ("devices", "root", top, 0),
    ] {
        let link = PathBuf::from("/run/links").join(link);
        make_dir(link.parent().unwrap(), "root:root 755");
        make_link(link, owner, target);
        container.call("gpu -e 1").exits(code);
        assert_eq!(node.can_open(&container.cgroup, 195, 1).unwrap(), code != 0);
        fs::remove_dir_all("/run/links").unwrap();
    }
}

fn cgroup_with_children_takes_denials_but_not_allow_only(node: Node) {
    let container = Container::new(&node, 1);
    let child = container.cgroup.join("child");
    make_dir(&child, "yarn:hadoop 755");
    node.configure(&modules("devices.allow-only=195:0", "", ""));
    container.call("gpu").exits(255).complains(&container.id);

    node.configure(&modules("", "", ""));
    container.call("gpu -e 1").succeeds();
    assert_devices(&child, "c195:0", "c195:1");
}

fn foreign_programs_are_left_in_place(node: Node) {
    node.configure(&modules("", "", ""));
    let container = Container::new(&node, 1);
    attach_foreign_program(&node.hierarchy("devices"), true);
    attach_foreign_program(&container.cgroup, true);
    let foreign = device_programs(&container.cgroup)[0];
    container.call("gpu -e 1").succeeds();
    container.call("gpu -e 2").succeeds();
    attach_foreign_program(&container.cgroup, true);
    container.assert("c195:0", "c195:1 c195:2");
    let programs = device_programs(&container.cgroup);
    assert!(programs.len() == 3 && programs.contains(&foreign), "{programs:?}");
}

fn full_or_exclusive_cgroup_is_refused(node: Node) {
    node.configure(&modules("", "", ""));
    let [full, below_exclusive] = [1, 2].map(|number| Container::new(&node, number));
    (0..64).for_each(|_| attach_foreign_program(&full.cgroup, true));
    full.call("gpu -e 1").exits(255).complains("64");
    attach_foreign_program(&node.hierarchy("devices"), false);
    below_exclusive.call("gpu -e 1").exits(255).complains("ancestor");
}
