//! Adds lines to a container's logs.

use crate::model::error::{Context, Result};
use crate::model::job::{Credentials, Placement};
use crate::os::files::Dir;
use crate::os::{identity, subprocess};
use std::io::Write;

/// The NodeManager reads the tail of `stderr` as soon as the launch returns, so the lines are waited for.
const PATIENCE_MILLISECONDS: u16 = 5000;

/// It holds no descriptor, which would keep a bad disk from being unmounted.
#[derive(Clone, Copy)]
pub(super) struct JobLog<'a> {
    pub placement: &'a Placement,
    pub user: &'a Credentials,
}

impl JobLog<'_> {
    /// Appends each text to the file of that name. A child does it as the user, since a frozen disk
    /// would keep this process from exiting.
    pub fn append(&self, texts: &[(&str, &str)]) -> Result<()> {
        let texts = || texts.iter().filter(|(_, text)| !text.is_empty());
        if texts().next().is_none() {
            return Ok(());
        }
        subprocess::in_child_for_at_most(PATIENCE_MILLISECONDS, || {
            identity::become_user(self.user)?;
            let dir = self.open_dir()?;
            let append = |(name, text): &(&str, &str)| {
                let written = dir.open_log(name)?.write_all(text.as_bytes());
                written.context(|| format!("cannot write {}/{name}", dir.path.display()))
            };
            texts().map(append).fold(Ok(()), Result::and)
        })
    }

    /// The NodeManager picks one of the log directories for `stderr`. Without that file, it is the first.
    fn open_dir(&self) -> Result<Dir> {
        let Placement { log_dirs, application, container, .. } = self.placement;
        let open = |disk| Dir::open_for_search(disk)?.path_child(application)?.path_child(container);
        let dirs = || log_dirs.iter().filter_map(|disk| open(disk).ok());
        let found = dirs().find(|dir| dir.stat_entry("stderr").is_ok()).or_else(|| dirs().next());
        found.ok_or_else(|| error!("none of its log directories is left"))
    }
}
