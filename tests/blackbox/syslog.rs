//! Refusals leave a trace for the admin.

use std::os::unix::net::UnixDatagram;

use crate::devices::modules;
use crate::harness::*;

const AUTHPRIV: u32 = 10;

/// Gives the node a `/dev` of its own, with a socket in place of the machine's log.
fn listen() -> UnixDatagram {
    mount_tmpfs("/dev", "mode=755");
    shell("mknod -m 666 /dev/null c 1 3");
    let socket = UnixDatagram::bind("/dev/log").unwrap();
    set_ownership("/dev/log", "root:root 666");
    socket.set_nonblocking(true).unwrap();
    socket
}

fn messages(socket: &UnixDatagram) -> Vec<String> {
    let mut buffer = vec![0; 1 << 16];
    let receive =
        || socket.recv(&mut buffer).ok().map(|size| String::from_utf8_lossy(&buffer[..size]).into());
    std::iter::from_fn(receive).collect()
}

#[test]
fn refusals_are_logged_with_caller_container_and_rule() {
    let node = Node::new();
    let socket = listen();
    let devices = modules("devices.denied-numbers=195:1", "gpu.allowed-device-minor-numbers=0,1", "");
    node.configure(&format!("banned.users=bob\n{devices}"));
    let id = container_id(1);
    node.device_cgroup(&id);
    let foreign_cgroup =
        Job { cgroups: vec![node.hierarchy("devices").join("cgroup.procs")], ..Job::new("alice", 1) };
    for (args, rule) in [
        (words(&format!("--module-devices -c {id} -a 195:1")), "devices.denied-numbers"),
        (words(&format!("--module-gpu -c {id} -e 7")), "gpu.allowed-device-minor-numbers"),
        (Job::new("bob", 1).launch_args("true"), "banned.users"),
        (Job::new("root", 1).localize_args("true"), "root"),
        (foreign_cgroup.launch_args("true"), "cgroup"),
    ] {
        node.call(args).fails();
        let logged = messages(&socket);
        let [message] = &logged[..] else { panic!("expected one message about {rule}: {logged:?}") };
        let priority: u32 = message[1..message.find('>').unwrap()].parse().unwrap();
        assert_eq!(priority / 8, AUTHPRIV, "{message}");
        for part in ["container-executor", &NM_UID.to_string(), &id, rule] {
            assert!(message.contains(part), "no {part} in {message}");
        }
    }
}

#[test]
fn control_characters_are_escaped() {
    let node = Node::new();
    let socket = listen();
    let job = Job { id: "id\r\x1b[2J".into(), ..Job::new("who\nroot logged in %n", 1) };
    node.launch(&Job { yarn_user: "alice".into(), ..job }, "true").fails();
    let logged = messages(&socket);
    assert!(logged.len() == 1 && !logged[0].trim_end_matches('\n').contains(char::is_control), "{logged:?}");
}

#[test]
fn routine_failures_are_not_refusals() {
    let node = Node::new();
    let socket = listen();
    let job = Job::new("alice", 1);
    node.launch(&job, "exit 3").exits(3);
    node.run(&format!("alice alice 2 {} 0", job.pid())).exits(9);
    assert_eq!(messages(&socket), [""; 0]);
}
