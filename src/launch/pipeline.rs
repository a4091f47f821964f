//! The one way in which a container is run, whatever its runtime.

use super::accounting::Watch;
use super::confinement::Confinement;
use super::job_log::JobLog;
use super::lock::ContainerLock;
use super::status::StatusFiles;
use super::sweeper::{self, Ended};
use super::workspace::{Sources, Workspace};
use crate::model::error::{Context, Exit, Result, pass_on_status};
use crate::model::job::Job;
use crate::model::request::TrafficCommand;
use crate::os::session::Session;
use crate::os::sys::process;
use crate::os::traffic::Batch;
use crate::os::user::RunAsUser;
use crate::os::{identity, report};
use caps::Capability::{self, CAP_DAC_OVERRIDE, CAP_KILL, CAP_SETGID, CAP_SETUID, CAP_SYS_NICE};
use nix::unistd::Pid;

/// For the status files and the logs, and for the sweeper.
const WAITING_CAPABILITIES: [Capability; 5] =
    [CAP_SETUID, CAP_SETGID, CAP_DAC_OVERRIDE, CAP_KILL, CAP_SYS_NICE];

/// A runtime. It has checked its own part of the request by the time that it is given to [`Launch::run`].
pub(super) trait Backend {
    type Process;

    /// What it needs on top of [`WAITING_CAPABILITIES`], or `None` if it still has to run programs as root.
    const CAPABILITIES: Option<&[Capability]>;

    /// Also returns the host's pid of the container's first process, unless that has ended already.
    fn start(&self, workspace: Workspace, confinement: &Confinement) -> Result<(Self::Process, Option<Pid>)>;

    /// Lets the container go on, if it has been held until its pid was published.
    fn release(&self, _: &Self::Process) -> Result<()> {
        Ok(())
    }

    /// Ends a container that must not run after all. [`Self::wait`] follows.
    fn abort(&self, process: &Self::Process);

    /// The container's exit status.
    fn wait(&self, process: Self::Process) -> Result<u8>;

    /// Removes what the runtime has left. It comes after the status is recorded, and so may be slow.
    fn clean_up(&self) -> Result<()> {
        Ok(())
    }
}

pub(super) struct Launch<'a> {
    pub job: &'a Job,
    pub user: &'a RunAsUser,
    pub session: &'a Session,
}

impl Launch<'_> {
    pub fn run(&self, backend: &impl Backend, mut confinement: Confinement) -> Result<()> {
        let Self { job, user, session } = *self;
        let caller = &session.caller;

        // Check the rest of the request. A refusal up to the lock has changed nothing.
        let sources = Sources::open(job, caller)?;
        let traffic =
            job.traffic_file.as_deref().map(|path| Batch::read(path, TrafficCommand::Launch, caller));
        let traffic = traffic.transpose()?;
        let status_files = StatusFiles::check(&job.pid_file, caller)?;
        let lock = ContainerLock::acquire(&job.placement.container)?;

        // From here on, a failure is recorded in place of the container's status.
        let (mut watch, mut group) = (None, None);
        let run_container = || {
            status_files.clear()?;
            traffic.as_ref().map_or(Ok(()), Batch::run)?;
            let workspace = Workspace::prepare(job, sources, confinement.is_for_image(), user, session)?;
            confinement.apply(lock.as_ref(), Some(&job.pid_file))?;
            watch = Some(Watch::start(&confinement).exit(Exit::CGROUP)?);
            // Leaving the unit may wait for RCU, and so comes after the start of a plain container. A runtime
            // has to be born outside the unit, and waits for the same grace period anyway.
            let is_for_image = confinement.is_for_image();
            if is_for_image {
                confinement.leave_agents_unit();
            }
            let (process, pid) = backend.start(workspace, &confinement)?;
            group = pid;

            let released = self.publish_and_release(backend, &process, pid, &confinement, &status_files);
            match released {
                Ok(()) => {
                    if !is_for_image {
                        confinement.leave_agents_unit();
                    }
                    confinement.update_protection();
                    sweeper::adopt_abandoned(&job.placement.container, &session.config);
                }
                Err(_) => backend.abort(&process),
            }
            process::release_free_memory();
            let status = backend.wait(process);
            released.and(status)
        };
        let outcome = run_container();

        // A restarted NodeManager may relaunch as soon as it sees the status.
        lock.iter().try_for_each(ContainerLock::allow_relaunch).unwrap_or_else(report::warn);
        // The status comes before anything that may block. A restarted NodeManager waits only 2 s for it.
        status_files.record(&outcome).unwrap_or_else(report::warn);
        let log = JobLog { placement: &job.placement, user };
        if let (Some(watch), Ok(status)) = (watch, &outcome) {
            let logged = watch.finish(&confinement, *status).and_then(|summary| log.append(&summary.logs()));
            logged.context(|| "the container's usage was not logged").unwrap_or_else(report::warn);
        }
        backend.clean_up().unwrap_or_else(report::warn);
        let ended = Ended { group, log: Some(log) };
        sweeper::sweep(lock, &confinement, ended, &session.config).unwrap_or_else(report::warn);
        pass_on_status(outcome?)
    }

    fn publish_and_release<B: Backend>(
        &self,
        backend: &B,
        process: &B::Process,
        pid: Option<Pid>,
        confinement: &Confinement,
        status_files: &StatusFiles,
    ) -> Result<()> {
        if let Some(pid) = pid {
            confinement.verify(pid)?;
            // Without the pid file the NodeManager could not stop it.
            status_files.publish_pid(pid)?;
        }
        // The NodeManager's working directory may be on a disk that has to be unmounted one day.
        nix::unistd::chdir("/").context(|| "cannot enter /")?;
        if let Some(more) = B::CAPABILITIES {
            identity::keep_capabilities_for_good(&[&WAITING_CAPABILITIES, more].concat())?;
        }
        backend.release(process)
    }
}
