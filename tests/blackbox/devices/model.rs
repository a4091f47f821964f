//! Random sequences of calls and config changes, against a plain table of what is still allowed.
//! Both cgroup versions get the same sequences, so they agree with each other too.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use proptest::{option, prop_oneof};

use super::*;

per_version!(kernel_agrees_with_the_model, kernel_agrees_with_the_model_of_slices);

const GPU: u32 = 195;
const FPGA: u32 = 61;
const KINDS: &[char] = &['b', 'c'];
const MAJORS: &[u32] = &[GPU, FPGA];
const MINORS: &[u32] = &[0, 1, 2, 10, 254];

type Device = (char, u32, u32);

/// An entry in one of the admin's lists; `None` matches anything.
#[derive(Clone, Debug)]
struct Pattern(Option<char>, u32, Option<u32>);

impl Pattern {
    fn matches(&self, (kind, major, minor): Device) -> bool {
        self.0.is_none_or(|it| it == kind) && self.1 == major && self.2.is_none_or(|it| it == minor)
    }
}

impl Display for Pattern {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let kind = self.0.map_or(String::new(), |kind| format!("{kind}-"));
        write!(out, "{kind}{}:{}", self.1, self.2.map_or("*".into(), |minor| minor.to_string()))
    }
}

/// An empty list is one that is not set.
#[derive(Clone, Debug)]
struct Policy {
    denied: Vec<Pattern>,
    allow_only: Vec<Pattern>,
    gpus: Vec<u32>,
    fpgas: Vec<u32>,
}

impl Policy {
    fn lists_card(&self, major: u32, minor: u32) -> bool {
        let cards = if major == GPU { &self.gpus } else { &self.fpgas };
        cards.is_empty() || cards.contains(&minor)
    }

    fn denies(&self, device @ (kind, major, minor): Device) -> bool {
        let among = |list: &[Pattern]| list.iter().any(|pattern| pattern.matches(device));
        among(&self.denied)
            || !self.allow_only.is_empty() && !among(&self.allow_only)
            || kind == 'c' && !self.lists_card(major, minor) && (major, minor) != (GPU, 254)
    }

    fn text(&self) -> String {
        let devices = format!(
            "devices.denied-numbers={}\ndevices.allow-only={}",
            commas(&self.denied),
            commas(&self.allow_only)
        );
        let cards = |module, list| format!("{module}.allowed-device-minor-numbers={}", commas(list));
        modules(&devices, &cards("gpu", &self.gpus), &cards("fpga", &self.fpgas))
    }
}

