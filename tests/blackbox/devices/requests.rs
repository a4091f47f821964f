//! What one call does with the devices that it names.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::*;

per_version!(
    excluded_device_is_refused_to_that_container_alone,
    each_kind_of_access_is_denied_by_itself,
    minors_given_are_the_minors_denied,
    options_come_in_any_order_and_form,
    bad_input_changes_nothing,
    module_that_is_off_is_refused,
    dry_run_prints_the_plan_and_changes_nothing,
    largest_call_is_applied_whole,
);

fn excluded_device_is_refused_to_that_container_alone(node: Node) {
    node.configure(&modules("", "", ""));
    let [container, neighbour] = [1, 2].map(|number| Container::new(&node, number));
    container.call("devices --excluded_devices c-195:2-rwm,b-60:32-rwm --allowed_devices 195:0").succeeds();
    container.assert("c195:0 c195:1 b195:2 c60:32", "c195:2 b60:32");
    assert!(!node.can_open(&container.cgroup, 195, 2).unwrap());
    assert!(node.can_open(&neighbour.cgroup, 195, 2).unwrap());

    let child = container.cgroup.join("child");
    make_dir(&child, "yarn:hadoop 755");
    assert_devices(&child, "c195:0", "c195:2");
}

fn each_kind_of_access_is_denied_by_itself(node: Node) {
    node.configure(&modules("", "", ""));
    let container = Container::new(&node, 1);
    container.call("devices -e c-60:0-r,c-60:1-w,c-60:2-m,b-60:3-rw,b-60:4-mr").succeeds();
    let devices = words("c60:0 c60:1 c60:2 b60:3 b60:4");
    assert_eq!(access(&container.cgroup, &devices), ["-wm", "r-m", "rw-", "--m", "-w-"]);
    assert_eq!(access_without_opening(&container.cgroup, &devices), ["-wm", "r-m", "rw-", "--m", "-w-"]);
}

fn minors_given_are_the_minors_denied(node: Node) {
    node.configure("[gpu]\nmodule.enabled=true\n[fpga]\nmodule.enabled=true");
    let container = Container::new(&node, 1);
    container.call("gpu --excluded_gpus 7,3,1048575").succeeds();
    container.assert("c195:0 c195:1 c195:255", "c195:3 c195:7 c195:1048575");
    container.call("fpga --excluded_fpgas 5").succeeds();
    let found = access_without_opening(&container.cgroup, &["c246:0", "c246:3", "c195:5", "c246:5"]);
    assert_eq!(found, ["rwm", "rwm", "rwm", "---"]);
}

fn options_come_in_any_order_and_form(node: Node) {
    node.configure(&modules("", "", ""));
    for (id, line) in [
        ("container_1_2_3_4", "--module-devices -a 195:0 -e c-195:1-rwm -c ID"),
        ("container_e1_1_2_3_4", "--module-devices --container_id=ID --excluded_devices=c-195:1-rwm"),
        ("container_e123_1700000000000_10000_01_1000000", "--module-gpu --excluded_gpus=1 -c ID"),
        (&format!("container_1_2_3_{}", "4".repeat(112)), "--module-gpu -c ID -e 1,1"),
    ] {
        let cgroup = node.device_cgroup(id);
        node.run(&line.replace("ID", id)).succeeds();
        assert_devices(&cgroup, "", "c195:1");
    }
}

