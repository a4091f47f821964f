//! Any command line, with spaces between its arguments.

#![no_main]

use container_executor::model::devices::{self, Access, CardKind, Kind, Target};
use container_executor::model::job::Placement;
use container_executor::model::limits::Limit;
use container_executor::model::request::{Action, Exclusion, Request};
use container_executor::{cli, policy};
use container_executor_fuzz::{CONFIG, MACHINE, accepted, assert_plain_path};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    let arguments: Vec<OsString> =
        line.split(|&byte| byte == b' ').map(|word| OsStr::from_bytes(word).into()).collect();
    match accepted(cli::parse(&arguments, &CONFIG)) {
        Some(Request::Devices(call)) => {
            assert!(call.container.starts_with("container_") && !call.container.contains(['/', '.']));
            check_devices(&call.request);
        }
        Some(Request::Resources(call)) if policy::limits::check(&call.request, &CONFIG.resources).is_ok() => {
            assert!(call.request.pids.is_none_or(|pids| pids <= Limit::At(4096)));
            assert!(call.request.swap.is_none_or(|swap| swap <= Limit::At(1 << 30)));
            assert!(!call.request.describe().is_empty());
        }
        Some(Request::RunAs(request)) => match request.action {
            Action::Localize(localize) => check_placement(&localize.placement),
            Action::Launch { job, .. } | Action::LaunchDocker { job, .. } => check_placement(&job.placement),
            Action::Signal { group, .. } => assert!(group >= 2),
            _ => {}
        },
        _ => {}
    }
});

/// No accepted request leaves a denied or an excluded device open.
fn check_devices(request: &Exclusion) {
    let Some(policy) = accepted(policy::devices::plan(request, &CONFIG, &MACHINE)) else { return };
    let refused = |kind, major, minor| policy.refused(Target::device(kind, major, minor));
    let denied = [
        (Kind::Char, 195, 3),
        (Kind::Block, 195, 3),
        (Kind::Char, 234, 7),
        (Kind::Char, 226, 129),
        (Kind::Char, 195, 9),
    ];
    for (kind, major, minor) in denied {
        assert_eq!(refused(kind, major, minor), Access::ALL);
    }
    match request {
        Exclusion::Devices { excluded, allowed } => {
            assert!(excluded.iter().all(|rule| policy.refused(rule.target) & rule.access == rule.access));
            assert!(denied.iter().all(|&(_, major, minor)| !allowed.contains(&(major, minor))));
        }
        Exclusion::Cards { kind, excluded } => {
            let major = if *kind == CardKind::Gpu { 195 } else { 246 };
            assert!(excluded.iter().all(|&minor| refused(Kind::Char, major, minor) == Access::ALL));
            assert_eq!(refused(Kind::Char, 195, 0).is_empty(), major != 195 || !excluded.contains(&0));
        }
    }
    assert_eq!(devices::Policy::decode(&policy.encode()), Some(policy));
}

/// Every directory that would be made lies the right number of steps below its disk.
fn check_placement(placement: &Placement) {
    assert_eq!(placement.container_dir().components().count(), 5);
    for disk in placement.local_dirs.iter().chain(&placement.log_dirs) {
        assert_plain_path(&disk.join(placement.container_dir()));
        assert!(disk.join(placement.container_dir()).starts_with(disk));
    }
}
