//! The least that an executor could take: the unavoidable programs and system calls, with no parsing.
//! Each is timed in turns with the C program's whole call, so that its ratio is the best to be had.

use super::*;
use crate::node::{ORIGINAL, OURS};
use std::process::Command;

/// Above any pid.
const NO_GROUP: u32 = 1 << 22;

/// The two builds of `floor.c`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Build {
    Bare,
    Guarded,
}

impl Build {
    /// `steps` has spaces between its words.
    fn command(self, steps: &str) -> Command {
        let program = format!("{DISKS}/bin/{self:?}");
        if !fs::exists(&program).unwrap() {
            let (source, built) =
                (concat!(env!("CARGO_MANIFEST_DIR"), "/benches/compare/floor.c"), format!("{program}.built"));
            let guarded = format!("-DGUARDED={}", self as u8);
            let options = ["-std=c23", "-O2", "-Wl,-z,now", &guarded, source, "-o", &built];
            assert!(Command::new("cc").args(options).status().unwrap().success());
            write(&program, fs::read(built).unwrap(), 0, 0o6050);
        }
        command(&program, format!("{CONFIG} hadoop {steps}").trim_end())
    }

    fn time(self, steps: &str) -> f64 {
        time_as(NM_UID, self.command(steps))
    }

    fn deny(self, node: &Node, rules: u32) -> f64 {
        let cgroup = node.sandbox.make_cgroup("devices", &node.ids().container).unwrap();
        let mut call = self.command(&format!("deny {}", cgroup.display()));
        call.args((1..=rules).map(|minor| format!("c 195:{minor} rwm")));
        let elapsed = time_as(NM_UID, call);
        fs::remove_dir(cgroup).unwrap();
        elapsed
    }

    fn launch(self, node: &Node, ids: &Ids, disks: usize) -> Command {
        let Ids { application, container } = ids;
        let mut steps = application_dirs(node, ids, disks);
        steps.extend((0..disks).map(|disk| format!("mkdir {DISKS}/local{disk}/{application}/{container} ")));
        let work_dir = format!("{DISKS}/local0/{application}/{container}");
        steps.extend((0..3).map(|number| format!("mkdir {work_dir}/tmp{number} ")));
        steps += &format!(
            "write {work_dir}/script write {work_dir}/tokens publish {DISKS}/private/{container}.pid \
             fork always run /bin/true exit - publish {DISKS}/private/{container}.exitcode"
        );
        if self == Self::Guarded {
            let (lock, record) =
                (format!("/run/{container}"), format!("{DISKS}/logs0/{application}/{container}/usage"));
            steps += &format!(" write {lock} fork guarded write {record} exit - remove {lock}");
        }
        self.command(&steps)
    }

    /// A launch, two signals and five deletes.
    fn eight_calls(self, node: &Node) -> f64 {
        let ids = node.ids();
        let Ids { application, container } = &ids;
        let mut total = time_as(NM_UID, self.launch(node, &ids, 2));
        total += (0..2).map(|_| self.time("user alice signal -")).sum::<f64>();
        let work_dir = format!("{DISKS}/local0/{application}/{container}");
        total += self.time(&format!("user alice fork guarded empty {work_dir} remove {work_dir} exit -"));
        for empty in
            [format!("1/{application}/{container}"), format!("0/{application}"), format!("1/{application}")]
        {
            total += self.time(&format!("user alice remove {DISKS}/local{empty}"));
        }
        let [first, second] = [0, 1].map(|disk| format!("{DISKS}/logs{disk}/{application}"));
        total
            + self.time(&format!(
                "user alice fork guarded empty {first} empty {second} exit - remove {first} remove {second}"
            ))
    }

    fn delete(self, build: impl FnOnce(&str)) -> f64 {
        build(&format!("{DISKS}/tree"));
        self.time(&format!("user alice fork guarded empty {DISKS}/tree remove {DISKS}/tree exit -"))
    }
}

