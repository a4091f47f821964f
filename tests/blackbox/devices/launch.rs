//! Device isolation as the launched job meets it.

use std::fs;

use super::*;

per_version!(
    job_gets_what_the_module_left_it,
    admins_policy_holds_without_any_module_call,
    cgroup_that_the_agent_forgot_to_pass_is_joined,
    no_cgroup_is_made_without_a_policy,
    job_does_not_start_if_it_cannot_be_isolated,
    job_cannot_leave_its_cgroup,
);
per_version!(v2: stock_node_manager_works_through_a_devices_link);

/// Launches `job` to try the devices, and checks which it was refused.
#[track_caller]
fn assert_job_sees(node: &Node, job: &Job, open: &str, denied: &str) {
    let nodes = |list| words(list).iter().map(|device| device_node(device)).collect::<Vec<_>>();
    let (open, denied) = (nodes(open), nodes(denied));
    let script = format!("for node in {} {}; do true <$node; done; exit 0", open.join(" "), denied.join(" "));
    let outcome = node.launch(job, &script).succeeds();
    let is_refused = |path: &&String| outcome.stderr.contains(&format!("{path}: Operation not permitted"));
    assert!(open.iter().chain(&denied).filter(is_refused).eq(&denied), "expected {denied:?} from {outcome}");
}

fn job_gets_what_the_module_left_it(node: Node) {
    node.configure(&modules("devices.denied-numbers=195:3", "", ""));
    for (number, user, own, other) in [(1, "alice", 0, 1), (2, "bob", 1, 0)] {
        Container::new(&node, number).call(&format!("gpu -e {other}")).succeeds();
        let job =
            Job { app: format!("app_{user}"), ..Job::new(user, number) }.in_cgroups(&node, &["devices"]);
        assert_job_sees(&node, &job, &format!("c195:{own}"), &format!("c195:{other} c195:3"));
    }
}

fn admins_policy_holds_without_any_module_call(node: Node) {
    let policies = [
        modules("devices.denied-numbers=195:1", "", ""),
        modules("devices.allow-only=195:0", "", ""),
        "[gpu]\nmodule.enabled=true\ngpu.allowed-device-minor-numbers=0".into(),
    ];
    for (number, policy) in policies.iter().enumerate() {
        node.configure(policy);
        let job = Job::new("alice", number);
        assert_job_sees(&node, &job, "c195:0", "c195:1");
        let made = node.hierarchy("devices").join(&job.id);
        wait_for("the cgroup made at launch to go", || !exists(&made));

        let job = Job::new("alice", 10 + number).in_cgroups(&node, &["devices"]);
        assert_job_sees(&node, &job, "c195:0", "c195:1");
    }
    let job = Job::new("alice", 20).in_cgroups(&node, &["cpu"]);
    assert_job_sees(&node, &job, "c195:0", "c195:1");
}

fn cgroup_that_the_agent_forgot_to_pass_is_joined(node: Node) {
    node.configure(&modules("", "", ""));
    Container::new(&node, 1).call("gpu -e 1").succeeds();
    assert_job_sees(&node, &Job::new("alice", 1), "c195:0", "c195:1");
}

fn no_cgroup_is_made_without_a_policy(node: Node) {
    node.configure(&modules("", "", ""));
    let running = node.start(&Job::new("alice", 1), "");
    assert!(node.cgroups().is_empty());
    running.finish().succeeds();
}

fn job_does_not_start_if_it_cannot_be_isolated(node: Node) {
    for (number, policy) in [(1, "no-such-driver:0"), (2, "195:1")] {
        node.configure(&modules(&format!("devices.denied-numbers={policy}"), "", ""));
        if number == 2 {
            mount_tmpfs(CGROUP_ROOT, "mode=755");
        }
        let outcome = node.launch(&Job::new("alice", number), "echo started");
        assert!(outcome.code != 0 && !outcome.stdout.contains("started"), "{outcome}");
    }
}

fn job_cannot_leave_its_cgroup(node: Node) {
    node.configure(&modules("devices.denied-numbers=195:1", "", ""));
    let job = Job::new("alice", 1);
    let search = format!("cat /proc/self/cgroup; find {CGROUP_ROOT} -writable -printf 'writable: %p\n'");
    let outcome = node.launch(&job, &search).succeeds().says(&format!("/{HIERARCHY}/{}\n", job.id));
    // Anyone may ask for a v1 memory cgroup's events.
    let mut writable = outcome.stdout.lines().filter(|line| line.starts_with("writable"));
    assert!(writable.all(|line| line.ends_with("cgroup.event_control")), "{outcome}");
}

fn stock_node_manager_works_through_a_devices_link(node: Node) {
    make_dir("/run/links", "root:root 755");
    make_link("/run/links/devices", "root", CGROUP_ROOT);
    for (number, root) in [CGROUP_ROOT, "/run/links"].into_iter().enumerate() {
        node.configure(&modules("", "", ""));
        fs::write(CONFIG, read(CONFIG).replace(CGROUP_ROOT, root)).unwrap();
        let container = Container::new(&node, number);
        container.call("gpu -e 1").succeeds();
        let linked = PathBuf::from_iter(["/run/links/devices", HIERARCHY, &container.id]);
        let cgroups =
            vec![linked.join("tasks"), container.cgroup.join("cgroup.procs"), linked.join("cgroup.procs")];
        assert_job_sees(&node, &Job { cgroups, ..Job::new("alice", number) }, "c195:0", "c195:1");
        wait_for("the cgroup to go", || !exists(&container.cgroup));
    }
}
