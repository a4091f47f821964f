//! Limits on processors, disks and processes, and putting limits back.

use std::io::Write;
use std::time::Instant;

use super::*;

in_guests!(
    cpu_cap_shows_as_throttling,
    pinning_holds,
    disk_throttle_holds_until_it_is_lifted,
    forking_stops_at_the_cap,
    administrators_pids_cap_needs_no_agent,
    refused_value_puts_the_others_back,
    refused_first_call_leaves_no_cgroup,
    refused_pinning_leaves_a_running_container_unpinned,
    new_limit_on_a_running_container_is_not_silently_lost,
);

/// The shell gives up, with status 2, at the first fork that fails.
const FORKS: &str = "for n in 1 2 3 4 5 6 7 8 9 10 11 12; do sleep 1000 >/dev/null 2>&1 & echo $n; done";

fn assert_stopped_at(node: &Node, job: &Job, cap: usize) {
    let outcome = node.launch(job, FORKS).exits(2);
    assert_eq!(outcome.lines().last().unwrap().parse(), Ok(cap - 1));
    assert_has(&log(job, "stderr"), &["container-executor: process limit reached:", &format!(" {cap})")]);
    node.run(&format!("alice alice 2 {} 9", job.pid())).succeeds();
    job.release();
}

fn cpu_cap_shows_as_throttling(node: Node) {
    let job = limited(&node, 1, "--cpus 0.1 --cpu_weight 300");
    assert_eq!(
        read(file(&node, &job, pick(&node, "cpu.shares", "cpu.weight"))),
        pick(&node, "3072\n", "300\n")
    );
    let stat = file(&node, &job, "cpu.stat");
    let spin = format!("until grep -q '^nr_throttled ..' {}; do :; done", stat.display());
    node.launch(&job, &spin).succeeds();
    let usage = log(&job, "container-usage.log");
    assert_has(&usage, &["weight 300", "0.10 cores"]);
    let seconds = |label| words(usage.split_once(label).unwrap().1)[0].parse::<f64>().unwrap();
    assert!(seconds("used ") > 0.0 && seconds("throttled ") > 0.0, "{usage}");
}

fn pinning_holds(node: Node) {
    let job = limited(&node, 1, "--cpuset 1 --mems 0");
    let script = "taskset -c 0 true && exit 1; exec taskset -c 0-1 cat /proc/self/status";
    let status = node.launch(&job, script).succeeds().stdout;
    assert_eq!(status_field(&status, "Cpus_allowed_list").unwrap(), "1");
}

/// Holds the loop device open; it is freed when that ends.
fn make_disk() -> (fs::File, String) {
    let name =
        shell("modprobe loop; truncate -s 16M /run/disk; basename $(losetup --find --show /run/disk)").stdout;
    let (name, device) = (name.trim(), fs::File::open(format!("/dev/{}", name.trim())).unwrap());
    shell(&format!("losetup --detach /dev/{name}"));
    (device, format!("/sys/block/{name}"))
}

fn disk_throttle_holds_until_it_is_lifted(node: Node) {
    let (_open, disk) = make_disk();
    let number = read(format!("{disk}/dev")).trim().to_owned();
    let writes = || words(&read(format!("{disk}/stat")))[4].parse::<u64>().unwrap();
    let (job, before) = (limited(&node, 1, &format!("--io_max {number},wiops=10,rbps=1m")), writes());
    let script =
        format!("dd if=/dev/zero of={} bs=4k count=3000 oflag=direct", device_node(&format!("b{number}")));
    let running = Running::start(node.executor().args(job.launch_args(&script)));
    wait_for("the first write", || writes() > before);
    let (start, first) = (Instant::now(), writes());
    wait_for("more writes", || writes() > first + 20);
    // A slow machine can only lower this rate.
    assert!(
        (writes() - first) as f64 <= 10.0 * (start.elapsed().as_secs_f64() + 1.0),
        "writes are not throttled"
    );

    limit(&node, &job, &format!("--io_max {number},wiops=max")).succeeds();
    assert_has(
        &read(file(&node, &job, pick(&node, "blkio.throttle.read_bps_device", "io.max"))),
        &["1048576"],
    );
    running.finish().succeeds();
}

