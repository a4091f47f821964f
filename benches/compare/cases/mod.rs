//! What is measured. Each sample sets its own work up, and times only the call.

mod admin;
mod config;
mod deletions;
mod devices;
mod floors;
mod isolation;
mod launches;
mod lifecycles;
mod others;
mod runtimes;

use crate::node::{ALICE, DISKS, Ids, Node, as_user, command, directory, time, time_as, time_ending, write};
use crate::sandbox::CgroupVersion::{self, V1, V2};
use crate::sandbox::{CONFIG, EXECUTOR, NM_UID};
use std::fs;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

pub enum Original {
    Same,
    /// It cannot do this; the nearest thing that it can is the case of that name.
    Like(&'static str),
    Nothing,
}

type Sample = Box<dyn Fn(&Node, &str) -> f64>;

pub struct Case {
    pub name: String,
    pub version: Option<CgroupVersion>,
    /// It changes the whole machine, or shows only on a stock kernel.
    pub needs_guest: bool,
    pub config: String,
    pub rounds: usize,
    pub original: Original,
    pub unit: &'static str,
    pub sample: Sample,
}

fn case(name: impl Into<String>, rounds: usize, sample: impl Fn(&Node, &str) -> f64 + 'static) -> Case {
    let (name, sample) = (name.into(), Box::new(sample));
    Case {
        name,
        version: None,
        needs_guest: false,
        config: String::new(),
        rounds,
        original: Original::Same,
        unit: "ms",
        sample,
    }
}

impl Case {
    fn with(self, config: impl Into<String>) -> Self {
        Self { config: config.into(), ..self }
    }

    fn on(self, version: CgroupVersion) -> Self {
        Self { version: Some(version), ..self }
    }

    fn in_guest(self) -> Self {
        Self { needs_guest: true, ..self }
    }

    fn beside(self, original: Original) -> Self {
        Self { original, ..self }
    }
}

/// Runs `prepare` at a node's first sample.
fn once(name: &str, prepare: impl FnOnce()) {
    let mark = format!("{DISKS}/prepared-{name}");
    if !fs::exists(&mark).unwrap() {
        prepare();
        fs::write(mark, "").unwrap();
    }
}

pub fn all() -> Vec<Case> {
    let groups = [
        floors::cases,
        config::cases,
        devices::cases,
        lifecycles::cases,
        launches::cases,
        isolation::cases,
        deletions::cases,
        others::cases,
        runtimes::cases,
        admin::cases,
    ];
    groups.into_iter().flat_map(|cases| cases()).collect()
}
