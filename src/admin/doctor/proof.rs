//! Proves isolation: has the installed executor deny a scratch cgroup a device, and tries to open it.

use super::{Findings, Node};
use crate::programs::{limited, output_of};
use container_executor::cgroup::{Controller, Hierarchy};
use container_executor::model::devices::{CardKind, Kind, Machine, Target};
use container_executor::model::error::{Context, Result};
use container_executor::model::names::ContainerId;
use container_executor::os::machine::ThisMachine;
use container_executor::policy::devices::card_major;
use container_executor::sandbox;
use std::os::unix::process::CommandExt;
use std::path::Path;

/// Major and minor.
type Device = (u32, u32);
/// /dev/zero
const HARMLESS_DEVICE: Device = (1, 5);

pub(super) fn check(node: &Node, findings: &mut Findings) -> Result<()> {
    let (Some(user), Some(group)) = (node.user, node.group) else { return Ok(()) };
    let call = |arguments: &[&str]| {
        output_of(limited(node.executor).args(arguments).uid(user.uid).gid(group.as_raw()))
    };
    if let Err(error) = call(&["--checksetup"]) {
        let problem = format!("{} cannot run {}: {error}", user.name, node.executor.display());
        findings.fault("executor-fails", problem, "remove that cause, and run doctor again");
        return Ok(());
    }
    let hierarchy = Hierarchy::find(&node.config.cgroups, Controller::Devices)?;
    let (Some(([module, option, value], (major, minor))), Some(hierarchy)) = (exclusion(node)?, hierarchy)
    else {
        findings.note("isolation was not tried: that needs a device module and the hierarchy");
        return Ok(());
    };
    let path = ThisMachine::default().name_of(Target::device(Kind::Char, major, minor));
    let device = crate::accelerators::Node { path, major, minor };
    let id = ContainerId::parse(&format!("container_0_0000_00_{}", std::process::id()))?;
    let (scratch, _) = hierarchy.0.child_or_make(&id)?;
    let try_it = || {
        call(&[&module, &option, &value, "--container_id", &id]).context(|| "the executor failed")?;
        let is_open = can_open(&scratch.dir.path, major, minor)?;
        ensure!(!is_open, "a scratch cgroup could open the excluded device {device}");
        Ok(())
    };
    match try_it() {
        Ok(()) => findings
            .note(format_args!("isolation works: the kernel refused a scratch cgroup the device {device}")),
        Err(error) => findings.fault(
            "isolation-fails",
            format_args!("devices are not isolated: {error}"),
            "remove that cause, and run doctor again",
        ),
    }
    scratch.remove(&id)
}

/// A call to a module that is on, and the device that it excludes.
fn exclusion(node: &Node) -> Result<Option<([String; 3], Device)>> {
    if node.config.devices.is_some() {
        let (major, minor) = HARMLESS_DEVICE;
        return Ok(Some((
            ["--module-devices".into(), "-e".into(), format!("c-{major}:{minor}-rwm")],
            HARMLESS_DEVICE,
        )));
    }
    let Some((kind, cards)) =
        CardKind::ALL.into_iter().find_map(|kind| Some((kind, node.config.cards(kind)?)))
    else {
        return Ok(None);
    };
    let minor = cards.allowed_minors.iter().flatten().next().copied().unwrap_or(0);
    let device = (card_major(kind, cards, &ThisMachine::default())?, minor);
    Ok(Some(([format!("--module-{}", kind.section()), "-e".into(), minor.to_string()], device)))
}

/// The node is made on a file system that only one thread sees, and that ends with it.
fn can_open(cgroup: &Path, major: u32, minor: u32) -> Result<bool> {
    let try_it = || {
        sandbox::unshare_mounts()?;
        sandbox::mount_new("tmpfs", "/tmp", "mode=700")?;
        sandbox::can_open(cgroup, Path::new("/tmp"), major, minor)
    };
    Ok(std::thread::scope(|scope| scope.spawn(try_it).join()).map_err(|_| error!("the probe failed"))??)
}
