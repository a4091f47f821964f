//! Disks that hang or have to go, a name service that is down, and a `/run` that cannot be written.

use nix::errno::Errno;
use nix::mount::MsFlags;

use crate::harness::*;

#[test]
fn waiting_process_holds_no_disk() {
    let (node, job) = (Node::new(), Job::new("alice", 1));
    mount_tmpfs(LOG_DIRS[1], &format!("uid={NM_UID},mode=755"));
    let mut launch = node.executor();
    launch.current_dir(LOG_DIRS[1]).args(job.launch_args("echo ready; read -r _; exit 0"));
    let running = Running::start(&mut launch).until("ready");
    wait_for("the disks to be let go", || {
        !open_files(running.child.id()).iter().any(|path| path.starts_with(HOME))
    });
    nix::mount::umount(LOG_DIRS[1]).unwrap();
    running.finish().succeeds();
}

#[test]
fn outage_of_the_name_service_is_no_fault_of_the_config() {
    let node = Node::new();
    for call in ["alice alice 5 /", "--checksetup"] {
        let outcome = intercept(node.executor().args(words(call)), |call| {
            let reads_groups = call.number == libc::SYS_read && call.descriptor() == "/etc/group";
            if reads_groups { Verdict::Fail(Errno::EIO) } else { Verdict::Proceed }
        });
        outcome.exits(255).complains("name service");
    }
    // With its daemon down, a module may simply not know the group.
    std::fs::write(format!("{HOME}/etc/group"), "root:x:0:\n").unwrap();
    node.run("alice alice 5 /").exits(255).complains("getent group hadoop");
    node.run("--checksetup").exits(24);
}

/// As under systemd's `ProtectSystem=strict`.
#[test]
fn job_runs_although_run_is_read_only() {
    let (node, job) = (Node::new(), Job::new("alice", 1));
    make_dir(STATE_DIR, "root:root 700");
    bind_mount(STATE_DIR, STATE_DIR, MsFlags::MS_RDONLY);
    let running = node.start(&job, "");
    node.launch(&job, "true").exits(255).complains("still running");
    running.finish().succeeds().complains("will not be ended");
}

#[test]
fn unmounted_disk_is_not_taken_for_the_release_of_a_running_job() {
    let node = Node::new();
    node.configure("[resources]\nresources.stray-grace-seconds=0");
    let (job, private) =
        (Job::new("alice", 1).in_cgroups(&node, &["devices"]), format!("{}/nmPrivate", LOCAL_DIRS[0]));
    mount_tmpfs(&private, &format!("uid={NM_UID},mode=700"));
    let mut running = node.start(&job, "");
    let (pid, _input) = (job.pid(), running.child.stdin.take());
    drop(running);
    nix::mount::umount(&*private).unwrap();
    // This launch adopts the first, whose executor is dead.
    node.launch(&Job::new("alice", 2), "sleep 1").succeeds();
    assert!(is_alive(pid));
}

#[test]
fn cgroup_of_a_service_is_not_taken_for_a_containers() {
    let node = Node::new();
    node.configure("[devices]\nmodule.enabled=true\ndevices.denied-numbers=60:1");
    let service = node.hierarchy("devices").join("db.service");
    std::fs::create_dir_all(service.join("worker")).unwrap();
    let job = Job { id: "db.service".into(), ..Job::new("alice", 1) };
    node.launch(&job, "true").exits(27).complains("is in use");
    assert!(exists(service.join("worker")));
}

mod guest {
    use super::*;

    struct Thaw(&'static str);

    impl Drop for Thaw {
        fn drop(&mut self) {
            shell(&format!("fsfreeze --unfreeze {}", self.0));
        }
    }

    #[test]
    #[ignore = "needs a guest"]
    fn frozen_log_disk_does_not_hide_the_end_of_a_job() {
        let (node, disk) = (Node::in_guest("v"), LOG_DIRS[0]);
        shell(&format!(
            "modprobe -a loop crc32c_generic ext4; truncate -s 8M /run/disk; mkfs.ext4 -q /run/disk
            mount -o loop /run/disk {disk}; chown yarn {disk}"
        ));
        let job = Job::new("alice", 1).in_cgroups(&node, &["memory"]);
        let mut running = node.start(&job, "trap 'exit 9' EXIT");
        shell(&format!("fsfreeze --freeze {disk}"));
        let frozen = Thaw(disk);
        drop(running.child.stdin.take());
        wait_for("the exit code", || exists(job.private("pid.exitcode")));
        running.finish().exits(9).complains("usage was not logged");
        drop(frozen);
    }
}
