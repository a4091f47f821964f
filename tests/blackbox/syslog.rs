//! Refusals leave a trace for the admin.

use std::io::Read;
use std::os::unix::net::{UnixDatagram, UnixListener};

use crate::devices::modules;
use crate::harness::*;

const AUTHPRIV: u32 = 10;

#[test]
fn refusals_are_logged_with_caller_container_and_rule() {
    let node = Node::new();
    let syslog = Syslog::listen();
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
        let logged = syslog.messages();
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
    let syslog = Syslog::listen();
    let job = Job { id: "id\r\x1b[2J".into(), ..Job::new("who\nroot logged in %n", 1) };
    node.launch(&Job { yarn_user: "alice".into(), ..job }, "true").fails();
    let logged = syslog.messages();
    assert!(logged.len() == 1 && !logged[0].trim_end_matches('\n').contains(char::is_control), "{logged:?}");
}

#[test]
fn routine_failures_are_not_refusals() {
    let node = Node::new();
    let syslog = Syslog::listen();
    let job = Job::new("alice", 1);
    node.launch(&job, "exit 3").exits(3);
    node.run(&format!("alice alice 2 {} 0", job.pid())).exits(9);
    assert_eq!(syslog.messages(), [""; 0]);
}

#[test]
fn daemon_that_has_stopped_reading_does_not_hang_a_call() {
    let (node, _syslog) = (Node::new(), Syslog::listen());
    let is_full = || {
        let filler = UnixDatagram::unbound().unwrap();
        filler.set_nonblocking(true).unwrap();
        (0..).take_while(|_| filler.send_to(b"filler", "/dev/log").is_ok()).count() == 0
    };
    while !is_full() {}
    node.run("root root 5 /").exits(255);
}

#[test]
fn daemon_may_listen_on_a_stream() {
    let (node, _replaced) = (Node::new(), Syslog::listen());
    std::fs::remove_file("/dev/log").unwrap();
    let listener = UnixListener::bind("/dev/log").unwrap();
    listener.set_nonblocking(true).unwrap();
    node.run("root root 5 /").exits(255);
    let mut message = String::new();
    listener.accept().unwrap().0.read_to_string(&mut message).unwrap();
    assert!(message.ends_with("running as root is not allowed\0"), "{message:?}");
}
