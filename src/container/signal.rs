//! Command 2: signals a container's process group, as its user.

use super::user::RunAsUser;
use crate::error::{Context, Exit, Result};
use crate::sys::process;
use nix::errno::Errno;
use nix::unistd::Pid;

/// `group` is at least 2, since to the kernel 1 means every process of the user.
pub fn run(group: Pid, signal: i32, user: &RunAsUser) -> Result<()> {
    user.assume()?;
    process::signal_group(group, signal)
        .context(|| format!("cannot signal the process group {group}"))
        .map_err(|error| match error.errno {
            Some(Errno::ESRCH) => error.exit(Exit::NO_SUCH_GROUP).routine(),
            Some(Errno::EPERM) => error.exit(Exit::NO_SUCH_GROUP),
            _ => error.exit(Exit::SIGNAL),
        })
}
