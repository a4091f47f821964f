//! The record of each container.

use serde_json::{Value, json};

use crate::harness::*;
use crate::launch::leftovers::{NO_GRACE, stray};
use crate::resources::{guest_node, limited, spike};

per_version!(
    driver_that_hangs_does_not_hide_the_jobs_end,
    record_names_the_cards_held_and_is_written_again_with_the_leftovers
);

pub fn records(job: &Job) -> Vec<Value> {
    let text = read(format!("{}/container-usage.json", job.log_dir()));
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn job_without_a_cgroup_has_a_record_with_only_what_is_known() {
    let (node, syslog) = (Node::new(), Syslog::listen());
    let job = Job { yarn_user: "zoë\u{202e}\"".into(), ..Job::new("alice", 1) };
    node.launch(&job, "kill -TERM $$").exits(143);
    let [record] = records(&job).try_into().unwrap();
    for (name, value) in [
        ("container_usage", json!(1)),
        ("id", json!(job.id)),
        ("application", json!(APP)),
        ("user", json!("alice")),
        ("owner", json!(job.yarn_user)),
        ("runtime", json!("plain")),
        ("exit_status", json!(143)),
        ("cause", json!("signal")),
        ("memory", json!({})),
    ] {
        assert_eq!(record[name], value, "{name}");
    }
    assert!(record["start"].as_f64() > Some(1.7e9) && record["cpu"]["usage_seconds"].is_f64(), "{record}");
    assert!(record.get("cards").is_none() && record["cpu"].get("weight").is_none(), "{record}");
    let [message] = syslog.usage_messages().try_into().unwrap();
    assert!(
        message.is_ascii()
            && serde_json::from_str::<Value>(message.split_once(": ").unwrap().1).unwrap() == record
    );
}

fn driver_that_hangs_does_not_hide_the_jobs_end(node: Node) {
    add_nvidia_cards(&[&[], &[]]).unwrap();
    node.configure("[gpu]\nmodule.enabled=true");
    let job = Job::new("alice", 1).in_cgroups(&node, &["devices"]);
    node.run(&format!("--module-gpu -c {} -e 1", job.id)).succeeds();
    let running = node.start(&job, "");
    let table = "/proc/driver/nvidia/gpus/0000:10:00.0/information";
    shell(&format!("rm {table}; mkfifo {table}"));
    running.finish().succeeds();
    assert!(records(&job)[0].get("cards").is_none());
    // Lets the child that is still waiting go.
    shell(&format!(": >{table}"));
}

fn record_names_the_cards_held_and_is_written_again_with_the_leftovers(node: Node) {
    add_nvidia_cards(&[&[], &[], &[]]).unwrap();
    node.configure(&format!("[gpu]\nmodule.enabled=true\n{NO_GRACE}"));
    let job = Job::new("alice", 1).in_cgroups(&node, &["devices"]);
    node.run(&format!("--module-gpu -c {} -e 1", job.id)).succeeds();
    node.launch(&job, &stray("echo >up; while :; do :; done")).succeeds();
    wait_for("the second record", || records(&job).len() == 2);
    let [first, second] = records(&job).try_into().unwrap();
    assert_eq!(first["cards"], json!(["/dev/nvidia0", "/dev/nvidia2"]));
    assert_eq!((&second["leftovers_ended"], &second["start"]), (&json!(["sh"]), &first["start"]));
}

mod guest {
    use super::*;

    #[test]
    #[ignore = "needs a guest"]
    fn peak_leaves_out_page_cache_and_a_kill_has_its_cause() {
        let node = guest_node();
        // Filled now, or the job would be charged for the memory behind the disk.
        shell("modprobe -a loop crc32c_generic ext4; fallocate -l 200M /run/disk; mkfs.ext4 -q -E nodiscard /run/disk; mkdir /run/data
            mount -o loop /run/disk /run/data; chmod 777 /run/data");
        let job = limited(&node, 1, "--memory 256m");
        let script = format!(
            "dd if=/dev/zero of=/run/data/file bs=1M count=100 conv=fsync status=none; sleep 2; {}",
            spike("40M")
        );
        node.launch(&job, &script).succeeds();
        let [record] = records(&job).try_into().unwrap();
        let mib = |path| record.pointer(path).unwrap().as_u64().unwrap() >> 20;
        assert!(
            mib("/memory/peak_bytes") >= 140 && (36..=48).contains(&mib("/memory/peak_without_cache_bytes")),
            "{record}"
        );
        assert!((95..=110).contains(&mib("/io/written_bytes")), "{record}");

        for (number, limits, script, cause) in [
            (2, "--memory 16m", spike("64M"), "out-of-memory"),
            (3, "--pids 2", "sleep 1 & sleep 1 & wait".into(), "process-limit"),
        ] {
            let job = limited(&node, number, limits);
            node.launch(&job, &script).fails();
            assert_eq!(records(&job)[0]["cause"], cause);
        }
    }

    #[test]
    #[ignore = "needs a guest"]
    fn shared_memory_of_an_isolated_job_counts_against_its_limit() {
        let node = guest_node();
        let job = limited(&node, 1, "--memory 16m");
        node.configure(&format!("[resources]\nmodule.enabled=true\n{}", crate::isolation::ISOLATED));
        node.launch(&job, "exec head -c 64M /dev/zero >/dev/shm/file").exits(137);
        assert_eq!(records(&job)[0]["cause"], "out-of-memory");
    }
}
