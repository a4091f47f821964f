//! The one way in which a container is run, whatever its runtime.

use super::accounting::{self, Watch};
use super::confinement::Confinement;
use super::job_log::JobLog;
use super::lock::ContainerLock;
use super::record::{Record, Running};
use super::status::StatusFiles;
use super::sweeper::{self, Ended};
use super::workspace::{Sources, Workspace};
use crate::model::error::{Context, Exit, Result, pass_on_status};
use crate::model::job::{Job, Placement};
use crate::model::request::TrafficCommand;
use crate::model::usage::{Identity, RuntimeKind};
use crate::os::session::Session;
use crate::os::sys::process;
use crate::os::traffic::Batch;
use crate::os::user::RunAsUser;
use crate::os::{identity, processes, report};
use caps::Capability::{self, CAP_DAC_OVERRIDE, CAP_KILL, CAP_SETGID, CAP_SETUID, CAP_SYS_NICE};
use nix::unistd::Pid;
use std::time::UNIX_EPOCH;

/// For the status files and the logs, and for the sweeper.
const WAITING_CAPABILITIES: [Capability; 5] =
    [CAP_SETUID, CAP_SETGID, CAP_DAC_OVERRIDE, CAP_KILL, CAP_SYS_NICE];

/// A runtime. It has checked its own part of the request by the time that it is given to [`Launch::run`].
pub(super) trait Backend {
    type Process;

    const KIND: RuntimeKind;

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
    pub fn run<B: Backend>(&self, backend: &B, mut confinement: Confinement) -> Result<()> {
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
        let record = confinement.record(Some(&job.pid_file));
        let prepare = || {
            status_files.clear()?;
            traffic.as_ref().map_or(Ok(()), Batch::run)?;
            let workspace = Workspace::prepare(job, sources, confinement.is_for_image(), user, session)?;
            confinement.apply(lock.as_ref(), &record).map(|()| workspace)
        };
        let workspace = prepare();
        let mut run = Run {
            launch: self,
            confinement: &confinement,
            status_files: &status_files,
            lock: lock.as_ref(),
            watch: None,
            group: None,
        };
        let outcome = workspace.and_then(|workspace| run.start_and_wait(backend, workspace, record));
        let Run { watch, group, .. } = run;

        // A restarted NodeManager may relaunch as soon as it sees the status.
        lock.iter().try_for_each(ContainerLock::allow_relaunch).unwrap_or_else(report::warn);
        // The status comes before anything that may block. A restarted NodeManager waits only 2 s for it.
        status_files.record(&outcome).unwrap_or_else(report::warn);
        let (log, mut usage) = (JobLog { placement: &job.placement, user, caller }, None);
        if let (Some(watch), Ok(status)) = (watch, &outcome) {
            let logged = watch.finish(*status, &session.config).and_then(|summary| {
                let summary = usage.insert(summary);
                log.append(Some(&summary.record), &summary.logs())
            });
            logged.context(|| "the container's usage was not logged").unwrap_or_else(report::warn);
        }
        backend.clean_up().unwrap_or_else(report::warn);
        let ended = Ended { group, log: Some(log), usage: usage.as_ref().map(|summary| &summary.record) };
        sweeper::sweep(lock, &confinement, ended, &session.config).unwrap_or_else(report::warn);
        pass_on_status(outcome?)
    }

    fn identity(&self, runtime: RuntimeKind) -> Identity {
        let Placement { container, application, owner, .. } = &self.job.placement;
        Identity {
            id: container.to_string(),
            application: application.to_string(),
            user: self.user.name().to_owned(),
            owner: owner.to_string(),
            runtime,
            start: accounting::to_milliseconds(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()),
        }
    }
}

/// The time in which the container runs.
struct Run<'a> {
    launch: &'a Launch<'a>,
    confinement: &'a Confinement,
    status_files: &'a StatusFiles<'a>,
    lock: Option<&'a ContainerLock>,
    watch: Option<Watch<'a>>,
    group: Option<Pid>,
}

impl Run<'_> {
    fn start_and_wait<B: Backend>(
        &mut self,
        backend: &B,
        workspace: Workspace,
        mut record: Record,
    ) -> Result<u8> {
        let (Launch { job, session, .. }, confinement) = (self.launch, self.confinement);
        let identity = self.launch.identity(B::KIND);
        let mut watch = Watch::start(confinement, identity.clone()).exit(Exit::CGROUP)?;
        // Leaving the unit may wait for RCU, and so comes after the start of a plain container. A runtime
        // has to be born outside the unit, and waits for the same grace period anyway.
        let is_plain = B::KIND == RuntimeKind::Plain;
        if !is_plain {
            confinement.leave_agents_unit();
        }
        let (process, pid) = backend.start(workspace, confinement)?;
        self.group = pid;

        let leader = pid.filter(|_| is_plain && session.config.isolation.is_some());
        let isolated_since = leader.map(|pid| processes::start_time(pid).unwrap_or_default());
        record.running = Some(Running { identity, pid: pid.map(Pid::as_raw), isolated_since });
        // A full /run must not stop a job.
        let _ = self.lock.map(|lock| lock.write_record(&record));
        drop(record);

        let released = self.publish_and_release(backend, &process);
        if released.is_ok() {
            if is_plain {
                confinement.leave_agents_unit();
            }
            confinement.update_protection(&session.config);
            sweeper::adopt_abandoned(&job.placement.container, &session.config);
        } else {
            backend.abort(&process);
        }
        process::release_free_memory();
        let status = watch.during(|| backend.wait(process));
        self.watch = Some(watch);
        released.and(status)
    }

    fn publish_and_release<B: Backend>(&self, backend: &B, process: &B::Process) -> Result<()> {
        if let Some(pid) = self.group {
            self.confinement.verify(pid)?;
            // Without the pid file the NodeManager could not stop it.
            self.status_files.publish_pid(pid)?;
        }
        // The NodeManager's working directory may be on a disk that has to be unmounted one day.
        nix::unistd::chdir("/").context(|| "cannot enter /")?;
        if let Some(more) = B::CAPABILITIES {
            identity::keep_capabilities_for_good(&[&WAITING_CAPABILITIES, more].concat())?;
        }
        backend.release(process)
    }
}
