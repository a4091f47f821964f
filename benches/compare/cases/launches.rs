//! Localizing and launching.

use super::*;
use std::process::Command;

pub const SCRIPT: &str = "#!/bin/true\n";
/// Just after one process has joined a cgroup, the kernel spares the next its wait.
pub const REST: Duration = Duration::from_millis(100);

/// The arguments of a launch, up to the one after the log directories.
pub fn job(node: &Node, ids: &Ids, number: u8, disks: usize, script: &str) -> String {
    let (Ids { application, container }, [local, logs]) = (ids, node.disks(disks));
    let (script, tokens) = (node.private("script", script), node.private("tokens", &"t".repeat(400)));
    format!(
        "alice alice {number} {application} {container} {DISKS}/local0/usercache/alice/appcache/{application}/{container} \
         {script} {tokens} --http {DISKS}/private/{container}.pid {local} {logs}"
    )
}

/// The time until 64 launches have ended.
pub fn at_once(launch: impl FnMut() -> Command) -> f64 {
    let launches: Vec<_> = std::iter::repeat_with(launch).take(64).collect();
    as_user(NM_UID, || {
        let start = Instant::now();
        let spawn = |mut launch: Command| launch.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let launches: Vec<_> = launches.into_iter().map(spawn).collect();
        launches.into_iter().for_each(|mut launch| assert!(launch.wait().unwrap().success()));
        start.elapsed().as_secs_f64() * 1e3
    })
}

pub fn cases() -> Vec<Case> {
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
        sleep(REST);
        time(program, &line)
    };
    let many = |node: &Node, program: &str| {
        at_once(|| command(program, &(job(node, &node.ids(), 1, 2, SCRIPT) + " cgroups=none")))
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
        case("Localize, 48 disks", 51, localize(48)),
        case("Launch, 1 disk", 201, launch(1)),
        case("Launch, 12 disks", 201, launch(12)),
        case("Launch, 48 disks", 51, launch(48)),
        case("Launch, 120 disks", 21, launch(120)),
        case("Launch into a cgroup, 100 ms apart, v1", 61, into_cgroup).on(V1),
        case("Launch into a cgroup, 100 ms apart, v2", 61, into_cgroup).on(V2),
        case("64 launches at once", 21, many),
        Case { unit: "KiB", ..case("Private memory of the waiting parent", 3, memory) },
    ]
}