fn bad_input_changes_nothing(node: Node) {
    node.configure(&modules("devices.denied-numbers=60:9", "", ""));
    let container = Container::new(&node, 1);
    let rules = "a-60:2-rwm x-60:2-rwm c-4096:2-rwm c-60:1048576-rwm c-60:4294967298-rwm c-60:*-rwm c-60-rwm \
                 c-60:2 c-60:2- c-60:2-rwx c-60:2x-rwm c-+60:2-rwm c-0x3c:2-rwm c-mem:2-rwm /dev/null c-60:2-r\na";
    for rule in words(rules) {
        container.call(&format!("devices -e c-195:1-rwm,{rule}")).exits(1);
    }
    container.call("devices -e c-195:1-rwm,c--1:-1-rwm").exits(1).complains("plugin");
    for request in [
        "devices -e c-195:1-rwm -a 60",
        "devices -e c-195:1-rwm -a 60:*",
        "devices -e c-195:1-rwm stray",
        "gpu -e 1,two",
        "gpu -e 1,-2",
        "gpu -e 1,1048576",
        "gpu -e 1 --excluded_fpgas 1",
        "gpu -e 1 -c container_1_2_3_4",
    ] {
        container.call(request).exits(1);
    }

    let id = &container.id;
    let ids = format!(
        "'' . container_1 container_1_2_3 container_1_2_3_4_5 container_e_1_2_3_4 container_1_2_3_x \
         container_1_2_3_{} {id}/ {id}/../{id} ../hadoop-yarn/{id} {id}\n",
        "4".repeat(113)
    );
    for id in words(&ids) {
        node.call(["--module-gpu", "-e", "1", "-c", &id]).exits(1);
    }
    node.run("--module-gpu -e 1").exits(1);
    run(node.executor().args(["--module-gpu", "-c", id, "-e"]).arg(OsStr::from_bytes(b"1,\xff"))).exits(1);
    container.assert("c195:1 c60:2 c60:9", "");
}

fn module_that_is_off_is_refused(node: Node) {
    let container = Container::new(&node, 1);
    for (on, request) in [("fpga", "gpu -e 1"), ("devices", "fpga -e 1"), ("gpu", "devices -e c-195:1-rwm")] {
        node.configure(&format!("[{on}]\nmodule.enabled=true"));
        container.call(request).exits(255).complains("module.enabled");
    }
    assert_eq!(access_without_opening(&container.cgroup, &["c195:1", "c246:1"]), ["rwm"; 2]);
}

fn dry_run_prints_the_plan_and_changes_nothing(node: Node) {
    node.configure(&modules("devices.denied-numbers=c-195:5", "", ""));
    let container = Container::new(&node, 1);
    let dry_run = |options| node.run(&format!("--dry-run --module-devices -c {} {options}", container.id));
    let outcome = dry_run("-e c-195:2-rwm,c-195:5-m,c-195:2-r,c-195:2-rwm").succeeds();
    let mut denials: Vec<_> = outcome.stdout.lines().filter(|line| line.starts_with("deny")).collect();
    denials.sort();
    assert_eq!(
        denials,
        ["deny c 195:2 rwm (/dev/nvidia2, by the request)", "deny c 195:5 rwm (/dev/nvidia5, by the config)"]
    );
    dry_run("-a 195:5").exits(255);
    container.assert("c195:2 c195:5", "");
}

fn largest_call_is_applied_whole(node: Node) {
    node.configure(&modules("", "", ""));
    let container = Container::new(&node, 1);
    // Scattered, with mixed access, so that no two rules merge.
    let kinds = [("r", "-wm"), ("w", "r-m"), ("rwm", "---")];
    let number = |index: usize| (60 + index % 4, index * 11);
    let rule = |index| format!("c-{}:{}-{}", number(index).0, number(index).1, kinds[index % 3].0);
    let count = by_machine(8192, 4096);
    container.call(&format!("devices -e {}", (0..count).map(rule).collect::<Vec<_>>().join(","))).succeeds();

    let sample = (0..count).step_by(sweep_step(7)).chain([count - 1]);
    let with_neighbour = |index| {
        let (major, minor) = number(index);
        [(format!("c{major}:{minor}"), kinds[index % 3].1), (format!("c{major}:{}", minor + 1), "rwm")]
    };
    let (devices, expected): (Vec<_>, Vec<_>) = sample.flat_map(with_neighbour).unzip();
    assert_eq!(access_without_opening(&container.cgroup, &devices), expected);
}
