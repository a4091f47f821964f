//! What the admin's config adds to every call.

use super::*;

per_version!(
    allowed_device_that_the_admin_denies_is_an_error,
    devices_are_compared_as_numbers,
    admins_list_is_applied_by_every_module,
    admins_list_counts_only_while_its_module_is_on,
    weaker_rule_never_hides_a_stronger_one,
    cards_outside_the_allowed_list_are_denied,
    entries_may_be_driver_names_paths_or_wildcards,
    entry_that_does_not_resolve_fails_the_call,
    allow_only_leaves_the_list_and_the_pseudo_devices,
    denial_cuts_a_hole_in_an_allowed_wildcard,
);

fn allowed_device_that_the_admin_denies_is_an_error(node: Node) {
    let container = Container::new(&node, 1);
    for policy in ["denied-numbers=195:1,60:1", "denied-numbers=195:*", "allow-only=62:0"] {
        node.configure(&modules(&format!("devices.{policy}"), "", ""));
        for excluded in ["", "-e c-60:2-rwm"] {
            container.call(&format!("devices -a 62:0,195:1 {excluded}")).exits(255).complains("195:1");
        }
    }
    container.assert("c195:1 c60:1 c60:2", "");
}

fn devices_are_compared_as_numbers(node: Node) {
    node.configure(&modules("devices.denied-numbers=195:1,060:010", "", ""));
    let container = Container::new(&node, 1);
    container.call("devices -a 195:10,95:1 -e c-195:11-rwm").succeeds();
    container.assert("c195:10 c60:8", "c195:1 c195:11 c60:10");
    container.call("devices -a 195:01").exits(255);
}

fn admins_list_is_applied_by_every_module(node: Node) {
    node.configure(&modules("devices.denied-numbers=60:1", "", ""));
    let requests =
        ["devices", "devices -a 60:0", "devices -e c-62:0-rwm", "gpu", "gpu -e 1", "fpga", "fpga -e 1"];
    for (number, request) in requests.into_iter().enumerate() {
        let container = Container::new(&node, number);
        container.call(request).succeeds();
        container.assert("c60:0", "c60:1 b60:1");
    }
}

fn admins_list_counts_only_while_its_module_is_on(node: Node) {
    let no_effect = "device.allowed-numbers=60:0\ndevices.allowed-numbers=60:0";
    let off = "[gpu]\nmodule.enabled=true\n[devices]\ndevices.denied-numbers=60:1";
    let container = Container::new(&node, 1);
    for settings in [off, &modules(no_effect, "", "")] {
        node.configure(settings);
        container.call("gpu -e 1").succeeds();
        container.assert("c60:1", "c195:1");
    }
}

fn weaker_rule_never_hides_a_stronger_one(node: Node) {
    node.configure(&modules("devices.denied-numbers=195:5,62:*", "", ""));
    let container = Container::new(&node, 1);
    container
        .call("devices -e c-195:5-m,c-62:1-r,c-60:1-m,c-60:1-rwm,c-60:1-r,c-60:2-r,c-60:2-wm")
        .succeeds();
    container.assert("", "c195:5 c62:1 c60:1 c60:2");
}

fn cards_outside_the_allowed_list_are_denied(node: Node) {
    let lists = ["gpu", "fpga"].map(|module| format!("{module}.allowed-device-minor-numbers=0, 2"));
    node.configure(&modules("", &lists[0], &lists[1]));
    let [container, refused] = [1, 2].map(|number| Container::new(&node, number));
    container.call("gpu -e 2").succeeds();
    container.assert("c195:0 c195:254 c195:255", "c195:1 c195:2 c195:3 c195:253");
    // v1 cannot say "all but", so there the denial covers the first 256 minors and those that exist.
    if node.version == CgroupVersion::V2 {
        container.assert("", "c195:256 c195:1048575");
    }
    container.assert("c61:0 c61:2 c60:1", "c61:1 c61:254 c61:255 c61:70000");

    refused.call("gpu -e 0,1").exits(255).complains("gpu.allowed-device-minor-numbers");
    refused.call("fpga -e 3").exits(255).complains("fpga.allowed-device-minor-numbers");
    refused.assert("c195:0 c195:1 c61:3", "");
}

fn entries_may_be_driver_names_paths_or_wildcards(node: Node) {
    make_link("/run/by-id", "root", device_node("b63:4"));
    let list = format!("mem:7, misc:*, 60:*, c-62:1, b-62:2, {}, /run/by-id", device_node("c63:3"));
    node.configure(&modules(&format!("devices.denied-numbers={list}"), "", ""));
    let container = Container::new(&node, 1);
    container.call("devices").succeeds();
    container.assert("c1:5 b62:1 c62:2 b63:3 c63:4", "c1:7 c10:999 c60:0 b60:70000 c62:1 b62:2 c63:3 b63:4");

    node.configure("[gpu]\nmodule.enabled=true\ngpu.major-device-number=mem");
    container.call("gpu -e 5").succeeds();
    container.assert("c1:3", "c1:5");
}

fn entry_that_does_not_resolve_fails_the_call(node: Node) {
    let container = Container::new(&node, 1);
    for (entry, name) in
        [("no-such-driver:0", "no-such-driver"), ("/dev/no-such", "/dev/no-such"), (CONFIG, CONFIG)]
    {
        node.configure(&modules(&format!("devices.denied-numbers=60:1,{entry}"), "", ""));
        assert_ne!(node.run("--checksetup").complains(name).code, 0);
        assert_ne!(container.call("gpu -e 1").complains(name).code, 0);
    }
    container.assert("c60:1 c195:1", "");
}

fn allow_only_leaves_the_list_and_the_pseudo_devices(node: Node) {
    node.configure(&modules(
        "devices.allow-only=195:0,195:1,c-60:*,62:0\ndevices.denied-numbers=62:0",
        "",
        "",
    ));
    let container = Container::new(&node, 1);
    container.call("gpu -e 1").succeeds();
    container.assert("c195:0 c60:0 c60:70000", "c195:1 c195:2 c195:255 b60:0 c62:0 c63:0 c1:11 b1:3");
    let pseudo = words("c1:3 c1:5 c1:7 c1:8 c1:9 c5:0 c5:1 c5:2 c136:0 c136:300");
    assert_eq!(access_without_opening(&container.cgroup, &pseudo), ["rwm"; 10]);
}

fn denial_cuts_a_hole_in_an_allowed_wildcard(node: Node) {
    node.configure(&modules("devices.allow-only=195:*\ndevices.denied-numbers=195:3", "", ""));
    let container = Container::new(&node, 1);
    container.call("devices -e c-195:1-rwm,c-195:2-w").succeeds();
    container.assert("c195:0 c195:255", "c195:1 c195:3 c60:0");
    assert_eq!(access(&container.cgroup, &["c195:2"]), ["r-m"]);

    // Here the wildcard is already in force when the hole is asked for.
    node.configure(&modules("devices.allow-only=195:*", "", ""));
    let container = Container::new(&node, 2);
    container.call("gpu").succeeds();
    container.call("gpu -e 1").succeeds();
    container.assert("c195:0 c195:2", "c195:1 c60:0");
}
