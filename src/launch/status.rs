//! The pid and exit-code files, by which a restarted NodeManager finds its containers.

use crate::model::error::{Context, Exit, Result};
use crate::model::names::number;
use crate::os::files::{self, Dir};
use crate::os::identity::Caller;
use crate::os::processes;
use nix::fcntl::OFlag;
use nix::unistd::Pid;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MODE: u32 = 0o700;
/// The two clocks that are compared have different resolutions.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(1);

/// All work on them is done with the caller's rights. Their directory is opened anew for each
/// step, since holding it would keep its disk from being unmounted.
pub(super) struct StatusFiles<'a> {
    dir: &'a Path,
    pid_name: &'a Path,
    exit_code_name: PathBuf,
    caller: &'a Caller,
}

impl<'a> StatusFiles<'a> {
    /// Refuses if they are those of a running container. That one holds no lock if its executor
    /// was killed, or is another program.
    pub fn check(pid_file: &'a Path, caller: &'a Caller) -> Result<Self> {
        let parts = pid_file.parent().zip(pid_file.file_name().map(Path::new));
        let (dir, pid_name) = parts.ok_or_else(|| error!("the pid file has no name").exit(Exit::PID_FILE))?;
        let files = Self { dir, pid_name, exit_code_name: pid_name.with_added_extension("exitcode"), caller };
        if let Some(pid) = files.in_dir(|_| Ok(running_process(pid_file)))? {
            bail!("the container is still running, as the process {pid} in {}", pid_file.display());
        }
        Ok(files)
    }

    fn in_dir<T>(&self, action: impl FnOnce(&Dir) -> Result<T>) -> Result<T> {
        self.caller.act(|| action(&Dir::open(self.dir)?)).exit(Exit::PID_FILE)
    }

    /// Removes the status of an earlier launch, which would pass for this one's end.
    pub fn clear(&self) -> Result<()> {
        self.in_dir(|dir| dir.remove_file(&self.exit_code_name))
    }

    pub fn publish_pid(&self, pid: Pid) -> Result<()> {
        self.in_dir(|dir| dir.replace(self.pid_name, MODE, pid.to_string().as_bytes()))
    }

    /// Records the container's status, or the code of the failure that kept it from running.
    pub fn record(&self, outcome: &Result<u8>) -> Result<()> {
        let status = outcome.as_ref().map_or_else(|error| error.exit.0, |&status| status);
        self.in_dir(|dir| dir.replace(&self.exit_code_name, MODE, status.to_string().as_bytes()))
    }
}

/// The process that a pid file names, if it lives and is old enough to be the one that was meant.
pub fn running_process(pid_file: &Path) -> Option<Pid> {
    let (file, _) = files::open_regular(pid_file, OFlag::O_NOFOLLOW).ok()?;
    let text = std::io::read_to_string((&file).take(16)).ok()?;
    let pid = Pid::from_raw(number(text.trim(), 2..=i32::MAX).ok()?);
    let file_age = file.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
    let has_ended = pid_file.with_added_extension("exitcode").exists() || !processes::is_alive(pid).ok()?;
    (!has_ended && processes::age(pid)? + CLOCK_TOLERANCE >= file_age).then_some(pid)
}