/// The steps that a localization and a launch have in common.
fn application_dirs(node: &Node, Ids { application, container }: &Ids, disks: usize) -> String {
    node.disks(disks);
    let on_disk = |disk| {
        let logs = format!("{DISKS}/logs{disk}/{application}");
        format!("mkdir {DISKS}/local{disk}/{application} mkdir {logs} chown {logs} mkdir {logs}/{container} ")
    };
    "user alice groups alice ".to_owned() + &(0..disks).map(on_disk).collect::<String>()
}

/// What every call of ours takes beyond the guarded floor's: loading, the config, and the checks of paths and
/// users. A signal to a group that has ended has no other work.
fn our_start() -> f64 {
    let signal = command(OURS, &format!("alice alice 2 {NO_GROUP} 15"));
    time_ending(9, NM_UID, signal) - Build::Guarded.time("user alice signal -")
}

/// `work` stands in our place in the case called `name`.
fn floor(name: &str, suffix: &str, work: impl Fn(&Node) -> f64 + 'static) -> Case {
    let groups = [devices::cases, lifecycles::cases, launches::cases, deletions::cases, others::cases];
    let case = groups.into_iter().flat_map(|cases| cases()).find(|case| case.name == name).unwrap();
    let sample = move |node: &Node, program: &str| match program {
        ORIGINAL => (case.sample)(node, program),
        _ => work(node),
    };
    Case { name: format!("Floor: {name}, {suffix}"), sample: Box::new(sample), ..case }
}

/// The bare and the guarded floor of work that takes `calls` calls in a row, and the guarded one with our start-up.
fn floors(name: &str, calls: usize, work: fn(&Node, Build) -> f64) -> [Case; 3] {
    let loaded = move |node: &Node| work(node, Build::Guarded) + (0..calls).map(|_| our_start()).sum::<f64>();
    [
        floor(name, "bare", move |node| work(node, Build::Bare)),
        floor(name, "guarded", move |node| work(node, Build::Guarded)),
        floor(name, "loaded", loaded),
    ]
}

pub fn cases() -> Vec<Case> {
    let localize = |node: &Node, build: Build| {
        let ids = node.ids();
        let tokens = format!("{DISKS}/local0/{}/tokens", ids.application);
        build.time(&(application_dirs(node, &ids, 12) + &format!("write {tokens} run /bin/true")))
    };
    // These leave the cgroups out, which only lowers them.
    let whole_life = |node: &Node, build: Build| {
        sleep(launches::REST);
        build.eight_calls(node)
    };
    let whole_life_v1 = |node: &Node, build: Build| {
        sleep(launches::REST);
        build.deny(node, 3) + build.eight_calls(node)
    };
    let many = |node: &Node, build: Build| launches::at_once(|| build.launch(node, &node.ids(), 2));
    let cores = std::thread::available_parallelism().unwrap().get();
    [
        floors("A container's 8 calls, slow name service", 8, |node, build| build.eight_calls(node)),
        floors("A container's 8 calls, local users", 8, |node, build| build.eight_calls(node)),
        floors("A container's life with its cgroups, v1", 9, whole_life_v1),
        floors("A container's life with its cgroups, v2", 8, whole_life),
        floors("Signal", 1, |_, build| build.time("user alice signal -")),
        floors("7 device rules, v1", 1, |node, build| build.deny(node, 7)),
        floors("Localize, 12 disks", 1, localize),
        floors("Launch, 1 disk", 1, |node, build| time_as(NM_UID, build.launch(node, &node.ids(), 1))),
        floors("Launch, 12 disks", 1, |node, build| time_as(NM_UID, build.launch(node, &node.ids(), 12))),
        floors("64 launches at once", 64 / cores.min(64), many),
        floors("Delete 20 files", 1, |_, build| build.delete(|tree| deletions::fill(tree, 20))),
        floors("Delete a tree 900 deep", 1, |_, build| build.delete(deletions::deep)),
    ]
    .into_iter()
    .flatten()
    .collect()
}
