//! What the tests of Docker and runc share: the mount policy, and the checks of a real runtime.

use std::process::Command;
use std::time::Instant;

use super::*;

pub const RUN_ROOT: &str = "/run/yarn-container-executor";

pub trait Runtime {
    /// The exit code of a request that breaks a rule.
    const REFUSED: i32;

    fn node(&self) -> &Node;

    /// Runs `binary` from now on. `settings` follow the runtime's own, in its section.
    fn configure(&self, binary: &str, settings: &str);

    /// `mounts` are `SOURCE:DESTINATION:ro` or `…:rw`, and come after the work directory.
    fn launcher(&self, job: &Job, script: &str, mounts: &[&str]) -> Command;

    /// Does what the NM does when the container has ended.
    fn remove(&self, job: &Job);

    /// Also checks that the request left no trace.
    #[track_caller]
    fn refuses(&self, launcher: &mut Command, code: i32, rule: &str) {
        let state =
            || (LOCAL_DIRS.map(snapshot), LOG_DIRS.map(snapshot), mount_points(), self.node().cgroups());
        let before = state();
        let outcome = run(launcher).exits(code).complains(rule);
        assert!(state() == before && leftovers().is_empty(), "something was made by {outcome}");
    }
}

/// Makes what the tests mount: `/run/data/{ro,rw}/file`, and `/run/devices/gpu{0,1}`.
pub fn make_sources(node: &Node) {
    node.add_accounts("group", "staff:x:59100:alice\ndocker:x:59101:bob");
    for name in ["ro", "rw", "ro2"] {
        make_dir(format!("/run/data/{name}"), "root:root 777");
        make_file(format!("/run/data/{name}/file"), "root:root 666", name);
    }
    shell("mkdir /run/devices; for n in 0 1; do mknod -m 666 /run/devices/gpu$n c 195 $n; done");
}

/// The allow-lists, which have whole disks as those of real sites do.
pub fn mount_settings(section: &str) -> String {
    let disks = [LOCAL_DIRS, LOG_DIRS].concat().join(",");
    format!(
        "{section}.allowed.ro-mounts=/run/data/ro, {HOME}, /run/devices, /run/failed-disk, regex:^models_[0-9]+$\n\
         {section}.allowed.rw-mounts={disks},/run/data/rw,scratch,{HOME}/bin,{HOME}/etc,/run/programs,{RUN_ROOT}"
    )
}

pub const DENY_GPU1: &str = "[devices]\nmodule.enabled=true\ndevices.denied-numbers=195:1";

/// A program for root to run. Returns its path.
pub fn make_runtime(name: &str, script: &str) -> String {
    let path = format!("/run/programs/{name}");
    make_dir("/run/programs", "root:root 755");
    make_program(&path, script);
    path
}

/// A root file system with busybox alone.
pub fn make_image_tree(path: &str) {
    shell(&format!(
        "mkdir -p {path}/bin; cp /bin/busybox {path}/bin; chroot {path} /bin/busybox --install -s /bin
        echo base >{path}/marker"
    ));
}

/// What the run root still holds for containers.
pub fn leftovers() -> Vec<String> {
    let parents = [RUN_ROOT.to_owned(), format!("{RUN_ROOT}/docker")].into_iter().filter(|path| exists(path));
    let names =
        parents.flat_map(entries).chain(mount_points().into_iter().filter(|path| path.starts_with(RUN_ROOT)));
    names.filter(|name| name.contains("container_")).collect()
}

/// Shell commands that record how a stand-in was started, for `assert_clean_start`.
pub const RECORD_START: &str = "cat /proc/$$/environ >/run/environ; pwd >/run/cwd; id -ru >/run/uid
    [ -e /proc/$$/fd/7 ] && touch /run/descriptor";

/// Runs `launcher` with surroundings that must not reach the program that root runs.
pub fn assert_clean_start(node: &Node, launcher: &Command, environment: &[&str]) {
    let prelude =
        "export DOCKER_HOST=unix:///run/callers PATH=/run/data/rw; cd /run/data; exec 7</dev/null; exec";
    run(node.executor_after(prelude).args(launcher.get_args())).succeeds();
    let found = read("/run/environ");
    let expected = [environment, &["PATH=/usr/sbin:/usr/bin:/sbin:/bin"]].concat();
    assert_eq!(found.split_terminator('\0').collect::<Vec<_>>(), expected);
    assert_eq!([read("/run/cwd"), read("/run/uid")], ["/\n", "0\n"]);
    assert!(!exists("/run/descriptor"));
}

