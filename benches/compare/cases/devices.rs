//! The device modules.

use super::*;
use crate::sandbox::{CAPS_MAJOR, add_nvidia_cards, slice_minor};

pub fn cases() -> Vec<Case> {
    let isolate = |options: String| {
        move |node: &Node, program: &str| {
            let container = node.ids().container;
            let cgroup = node.sandbox.make_cgroup("devices", &container).unwrap();
            let elapsed = time(program, &format!("{options} --container_id {container}"));
            fs::remove_dir(cgroup).unwrap();
            elapsed
        }
    };
    let exclude = |count: u32, numbers: fn(u32) -> (u32, u32)| {
        let rules: Vec<_> =
            (1..=count).map(numbers).map(|(major, minor)| format!("c-{major}:{minor}-rwm")).collect();
        format!("--module-devices --allowed_devices 195:0 --excluded_devices {}", rules.join(","))
    };
    let scattered = |number: u32| (200 + number * 7919 % 301, number * 104_729 % 65_521);
    let calls = [
        ("7 GPUs, v1", 301, "--module-gpu --excluded_gpus 1,2,3,4,5,6,7".to_owned()),
        ("7 device rules, v1", 301, exclude(7, |number| (195, number))),
        ("70 device rules, v1", 201, exclude(70, |number| (195, number))),
        ("500 device rules, v1", 101, exclude(500, |number| (195, number))),
        ("4,096 scattered device rules, v1", 21, exclude(4096, scattered)),
    ];
    let config = "[devices]\nmodule.enabled=true\n[gpu]\nmodule.enabled=true";
    let both = calls.into_iter().flat_map(|(name, rounds, options)| {
        let v2 = case(name.replace("v1", "v2 (C on v1)"), rounds, isolate(options.clone()))
            .on(V2)
            .beside(Original::Like(name));
        [case(name, rounds, isolate(options)).on(V1).with(config), v2.with(config)]
    });
    let whole_cards = |name: &str, count: usize, instances: &'static [u32], version| {
        let slices = (0..count as u32)
            .flat_map(|gpu| instances.iter().map(move |&instance| slice_minor(gpu, instance)));
        let (major, minors): (_, Vec<_>) = if instances.is_empty() {
            (195, (0..count as u32).collect())
        } else {
            (CAPS_MAJOR, slices.collect())
        };
        let excluded = minors[1..].iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        let isolate = isolate(format!("--module-gpu --excluded_gpus {excluded}"));
        let sample = move |node: &Node, program: &str| {
            once("cards", || add_nvidia_cards(&vec![instances; count]).unwrap());
            isolate(node, program)
        };
        case(name, 201, sample)
            .on(version)
            .with(format!("[gpu]\nmodule.enabled=true\ngpu.major-device-number={major}"))
    };
    const SEVEN: &[u32] = &[7, 8, 9, 10, 11, 12, 13];
    both.chain([
        whole_cards("8 whole cards, v1", 8, &[], V1),
        whole_cards("80 whole cards, v1", 80, &[], V1),
        whole_cards("8 cards with 56 slices, v1", 8, SEVEN, V1),
        whole_cards("8 cards with 56 slices, v2 (C on v1)", 8, SEVEN, V2)
            .beside(Original::Like("8 cards with 56 slices, v1")),
    ])
    .collect()
}
