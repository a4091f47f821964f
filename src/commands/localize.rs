//! Command 0: prepares an application's directories, and becomes its localizer.

use crate::launch::directories::{LogDirs, UnopenedDir, UserDirs, on_all_disks, usable};
use crate::model::error::{Context, Exit, Result};
use crate::model::names::AbsolutePath;
use crate::model::request::Localize;
use crate::os::agent_files;
use crate::os::identity::become_user;
use crate::os::session::Session;
use crate::os::sys::process;
use crate::os::user::RunAsUser;
use std::ffi::OsString;
use std::fs::File;
use std::io::Seek;
use std::path::Path;

pub fn run(request: &Localize, user: &RunAsUser, session: &Session) -> Result<()> {
    let (placement, caller) = (&request.placement, &session.caller);
    let tokens = caller.act(|| agent_files::open_source(&request.tokens))?;
    let make_log_dirs =
        || LogDirs::make(placement, user, session).reset_container_dirs(&placement.container, user, caller);
    let good_disks =
        on_all_disks(placement, make_log_dirs, || prepare_local_disks(request, &tokens, user, session))?;
    let command = without_bad_disks(&request.command, &placement.local_dirs, &good_disks);

    let null = File::open("/dev/null").context(|| "cannot open /dev/null")?;
    nix::unistd::dup2_stdin(null).context(|| "cannot replace standard input")?;
    nix::sys::stat::umask(session.inherited.umask);
    session.inherited.restore_limits()?;
    let Err(cause) = process::exec(&command, &session.inherited.environment);
    Err(cause).context(|| format!("cannot execute {:?}", command[0]))
}

/// Becomes the user for good. Returns the disks that are usable.
fn prepare_local_disks<'a>(
    request: &'a Localize,
    mut tokens: &File,
    user: &RunAsUser,
    session: &Session,
) -> Result<Vec<&'a AbsolutePath>> {
    let placement = &request.placement;
    let user_dirs = UserDirs::make(placement, user, session);
    become_user(user)?;

    // The localizer reads its tokens from its working directory, which is on the first disk that takes them.
    let mut has_tokens = false;
    let mut prepare = |dir: UnopenedDir| -> Result<()> {
        if !has_tokens {
            let dir = dir.open()?;
            tokens.rewind()?;
            dir.create(request.tokens.file_name().unwrap_or_default(), 0o600, tokens)?;
            dir.enter()?;
            has_tokens = true;
        }
        Ok(())
    };
    let disks = user_dirs.application_dirs(placement, Exit::FAILURE).zip(&placement.local_dirs);
    usable(disks.map(|(dir, disk)| prepare(dir?).map(|()| disk)))
}

/// Hadoop's localizer gets the local directories as its last arguments, and gives up if it cannot write to one.
fn without_bad_disks(command: &[OsString], all: &[AbsolutePath], good: &[&AbsolutePath]) -> Vec<OsString> {
    let is_same = |word: &OsString, disk: &AbsolutePath| Path::new(word) == &**disk;
    let count =
        command[1..].iter().rev().take_while(|word| all.iter().any(|disk| is_same(word, disk))).count();
    let (start, disks) = command.split_at(command.len() - count);
    let good_disks = disks.iter().filter(|word| good.iter().any(|disk| is_same(word, disk)));
    start.iter().chain(good_disks).cloned().collect()
}
