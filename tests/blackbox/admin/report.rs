use serde_json::{Value, json};

use super::*;

const GIB: u64 = 1 << 30;

/// An hour on two cores and a GPU, with a quarter of its 4 GiB used. `changes` replaces fields.
fn record(id: &str, changes: Value) -> String {
    let mut record = json!({"container_usage": 1, "id": id, "application": "app", "user": "nobody", "owner": "alice",
        "runtime": "plain", "start": 1.0, "wall_seconds": 3600.0, "exit_status": 0, "cause": "exited", "cards": ["/dev/nvidia0"],
        "memory": {"granted_bytes": 4 * GIB, "peak_without_cache_bytes": GIB}, "cpu": {"weight": 200, "usage_seconds": 1800.0}});
    record.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let version = record.as_object_mut().unwrap().remove("container_usage").unwrap();
    record.to_string().replacen('{', &format!("{{\"container_usage\":{version},"), 1)
}

/// As an ordinary user, with no config.
fn report(text: impl AsRef<[u8]>, options: &str) -> Outcome {
    make_file("/run/logs", "root:root 644", text);
    let copy = format!("cp {} /run/ce-admin", binary("ce-admin").display());
    shell(&format!("{copy}; rm -f {CONFIG}"));
    run(as_user("alice", "/bin/sh").args(["-c", &format!("exec /run/ce-admin report {options} </run/logs")]))
}

fn groups(text: impl AsRef<[u8]>, options: &str) -> Value {
    serde_json::from_str::<Value>(&report(text, &format!("--json {options}")).succeeds().stdout).unwrap()["groups"].take()
}

#[test]
fn records_are_found_in_any_text_and_each_counts_once() {
    let _node = Node::new();
    let (first, relaunch) = (record("c1", json!({})), record("c1", json!({"start": 2.0})));
    let amended = record("c1", json!({"leftovers_ended": ["xz"]}));
    let journal = json!({"MESSAGE": record("c2", json!({"cause": "signal"}))});
    let newer = record("c3", json!({"container_usage": 2}));
    let text = format!(
        "\u{feff}{first}\r\nJan 5 node container-executor[7]: {first}\n\0{amended}End of LogType{relaunch}\n{journal}\n{newer}\n{}",
        &first[..90]
    );
    report(&text, "")
        .succeeds()
        .complains("damaged records: 1")
        .complains("newer format: 1")
        .says("1G/4G")
        .says("1 signal");
    let [group] = groups([b"\xff", text.as_bytes()].concat(), "/run/logs -")
        .as_array()
        .unwrap()
        .clone()
        .try_into()
        .unwrap();
    for (name, value) in [
        ("containers", json!(3)),
        ("memory_used_bytes", json!(GIB)),
        ("cores_granted", json!(2.0)),
        ("cores_used", json!(0.5)),
        ("gpu_hours", json!(3.0)),
        ("leftovers_ended", json!(1)),
        ("suggested_memory_bytes", json!(GIB + GIB / 4)),
    ] {
        assert_eq!(group[name], value, "{name}");
    }
    report("", "/run/missing").exits(1).complains("/run/missing");
}

#[test]
fn kill_raises_the_suggestion_and_an_unknown_figure_stays_unknown() {
    let _node = Node::new();
    let killed = record("c1", json!({"cause": "out-of-memory"}));
    let bare = record("c2", json!({"owner": "bob", "memory": {}, "cpu": {}}));
    let found = groups(format!("{killed}\n{bare}"), "--by user");
    assert_eq!((&found[0]["name"], &found[0]["suggested_memory_bytes"]), (&json!("alice"), &json!(6 * GIB)));
    assert_eq!((&found[1]["name"], &found[1]["memory_used_bytes"]), (&json!("bob"), &Value::Null));
}

#[test]
fn names_stay_text_in_a_spreadsheet_and_on_a_terminal() {
    let _node = Node::new();
    let text = record("c1", json!({"application": "=cmd(\"a,b\")\n\u{1b}[2J"}));
    assert!(report(&text, "--csv").succeeds().lines()[1].starts_with(r#""'=cmd(""a,b"")\n\u{1b}[2J",1,"#));
    assert!(!report(&text, "").succeeds().stdout.contains('\u{1b}'));
}
