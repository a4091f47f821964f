//! The least that any executor could take: the unavoidable programs and system calls, with no parsing.
//! Each is timed in turns with the C program's whole call, so that its ratio is the best to be had.

use super::*;
use crate::node::ORIGINAL;
use std::process::Command;

/// `work` stands in our place in the case called `name`.
fn floor(name: &str, work: impl Fn(&Node) -> f64 + 'static) -> Case {
    let mut all = [config::cases, devices::cases, launches::cases, deletions::cases]
        .into_iter()
        .flat_map(|cases| cases());
    let case = all.find(|case| case.name == name).unwrap();
    let sample = move |node: &Node, program: &str| match program {
        ORIGINAL => (case.sample)(node, program),
        _ => work(node),
    };
    Case { name: format!("Floor: {name}"), sample: Box::new(sample), ..case }
}

fn timed(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e3
}

/// The two builds of `floor.c`.
#[derive(Clone, Copy, Debug)]
enum Build {
    Bare,
    Guarded,
}

impl Build {
    fn time(self, arguments: &[String]) -> f64 {
        let program = format!("{DISKS}/bin/{self:?}");
        if !fs::exists(&program).unwrap() {
            let (source, built) =
                (concat!(env!("CARGO_MANIFEST_DIR"), "/benches/compare/floor.c"), format!("{program}.built"));
            let guarded = format!("-DGUARDED={}", self as u8);
            let options = ["-std=c23", "-O2", "-Wl,-z,now", &guarded, source, "-o", &built];
            assert!(Command::new("cc").args(options).status().unwrap().success());
            write(&program, fs::read(built).unwrap(), 0, 0o6050);
        }
        let mut call = command(&program, &format!("{CONFIG} hadoop"));
        call.args(arguments);
        time_as(NM_UID, call)
    }
}

/// What any executor must do before its work.
fn start() -> f64 {
    Build::Bare.time(&[])
}

fn deny(node: &Node, rules: u32, build: Build) -> f64 {
    let cgroup = node.sandbox.make_cgroup("devices", &node.ids().container).unwrap();
    let mut arguments = vec![cgroup.display().to_string()];
    arguments.extend((1..=rules).map(|minor| format!("c 195:{minor} rwm")));
    let elapsed = build.time(&arguments);
    fs::remove_dir(cgroup).unwrap();
    elapsed
}

/// Makes the directories of 12 disks, and in the first `files` and `more_dirs`. Then runs the job.
fn prepare(node: &Node, local_levels: usize, files: usize, more_dirs: usize) -> f64 {
    let (Ids { application, container }, [local, logs]) = (node.ids(), node.disks(12));
    let steps = [format!("/{application}"), format!("/{application}/{container}")];
    let below = |disk: &str, levels: usize| {
        steps[..levels].iter().map(|step| disk.to_owned() + step).collect::<Vec<_>>()
    };
    let local = local.split('%').flat_map(|disk| below(disk, local_levels));
    let dirs: Vec<_> = local.chain(logs.split('%').flat_map(|disk| below(disk, 2))).collect();
    let making = || {
        dirs.iter().for_each(|dir| fs::create_dir(dir).unwrap());
        (0..files).for_each(|number| fs::write(format!("{}/file-{number}", dirs[0]), "t").unwrap());
        (0..more_dirs).for_each(|number| fs::create_dir(format!("{}/{number}", dirs[0])).unwrap());
    };
    start() + timed(making) + time("/bin/true", "")
}

fn remove(build: impl FnOnce(&str)) -> f64 {
    build(&format!("{DISKS}/tree"));
    start() + timed(|| fs::remove_dir_all(format!("{DISKS}/tree")).unwrap())
}

pub fn cases() -> Vec<Case> {
    let guarded = |case: Case| Case { name: case.name + ", guarded", ..case };
    vec![
        floor("--checksetup", |_| start()),
        guarded(floor("--checksetup", |_| Build::Guarded.time(&[]))),
        floor("7 device rules, v1", |node| deny(node, 7, Build::Bare)),
        guarded(floor("7 device rules, v1", |node| deny(node, 7, Build::Guarded))),
        floor("500 device rules, v1", |node| deny(node, 500, Build::Bare)),
        floor("Localize, 12 disks", |node| prepare(node, 1, 1, 0)),
        floor("Launch, 12 disks", |node| prepare(node, 2, 4, 3)),
        floor("Delete 20 files", |_| remove(|tree| deletions::fill(tree, 20))),
        floor("Delete a tree 900 deep", |_| remove(deletions::deep)),
    ]
}
