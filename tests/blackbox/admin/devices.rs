use serde_json::{Value, json};

use super::*;

#[test]
fn cards_and_slices_are_listed_once_with_all_their_nodes() {
    let _node = Node::new();
    add_nvidia_cards(&[&[], &[], &[1]]).unwrap();
    let listed: Value = serde_json::from_str(&admin("devices --json").succeeds().stdout).unwrap();
    let cards = listed["accelerators"].as_array().unwrap();
    assert_eq!(cards.len(), 3);
    assert_eq!(
        cards[1],
        json!({"vendor": "NVIDIA", "model": "NVIDIA A100", "bus_address": "0000:11:00.0", "driver": "nvidia", "number": 1,
            "nodes": [{"path": "/dev/nvidia1", "major": 195, "minor": 1}, {"path": "/dev/dri/card1", "major": 226, "minor": 1},
                {"path": "/dev/dri/renderD129", "major": 226, "minor": 129}],
            "slices": []})
    );
    assert_eq!(cards[2]["slices"][0]["number"], 282);
    admin("devices").succeeds().says("nvidia-caps 282").says("/dev/nvidia-caps/nvidia-cap283 (237:283)");
}

#[test]
fn suggested_lines_satisfy_doctor() {
    for slices in [&[][..], &[1, 2]] {
        let node = Node::new();
        add_nvidia_cards(&[&[], slices]).unwrap();
        let suggestion = admin("devices --suggest").succeeds().stdout;
        let (config, properties) = suggestion.split_once("<!-- In yarn-site.xml: -->").unwrap();
        node.configure(config);
        doctor::write_site(properties);
        admin("doctor").succeeds().says("isolation works");
    }
}
