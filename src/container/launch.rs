//! Command 1: starts a container in its cgroups as its user, and waits beside it.

use super::cgroups::Membership;
use super::directories::{self, Provided, UserDirs};
use super::job::Job;
use super::status::StatusFiles;
use super::strays::Sweeper;
use super::user::RunAsUser;
use super::workspace::{self, SCRIPT_NAME, Source};
use crate::error::{Context, Exit, Result};
use crate::executor::Session;
use crate::resources::summary::Watch;
use crate::subprocess::{Child, Parent};
use crate::sys::process;
use crate::{identity, report, traffic};
use caps::Capability::{CAP_DAC_OVERRIDE, CAP_KILL, CAP_SETGID, CAP_SETUID};
use nix::sys::stat::{Mode, umask};
use std::path::PathBuf;

#[derive(Debug, PartialEq)]
pub struct Request {
    pub job: Job,
    /// `tasks` or `cgroup.procs` files.
    pub cgroups: Vec<PathBuf>,
    pub traffic_file: Option<PathBuf>,
}

pub(crate) fn run(request: &Request, user: &RunAsUser, session: &Session) -> Result<()> {
    let (job, caller) = (&request.job, &session.caller);
    let sources = Source::open_all(job, caller)?;
    if let Some(path) = &request.traffic_file {
        traffic::run(path, traffic::Purpose::Launch, caller)?;
    }
    let status_files = StatusFiles::open(&job.pid_file, caller)?;

    let mut membership = Membership::new(&job.placement.container);
    let outcome = membership.assemble(&request.cgroups, &session.config, caller).and_then(|()| {
        Launch { job, user, session, membership: &membership, status_files: &status_files }.supervise(sources)
    });
    if outcome.is_err() {
        membership.remove_ours().unwrap_or_else(report::warn);
    }
    status_files.conclude(outcome)
}

struct Launch<'a> {
    job: &'a Job,
    user: &'a RunAsUser,
    session: &'a Session,
    membership: &'a Membership<'a>,
    status_files: &'a StatusFiles<'a>,
}

impl Launch<'_> {
    /// Returns the container's status. Once it has started, nothing else can take that status's place.
    fn supervise(&self, sources: Vec<Source>) -> Result<u8> {
        let sweeper = Sweeper::take_charge(self.membership, self.session.config.resources.kill_strays)
            .exit(Exit::CGROUP)?;
        let watch = Watch::start(&self.membership.cgroups()).exit(Exit::CGROUP)?;
        let child = self.membership.start_child(|parent| self.become_container(sources, parent))?;
        let pid = child.pid;

        let released = self.release(&child);
        process::release_free_memory();
        let status = child.wait();
        let (log_dirs, status) = (released?, status?);

        self.explain(&watch, &log_dirs)
            .context(|| "the container's usage was not logged")
            .unwrap_or_else(report::warn);
        sweeper.clean_up_after(pid, &self.job.pid_file).unwrap_or_else(report::warn);
        Ok(status)
    }

    /// Makes the log directories while the child makes the local ones, and then lets it start.
    fn release(&self, child: &Child) -> Result<Vec<Provided<'_>>> {
        let log_dirs = directories::log_dirs(&self.job.placement, self.user, &self.session.caller, false);
        identity::keep_capabilities(&[CAP_SETUID, CAP_SETGID, CAP_KILL, CAP_DAC_OVERRIDE])?;
        // The NodeManager may signal the pid as soon as it sees it, so the child must be the user's by then.
        self.status_files.publish_pid(child.pid, || child.await_announcement())?;
        log_dirs.and_then(|dirs| child.permit().map(|()| dirs))
    }

    fn become_container(&self, sources: Vec<Source>, parent: &Parent) -> Result<()> {
        nix::unistd::setsid().context(|| "cannot start a session").exit(Exit::SESSION)?;
        let user_dirs = UserDirs::claim(&self.job.placement, self.user, &self.session.caller);
        self.user.assume()?;
        parent.announce()?;

        let (work_dir, _) = workspace::furnish(self.job, &user_dirs, sources)?;
        work_dir.enter().exit(Exit::WORK_DIR)?;
        umask(Mode::from_bits_truncate(0o027));
        self.session.inherited.restore_limits()?;
        parent.await_permission()?;
        let script = self.job.work_dir.join(SCRIPT_NAME);
        let Err(cause) = process::exec(&[script.clone().into()], &self.session.inherited.environment);
        Err(cause).context(|| format!("cannot execute {}", script.display())).exit(Exit::EXEC)
    }

    fn explain(&self, watch: &Watch, log_dirs: &[Provided]) -> Result<()> {
        let summary = watch.finish()?;
        if summary.is_empty() {
            Ok(())
        } else {
            self.session.caller.act_as(self.user, || summary.write(log_dirs))
        }
    }
}
