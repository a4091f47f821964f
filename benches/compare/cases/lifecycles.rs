//! All the calls that a NodeManager with two disks makes for one container.

use super::launches::{REST, SCRIPT, job};
use super::*;
use crate::sandbox::HOME;
use std::process::Command;

const LIBRARIES: &str = "/usr/lib64";

/// A launch, two signals and five deletes.
fn eight_calls(node: &Node, program: &str, ids: &Ids, cgroups: &str) -> f64 {
    let Ids { application, container } = ids;
    let mut total = time(program, &format!("{} cgroups={cgroups}", job(node, ids, 1, 2, SCRIPT)));
    let pid = fs::read_to_string(format!("{DISKS}/private/{container}.pid")).unwrap();
    for signal in [15, 9] {
        total += time_ending(9, NM_UID, command(program, &format!("alice alice 2 {pid} {signal}")));
    }
    for below in [format!("/{container}"), String::new()] {
        for disk in 0..2 {
            total += time(
                program,
                &format!("alice alice 3 {DISKS}/local{disk}/usercache/alice/appcache/{application}{below}"),
            );
        }
    }
    total + time(program, &format!("alice alice 3  {DISKS}/logs0/{application} {DISKS}/logs1/{application}"))
}

fn install_slow_name_service() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/compare/slow_nss.c");
    let dir = directory(&format!("{HOME}/nss"), 0);
    let options = ["-std=c23", "-O2", "-shared", "-fPIC", source, "-o", &format!("{dir}/libnss_slow.so.2")];
    assert!(Command::new("cc").args(options).status().unwrap().success());
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let libraries = if fs::exists(&multiarch).unwrap() { &multiarch } else { LIBRARIES };
    crate::sandbox::mount_new("overlay", libraries, &format!("lowerdir={dir}:{libraries}")).unwrap();
    fs::write(format!("{HOME}/etc/nsswitch.conf"), "passwd: slow files\ngroup: slow files\n").unwrap();
}

pub fn cases() -> Vec<Case> {
    let local = |node: &Node, program: &str| eight_calls(node, program, &node.ids(), "none");
    let slow = move |node: &Node, program: &str| {
        once("nss", install_slow_name_service);
        local(node, program)
    };
    let with_cgroups = |version| {
        move |node: &Node, program: &str| {
            let ids = node.ids();
            let mut cgroups = Vec::from(
                ["devices", "cpu", "memory"]
                    .map(|name| node.sandbox.make_cgroup(name, &ids.container).unwrap()),
            );
            cgroups.dedup();
            let files: Vec<_> =
                cgroups.iter().map(|path| format!("{}/cgroup.procs", path.display())).collect();
            sleep(REST);
            // The C program has no device module on v2.
            let gpus = format!("--module-gpu --excluded_gpus 1,2,3 --container_id {}", ids.container);
            let total = if version == V1 { time(program, &gpus) } else { 0.0 }
                + eight_calls(node, program, &ids, &files.join("%"));
            cgroups.iter().for_each(|path| drop(fs::remove_dir(path)));
            total
        }
    };
    let whole_life =
        |name, version| case(name, 31, with_cgroups(version)).on(version).with("[gpu]\nmodule.enabled=true");
    vec![
        case("A container's 8 calls, slow name service", 51, slow),
        case("A container's 8 calls, local users", 151, local),
        whole_life("A container's life with its cgroups, v1", V1),
        whole_life("A container's life with its cgroups, v2", V2),
    ]
}
