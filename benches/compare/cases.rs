//! What is measured. Each sample sets its own work up, and times only the call.

use crate::node::{ALICE, DISKS, Ids, Node, as_user, command, directory, time, time_as, write};
use crate::sandbox::CgroupVersion::{self, V1, V2};
use crate::sandbox::{CONFIG, EXECUTOR, NM_UID};
use std::fs;
use std::io::Write;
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
    pub config: String,
    pub rounds: usize,
    pub original: Original,
    pub unit: &'static str,
    pub sample: Sample,
}

fn case(name: impl Into<String>, rounds: usize, sample: impl Fn(&Node, &str) -> f64 + 'static) -> Case {
    let (name, sample) = (name.into(), Box::new(sample));
    Case { name, version: None, config: String::new(), rounds, original: Original::Same, unit: "ms", sample }
}

impl Case {
    fn with(self, config: impl Into<String>) -> Self {
        Self { config: config.into(), ..self }
    }

    fn on(self, version: CgroupVersion) -> Self {
        Self { version: Some(version), ..self }
    }

    fn beside(self, original: Original) -> Self {
        Self { original, ..self }
    }
}

pub fn all() -> Vec<Case> {
    [floors(), start_up(), devices(), launches(), deletions(), others(), runtimes(), inspections()]
        .into_iter()
        .flatten()
        .collect()
}

/// What no executor can get below.
fn floors() -> Vec<Case> {
    let timed = |work: &dyn Fn()| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64() * 1e3
    };
    let directories = move |node: &Node, _: &str| {
        let (Ids { application, container }, disks) = (node.ids(), node.disks(12).join("%"));
        timed(&|| {
            for disk in disks.split('%') {
                fs::create_dir(format!("{disk}/{application}")).unwrap();
                fs::create_dir(format!("{disk}/{application}/{container}")).unwrap();
            }
        })
    };
    let denials = move |node: &Node, _: &str| {
        let cgroup = node.sandbox.make_cgroup("devices", &node.ids().container).unwrap();
        let file = fs::File::create(cgroup.join("devices.deny")).unwrap();
        let rules: Vec<_> = (1..=500).map(|minor| format!("c 195:{minor} rwm")).collect();
        timed(&|| rules.iter().for_each(|rule| (&file).write_all(rule.as_bytes()).unwrap()))
    };
    let removal = |_: &Node, _: &str| {
        deep(&format!("{DISKS}/tree"));
        time_as(0, command("/bin/rm", &format!("-r {DISKS}/tree")))
    };
    let floors = [
        case("Floor: `true`", 501, |_, _| time("/bin/true", "")),
        case("Floor: `getent group`", 501, |_, _| time("/usr/bin/getent", "group hadoop")),
        case("Floor: 48 mkdir calls, as for 12 disks", 201, directories),
        case("Floor: 500 writes to devices.deny", 101, denials).on(V1),
        case("Floor: `rm -r` on a tree 900 deep", 11, removal),
    ];
    floors.map(|floor| floor.beside(Original::Nothing)).into()
}

fn start_up() -> Vec<Case> {
    let check = |_: &Node, program: &str| time(program, "--checksetup");
    let comments = "# A line of prose, as management tools write many of them.\n".repeat(17_000);
    let other_keys: String =
        (0..24_000).map(|number| format!("site.tool.setting-{number}=some value of its own\n")).collect();
    vec![
        case("--checksetup", 501, check),
        case("--checksetup, 1 MiB of comments", 51, check).with(comments),
        case("--checksetup, 1 MiB of other keys", 21, check).with(other_keys),
    ]
}

fn devices() -> Vec<Case> {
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
    both.collect()
}

/// The arguments of a launch, up to the one after the log directories.
fn job(node: &Node, ids: &Ids, number: u8, disks: usize, script: &str) -> String {
    let (Ids { application, container }, [local, logs]) = (ids, node.disks(disks));
    let (script, tokens) = (node.private("script", script), node.private("tokens", &"t".repeat(400)));
    format!(
        "alice alice {number} {application} {container} {DISKS}/local0/usercache/alice/appcache/{application}/{container} \
         {script} {tokens} --http {DISKS}/private/{container}.pid {local} {logs}"
    )
}

