//! Memory limits, and the line that explains a kill.

use super::*;

in_guests!(
    spike_survives_within_the_headroom_and_is_explained_past_it,
    stock_limit_is_explained_beside_the_jobs_own_stderr,
    plain_kill_is_not_blamed_on_memory,
    shortage_of_the_node_is_told_apart,
    explanation_is_written_with_the_users_rights,
    later_calls_change_only_what_they_name,
    limit_below_what_is_held_is_refused,
    swap_is_granted_up_to_the_administrators_cap,
);

const OUT_OF_MEMORY: &str = "container-executor: out of memory:";

fn overrun(node: &Node, job: &Job, size: &str) -> String {
    node.launch(job, &format!("exec {}", spike(size))).exits(137);
    log(job, "stderr")
}

fn spike_survives_within_the_headroom_and_is_explained_past_it(node: Node) {
    let neighbour = limited(&node, 0, "--memory 32m");
    let holding = node.start(&neighbour, "held=$(seq 100000)");
    for (number, headroom) in [(1, "100%"), (2, "32m")] {
        let job = limited(&node, number, &format!("--memory 32m --memory_headroom {headroom}"));
        // Writing a log takes no right to list its directory.
        node.launch(&job, &format!("chmod 300 {}; {}", job.log_dir(), spike("48M"))).succeeds();
        assert_eq!(log(&job, "stderr"), "");
        assert_has(&log(&job, "container-usage.log"), &["granted 32 MiB", "limit 64 MiB"]);
    }
    assert_has(&overrun(&node, &limited(&node, 3, "--memory 32m"), "48M"), &[OUT_OF_MEMORY, "limit 32 MiB"]);

    let job = limited(&node, 4, "--memory 32m --memory_headroom 100%");
    let line = overrun(&node, &job, "80M");
    assert_has(&line, &[OUT_OF_MEMORY, "its own limit", "limit 64 MiB"]);
    let peak: f64 = words(line.split_once("peak ").unwrap().1)[0].parse().unwrap();
    assert!((60.0..68.0).contains(&peak) && line.lines().count() == 1, "{line}");
    assert_ownership(format!("{}/stderr", job.log_dir()), "alice:hadoop 640");
    holding.finish().succeeds();
    assert_eq!(log(&neighbour, "stderr"), "");
}

fn stock_limit_is_explained_beside_the_jobs_own_stderr(node: Node) {
    node.configure("[devices]\nmodule.enabled=true\ndevices.denied-numbers=c-195:2");
    let job = of_stock_nm(&node, 1, "32m");
    let logs = format!("{}/{APP}/{}", LOG_DIRS[1], job.id);
    // Only a child is killed, and the exit code stays the job's.
    node.launch(&job, &format!("echo own >{logs}/stderr; {}; exit 3", spike("48M"))).exits(3);
    assert_has(&read(format!("{logs}/stderr")), &[&format!("own\n{OUT_OF_MEMORY}"), "limit 32 MiB"]);
    let usage = read(format!("{logs}/container-usage.log"));
    assert_has(
        &usage,
        &["granted 32 MiB", "peak 3", "weight 100", "used", "throttled 0.00 s", "c 195:2 rwm"],
    );
    assert_eq!(entries(job.log_dir()), ["container-usage.json"]);
}

fn plain_kill_is_not_blamed_on_memory(node: Node) {
    let job = limited(&node, 1, "--memory 32m");
    overrun(&node, &job, "48M");
    // A relaunch finds the counters of that run.
    shell(&format!("rm -r {} {}", job.work_dir(), job.log_dir()));
    let running = node.start(&job, "");
    node.run(&format!("alice alice 2 {} 9", job.pid())).succeeds();
    running.finish().exits(137);
    assert_eq!(log(&job, "stderr"), "");
    assert_has(&log(&job, "container-usage.log"), &["granted 32 MiB"]);

    let unlimited = Job::new("alice", 2);
    node.launch(&unlimited, "kill -9 $$").exits(137);
    assert_eq!(entries(unlimited.log_dir()), ["container-usage.json"]);
}

