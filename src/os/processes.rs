//! What `/proc` says about another process.

use crate::model::error::{Context, Result};
use nix::errno::Errno;
use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;
use std::fs::{self, File};
use std::time::Duration;

/// `USER_HZ`, which is the same on every architecture that we run on.
const TICK: Duration = Duration::from_millis(10);

/// False from the moment that it starts to exit. A signal would take a zombie for alive.
pub fn is_alive(pid: Pid) -> Result<bool> {
    let opened = File::open(format!("/proc/{pid}/mounts")).if_exists().unless(Errno::EINVAL);
    Ok(opened.context(|| format!("cannot examine the process {pid}"))?.flatten().is_some())
}

/// In ticks since the boot, unless it is gone.
pub fn start_time(pid: Pid) -> Option<u64> {
    let stat = String::from_utf8_lossy_owned(fs::read(format!("/proc/{pid}/stat")).ok()?);
    // The start time is field 22. The name before it is field 2, and may hold anything.
    stat.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()
}

/// How long ago it started, unless it is gone.
pub fn age(pid: Pid) -> Option<Duration> {
    let since_boot = Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?);
    Some(since_boot.saturating_sub(TICK.mul_f64(start_time(pid)? as f64)))
}

pub fn name(pid: Pid) -> String {
    let name = fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
    String::from_utf8_lossy(&name).trim_end().to_owned()
}
