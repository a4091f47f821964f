//! Command 0: prepares an application's directories, and becomes its localizer.

use super::directories::{self, UserDirs, usable};
use super::job::Placement;
use super::user::RunAsUser;
use crate::error::{Context, Exit, Result};
use crate::executor::Session;
use crate::files;
use crate::sys::process;
use nix::fcntl::OFlag;
use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;

#[derive(Debug, PartialEq)]
pub struct Request {
    pub placement: Placement,
    pub tokens: PathBuf,
    /// The program and its arguments.
    pub command: Vec<OsString>,
}

pub(crate) fn run(request: &Request, user: &RunAsUser, session: &Session) -> Result<()> {
    let (placement, caller) = (&request.placement, &session.caller);
    let (tokens, _) = caller.act(|| files::open_regular(&request.tokens, OFlag::O_RDONLY))?;
    let user_dirs = UserDirs::claim(placement, user, caller);
    // The localizer is told to use every local directory, so none can be left out.
    if let Some(Err(error)) = user_dirs.0.iter().find(|dir| dir.is_err()) {
        return Err(error.clone());
    }

    directories::log_dirs(placement, user, caller, true).exit(Exit::FAILURE)?;
    user.assume()?;
    let furnished = usable(user_dirs.application_dirs(placement)).and_then(|dirs| {
        let first = dirs[0].open()?;
        first.create(request.tokens.file_name().unwrap_or_default(), 0o600, tokens)?;
        first.enter()
    });
    furnished.exit(Exit::FAILURE)?;

    File::open("/dev/null")
        .and_then(|null| Ok(nix::unistd::dup2_stdin(null)?))
        .context(|| "cannot open /dev/null")?;
    nix::sys::stat::umask(session.inherited.umask);
    session.inherited.restore_limits()?;
    let Err(cause) = process::exec(&request.command, &session.inherited.environment);
    Err(cause).context(|| format!("cannot execute {:?}", request.command[0]))
}