pub fn binary_must_be_roots(runtime: &impl Runtime, binary: &str) {
    fn refused<R: Runtime>(runtime: &R, binary: &str) {
        runtime.refuses(&mut runtime.launcher(&Job::new("alice", 1), "", &[]), R::REFUSED, binary);
    }
    for (path, ownership) in
        [(binary, "yarn:root 755"), (binary, "root:root 757"), ("/run/programs", "root:root 775")]
    {
        set_ownership(path, ownership);
        refused(runtime, binary);
        set_ownership(path, "root:root 755");
    }
    runtime.configure("/run/programs/missing", "");
    refused(runtime, "/run/programs/missing");
    runtime.configure("bare-name", "");
    runtime.node().run("--checksetup").exits(24).complains("bare-name");
}

pub fn mount_policy_holds<R: Runtime>(runtime: &R, binary: &str) {
    runtime.configure(binary, DENY_GPU1);
    let (job, [disk, _], [logs, _]) = (Job::new("alice", 1), LOCAL_DIRS, LOG_DIRS);
    let (bobs, other_logs) =
        (format!("{disk}/usercache/bob"), format!("{logs}/application_1700000000000_0002"));
    make_dir(&bobs, "bob:hadoop 755");
    make_dir(&other_logs, "bob:hadoop 755");
    // Modes must not be what keeps a job out.
    set_ownership(format!("{disk}/nmPrivate"), "yarn:hadoop 755");
    make_link("/run/data/rw/to-etc", "alice", "/etc");
    make_link("/run/data/rw/to-bob", "alice", &bobs);
    make_link("/run/data/rw/to-gpu", "alice", "/run/devices/gpu1");
    make_dir(RUN_ROOT, "root:root 700");
    for (mount, rule) in [
        ("/etc:/mnt:ro", "ro-mounts"),
        ("/run/data:/mnt:ro", "ro-mounts"),
        ("/run/data/ro2:/mnt:ro", "ro-mounts"),
        ("/run/data/ro:/mnt:rw", "rw-mounts"),
        ("/run/data/rw/to-etc:/mnt:ro", "/etc is not"),
        ("/run/data/rw/../ro2:/mnt:ro", ".."),
        ("/run/data/rw/missing:/mnt:ro", "/run/data/rw/missing"),
        ("/run/failed-disk:/mnt:ro", "/run/failed-disk"),
        ("data/rw:/mnt:ro", "absolute"),
        ("/run/data/ro:mnt:ro", "absolute"),
        ("/run/data/ro:/mnt/../proc:ro", ".."),
        (&format!("{}:/mnt:ro", job.private("tokens")), "nmPrivate"),
        (&format!("{disk}/usercache:/mnt:ro"), "another user"),
        (&format!("{bobs}:/mnt:ro"), "another user"),
        ("/run/data/rw/to-bob:/mnt:ro", "another user"),
        (&format!("{other_logs}:/mnt:ro"), "another application"),
        (&format!("{HOME}/bin:/mnt:rw"), EXECUTOR),
        (&format!("{HOME}/etc:/mnt:rw"), CONFIG),
        ("/run/programs:/mnt:rw", binary),
        (&format!("{RUN_ROOT}:/mnt:rw"), "run root"),
        ("/run/devices/gpu1:/dev/gpu:ro", "devices.denied-numbers"),
        ("/run/data/rw/to-gpu:/dev/gpu:ro", "devices.denied-numbers"),
    ] {
        runtime.refuses(&mut runtime.launcher(&job, "", &[mount]), R::REFUSED, rule);
    }
    let own_logs = format!("{0}:{0}:rw", job.log_dir());
    let own_cache = format!("{disk}/usercache/alice/filecache:/cache:ro");
    let allowed =
        ["/run/data/ro/file:/file:ro", "/run/data/rw:/mnt:ro", "/run/programs:/p:ro", &own_logs, &own_cache];
    run(&mut runtime.launcher(&job, "", &allowed)).succeeds().complains("/run/failed-disk");
    runtime.remove(&job);

    let job = Job::new("alice", 2);
    for ownership in ["root:root 755", "yarn:hadoop 700"] {
        set_ownership(RUN_ROOT, ownership);
        runtime.refuses(&mut runtime.launcher(&job, "", &[]), R::REFUSED, RUN_ROOT);
    }
}

