//! Several calls on one container.

use super::*;

per_version!(
    calls_add_up_and_never_widen,
    hundred_concurrent_calls_lose_no_denial,
    thousand_retries_all_succeed,
    denied_device_never_opens_during_a_call,
    repeated_call_mends_rules_that_were_reset,
);

/// The configs that make v1 work from a list of denials, and from a list of permissions.
const POLICIES: [&str; 3] = [
    "",
    "devices.allow-only=195:*",
    "devices.denied-numbers=60:*\n[gpu]\ngpu.allowed-device-minor-numbers=0,1,2",
];

fn calls_add_up_and_never_widen(node: Node) {
    let container = Container::new(&node, 1);
    for (policy, request, open, denied) in [
        ("devices.denied-numbers=60:1", "gpu -e 1", "c195:0", "c195:1 c60:1"),
        ("", "fpga -e 1", "c61:0", "c195:1 c60:1 c61:1"),
        ("", "devices -a 195:1,60:1", "c195:0", "c195:1 c60:1"),
        ("devices.allow-only=195:*,60:1,60:2", "devices", "c195:0 c60:2", "c195:1 c60:1 c61:0"),
        ("devices.allow-only=195:*,61:0", "devices", "c195:0", "c195:1 c60:2 c61:0"),
        ("", "gpu -e 2", "c195:0", "c195:1 c195:2 c60:2 c62:0"),
    ] {
        node.configure(&modules(policy, "", ""));
        container.call(request).succeeds();
        container.assert(open, denied);
    }
}

fn hundred_concurrent_calls_lose_no_denial(node: Node) {
    for (number, policy) in POLICIES[..2].iter().enumerate().step_by(sweep_step(1)) {
        node.configure(&modules(policy, "", ""));
        let container = Container::new(&node, number);
        let calls = by_machine(100, 20);
        in_parallel(calls, calls, |call| drop(container.call(&format!("gpu -e {}", 2 * call)).succeeds()));
        let devices: Vec<_> = (0..2 * calls).map(|minor| format!("c195:{minor}")).collect();
        assert_eq!(access_without_opening(&container.cgroup, &devices), ["---", "rwm"].repeat(calls));
    }
}

fn thousand_retries_all_succeed(node: Node) {
    node.configure(&modules("devices.denied-numbers=60:1", "", ""));
    let container = Container::new(&node, 1);
    // Still more than the kernel's limit of 64 programs.
    in_parallel(by_machine(1000, 66), 2, |_| drop(container.call("gpu -e 1").succeeds()));
    container.assert("c195:0", "c195:1 c60:1");
    if node.version == CgroupVersion::V2 {
        assert_eq!(device_programs(&container.cgroup).len(), 1);
    }
}

fn denied_device_never_opens_during_a_call(node: Node) {
    for (number, policy) in POLICIES.iter().enumerate().take(by_machine(3, 1)) {
        node.configure(&modules("", "", ""));
        let container = Container::new(&node, number);
        container.call("devices -e c-195:1-rwm,c-62:0-rwm").succeeds();
        node.configure(&modules(policy, "", ""));
        let mut seen = Vec::new();
        let call = ["--module-gpu", "-e", "2", "-c", &container.id];
        let outcome = intercept(node.executor().args(call), |call| {
            if call.index % sweep_step(1) == 0 {
                seen.extend(access_without_opening(&container.cgroup, &["c195:1", "c62:0"]));
            }
            Verdict::Proceed
        });
        outcome.succeeds();
        seen.dedup();
        assert_eq!(seen, ["---"], "with {policy:?}");
    }
}

fn repeated_call_mends_rules_that_were_reset(node: Node) {
    for (number, policy) in POLICIES.iter().enumerate() {
        node.configure(&modules(policy, "", ""));
        let container = Container::new(&node, number);
        container.call("gpu -e 1").succeeds();
        match node.version {
            CgroupVersion::V1 => std::fs::write(container.cgroup.join("devices.allow"), "a").unwrap(),
            CgroupVersion::V2 => detach_device_programs(&container.cgroup),
        }
        container.assert("c195:1", "");
        container.call("gpu -e 1").succeeds();
        container.assert("c195:0", "c195:1");
    }
}