fn shortage_of_the_node_is_told_apart(node: Node) {
    fs::write(node.hierarchy("memory").join(pick(&node, "memory.limit_in_bytes", "memory.max")), "32m")
        .unwrap();
    assert_has(
        &overrun(&node, &limited(&node, 1, "--memory 1g"), "48M"),
        &[OUT_OF_MEMORY, "the node", "limit 1 GiB"],
    );
    // This job has been near its own limit, as one is that has filled it with page cache.
    let limit_file = node.hierarchy("memory").join(pick(&node, "memory.limit_in_bytes", "memory.max"));
    fs::write(&limit_file, "1g").unwrap();
    let job = limited(&node, 2, "--memory 64m");
    let running = node.start(&job, &format!("{}; trap 'exec {}' EXIT", spike("60M"), spike("48M")));
    fs::write(limit_file, "32m").unwrap();
    running.finish().exits(137);
    assert_has(&log(&job, "stderr"), &[OUT_OF_MEMORY, "the node", "limit 64 MiB"]);
}

fn explanation_is_written_with_the_users_rights(node: Node) {
    let bystander = Bystander::new("root");
    for (number, make) in [&*format!("ln -s {}/file", bystander.path), "mkfifo"].into_iter().enumerate() {
        let job = limited(&node, number, "--memory 32m");
        let traps = format!("cd {}; {make} stderr; {make} container-usage.log", job.log_dir());
        node.launch(&job, &format!("{traps}; exec {}", spike("48M"))).exits(137);
    }
    bystander.assert_untouched();
}

/// In MiB. Current kernels ignore v1's soft limit, so the grant shows on v2 alone.
#[track_caller]
fn assert_memory(node: &Node, job: &Job, grant: u64, most: u64, swap: u64) {
    let v1 = [("memory.limit_in_bytes", most), ("memory.memsw.limit_in_bytes", most + swap)];
    let v2 = [("memory.low", grant), ("memory.max", most), ("memory.swap.max", swap)];
    for (name, size) in pick(node, &v1[..], &v2) {
        assert_eq!(read(file(node, job, name)), format!("{}\n", size << 20), "{name}");
    }
}

fn later_calls_change_only_what_they_name(node: Node) {
    let job = Job::new("alice", 1);
    let made = limit(&node, &job, "--memory 64m --memory_headroom 50% --swap 8m").succeeds();
    assert_eq!(made.lines().iter().map(PathBuf::from).collect::<Vec<_>>(), node.cgroups());
    assert!(ownership(made.lines()[0]).starts_with("yarn:"));
    for (options, grant, most, swap) in [
        ("--pids 10", 64, 96, 8),
        ("--memory 256m", 256, 384, 8),
        ("--memory 32m", 32, 48, 8),
        ("--memory_headroom 1m", 32, 33, 8),
        ("--swap 0", 32, 33, 0),
    ] {
        limit(&node, &job, options).succeeds();
        assert_memory(&node, &job, grant, most, swap);
    }
}

fn limit_below_what_is_held_is_refused(node: Node) {
    let job = limited(&node, 1, "--memory 64m --swap 0 --pids 50");
    let running = node.start(&job, "head -c 16M /dev/zero >held");
    limit(&node, &job, "--pids 10 --memory 4m").exits(255);
    assert_eq!(read(file(&node, &job, "pids.max")), "50\n");
    assert_memory(&node, &job, 64, 64, 0);
    running.finish().succeeds();
}

struct Swap(String);

impl Swap {
    fn on() -> Self {
        let script = "modprobe zram; d=$(zramctl --find --size 256M); mkswap -q $d; swapon $d; printf $d";
        Self(shell(script).stdout)
    }
}

impl Drop for Swap {
    fn drop(&mut self) {
        shell(&format!("swapoff {0}; zramctl --reset {0}", self.0));
    }
}

fn swap_is_granted_up_to_the_administrators_cap(node: Node) {
    let _swap = Swap::on();
    let (name, allowed) = pick(&node, ("memory.swappiness", "60"), ("memory.swap.max", "max"));
    fs::write(node.hierarchy("memory").join(name), allowed).unwrap();
    node.launch(&limited(&node, 1, "--memory 16m --swap 32m"), &spike("24M")).succeeds();
    assert_has(&overrun(&node, &limited(&node, 2, "--memory 16m --swap 0"), "24M"), &[OUT_OF_MEMORY]);

    node.configure("[resources]\nresources.swap-max=0\nmodule.enabled=false");
    node.launch(&of_stock_nm(&node, 3, "16m"), &spike("24M")).succeeds();
    node.configure("[resources]\nresources.swap-max=0");
    assert_has(&overrun(&node, &of_stock_nm(&node, 4, "16m"), "24M"), &[OUT_OF_MEMORY, "its own limit"]);
}