/// All that is asked of a real runtime. Its `binary` is configured on return.
pub fn real_containers_work<R: Runtime>(runtime: &R, binary: &str) {
    runtime.configure(binary, DENY_GPU1);
    runs_confined_as_the_user(runtime);
    can_be_signalled(runtime, libc::SIGTERM, 0);
    can_be_signalled(runtime, libc::SIGKILL, 137);
    others_files_are_hidden_in_a_mount_above_them(runtime);
    gets_the_node_managers_limit_and_a_cause_of_death(runtime);
    runtime.configure(binary, "[devices]\nmodule.enabled=true\ndevices.allow-only=c-195:0");
    let job = Job::new("alice", 12);
    run(&mut runtime.launcher(&job, "echo >/dev/null && exit 5", &[])).exits(5);
    finish(runtime, &job, 5);
    mounts_what_was_checked(runtime, binary);
    runtime.configure(binary, DENY_GPU1);
}

pub fn output(job: &Job, name: &str) -> String {
    read(format!("{}/{name}", job.work_dir()))
}

fn finish(runtime: &impl Runtime, job: &Job, code: i32) {
    assert_eq!(read(job.private("pid.exitcode")), code.to_string());
    runtime.remove(job);
    assert_eq!(leftovers(), [""; 0]);
    let search = format!("find {CGROUP_ROOT}/ -ignore_readdir_race -name '*{}' -prune", job.id);
    wait_for("its cgroups to go", || shell(&search).stdout.is_empty());
}

fn runs_confined_as_the_user<R: Runtime>(runtime: &R) {
    let job = Job::new("alice", 1);
    runtime.refuses(
        &mut runtime.launcher(&job, "", &["/run/devices/gpu1:/gpu:ro"]),
        R::REFUSED,
        "denied-numbers",
    );
    shell("mkdir /run/data/ro/inner; mount -t tmpfs tmpfs /run/data/ro/inner");
    let script = "cat /proc/self/status >status; exec >out 2>&1
        cat /marker /devices/gpu1; mknod gpu c 195 1; touch /ro/new /ro/inner/new /rw/new; exit 42";
    let mounts = ["/run/data/ro:/ro:ro", "/run/data/rw:/rw:rw", "/run/devices:/devices:ro"];
    run(&mut runtime.launcher(&job, script, &mounts)).exits(42);
    let status = output(&job, "status");
    assert_unprivileged(&status, 59001);
    assert!(status_field(&status, "Groups").unwrap().contains("59100"));
    assert_eq!(status_field(&status, "CapBnd"), Some("0".repeat(16)));
    let expected = "base\ncat: can't open '/devices/gpu1': Operation not permitted\n\
        mknod: gpu: Operation not permitted\n\
        touch: /ro/new: Read-only file system\ntouch: /ro/inner/new: Read-only file system\n";
    assert_eq!(output(&job, "out"), expected);
    assert!(ownership("/run/data/rw/new").starts_with("alice:"));
    finish(runtime, &job, 42);
    assert!(
        mount_points().contains(&"/run/data/ro/inner".into()),
        "a mount below the source was taken along"
    );
}

/// Hadoop's manual mounts the Hadoop home, below which the logs lie by default.
fn others_files_are_hidden_in_a_mount_above_them(runtime: &impl Runtime) {
    let job = Job::new("alice", 10);
    let others = [
        format!("{}/application_1700000000000_0002", LOG_DIRS[0]),
        format!("{}/usercache/bob", LOCAL_DIRS[0]),
    ];
    others.iter().for_each(|dir| make_dir(dir, "bob:hadoop 755"));
    let script = format!(
        "exec >out 2>&1; echo own >{}/stdout; cd {HOME}; echo $(ls log0 local0 local0/usercache /logs); touch log0/{APP}/new",
        job.log_dir()
    );
    let mounts = [
        format!("{HOME}:{HOME}:ro"),
        format!("{0}:{0}:rw", job.log_dir()),
        format!("{}:/logs:rw", LOG_DIRS[0]),
    ];
    run(&mut runtime.launcher(&job, &script, &mounts.each_ref().map(String::as_str)));
    let listing = format!("/logs: {APP} local0: usercache local0/usercache: alice log0: {APP}");
    assert_eq!(output(&job, "out"), format!("{listing}\ntouch: log0/{APP}/new: Read-only file system\n"));
    assert!(others.iter().all(exists) && read(format!("{}/stdout", job.log_dir())) == "own\n");
    finish(runtime, &job, 1);
}