fn launches() -> Vec<Case> {
    const SCRIPT: &str = "#!/bin/true\n";
    let localize = |disks| {
        move |node: &Node, program: &str| {
            let (Ids { application, container }, [local, logs]) = (node.ids(), node.disks(disks));
            let tokens = node.private("localizer.tokens", &"t".repeat(400));
            time(
                program,
                &format!("alice alice 0 {application} {container} {tokens} {local} {logs} /bin/true"),
            )
        }
    };
    let launch = |disks| {
        move |node: &Node, program: &str| {
            time(program, &(job(node, &node.ids(), 1, disks, SCRIPT) + " cgroups=none"))
        }
    };
    let into_cgroup = |node: &Node, program: &str| {
        let ids = node.ids();
        let cgroup = node.sandbox.make_cgroup("devices", &ids.container).unwrap();
        let line = format!("{} cgroups={}/cgroup.procs", job(node, &ids, 1, 1, SCRIPT), cgroup.display());
        sleep(Duration::from_millis(100));
        time(program, &line)
    };
    let memory = |node: &Node, program: &str| {
        let line = job(node, &node.ids(), 1, 12, "#!/bin/sh\nexec /bin/sleep 1\n") + " cgroups=none";
        let mut launch = command(program, &line);
        launch.stdout(Stdio::null()).stderr(Stdio::null());
        let mut parent = as_user(NM_UID, || launch.spawn().unwrap());
        sleep(Duration::from_millis(300));
        let usage = fs::read_to_string(format!("/proc/{}/smaps_rollup", parent.id())).unwrap();
        parent.wait().unwrap();
        let anonymous = usage.lines().find_map(|line| line.strip_prefix("Anonymous:")).unwrap();
        anonymous.trim().trim_end_matches(" kB").parse().unwrap()
    };
    vec![
        case("Localize, 1 disk", 201, localize(1)),
        case("Localize, 12 disks", 201, localize(12)),
        case("Launch, 1 disk", 201, launch(1)),
        case("Launch, 12 disks", 201, launch(12)),
        case("Launch, 48 disks", 51, launch(48)),
        case("Launch into a cgroup, 100 ms apart, v1", 21, into_cgroup).on(V1),
        case("Launch into a cgroup, 100 ms apart, v2", 21, into_cgroup).on(V2),
        Case { unit: "KiB", ..case("Private memory of the waiting parent", 3, memory) },
    ]
}

fn fill(dir: &str, files: usize) {
    fs::create_dir(dir).unwrap();
    (0..files).for_each(|number| drop(fs::File::create(format!("{dir}/file-{number}")).unwrap()));
}

fn deep(tree: &str) {
    (0..900).for_each(|depth| fill(&(tree.to_owned() + &"/d".repeat(depth)), 2));
}

fn deletions() -> Vec<Case> {
    let delete = |form: &'static str, build: fn(&str)| {
        move |_: &Node, program: &str| {
            let tree = directory(&format!("{DISKS}/alice"), ALICE) + "/tree";
            as_user(ALICE, || build(&tree));
            if !form.is_empty() {
                std::os::unix::fs::chown(format!("{DISKS}/alice"), Some(NM_UID), None).unwrap();
            }
            let elapsed = time(program, &format!("alice alice 3 {form}{tree}"));
            fs::remove_dir(format!("{DISKS}/alice")).unwrap();
            elapsed
        }
    };
    let wide = |tree: &str| {
        fill(tree, 0);
        (0..100).for_each(|number| fill(&format!("{tree}/{number}"), 200));
    };
    vec![
        case("Delete 20 files", 201, delete("", |tree| fill(tree, 20))),
        case("Delete 20 files, as a base", 201, delete(" ", |tree| fill(tree, 20))),
        case("Delete 20,000 files in 100 directories", 9, delete("", wide)),
        case("Delete 200,000 files in one directory", 3, delete("", |tree| fill(tree, 200_000))),
        case("Delete a tree 900 deep", 11, delete("", deep)),
    ]
}

fn others() -> Vec<Case> {
    let signal = |_: &Node, program: &str| {
        let mut job = command("/bin/sleep", "60");
        let mut job = as_user(ALICE, || {
            std::os::unix::process::CommandExt::process_group(&mut job, 0).spawn().unwrap()
        });
        sleep(Duration::from_millis(2));
        let elapsed = time(program, &format!("alice alice 2 {} 9", job.id()));
        job.wait().unwrap();
        elapsed
    };
    let list = |_: &Node, program: &str| {
        let dir = format!("{DISKS}/listed");
        if !fs::exists(&dir).unwrap() {
            fill(&dir, 1000);
        }
        time(program, &format!("alice alice 5 {dir}"))
    };
    let sync = |node: &Node, program: &str| {
        let [local, _] = node.disks(1);
        directory(&format!("{local}/usercache/alice/appcache/app/filecache/10/sysfs.tar/sysfs"), ALICE);
        write(
            &(directory(&format!("{local}/nmPrivate/app/sysfs"), NM_UID) + "/app.json"),
            "{}",
            NM_UID,
            0o600,
        );
        time(program, &format!("alice alice 6 app {local}"))
    };
    let traffic = |node: &Node, program: &str| {
        time(program, &format!("--tc-read-state {}", node.private("tc", "qdisc show dev lo\n")))
    };
    let limit = |node: &Node, program: &str| {
        time(
            program,
            &format!(
                "--module-resources --container_id {} --memory 2g --cpus 1.5 --pids 4096",
                node.ids().container
            ),
        )
    };
    vec![
        case("Signal", 201, signal),
        case("List 1,000 files", 201, list),
        case("Sync sysfs", 201, sync).with("feature.yarn.sysfs.enabled=true"),
        case("--tc-read-state", 201, traffic).with("feature.tc.enabled=true"),
        case("--module-resources, 3 limits", 101, limit)
            .with("[resources]\nmodule.enabled=true")
            .beside(Original::Nothing),
    ]
}

