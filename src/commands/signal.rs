//! Command 2: signals a container's process group, as its user.

use crate::model::error::{Cause, Context, Exit, Result};
use crate::os::identity::become_user;
use crate::os::sys::process;
use crate::os::user::RunAsUser;
use nix::errno::Errno;
use nix::unistd::Pid;

pub fn run(group: i32, signal: i32, user: &RunAsUser) -> Result<()> {
    become_user(user)?;
    let sent = process::signal_group(Pid::from_raw(group), signal);
    if sent == Err(Errno::ESRCH) {
        return Err(Cause::GroupEnded(group).into());
    }
    let exit = if sent == Err(Errno::EPERM) { Exit::NO_SUCH_GROUP } else { Exit::SIGNAL };
    sent.context(|| format!("cannot signal the process group {group}")).exit(exit)
}