#[derive(Clone, Debug)]
enum Request {
    /// Devices with the access to deny, and an allowed device.
    Devices(Vec<(Device, &'static str)>, Option<(u32, u32)>),
    Cards(u32, Vec<u32>),
}

impl Request {
    fn exclusions(&self) -> Vec<(Device, &'static str)> {
        match self {
            Self::Devices(rules, _) => rules.clone(),
            Self::Cards(major, minors) => minors.iter().map(|minor| (('c', *major, *minor), "rwm")).collect(),
        }
    }

    /// The command, and whether it is to succeed.
    fn under(&self, policy: &Policy) -> (String, bool) {
        let option = |name, list: String| if list.is_empty() { list } else { format!("{name} {list}") };
        match self {
            Self::Cards(major, minors) => (
                format!("{} {}", if *major == GPU { "gpu" } else { "fpga" }, option("-e", commas(minors))),
                minors.iter().all(|minor| policy.lists_card(*major, *minor)),
            ),
            Self::Devices(rules, allowed) => {
                let denied = |kind, (major, minor)| policy.denies((kind, major, minor));
                // An allowed device has no type, and no meaning beside its own exclusion.
                let allowed = allowed.filter(|number| {
                    denied('b', *number) == denied('c', *number)
                        && rules.iter().all(|((_, major, minor), _)| (*major, *minor) != *number)
                });
                let rules =
                    rules.iter().map(|((kind, major, minor), what)| format!("{kind}-{major}:{minor}-{what}"));
                let numbers = allowed.map(|(major, minor)| format!("{major}:{minor}"));
                (
                    format!("devices {} {}", option("-e", commas(rules)), option("-a", commas(numbers))),
                    !allowed.is_some_and(|number| denied('c', number)),
                )
            }
        }
    }
}

fn commas(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

fn policies() -> impl Strategy<Value = Policy> {
    let patterns = |exact| {
        (option::of(select(KINDS)), select(MAJORS), option::weighted(exact, select(MINORS)))
            .prop_map(|(kind, major, minor)| Pattern(kind, major, minor))
    };
    let cards = || prop_oneof![2 => Just(Vec::new()), 1 => vec(select(&MINORS[..4]), 2..5)];
    let allow_only = prop_oneof![2 => Just(Vec::new()), 1 => vec(patterns(0.5), 2..7)];
    (vec(patterns(0.9), 0..3), allow_only, cards(), cards())
        .prop_map(|(denied, allow_only, gpus, fpgas)| Policy { denied, allow_only, gpus, fpgas })
}

fn requests() -> impl Strategy<Value = Request> {
    let accesses = select(&["r", "w", "m", "rw", "rm", "wm", "rwm"][..]);
    let rules = vec(((select(KINDS), select(MAJORS), select(MINORS)), accesses), 0..4);
    prop_oneof![
        2 => (rules, option::of((select(MAJORS), select(MINORS))))
            .prop_map(|(rules, allowed)| Request::Devices(rules, allowed)),
        1 => (select(MAJORS), vec(select(&MINORS[..4]), 0..3))
            .prop_map(|(major, minors)| Request::Cards(major, minors)),
    ]
}

fn kernel_agrees_with_the_model(node: Node) {
    let numbers = MAJORS.iter().flat_map(|major| MINORS.iter().map(move |minor| (*major, *minor)));
    let devices: Vec<Device> =
        numbers.flat_map(|(major, minor)| KINDS.iter().map(move |kind| (*kind, major, minor))).collect();
    let untouched: BTreeMap<_, _> = devices.iter().map(|device| (*device, String::from("rwm"))).collect();
    let names: Vec<_> =
        untouched.keys().map(|(kind, major, minor)| format!("{kind}{major}:{minor}")).collect();

    let mut runner = runner(by_length(by_machine(100, 6), 5000));
    let count = AtomicUsize::new(0);
    let result = runner.run(&vec((policies(), vec(requests(), 1..4)), 1..3), |periods| {
        let container = Container::new(&node, count.fetch_add(1, Ordering::Relaxed));
        let mut model = untouched.clone();
        for (policy, requests) in periods {
            node.configure(&policy.text());
            for request in requests {
                let (line, succeeds) = request.under(&policy);
                let outcome = container.call(&line);
                prop_assert_eq!(outcome.code, if succeeds { 0 } else { 255 }, "{}", outcome);
                let by_policy = devices.iter().filter(|it| policy.denies(**it)).map(|it| (*it, "rwm"));
                for (device, denied) in by_policy.chain(request.exclusions()).filter(|_| succeeds) {
                    model.insert(device, model[&device].replace(|letter| denied.contains(letter), "-"));
                }
                let found = access_without_opening(&container.cgroup, &names);
                for ((name, found), expected) in names.iter().zip(&found).zip(model.values()) {
                    prop_assert_eq!(found, expected, "{} after {}", name, line);
                }
            }
        }
        std::fs::remove_dir(&container.cgroup).unwrap();
        Ok(())
    });
    result.unwrap_or_else(|error| panic!("{error}"));
}

fn runner(cases: u32) -> TestRunner {
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}

/// Card 1 is whole, and those from 2 on have their slices above minor 255.
const SLICED_CARDS: [&[u32]; 4] = [&[1, 2], &[], &[0, 14], &[5]];

fn kernel_agrees_with_the_model_of_slices(node: Node) {
    add_nvidia_cards(&SLICED_CARDS).unwrap();
    let cards = (0..).zip(SLICED_CARDS);
    let slices: Vec<_> = cards
        .flat_map(|(gpu, instances)| instances.iter().map(move |&one| (gpu, slice_minor(gpu, one))))
        .collect();
    let minors: Vec<_> = slices.iter().map(|&(_, minor)| minor).collect();
    let subset = || proptest::sample::subsequence(minors.clone(), 0..=minors.len());
    let count = AtomicUsize::new(0);
    let cases = (subset(), subset(), any::<bool>());
    let result =
        runner(by_length(by_machine(40, 4), 1000)).run(&cases, |(listed, mut excluded, has_allow_only)| {
            let is_listed = |minor: &u32| listed.is_empty() || listed.contains(minor);
            excluded.retain(is_listed);
            let lists = if has_allow_only { "devices.allow-only=195:*,226:*,nvidia-caps:*" } else { "" };
            let gpu = format!(
                "gpu.major-device-number=nvidia-caps\ngpu.allowed-device-minor-numbers={}",
                commas(&listed)
            );
            node.configure(&modules(lists, &gpu, ""));
            let container = Container::new(&node, count.fetch_add(1, Ordering::Relaxed));
            let option =
                if excluded.is_empty() { String::new() } else { format!("-e {}", commas(&excluded)) };
            container.call(&format!("gpu {option}")).succeeds();

            let is_granted = |minor: &u32| is_listed(minor) && !excluded.contains(minor);
            let mut model = vec![
                (format!("c{CAPS_MAJOR}:1"), false),
                ("c195:1".to_owned(), true),
                ("c195:255".to_owned(), true),
            ];
            for (gpu, minor) in &slices {
                model.extend(
                    [0, 1, 8].map(|offset| (format!("c{CAPS_MAJOR}:{}", minor + offset), is_granted(minor))),
                );
                let has_a_slice = slices.iter().any(|(parent, minor)| parent == gpu && is_granted(minor));
                model.extend(
                    [format!("c195:{gpu}"), format!("c226:{}", 128 + gpu)].map(|name| (name, has_a_slice)),
                );
            }
            let names: Vec<_> = model.iter().map(|(name, _)| name).collect();
            for ((name, is_open), found) in
                model.iter().zip(access_without_opening(&container.cgroup, &names))
            {
                prop_assert_eq!(found, if *is_open { "rwm" } else { "---" }, "{}", name);
            }
            std::fs::remove_dir(&container.cgroup).unwrap();
            Ok(())
        });
    result.unwrap_or_else(|error| panic!("{error}"));
}
