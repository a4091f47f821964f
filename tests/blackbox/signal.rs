//! Command 2, which signals a container's process group.

use crate::harness::*;

#[test]
fn whole_process_group_gets_the_signal() {
    let node = Node::new();
    for signal in [15, 9] {
        let job = Job::new("alice", signal as usize);
        let running = node.start(&job, "sleep 100 & echo $! >child");
        let child = read(format!("{}/child", job.work_dir())).trim().parse().unwrap();
        let send = |signal| node.run(&format!("alice alice 2 {} {signal}", job.pid()));
        send(0).succeeds().says("main : command provided 2\n");
        assert!(is_alive(job.pid()));
        send(signal).succeeds();
        running.finish().exits(128 + signal);
        wait_for("the child to die", || !is_alive(child));
    }
}

#[test]
fn group_that_is_gone_is_told_apart() {
    let node = Node::new();
    let job = Job::new("alice", 1);
    node.launch(&job, "true").succeeds();
    node.run(&format!("alice alice 2 {} 0", job.pid())).exits(9);
    node.run(&format!("alice alice 2 {} 15", i32::MAX)).exits(9);
}

#[test]
fn only_the_users_own_process_groups_can_be_named() {
    let node = Node::new();
    let job = Job::new("alice", 1);
    let running = node.start(&job, "sleep 100 & echo $! >child");
    let (pid, child) = (u64::from(job.pid()), read(format!("{}/child", job.work_dir())));
    node.run(&format!("bob bob 2 {pid} 9")).exits(9);
    // With signal 0, since a flaw here would reach every process of that uid on the machine.
    let wrapped = [(1 << 32) + 1, (1 << 32) + pid, 1 << 31].map(|pid| pid.to_string()).join(" ");
    for target in words(&format!("1 0 -1 -{pid} {wrapped} {}", child.trim())) {
        node.run(&format!("alice alice 2 {target} 0")).exits(9);
    }
    for numbers in [format!("{pid}x 9"), format!("{pid} 9x"), format!("{pid} KILL")] {
        node.run(&format!("alice alice 2 {numbers}")).exits(1);
    }
    for signal in [999, (1u64 << 32) + 9] {
        node.run(&format!("alice alice 2 {pid} {signal}")).exits(8);
    }
    node.run(&format!("alice alice 2 {pid} 15")).succeeds();
    running.finish().exits(143);
}
