//! Whole cards and MIG slices, on a node with made-up tables.

use super::*;

per_version!(
    excluded_and_unlisted_cards_lose_all_their_nodes,
    render_minors_and_gaudi_cards_follow_the_same_rule,
    slice_above_minor_255_is_granted_under_a_wildcard,
    lists_take_directories_and_wildcards,
);

impl Container<'_> {
    /// As `assert`, for majors that may have a real driver here.
    #[track_caller]
    fn assert_unopened(&self, open: &str, denied: &str) {
        for (devices, expected) in [(words(open), "rwm"), (words(denied), "---")] {
            assert_eq!(
                access_without_opening(&self.cgroup, &devices),
                vec![expected; devices.len()],
                "{devices:?}"
            );
        }
    }
}

fn excluded_and_unlisted_cards_lose_all_their_nodes(node: Node) {
    add_nvidia_cards(&[&[], &[], &[1]]).unwrap();
    node.configure(&modules("", "gpu.allowed-device-minor-numbers=0,1", ""));
    for (number, request) in ["gpu -e 1", "devices -e c-195:1-rwm -a 195:0"].into_iter().enumerate() {
        let container = Container::new(&node, number);
        container.call(request).succeeds();
        container.assert_unopened(
            "c195:0 c226:0 c226:128 c195:255 c234:0",
            "c195:1 c226:1 c226:129 c195:2 c226:2 c226:130 c237:282 c237:283 c237:1",
        );
    }
    let plan = node.run(&format!("--dry-run --module-gpu -e 1 -c {}", container_id(1))).succeeds();
    plan.says("deny c 226:129 rwm (/dev/dri/renderD129, by the request)")
        .says("(/dev/dri/card2, by the config)");

    make_file(MIG_MINORS, "root:root 444", "gpu0 gi1 12\n");
    Container::new(&node, 9).call("gpu -e 1").exits(255).complains(MIG_MINORS);
}

fn render_minors_and_gaudi_cards_follow_the_same_rule(node: Node) {
    add_nvidia_cards(&[&[], &[], &[]]).unwrap();
    node.configure(&modules("", "gpu.major-device-number=drm\ngpu.allowed-device-minor-numbers=128,129", ""));
    let container = Container::new(&node, 1);
    container.call("gpu -e 129").succeeds();
    container.assert_unopened("c226:0 c226:128", "c226:1 c226:129 c226:2 c226:130");

    add_gaudi_cards(2).unwrap();
    node.configure(&modules("", "gpu.major-device-number=accel", ""));
    let container = Container::new(&node, 2);
    container.call("gpu -e 0").succeeds();
    container.assert_unopened("c261:1 c508:1", "c261:0 c508:0");
}

fn slice_above_minor_255_is_granted_under_a_wildcard(node: Node) {
    add_nvidia_cards(&[&[1], &[], &[1, 2]]).unwrap();
    let lists = "devices.allow-only=c-nvidia:*,c-nvidia-caps:*,c-nvidia-uvm:*";
    node.configure(&modules(lists, "gpu.major-device-number=nvidia-caps", ""));
    let container = Container::new(&node, 1);
    container.call("gpu -e 12,282").succeeds();
    container.assert_unopened(
        "c237:291 c237:292 c195:2 c195:255 c234:0",
        "c237:1 c237:12 c237:13 c237:282 c237:290 c195:0",
    );
}

fn lists_take_directories_and_wildcards(node: Node) {
    shell(
        "mkdir -p /run/d/dri/by-path; cd /run/d; mknod dri/a c 60 0; mknod dri/b c 60 1; mknod x1 c 62 1; mknod y1 c 62 2",
    );
    node.configure(&modules("devices.denied-numbers=/run/d/dri,/run/*/x*,/run/d/none*", "", ""));
    let container = Container::new(&node, 1);
    container.call("gpu").succeeds();
    container.assert("c60:2 c62:2", "c60:0 c60:1 c62:1");
}

#[test]
fn uvm_module_is_loaded_for_a_list_that_allows_it() {
    let node = Node::new();
    set_drivers(&[(195, "nvidia-frontend")]).unwrap();
    node.configure(&modules("devices.allow-only=c-nvidia:*,/dev/nvidia-uvm", "", ""));
    let use_as_modprobe = |script: &str| {
        make_program("/run/modprobe", script);
        bind_mount("/run/modprobe", "/sbin/modprobe", nix::mount::MsFlags::empty());
    };
    use_as_modprobe("exit 1");
    node.run("--checksetup").succeeds();
    node.launch(&Job::new("alice", 1), "true").succeeds().complains("nvidia-uvm is not loaded");

    use_as_modprobe(&format!("printf '195 nvidia\\n234 %s\\n' $1 >{HOME}/etc/devices"));
    let container = Container::new(&node, 2);
    container.call("gpu").succeeds();
    container.assert_unopened("c195:0 c234:0", "c234:1");
}
