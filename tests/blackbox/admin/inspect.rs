use serde_json::{Value, json};

use super::*;
use crate::resources::{guest_node, limit, limited, of_stock_nm, spike};

per_version!(denied_devices_are_shown, containers_may_end_while_it_reads);

fn report(id: &str) -> Value {
    serde_json::from_str(&admin(&format!("inspect {id} --json")).succeeds().stdout).unwrap()
}

fn ids(report: &Value) -> Vec<&str> {
    report["containers"].as_array().unwrap().iter().map(|one| one["id"].as_str().unwrap()).collect()
}

fn denied_devices_are_shown(node: Node) {
    node.configure("[gpu]\nmodule.enabled=true");
    assert_eq!(report("")["containers"], json!([]));
    let [first, second] = [1, 2].map(container_id);
    for name in [&second, &first, "not-a-container"] {
        node.device_cgroup(name);
    }
    node.run(&format!("--module-gpu -c {first} -e 2")).succeeds();

    let all = report("");
    assert_eq!(ids(&all), [&first, &second]);
    assert_eq!(all["containers"][0]["devices"]["denied"], json!(["c 195:2 rwm"]));
    assert_eq!(all["containers"][0]["memory"].get("limit_bytes"), Some(&Value::Null));
    assert!(all["node"]["memory_bytes"].as_u64() > Some(0) && all["node"]["cores"].as_u64() > Some(0));
    assert_eq!(ids(&report(&second)), [&second]);

    let table = admin("inspect").succeeds();
    assert_has(table.lines()[1], &[&first, "c 195:2 rwm (/dev/nvidia2, by the request)"]);
    assert!(!table.lines()[2].contains("195") && !table.stdout.contains('\x1b'));
    admin(&format!("inspect {}", container_id(3))).exits(1).complains("no cgroup");
    admin("inspect ../other").exits(1);
}

fn containers_may_end_while_it_reads(node: Node) {
    let lasting = container_id(0);
    node.device_cgroup(&lasting);
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            for _ in 0..by_length(if guest().is_some() { 10 } else { 60 }, 2000) {
                assert_eq!(ids(&report(""))[0], lasting);
            }
        });
        while !reader.is_finished() {
            let cgroups = ["memory", "cpu", "pids", "devices"].map(|name| node.hierarchy(name));
            let cgroups =
                (1..20).flat_map(|number| cgroups.iter().map(move |path| path.join(container_id(number))));
            let made: Vec<_> = cgroups.filter(|cgroup| fs::create_dir(cgroup).is_ok()).collect();
            made.iter().for_each(|cgroup| fs::remove_dir(cgroup).unwrap());
            // The kernel frees cgroups late, and has only so many.
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
    });
}

#[test]
fn holder_of_a_card_is_found_by_its_device() {
    let node = Node::new();
    add_nvidia_cards(&[&[], &[]]).unwrap();
    node.configure("[gpu]\nmodule.enabled=true");
    let jobs = [("alice", 0), ("bob", 1)].map(|(user, card)| {
        let job = Job {
            app: format!("application_1_000{card}"),
            ..Job::new(user, card).in_cgroups(&node, &["devices"])
        };
        node.run(&format!("--module-gpu -c {} -e {}", job.id, 1 - card)).succeeds();
        (node.start(&job, ""), job)
    });
    let (_, bobs) = &jobs[1];
    let found = report(&format!("--device {}", device_node("c226:129")));
    assert_eq!(ids(&found), [&bobs.id]);
    for (name, value) in [
        ("user", json!("bob")),
        ("application", json!(bobs.app)),
        ("runtime", json!("plain")),
        ("pid", json!(bobs.pid())),
        ("cards", json!(["/dev/nvidia1"])),
    ] {
        assert_eq!(found["containers"][0][name], value, "{name}");
    }
    admin(&format!("inspect {}", bobs.id))
        .succeeds()
        .says("c 226:128 rwm (/dev/dri/renderD128, by the request)");
    admin("inspect --device /etc/passwd").exits(1).complains("not a device");

    // One that has no cgroup can open them all.
    let _unconfined = node.start(&Job::new("alice", 7), "");
    assert_eq!(ids(&report(&format!("--device {}", device_node("c195:1")))), [&bobs.id, &container_id(7)]);
}

#[test]
fn watch_shows_the_current_use_of_processors() {
    let node = Node::on(CgroupVersion::V2);
    let _running = node.start(&Job::new("alice", 1).in_cgroups(&node, &["cpu"]), "");
    Running::start(as_user("root", binary("ce-admin")).args(["--config", CONFIG, "inspect", "--watch"]))
        .until("CPU NOW")
        .until(" 0% ");
}

mod guest {
    use super::*;

    #[test]
    #[ignore = "needs a guest"]
    fn grants_and_use_are_shown() {
        let node = guest_node();
        let job =
            limited(&node, 1, "--memory 16m --memory_headroom 16m --cpus 0.5 --cpu_weight 300 --pids 40");
        let running = node.start(&job, &format!("{}; head -c 4M /dev/zero >held", spike("64M")));
        of_stock_nm(&node, 2, "1g");
        limit(&node, &Job::new("alice", 3), "--pids 7").succeeds();

        let all = report("");
        for (path, expected) in [
            ("0/memory/granted_bytes", json!(16 << 20)),
            ("0/memory/limit_bytes", json!(32 << 20)),
            ("0/memory/oom_kills", json!(1)),
            ("0/cpu/weight", json!(300)),
            ("0/cpu/limit_cores", json!(0.5)),
            ("0/pids", json!({"limit": 40, "current": 1})),
            ("1/memory/granted_bytes", json!(1 << 30)),
            ("1/cpu/weight", json!(100)),
            ("1/cpu/limit_cores", Value::Null),
            ("2/memory/limit_bytes", Value::Null),
        ] {
            assert_eq!(all["containers"].pointer(&format!("/{path}")), Some(&expected), "{path}");
        }
        let figure = |group: &str, name: &str| all["containers"][0][group][name].as_f64().unwrap();
        assert!(
            (4e6..30e6).contains(&figure("memory", "usage_bytes")) && figure("memory", "peak_bytes") > 30e6
        );
        assert!(figure("cpu", "usage_seconds") > 0.0 && figure("cpu", "throttled_seconds") >= 0.0);
        assert_eq!(all["node"]["memory_granted_bytes"], (1 << 30) + (16 << 20));

        let table = admin("inspect").succeeds().says("granted: 1 GiB");
        assert_has(table.lines()[1], &[&job.id, "16M", "32M", "300", "0.50", "1/40"]);
        running.finish().succeeds();
    }
}