fn gets_the_node_managers_limit_and_a_cause_of_death(runtime: &impl Runtime) {
    use crate::resources::{assert_has, of_stock_nm, pick};
    let node = runtime.node();
    let job = of_stock_nm(node, 11, "64m");
    let no_swap =
        node.hierarchy("memory").join(&job.id).join(pick(node, "memory.swappiness", "memory.swap.max"));
    std::fs::write(no_swap, "0").unwrap();
    let script = format!("trap 'exec dd if=/dev/zero of=/dev/null bs=200M count=1' USR1; {AWAITS_SIGNAL}");
    let running = start_container(runtime.launcher(&job, &script, &[]), &job);
    let rows =
        run(as_user("root", binary("ce-admin")).args(["--config", CONFIG, "inspect", "--json"])).succeeds();
    let rows: serde_json::Value = serde_json::from_str(&rows.stdout).unwrap();
    let row = rows["containers"].as_array().unwrap().iter().find(|row| row["id"] == *job.id).unwrap();
    assert!(row["memory"]["usage_bytes"].as_u64() > Some(0), "{row}");

    shell(&format!("kill -USR1 {}", job.pid()));
    running.finish().exits(137);
    let log = |name| read(format!("{}/{name}", job.log_dir()));
    assert_has(&log("stderr"), &["out of memory", "its own limit", "limit 64 MiB"]);
    assert_has(&log("container-usage.log"), &["granted 64 MiB", "c 195:1 rw"]);
    // On v1 these are the NM's to remove.
    job.cgroups.iter().for_each(|procs| _ = std::fs::remove_dir(procs.parent().unwrap()));
    finish(runtime, &job, 137);
}

pub const AWAITS_SIGNAL: &str = "trap 'exit 0' TERM; touch ready; sleep 1000 & wait";

pub fn start_container(mut launcher: Command, job: &Job) -> Running {
    let mut running = Running::start(&mut launcher);
    let is_up = || exists(format!("{}/ready", job.work_dir())) && exists(job.private("pid"));
    wait_long_for("the container to start", || is_up() || running.child.try_wait().unwrap().is_some());
    assert!(is_up(), "the container did not start: {}", running.finish());
    running
}

fn can_be_signalled(runtime: &impl Runtime, signal: i32, code: i32) {
    let job = Job::new("alice", 100 + signal as usize);
    let running = start_container(runtime.launcher(&job, AWAITS_SIGNAL, &[]), &job);
    assert_ownership(job.private("pid"), "yarn:hadoop 700");
    assert!(process_status(job.pid(), "NSpid").unwrap().ends_with(" 1"));
    let cgroups = read(format!("/proc/{}/cgroup", job.pid()));
    assert!(cgroups.contains(&format!("/{HIERARCHY}/")) && cgroups.contains(&job.id), "{cgroups}");
    runtime.node().run(&format!("alice alice 2 {} {signal}", job.pid())).succeeds();
    let signalled = Instant::now();
    running.finish().exits(code);
    println!("status {code} was reported {:?} after the signal", signalled.elapsed());
    finish(runtime, &job, code);
}

/// The swap comes after all that the executor does, and before the runtime starts.
fn mounts_what_was_checked(runtime: &impl Runtime, binary: &str) {
    let job = Job::new("alice", 2);
    make_dir("/run/data/rw/own", "alice:alice 755");
    make_file("/run/data/rw/own/file", "alice:alice 644", "checked");
    let swap = "(cd /run/data/rw; mv own moved; ln -s ../ro2 own)";
    runtime.configure(&make_runtime("swapper", &format!("[ $1 = run ] && {swap}\nexec {binary} \"$@\"")), "");
    run(&mut runtime.launcher(&job, "cat /mnt/file >out", &["/run/data/rw/own:/mnt:rw"])).succeeds();
    assert_eq!([read("/run/data/rw/own/file"), output(&job, "out")], ["ro2", "checked"]);
    finish(runtime, &job, 0);
}
