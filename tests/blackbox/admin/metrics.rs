use nix::sched::{CloneFlags, unshare};

use super::*;

fn start_daemon(line: &str) -> Running {
    Running::start(as_user("nobody", "/bin/sh").args(["-c", &format!("exec {line} >/dev/null 2>&1")]))
}

#[test]
fn prometheus_answers_a_query_about_a_running_container() {
    let node = Node::new();
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    add_nvidia_cards(&[&[], &[]]).unwrap();
    node.configure("[gpu]\nmodule.enabled=true");
    let job = Job {
        app: "a\"pp\\".into(),
        ..Job::new("alice", 1).in_cgroups(&node, &["devices", "cpu", "memory", "pids"])
    };
    node.run(&format!("--module-gpu -c {} -e 0", job.id)).succeeds();
    let _running = node.start(&job, "");

    make_dir("/run/prometheus", "nobody:nogroup 755");
    admin("metrics --output /run/prometheus/yarn.prom").succeeds();
    assert_eq!(entries("/run/prometheus"), ["yarn.prom"]);
    let rules = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/alerts.yml");
    shell(&format!(
        "promtool check metrics </run/prometheus/yarn.prom; promtool check rules --lint-fatal {rules}; ip link set lo up"
    ));

    let config = "scrape_configs: [{job_name: node, scrape_interval: 1s, static_configs: [{targets: ['127.0.0.1:9100']}]}]";
    make_file("/run/prometheus/config", "root:root 644", config);
    let _daemons = [
        "prometheus-node-exporter --web.listen-address 127.0.0.1:9100 --collector.disable-defaults --collector.textfile --collector.textfile.directory /run/prometheus",
        "prometheus --web.listen-address 127.0.0.1:9090 --config.file /run/prometheus/config --storage.tsdb.path /run/prometheus/data",
    ]
    .map(start_daemon);
    let query = r#"promtool query instant http://127.0.0.1:9090 'yarn_container_card_info{card="/dev/nvidia1",user="alice"}' || true"#;
    wait_long_for("an answer", || shell(query).stdout.contains(&job.id));
}
