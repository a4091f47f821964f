//! Runs root's `tc` on a batch file of the agent's.

use super::identity::Caller;
use super::{files, subprocess};
use crate::model::error::{Context, Exit, Result};
use crate::model::request::TrafficCommand;
use crate::policy;
use nix::fcntl::OFlag;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

const TC: &str = "/sbin/tc";
const MAX_BYTES: usize = 1 << 20;

/// Lines that passed the policy.
pub struct Batch<'a> {
    path: &'a Path,
    command: TrafficCommand,
    lines: String,
}

impl<'a> Batch<'a> {
    pub fn read(path: &'a Path, command: TrafficCommand, caller: &Caller) -> Result<Self> {
        let read = || {
            let (file, stat) = caller.act(|| files::open_regular(path, OFlag::O_RDONLY))?;
            let text = String::from_utf8_lossy_owned(files::read_at_most(&file, &stat, MAX_BYTES, path)?);
            policy::traffic::check(&text, command).context(|| path.display())
        };
        Ok(Self { path, command, lines: read().exit(Exit::TRAFFIC)? })
    }

    pub fn run(&self) -> Result<()> {
        let run = || {
            let mut command = subprocess::root_command(Path::new(TC))?;
            if self.command == TrafficCommand::ReadStats {
                command.arg("-s");
            }
            let mut tc = subprocess::spawn(command.args(["-b", "-"]).stdin(Stdio::piped()))?;
            let sent = tc.stdin.take().map_or(Ok(()), |mut input| input.write_all(self.lines.as_bytes()));
            let status = tc.wait().context(|| "cannot wait for tc")?;
            ensure!(status.success(), "tc failed on {} ({status})", self.path.display());
            sent.context(|| "cannot write to tc")
        };
        run().exit(Exit::TRAFFIC)
    }
}