/// `/bin/true` stands in for the runtimes, so that the executor's own share is what is measured.
fn runtimes() -> Vec<Case> {
    let kill = |node: &Node, program: &str| {
        let file =
            format!("[docker-command-execution]\n  docker-command=kill\n  name={}\n", node.ids().container);
        time(program, &format!("--run-docker {}", node.private("kill.cmd", &file)))
    };
    let inspect = |node: &Node, program: &str| {
        time(
            program,
            &format!("--inspect-docker-container --format={{{{.State.Status}}}} {}", node.ids().container),
        )
    };
    let remove = |node: &Node, program: &str| {
        time(program, &format!("--remove-docker-container {}", node.ids().container))
    };
    let shell = |node: &Node, program: &str| {
        let file =
            "[command-execution]\n  command=exec\n  launch-command=/bin/true\n  user=alice\n  workdir=/tmp\n";
        time(program, &format!("--exec-container {}", node.private("shell.cmd", file)))
    };
    let docker = "[docker]\nmodule.enabled=true\ndocker.binary=/bin/true";
    let runc = "[runc]\nmodule.enabled=true\nrunc.binary=/bin/true";
    vec![
        case("--run-docker", 201, kill).with(docker),
        case("--inspect-docker-container", 201, inspect).with(docker),
        case("--remove-docker-container", 201, remove).with(docker),
        case("--exec-container", 101, shell).with("feature.terminal.enabled=true"),
        case("--run-runc-container, 1 layer", 51, run_runc).with(runc),
        case("--reap-runc-layer-mounts", 201, |_, program| time(program, "--reap-runc-layer-mounts 100"))
            .with(runc),
    ]
}

fn run_runc(node: &Node, program: &str) -> f64 {
    let (Ids { application, container }, [local, logs]) = (node.ids(), node.disks(1));
    let layer = format!("{DISKS}/layer");
    if !fs::exists(&layer).unwrap() {
        time_as(0, command("/usr/bin/mksquashfs", &format!("{DISKS}/private {layer}")));
    }
    let request = serde_json::json!({
        "runAsUser": "alice", "username": "alice", "applicationId": application, "containerId": container,
        "pidFile": directory(&format!("{DISKS}/private/{container}"), NM_UID) + "/pid",
        "containerScriptPath": node.private("script", ""), "containerCredentialsPath": node.private("tokens", ""),
        "localDirs": [local], "logDirs": [logs], "reapLayerKeepCount": 100,
        "layers": [{"mediaType": "application/vnd.squashfs", "path": layer}],
        "ociRuntimeConfig": {
            "process": {"args": ["true"], "env": ["A=b"], "cwd": format!("{local}/usercache/alice/appcache/{application}/{container}")},
            "linux": {},
        },
    });
    time(program, &format!("--run-runc-container {}", node.private("runc.json", &request.to_string())))
}

fn inspections() -> Vec<Case> {
    let inspect = |count: usize| {
        move |node: &Node, _: &str| {
            let containers = || {
                fs::read_dir(node.sandbox.hierarchy("pids"))
                    .unwrap()
                    .flatten()
                    .filter(|entry| entry.path().is_dir())
            };
            for _ in containers().count()..count {
                let container = node.ids().container;
                node.sandbox.make_cgroup("devices", &container).unwrap();
                time(EXECUTOR, &format!("--module-resources -c {container} --memory 1g --cpus 1 --pids 99"));
                time(EXECUTOR, &format!("--module-gpu -c {container} -e 1,2,3"));
            }
            time_as(0, command(env!("CARGO_BIN_EXE_ce-admin"), &format!("--config {CONFIG} inspect")))
        }
    };
    let cases = [("1,000", 1000), ("10,000", 10_000)]
        .map(|(name, count)| case(format!("ce-admin inspect, {name} containers"), 7, inspect(count)));
    cases
        .map(|case| {
            case.with("[resources]\nmodule.enabled=true\n[gpu]\nmodule.enabled=true")
                .beside(Original::Nothing)
        })
        .into()
}
