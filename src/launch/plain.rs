//! Command 1's back end: the container is a child of ours that runs the launch script as its user.

use super::confinement::Confinement;
use super::isolation;
use super::pipeline::{Backend, Launch};
use super::workspace::{SCRIPT_NAME, Workspace};
use crate::model::error::{Context, Exit, Result};
use crate::model::job::Job;
use crate::model::usage::RuntimeKind;
use crate::os::files::Dir;
use crate::os::identity;
use crate::os::session::Session;
use crate::os::subprocess::Child;
use crate::os::sys::process;
use crate::os::user::RunAsUser;
use caps::Capability;
use nix::sys::stat::{Mode, umask};
use nix::unistd::{Pid, setsid};
use std::path::PathBuf;

/// `cgroups` are the `tasks` or `cgroup.procs` files that the agent names.
pub fn launch(job: &Job, cgroups: &[PathBuf], user: &RunAsUser, session: &Session) -> Result<()> {
    let confinement = Confinement::for_process(&job.placement.container, cgroups, session)?;
    let launch = Launch { job, user, session };
    launch.run(&Plain(&launch), confinement)
}

struct Plain<'a>(&'a Launch<'a>);

impl Backend for Plain<'_> {
    type Process = Child;

    const KIND: RuntimeKind = RuntimeKind::Plain;

    const CAPABILITIES: Option<&'static [Capability]> = Some(&[]);

    fn start(&self, workspace: Workspace, confinement: &Confinement) -> Result<(Child, Option<Pid>)> {
        let Launch { job, user, session } = self.0;
        let child = confinement.cgroups.start_child(|parent| {
            setsid().context(|| "cannot start a session").exit(Exit::SESSION)?;
            let mounting = match &session.config.isolation {
                Some(config) => isolation::enter(job, user, config, &session.caller)
                    .context(|| "cannot isolate the container")
                    .map(Some)?,
                None => identity::become_user(user).map(|()| None)?,
            };
            // The NodeManager may signal the pid as soon as it sees it, so we must be the user's by then.
            parent.announce()?;

            // From a descriptor of the host's, `..` would lead to all that isolation hides.
            let reopened =
                mounting.map(|mounting| mounting.wait().and_then(|()| Dir::open_for_search(&job.work_dir)));
            reopened
                .transpose()
                .and_then(|dir| dir.as_ref().unwrap_or(&workspace.work_dir).enter())
                .exit(Exit::WORK_DIR)?;
            umask(Mode::from_bits_truncate(0o027));
            session.inherited.restore_limits()?;
            session.inherited.restore_signals()?;
            parent.await_permission()?;
            let script = job.work_dir.join(SCRIPT_NAME);
            let Err(cause) = process::exec(&[script.clone().into()], &session.inherited.environment);
            Err(cause).context(|| format!("cannot execute {}", script.display())).exit(Exit::EXEC)
        })?;
        let pid = child.pid;
        Ok((child, Some(pid)))
    }

    fn release(&self, child: &Child) -> Result<()> {
        child.permit()
    }

    /// A child that is waited for without having been permitted gives up.
    fn abort(&self, _: &Child) {}

    fn wait(&self, child: Child) -> Result<u8> {
        child.wait()
    }
}
