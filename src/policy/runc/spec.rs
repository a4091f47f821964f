//! The OCI `config.json` for a plan. All that makes the container safe is decided here, not by the caller.

use super::request::Plan;
use crate::model::job::Credentials;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// Type, destination and options.
const SYSTEM_MOUNTS: [(&str, &str, &str); 7] = [
    ("proc", "/proc", "nosuid,noexec,nodev"),
    ("tmpfs", "/dev", "nosuid,strictatime,mode=755,size=65536k"),
    ("devpts", "/dev/pts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
    ("tmpfs", "/dev/shm", "nosuid,noexec,nodev,mode=1777,size=8g"),
    ("mqueue", "/dev/mqueue", "nosuid,noexec,nodev"),
    ("sysfs", "/sys", "nosuid,noexec,nodev,ro"),
    ("cgroup", "/sys/fs/cgroup", "nosuid,noexec,nodev,relatime,ro"),
];
const MASKED: [&str; 10] = [
    "/proc/acpi",
    "/proc/kcore",
    "/proc/keys",
    "/proc/latency_stats",
    "/proc/sched_debug",
    "/proc/scsi",
    "/proc/timer_list",
    "/proc/timer_stats",
    "/sys/devices/virtual/powercap",
    "/sys/firmware",
];
const READ_ONLY: [&str; 6] =
    ["/proc/asound", "/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];

pub struct Surroundings<'a> {
    pub user: &'a Credentials,
    pub node_name: &'a str,
    pub rootfs: &'a Path,
    /// For each of the plan's binds: where it is pinned, and the restrictions of its source's mount.
    pub pins: &'a [(PathBuf, Vec<&'static str>)],
    /// The container's cgroup, which has its limits. The runtime gets one below it: runc rewrites the
    /// device rules of the cgroup that it is given, and removes it with its counters.
    pub cgroup: Option<&'a Path>,
}

pub fn spec(plan: &Plan, around: &Surroundings) -> Value {
    let system = SYSTEM_MOUNTS.map(|(kind, destination, options)| {
        let source = if destination == "/dev/shm" { "shm" } else { kind };
        json!({"type": kind, "source": source, "destination": destination, "options": options.split(',').collect::<Vec<_>>()})
    });
    let binds = plan.binds.iter().zip(around.pins).map(|(bind, (pin, restrictions))| {
        let options = [&["rbind", "rprivate", if bind.is_writable { "rw" } else { "ro" }, "nosuid"], &restrictions[..]].concat();
        json!({"type": "bind", "source": pin.to_string_lossy(), "destination": bind.destination.to_string(), "options": options})
    });
    let Credentials { uid, gid, groups } = around.user;
    let other_groups: Vec<_> =
        groups.iter().filter(|group| *group != gid).map(|group| group.as_raw()).collect();
    let namespaces = ["pid", "ipc", "uts", "mount"].map(|kind| json!({"type": kind}));
    let mut spec = json!({
        "ociVersion": "1.0.2",
        "hostname": plan.hostname.as_deref().unwrap_or(around.node_name),
        "root": {"path": around.rootfs.to_string_lossy(), "readonly": true},
        "process": {
            "args": plan.process.args,
            "cwd": plan.process.cwd,
            "env": plan.process.env,
            "noNewPrivileges": true,
            "user": {"uid": uid.as_raw(), "gid": gid.as_raw(), "additionalGids": other_groups},
            "capabilities": {"bounding": [], "effective": [], "inheritable": [], "permitted": [], "ambient": []},
        },
        "mounts": system.into_iter().chain(binds).collect::<Vec<_>>(),
        "linux": {
            "cgroupsPath": around.cgroup.map(|cgroup| format!("{}/runc", cgroup.display())),
            "seccomp": plan.linux.seccomp,
            "resources": {
                "devices": [{"allow": false, "access": "rwm"}],
                "cpu": plan.linux.resources.cpu,
                "blockIO": plan.linux.resources.block_io,
            },
            "namespaces": namespaces,
            "maskedPaths": MASKED,
            "readonlyPaths": READ_ONLY,
        },
    });
    drop_nulls(&mut spec);
    spec
}

/// crun does not take null for absent.
fn drop_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}
