//! The commands that have one case each.

use super::deletions::fill;
use super::*;
use nix::sched::{CloneFlags, unshare};

pub fn cases() -> Vec<Case> {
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
    let traffic = |command: &'static str, batch: &'static str| {
        let sample = move |node: &Node, program: &str| {
            unshare(CloneFlags::CLONE_NEWNET).unwrap();
            time(program, &format!("{command} {}", node.private("tc", batch)))
        };
        case(command, 101, sample).with("feature.tc.enabled=true")
    };
    let mount = |node: &Node, program: &str| {
        let dir = directory(&format!("{DISKS}/mounted"), NM_UID);
        let elapsed = time(program, &format!("--mount-cgroups {} net_cls={dir}", node.ids().application));
        nix::mount::umount(&*dir).unwrap();
        elapsed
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
        traffic("--tc-modify-state", "qdisc add dev lo root handle 42: htb default 2\n"),
        traffic("--tc-read-state", "qdisc show dev lo\n"),
        traffic("--tc-read-stats", "class show dev lo\n"),
        case("--mount-cgroups", 51, mount).with("feature.mount-cgroup.enabled=true").on(V1).in_guest(),
        case("--module-resources, 3 limits", 101, limit)
            .with("[resources]\nmodule.enabled=true")
            .beside(Original::Nothing),
    ]
}
