//! Runs the programs that `ce-admin` asks about the node.

use container_executor::model::error::{Context, Result};
use std::ffi::OsStr;
use std::process::Command;

const PATIENCE_SECONDS: &str = "60";

/// A daemon that hangs, or a name service, must not hang us too.
pub fn limited(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("/usr/bin/timeout");
    command.args(["--signal=KILL", PATIENCE_SECONDS]).arg(program);
    command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").current_dir("/");
    command
}

/// Fails with what the program wrote to standard error.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().context(|| "cannot run /usr/bin/timeout")?;
    ensure!(
        output.status.success(),
        "{} ({})",
        String::from_utf8_lossy(&output.stderr).trim(),
        output.status
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
