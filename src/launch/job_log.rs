//! Adds lines to a container's logs.

use super::directories::owned_by_caller;
use crate::model::error::{Context, Result};
use crate::model::job::{Credentials, Placement};
use crate::model::usage_record::UsageRecord;
use crate::os::files::Dir;
use crate::os::identity::{self, Caller};
use crate::os::{subprocess, syslog};
use std::io::Write;

const RECORD_FILE: &str = "container-usage.json";
/// The NodeManager reads the tail of `stderr` as soon as the launch returns, so the lines are waited for.
const PATIENCE_MILLISECONDS: u16 = 5000;

/// It holds no descriptor, which would keep a bad disk from being unmounted.
#[derive(Clone, Copy)]
pub(super) struct JobLog<'a> {
    pub placement: &'a Placement,
    pub user: &'a Credentials,
    pub caller: &'a Caller,
}

impl JobLog<'_> {
    /// Sends the record to syslog, adds it to the first log directory, and appends each text to the log of
    /// that name. A child writes them as the user, since a frozen disk would keep this process from exiting.
    pub fn append(&self, record: Option<&UsageRecord>, texts: &[(&str, &str)]) -> Result<()> {
        let record = record.map(UsageRecord::to_line).inspect(|line| syslog::usage(line));
        let Placement { log_dirs, application, container, .. } = self.placement;
        subprocess::ask_child(PATIENCE_MILLISECONDS, || {
            // The user of an image need not be able to reach the disks by their paths.
            let open = |disk| Dir::open_for_search(disk).and_then(|disk| owned_by_caller(disk, self.caller));
            let disks = Vec::from_iter(log_dirs.iter().flat_map(|disk| open(disk)));
            identity::become_user(self.user)?;
            let dirs = || disks.iter().flat_map(|disk| disk.path_child(application)?.path_child(container));
            let first_dir = || dirs().next().ok_or_else(|| error!("none of its log directories is left"));
            let append = |dir: Dir, name: &str, text: &str| {
                let written = dir.open_log(name)?.write_all(text.as_bytes());
                written.context(|| format!("cannot write {}/{name}", dir.path.display()))
            };
            // The NodeManager picks one of the log directories for `stderr`.
            let jobs_dir = || dirs().find(|dir| dir.stat_entry("stderr").is_ok()).map_or_else(first_dir, Ok);
            let texts = texts
                .iter()
                .filter(|(_, text)| !text.is_empty())
                .map(|(name, text)| append(jobs_dir()?, name, text));
            let record = record.map(|line| append(first_dir()?, RECORD_FILE, &(line + "\n")));
            texts.chain(record).fold(Ok(()), Result::and)
        })
    }
}
