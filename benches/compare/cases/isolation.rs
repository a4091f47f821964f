//! What isolation adds to a launch. In the C program's place stands what bubblewrap adds to a program.

use super::launches::{SCRIPT, job};
use super::*;
use crate::node::ORIGINAL;

fn added_by_bubblewrap() -> f64 {
    let private = format!("--bind {DISKS}/private /tmp --bind {DISKS}/private /var/tmp --tmpfs /dev/shm");
    let line = format!("--dev-bind / / {private} --unshare-pid --unshare-ipc --proc /proc /bin/true");
    time_as(0, command("/usr/bin/bwrap", &line)) - time("/bin/true", "")
}

pub fn cases() -> Vec<Case> {
    let added = |disks, other_applications| {
        move |node: &Node, program: &str| {
            if program == ORIGINAL {
                return added_by_bubblewrap();
            }
            let launch = |config| {
                node.sandbox.configure(config).unwrap();
                time(program, &(job(node, &node.ids(), 1, disks, SCRIPT) + " cgroups=none"))
            };
            once("crowd", || (0..other_applications).for_each(|_| _ = launch("")));
            launch("[isolation]\nmodule.enabled=true") - launch("")
        }
    };
    vec![
        case("Added by isolation, 2 disks (beside bubblewrap)", 201, added(2, 0)),
        case("Added by isolation, 2 disks, 2,000 applications (beside bubblewrap)", 201, added(2, 2000)),
        case("Added by isolation, 12 disks (beside bubblewrap)", 201, added(12, 0)),
    ]
}
