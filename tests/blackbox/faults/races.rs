//! A job swaps its directories for links while the executor works in them.

use std::fs;
use std::thread;

use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};

use crate::delete::make_tree;
use crate::directories::first_job;
use crate::harness::*;

/// Root's tree shows a step taken with privilege; Alice's shows a link followed without.
fn node_and_bystanders() -> (Node, [Bystander; 2]) {
    let node = Node::new();
    protect_machine();
    (node, ["root", "alice"].map(Bystander::new))
}

/// Exchanges `path` with a link to `target`, or back again.
fn swap(path: &str, target: &str) {
    let spare = format!("{HOME}/spare{}", path.replace('/', "_"));
    if !exists(&spare) {
        make_link(&spare, "alice", target);
    }
    let _ = renameat2(AT_FDCWD, path, AT_FDCWD, &*spare, RenameFlags::RENAME_EXCHANGE);
}

/// The directories that a job can replace, in groups of which none is inside another.
fn places(job: &Job) -> [Vec<String>; 4] {
    let (app_dir, work) = (job.app_dir(LOCAL_DIRS[0]), job.work_dir());
    [
        vec![app_dir.rsplit_once('/').unwrap().0.into(), job.log_dir()],
        vec![app_dir],
        ["tmp", "private_slash_tmp", "container_tokens"].map(|name| format!("{work}/{name}")).into(),
        vec![work],
    ]
}

#[test]
fn link_following_cannot_be_raced_at_any_call_of_localize_or_launch() {
    let (node, bystanders) = node_and_bystanders();
    let mut number = 0;
    for command in [Job::localize_args, Job::launch_args] {
        for (group, bystander) in (0..4).flat_map(|group| bystanders.iter().map(move |it| (group, it))) {
            sweep(11, |index| {
                number += 1;
                let job = first_job(number);
                let (_, reached) = at_call(node.executor().args(command(&job, "true")), index, || {
                    places(&job)[group].iter().for_each(|path| swap(path, &bystander.path));
                    Verdict::Proceed
                });
                bystander.assert_untouched();
                reached
            });
        }
    }
}

#[test]
fn link_following_cannot_be_raced_at_any_call_of_delete() {
    let (node, [_, hers]) = node_and_bystanders();
    let mut number = 0;
    for (place, mode) in [("", "750"), ("/inner", "750"), ("/inner", "0")] {
        sweep(2, |index| {
            number += 1;
            let tree = format!("{}/{number}", LOG_DIRS[0]);
            let place = format!("{}{place}", make_tree(&tree));
            set_ownership(&place, &format!("alice:hadoop {mode}"));
            let (_, reached) =
                at_call(node.executor().args(["alice", "alice", "3", "", &tree]), index, || {
                    swap(&place, &hers.path);
                    Verdict::Proceed
                });
            hers.assert_untouched();
            reached
        });
    }
}

/// A walk that climbs back through `..` would go on in the directory's new parent.
#[test]
fn directory_moved_away_during_delete_does_not_lead_the_walk_out() {
    let (node, [_, hers]) = node_and_bystanders();
    let refuge = format!("{}/inner/moved", hers.path);
    sweep(23, |index| {
        let tree = format!("{}/{index}", LOG_DIRS[0]);
        for depth in 0..40 {
            make_tree(&format!("{tree}{}", "/inner".repeat(depth)));
        }
        let mut command = node.executor_after("ulimit -n 24; exec");
        let (_, reached) = at_call(command.args(["alice", "alice", "3", "", &tree]), index, || {
            let _ = fs::rename(format!("{tree}/inner/inner"), &refuge);
            Verdict::Proceed
        });
        let _ = fs::remove_dir_all(&refuge);
        hers.assert_untouched();
        reached
    });
}

#[test]
fn job_that_keeps_swapping_changes_nothing_outside() {
    let (node, bystanders) = node_and_bystanders();
    for number in 0..by_length(by_machine(40, 4), 4000) {
        let job = first_job(number);
        let bystander = &bystanders[number / 4 % 2];
        thread::scope(|scope| {
            let places = &places(&job)[number % 4];
            let executor = scope.spawn(|| {
                node.launch(&job, "true");
                node.run(&format!("alice alice 3 {}", job.work_dir()));
                node.run(&format!("alice alice 3 '' {}/{}", LOG_DIRS[0], job.app));
            });
            while !executor.is_finished() {
                places.iter().for_each(|path| swap(path, &bystander.path));
                thread::yield_now();
            }
        });
        bystander.assert_untouched();
    }
}
