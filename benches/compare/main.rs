//! Times every command through the installed setuid binary, in turns with Hadoop's C program.
//!
//!     sudo -E cargo bench -- C_EXECUTOR [NAME...]
//!
//! C_EXECUTOR must read its config from `../etc/hadoop`. Names pick the cases that contain them.

mod cases;
mod node;

use cases::{Case, Original};
use container_executor::sandbox::{self, CgroupVersion};
use node::{Node, ORIGINAL, OURS};
use std::collections::BTreeMap;
use std::path::Path;

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let Some((original, names)) = arguments.split_first() else {
        eprintln!("usage: cargo bench -- C_EXECUTOR [NAME...]");
        std::process::exit(2);
    };
    let is_picked = |name: &str| names.is_empty() || names.iter().any(|part| name.contains(part));
    let has_v1 = CgroupVersion::of_host().unwrap() == CgroupVersion::V1;
    let is_guest = std::env::var_os("CE_GUEST").is_some();

    println!("| Work | C original | This program | Ratio |\n|---|--:|--:|--:|");
    let mut originals = BTreeMap::new();
    for case in cases::all().iter().filter(|case| is_picked(&case.name)) {
        if case.version == Some(CgroupVersion::V1) && !has_v1 {
            println!("| {} | | skipped: no cgroup v1 | |", case.name);
            continue;
        }
        if case.needs_guest && !is_guest {
            println!("| {} | | skipped: needs tests/guest/run | |", case.name);
            continue;
        }
        let [theirs, ours] = measure(case, Path::new(original));
        originals.insert(case.name.clone(), theirs);
        let theirs = match case.original {
            Original::Like(name) => originals.get(name).copied().flatten(),
            _ => theirs,
        };
        let show =
            |value: Option<f64>| value.map_or(String::new(), |value| format!("{value:.2} {}", case.unit));
        let ratio = theirs.zip(ours).map_or(String::new(), |(theirs, ours)| format!("{:.2}x", theirs / ours));
        println!("| {} | {} | {} | {ratio} |", case.name, show(theirs), show(ours));
    }
}

/// The medians of the original and of ours.
fn measure(case: &Case, original: &Path) -> [Option<f64>; 2] {
    let node =
        Node::new(original, case.version.unwrap_or_else(|| CgroupVersion::of_host().unwrap()), &case.config);
    let mut samples = [Vec::new(), Vec::new()];
    // The first round warms the caches. Who goes first alternates.
    for round in 0..=case.rounds {
        for side in [round % 2, 1 - round % 2] {
            if side == 1 || matches!(case.original, Original::Same) {
                let sample = (case.sample)(&node, [ORIGINAL, OURS][side]);
                samples[side].extend((round > 0).then_some(sample));
            }
        }
    }
    samples.map(|mut values| {
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied()
    })
}