fn forking_stops_at_the_cap(node: Node) {
    assert_stopped_at(&node, &limited(&node, 1, "--pids 5"), 5);
    let roomy = limited(&node, 2, "--pids 13");
    node.launch(&roomy, FORKS).succeeds();
    assert_eq!(log(&roomy, "stderr"), "");
}

fn administrators_pids_cap_needs_no_agent(node: Node) {
    node.configure("[resources]\nresources.pids-max=8");
    assert_stopped_at(&node, &Job::new("alice", 1), 8);
    wait_for("the cgroup that the launch made to go", || node.cgroups().is_empty());

    let job = Job::new("alice", 2).in_cgroups(&node, &["pids"]);
    let running = node.start(&job, "");
    run(as_user("yarn", "/bin/sh").args(["-c", "echo max >$0"]).arg(file(&node, &job, "pids.max"))).fails();
    running.finish().succeeds();

    node.configure(&format!("{ENABLED}\nresources.pids-max=8"));
    assert_stopped_at(&node, &limited(&node, 3, "--pids 4"), 4);
    assert_stopped_at(&node, &limited(&node, 4, "--cpus 2"), 8);
}

fn refused_value_puts_the_others_back(node: Node) {
    let (_open, disk) = make_disk();
    let number = read(format!("{disk}/dev")).trim().to_owned();
    let job =
        limited(&node, 1, &format!("--memory 64m --cpus 1 --cpuset 0 --pids 50 --io_max {number},wbps=1m"));
    let v1 = "memory.limit_in_bytes memory.soft_limit_in_bytes cpu.cfs_quota_us cpu.shares \
        blkio.throttle.write_bps_device blkio.throttle.read_iops_device";
    let names = words(&format!(
        "pids.max cpuset.cpus {}",
        pick(&node, v1, "memory.max memory.low cpu.max cpu.weight io.max")
    ));
    let state = || names.iter().map(|name| read(file(&node, &job, name))).collect::<Vec<_>>();
    let (before, others) =
        (state(), format!("--cpus 2 --cpu_weight 7 --pids 9 --io_max {number},wbps=2m,riops=5"));
    let running = node.start(&job, "head -c 8M /dev/zero >held");
    for refused in [
        "--memory 1g --cpuset 4000",
        "--cpuset 1 --mems 7",
        "--io_max 60:60,rbps=1m",
        "--cpuset 1 --memory 2m",
    ] {
        limit(&node, &job, &format!("{others} {refused}")).exits(255);
        assert_eq!(state(), before, "{refused}");
    }
    node.run(&format!("--dry-run --module-resources -c {} {others}", job.id)).succeeds();
    assert_eq!(state(), before);
    running.finish().succeeds();
}

fn refused_first_call_leaves_no_cgroup(node: Node) {
    limit(&node, &Job::new("alice", 1), "--memory 1g --pids 9 --cpus 1 --mems 7")
        .exits(255)
        .complains("cpuset.mems");
    assert!(node.cgroups().is_empty());
}

/// v2 shows "not pinned" as an empty list, which is awkward to write back.
fn refused_pinning_leaves_a_running_container_unpinned(node: Node) {
    let job = limited(&node, 1, "--mems 0");
    let running = node.start(&job, "");
    limit(&node, &job, "--cpuset 1 --mems 7").exits(255);
    assert_eq!(process_status(job.pid(), "Cpus_allowed_list").unwrap(), "0-1");
    running.finish().succeeds();
}

/// On v1 the container is in no cgroup of a controller that it was launched without.
fn new_limit_on_a_running_container_is_not_silently_lost(node: Node) {
    let job = limited(&node, 1, "--memory 64m");
    let script = format!("echo ready; read -r _; {FORKS}");
    let running = Running::start(node.executor().args(job.launch_args(&script))).until("ready");
    let outcome = limit(&node, &job, "--pids 5");
    writeln!(running.child.stdin.as_ref().unwrap()).unwrap();
    if outcome.code == 0 {
        running.finish().exits(2);
    } else {
        assert!(outcome.code == 255 && node.version == CgroupVersion::V1, "{outcome}");
        running.finish().succeeds();
    }
}
