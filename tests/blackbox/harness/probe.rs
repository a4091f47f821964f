//! Asks the kernel what a cgroup may do with a device. Devices are written `c195:0` and `b60:1`.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::{Mode, SFlag, makedev, mknod};
use nix::unistd::{AccessFlags, unlink};

use super::*;

/// The path of a node that anyone may open, as far as its mode goes.
pub fn device_node(device: &str) -> String {
    let path = format!("{HOME}/dev/{device}");
    if !exists(&path) {
        let (kind, number) = parse(device);
        assert!(matches!(mknod(&*path, kind, Mode::empty(), number), Ok(()) | Err(Errno::EEXIST)));
        set_ownership(&path, "root:root 666");
    }
    path
}

/// For each device, what root in `cgroup` may do: `rwm`, with `-` for each access that is refused.
pub fn access(cgroup: &Path, devices: &[impl AsRef<str>]) -> Vec<String> {
    probe(cgroup, devices, |path, flags| open(path, flags | OFlag::O_NONBLOCK, Mode::empty()).map(drop))
}

/// As `access`, for thousands of devices, or real ones. `access(2)` meets the same check as `open`,
/// but reaches no driver, and does not make the kernel run modprobe in search of one.
pub fn access_without_opening(cgroup: &Path, devices: &[impl AsRef<str>]) -> Vec<String> {
    probe(cgroup, devices, |path, flags| {
        let wanted = match flags {
            OFlag::O_WRONLY => AccessFlags::W_OK,
            OFlag::O_RDWR => AccessFlags::R_OK | AccessFlags::W_OK,
            _ => AccessFlags::R_OK,
        };
        nix::unistd::access(path, wanted)
    })
}

/// `open` and `denied` list devices, separated by spaces, that get every access and none.
#[track_caller]
pub fn assert_devices(cgroup: &Path, open: &str, denied: &str) {
    let (open, denied) = (words(open), words(denied));
    let devices = [&open[..], &denied[..]].concat();
    let expected = [vec!["rwm"; open.len()], vec!["---"; denied.len()]].concat();
    assert_eq!(access(cgroup, &devices), expected, "access to {devices:?}");
}

fn probe(
    cgroup: &Path,
    devices: &[impl AsRef<str>],
    attempt: impl Fn(&str, OFlag) -> nix::Result<()>,
) -> Vec<String> {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let scratch = format!("{HOME}/dev/scratch{}", COUNT.fetch_add(1, Ordering::Relaxed));
    let nodes: Vec<_> =
        devices.iter().map(|name| (device_node(name.as_ref()), parse(name.as_ref()))).collect();
    let answers = kernel::inside_cgroup(cgroup, &nodes, |(path, (kind, number))| {
        let both = attempt(path, OFlag::O_RDWR);
        // An open that is let through makes the kernel run modprobe, so one is enough.
        let [read, write] = [OFlag::O_RDONLY, OFlag::O_WRONLY]
            .map(|flags| if both == Err(Errno::ENXIO) { both } else { attempt(path, flags) });
        let make = mknod(&*scratch, *kind, Mode::empty(), *number).and_then(|()| unlink(&*scratch));
        [read, write, both, make].map(|result| result.err().map_or(0, |errno| errno as u8))
    });
    let describe = |(answer, (path, _)): ([u8; 4], &(String, _))| {
        let [read, write, both, make] = answer.map(|errno| match Errno::from_raw(errno.into()) {
            Errno::EPERM => false,
            Errno::UnknownErrno | Errno::ENXIO | Errno::ENODEV => true,
            other => panic!("{path}: {other}"),
        });
        assert_eq!(both, read && write, "{path}: O_RDWR disagrees with O_RDONLY and O_WRONLY");
        [(read, 'r'), (write, 'w'), (make, 'm')]
            .map(|(may, letter)| if may { letter } else { '-' })
            .iter()
            .collect()
    };
    answers.into_iter().zip(&nodes).map(describe).collect()
}

fn parse(device: &str) -> (SFlag, u64) {
    let kind = if device.starts_with('b') { SFlag::S_IFBLK } else { SFlag::S_IFCHR };
    let (major, minor) = device[1..].split_once(':').unwrap();
    (kind, makedev(major.parse().unwrap(), minor.parse().unwrap()))
}
