//! The pid and exit-code files, by which a restarted NodeManager finds its containers.

use crate::error::{Context, Error, Exit, Result};
use crate::files::Dir;
use crate::identity::Caller;
use crate::report;
use nix::unistd::Pid;
use std::ffi::OsString;
use std::path::Path;

const MODE: u32 = 0o700;

/// All work on them is done with the caller's rights.
pub struct StatusFiles<'a> {
    dir: Dir,
    pid_name: OsString,
    exit_code_name: OsString,
    caller: &'a Caller,
}

impl<'a> StatusFiles<'a> {
    /// Clears what an earlier launch left, which would pass for this one's end.
    pub fn open(pid_file: &Path, caller: &'a Caller) -> Result<Self> {
        let open = || {
            let (dir, name) = pid_file
                .parent()
                .zip(pid_file.file_name())
                .ok_or_else(|| error!("the pid file has no name"))?;
            let exit_code_name = [name, ".exitcode".as_ref()].into_iter().collect();
            let files = Self { dir: Dir::open(dir)?, pid_name: name.to_owned(), exit_code_name, caller };
            files.dir.remove_file(&files.exit_code_name)?;
            Ok(files)
        };
        caller.act(open).exit(Exit::PID_FILE)
    }

    /// Does the slow part first, and makes the file appear once `is_ready` returns.
    pub fn publish_pid(&self, pid: Pid, is_ready: impl FnOnce() -> Result<()>) -> Result<()> {
        let publish = || {
            self.dir.draft(&self.pid_name, MODE, pid.to_string().as_bytes())?;
            is_ready()?;
            self.dir.publish(&self.pid_name)
        };
        self.caller.act(publish).exit(Exit::PID_FILE)
    }

    /// Records the container's status, or the code of the failure that kept it from running.
    pub fn conclude(self, outcome: Result<u8>) -> Result<()> {
        let status = outcome.as_ref().map_or_else(|error| error.exit.0, |&status| status);
        let recorded =
            self.caller.act(|| self.dir.replace(&self.exit_code_name, MODE, status.to_string().as_bytes()));
        recorded.unwrap_or_else(report::warn);
        pass_on(outcome?)
    }
}

/// Makes another program's status ours, except for two that would take the node out of service.
pub fn pass_on(status: u8) -> Result<()> {
    let error = |message: String, exit| Err(Error::new(message).exit(exit).routine());
    match Exit(status) {
        Exit(0) => Ok(()),
        Exit::BINARY | Exit::CONFIG => error(
            format!(
                "the container exited with status {status}, reported as 1 since {status} marks the node unhealthy"
            ),
            Exit(1),
        ),
        exit => error(format!("the container exited with status {status}"), exit),
    }
}
