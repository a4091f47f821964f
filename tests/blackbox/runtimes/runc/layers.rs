//! Mounting, sharing and reaping of image layers.

use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::*;

pub(super) fn mounted_layers() -> Vec<String> {
    mount_points().into_iter().filter(|path| path.starts_with(RUN_ROOT)).collect()
}

fn mounted_markers() -> Vec<String> {
    let mut markers: Vec<_> = mounted_layers().iter().map(|path| read(format!("{path}/marker"))).collect();
    markers.sort();
    markers.iter().map(|marker| marker.trim().into()).collect()
}

/// Tells this node's loop devices by the file system of their files, since other nodes use the same paths.
pub(super) fn assert_no_layer_is_left() {
    assert_eq!(mounted_layers(), [""; 0]);
    assert_eq!(entries(format!("{RUN_ROOT}/layers")), ["lock"]);
    let own = std::fs::metadata("/run").unwrap().dev();
    let own = format!("{}:{}", libc::major(own), libc::minor(own));
    let list = "losetup --list --noheadings --output BACK-MAJ:MIN";
    wait_for("the loop devices to be freed", || {
        !shell(list).stdout.split_whitespace().any(|found| found == own)
    });
}

impl Runc {
    pub(super) fn keeping(&self, number: usize, paths: &[&str], script: &str) -> Command {
        let changes = [("layers", layers(paths)), ("reapLayerKeepCount", json!(100))];
        self.launcher_with(&Job::new("alice", number), script, &changes)
    }

    pub(super) fn reap(&self, keep: u32) -> Outcome {
        self.node.run(&format!("--reap-runc-layer-mounts {keep}")).succeeds()
    }
}

#[test]
fn layers_are_shared_and_reaped_oldest_first_unless_busy() {
    let runc = Runc::with_stand_in();
    let [old, new] = ["old", "new"].map(make_layer);
    let busy =
        Running::start(&mut runc.keeping(0, &[BASE_LAYER], "echo ready; exec sleep 1000")).until("ready");
    for (number, layer) in [(1, &new), (2, &old), (3, &new)] {
        run(&mut runc.keeping(number, &[BASE_LAYER, layer], "cat $rootfs/marker"))
            .succeeds()
            .says(&layer[12..]);
        // File times advance in ticks.
        thread::sleep(Duration::from_millis(20));
    }
    assert_eq!(mounted_markers(), ["base", "new", "old"]);
    let mounts = read("/proc/thread-self/mounts");
    assert_eq!(mounts.matches("/mnt squashfs ro,nosuid,nodev").count(), 3);
    // The C program's name for it, which containers that it started still use.
    let hash = shell(&format!("printf {old} | sha256sum")).stdout;
    assert_eq!(runc.reap(2).lines(), [format!("Unmounted layer {}", &hash[..64])]);
    runc.reap(0);
    assert_eq!(mounted_markers(), ["base"]);

    let job = Job::new("alice", 0);
    run(&mut runc.launcher(&job, "", &[])).exits(77).complains("still running");
    wait_for("the pid file", || exists(job.private("pid")));
    shell(&format!("kill {}", job.pid()));
    busy.finish().exits(143);
    runc.reap(0);
    assert_no_layer_is_left();
}

#[test]
fn replaced_layer_is_mounted_anew_and_the_old_mount_is_reaped() {
    let runc = Runc::with_stand_in();
    run(&mut runc.keeping(1, &[BASE_LAYER], "")).succeeds();
    std::fs::rename(make_layer("replacement"), BASE_LAYER).unwrap();
    let outcome = run(&mut runc.keeping(2, &[BASE_LAYER], "cat $rootfs/marker")).succeeds();
    outcome.says("replacement").says("(deleted)");
    assert_eq!(mounted_markers(), ["replacement"]);
}

#[test]
fn absent_keep_count_is_zero_and_counts_are_strict() {
    let runc = Runc::with_stand_in();
    run(&mut runc.launcher(&Job::new("alice", 1), "", &[])).succeeds();
    assert_no_layer_is_left();
    for count in ["5x", "-1", "''", "1.5"] {
        runc.node.run(&format!("--reap-runc-layer-mounts {count}")).exits(3);
    }
    set_ownership(RUN_ROOT, "root:root 777");
    runc.node.run("--reap-runc-layer-mounts 0").exits(78).complains(RUN_ROOT);
}

#[test]
fn fifty_launches_share_layers_while_they_are_reaped() {
    // Fifty emulated runcs would starve every other test.
    let runc = Runc::new(Node::new(), if guest().is_some() { STAND_IN } else { RUNC });
    let tops = ["top0", "top1", "top2"].map(make_layer);
    let is_done = AtomicBool::new(false);
    let outcomes: Vec<_> = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                runc.reap(0);
                thread::sleep(Duration::from_millis(50));
            }
        });
        let launch = |number: usize| {
            let changes = [("layers", layers(&[BASE_LAYER, &tops[number % 3]]))];
            run(&mut runc.launcher_with(&Job::new("alice", number), "cat $rootfs/marker", &changes))
        };
        let launches: Vec<_> = (0..50).map(|number| scope.spawn(move || launch(number))).collect();
        let outcomes = launches.into_iter().map(|launch| launch.join()).collect();
        is_done.store(true, Ordering::Relaxed);
        outcomes
    });
    for (number, outcome) in outcomes.into_iter().enumerate() {
        assert_eq!(outcome.unwrap().succeeds().lines()[0], format!("top{}", number % 3));
    }
    assert_no_layer_is_left();
    assert!(leftovers().is_empty() && runc.node.cgroups().is_empty());
}

mod guest {
    use super::*;

    /// Their full paths would not fit the page that holds a mount's options.
    #[test]
    #[ignore = "needs a guest"]
    fn forty_layers_can_be_stacked() {
        let runc = Runc::new(Node::in_guest("v"), STAND_IN);
        let mut paths: Vec<_> = (0..39).map(|number| format!("/run/layers/{number}")).collect();
        paths.iter().for_each(|path| make_file(path, "yarn:hadoop 444", std::fs::read(BASE_LAYER).unwrap()));
        paths.push(make_layer("top"));
        let paths: Vec<_> = paths.iter().map(String::as_str).collect();
        run(&mut runc.keeping(1, &paths, "cat $rootfs/marker")).succeeds().says("top");
        assert_eq!(runc.reap(0).lines().len(), 40);
        assert_no_layer_is_left();
    }
}
