//! The back end for runc and crun: the container is the child of a runtime that is ours.

mod bundle;
mod layers;

use super::confinement::Confinement;
use super::image::run_root;
use super::image::sources::MountSources;
use super::pipeline::{Backend, Launch};
use super::workspace::Workspace;
use crate::config::Runtime;
use crate::model::error::{Context, Exit, Result};
use crate::model::names::AbsolutePath;
use crate::model::usage::RuntimeKind;
use crate::os::files::{self, Dir};
use crate::os::machine::ThisMachine;
use crate::os::session::Session;
use crate::os::subprocess::{self, Child};
use crate::os::sys::process::{self, Handle};
use crate::os::{agent_files, namespaces};
use crate::policy::devices::AdminPolicy;
use crate::policy::runc::request::{self, Plan};
use crate::policy::runc::spec;
use bundle::{Bundle, PID_FILE};
use caps::Capability;
use layers::Store;
use nix::fcntl::OFlag;
use nix::mount::{MsFlags, mount};
use nix::sys::signal::SIGKILL;
use nix::sys::stat::FileStat;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::Pid;
use std::cell::Cell;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

pub fn reap(keep: u32, config: &Runtime) -> Result<()> {
    run_root::open_or_make(config).and_then(|root| Store::lock(&root)?.reap(keep)).exit(Exit::RUNC_REAP)
}

pub fn launch(path: &Path, session: &Session) -> Result<()> {
    let config = session.config.require_runc()?;
    let plan = request::plan(&agent_files::read_request(path, &session.caller).exit(Exit::RUNC_REQUEST)?)?;
    let user = session.run_as(&plan.user)?.with_groups()?;
    let launch = Launch { job: &plan.job, user: &user, session };
    let backend = Runc::check(&launch, &plan, config).exit(Exit::RUNC)?;
    let devices = AdminPolicy::above_a_runtime(&session.config, &ThisMachine::prepared_for(&session.config)?)
        .exit(Exit::CGROUP)?;
    launch
        .run(&backend, Confinement::for_runtime(&plan.id, plan.hierarchy.as_ref(), devices, &session.config)?)
}

struct Runc<'a> {
    launch: &'a Launch<'a>,
    plan: &'a Plan,
    config: &'a Runtime,
    sources: MountSources<'a>,
    /// Taken at the start, so that they are not held open during the wait.
    layer_files: Cell<Vec<(File, FileStat)>>,
}

struct Started {
    runtime: Child,
    first_process: Option<Handle>,
    /// Held open to the end, since an overlay alone does not make its layers busy.
    _layers: Vec<Dir>,
}

impl Backend for Runc<'_> {
    type Process = Started;

    const KIND: RuntimeKind = RuntimeKind::Runc;

    /// For unmounting idle layers.
    const CAPABILITIES: Option<&'static [Capability]> = Some(&[Capability::CAP_SYS_ADMIN]);

    fn start(&self, _: Workspace, confinement: &Confinement) -> Result<(Started, Option<Pid>)> {
        let start = || {
            let run_root = run_root::open_or_make(self.config)?;
            let bundle = Bundle::make(&run_root, &self.plan.id)?;
            let layers = self.mount_layers(&Store::lock(&run_root)?)?;
            let become_runtime = |_: &_| self.become_runtime(&bundle, &layers, confinement).exit(Exit::RUNC);
            let runtime = Child::start(process::fork, become_runtime)?;
            let first_process = await_pid(&runtime, &bundle)?;
            let started = Started { runtime, first_process: first_process.map(Handle::of), _layers: layers };
            Result::<_>::Ok((started, first_process))
        };
        start().exit(Exit::RUNC)
    }

    fn abort(&self, started: &Started) {
        // Once the runtime has ended, the pid may be a stranger's.
        if let Some(process) = &started.first_process
            && matches!(started.runtime.has_ended(), Ok(false))
        {
            let _ = process.send(SIGKILL);
        }
    }

    fn wait(&self, started: Started) -> Result<u8> {
        started.runtime.wait()
    }

    fn clean_up(&self) -> Result<()> {
        let run_root = run_root::open_or_make(self.config)?;
        Bundle::refuse_if_in_use(&run_root, &self.plan.id)?;
        Bundle::remove(&run_root, &self.plan.id)?;
        // The lock's holder may hang on a sick disk. The NodeManager has the layers reaped now and then anyway.
        Store::try_lock(&run_root)?.map_or(Ok(()), |store| store.reap(self.plan.layers_to_keep))
    }
}

impl<'a> Runc<'a> {
    fn check(launch: &'a Launch, plan: &'a Plan, config: &'a Runtime) -> Result<Self> {
        let Launch { user, session, .. } = launch;
        let sources = MountSources::new(config, &plan.job.placement, session)?;
        subprocess::root_command(&config.binary)?;
        // The kernel parses a layer, so it must be a file that no job can have made.
        let open_layer = |path: &AbsolutePath| {
            let (file, stat) = files::open_regular(path, OFlag::O_RDONLY)?;
            let is_safe = session.caller.trusts(stat.st_uid) && !files::is_writable_by_others(&stat);
            ensure!(
                is_safe,
                "the layer {path} must be owned by root or the NodeManager, and writable by nobody else"
            );
            Ok((file, stat))
        };
        let layer_files = session.caller.act_as(user, || {
            plan.binds.iter().try_for_each(|bind| sources.preview(bind))?;
            plan.layers.iter().map(open_layer).collect()
        })?;
        if let Some(run_root) = run_root::existing(config)? {
            Bundle::refuse_if_in_use(&run_root, &plan.id)?;
        }
        Ok(Self { launch, plan, config, sources, layer_files: Cell::new(layer_files) })
    }

    fn mount_layers(&self, store: &Store) -> Result<Vec<Dir>> {
        let layers = self.plan.layers.iter().zip(self.layer_files.take());
        layers.map(|(path, (file, stat))| store.mount(path, &file, &stat)).collect()
    }

    /// The root file system and the pins exist only in the runtime's mount namespace, and end with it.
    fn become_runtime(&self, bundle: &Bundle, layers: &[Dir], confinement: &Confinement) -> Result<()> {
        let Launch { user, session, .. } = self.launch;
        bundle.record_runtime()?;
        namespaces::keep_mounts_private()?;
        // Opened again, since a descriptor goes on showing the mounts of the namespace that it was opened in.
        let bundle = Dir::open(&bundle.0.path)?;
        let scratch = bundle.child_or_make("scratch", 0o700)?;
        mount(Some("tmpfs"), &scratch.path, Some("tmpfs"), MsFlags::empty(), Some("mode=700"))
            .context(|| "cannot mount a tmpfs")?;
        let scratch = bundle.child("scratch")?;
        let rootfs = mount_overlay(&scratch, layers)?;

        let (binds, pin_dir) = (&self.plan.binds, scratch.child_or_make("mounts", 0o700)?);
        let sources: Vec<_> =
            session.caller.act_as(user, || binds.iter().map(|bind| self.sources.open(bind)).collect())?;
        let pins = binds.iter().zip(sources).enumerate().map(|(number, (bind, source))| {
            let pin = source.pin(bind, &pin_dir, number)?;
            // From runc 1.2, a restriction that is not repeated is lifted.
            let flags = statvfs(&pin)?.flags();
            let restrictions =
                [(FsFlags::ST_NODEV, "nodev"), (FsFlags::ST_NOEXEC, "noexec"), (FsFlags::ST_RDONLY, "ro")];
            let kept = restrictions
                .into_iter()
                .filter(|(flag, name)| flags.contains(*flag) && (bind.is_writable || *name != "ro"));
            Ok((pin, kept.map(|(_, name)| name).collect()))
        });
        let (node_name, cgroup) = (nix::unistd::gethostname()?, confinement.runtime_parent());
        let around = spec::Surroundings {
            user,
            node_name: &node_name.to_string_lossy(),
            rootfs: &rootfs,
            pins: &pins.collect::<Result<Vec<_>>>()?,
            cgroup: cgroup.as_deref(),
        };
        bundle.create("config.json", 0o600, spec::spec(self.plan, &around).to_string().as_bytes())?;

        let mut runtime = subprocess::root_command(&self.config.binary)?;
        runtime.args(["run", "--pid-file"]).arg(bundle.path.join(PID_FILE));
        runtime.arg("-b").arg(&bundle.path).arg(&**self.plan.id);
        session.inherited.restore_limits()?;
        subprocess::become_program(&mut runtime)
    }
}

/// Names the layers by short links, since all the options must fit one page.
fn mount_overlay(scratch: &Dir, layers: &[Dir]) -> Result<std::path::PathBuf> {
    for (name, mode) in [("rootfs", 0o700), ("upper", 0o755), ("work", 0o700)] {
        scratch.make_dir(name, mode)?;
    }
    let (mut seen, mut lower) = (std::collections::BTreeSet::new(), Vec::new());
    // Overlayfs refuses a layer that comes twice, where only its upper place matters.
    for layer in layers.iter().rev().filter(|layer| seen.insert(&layer.path)) {
        let link = lower.len().to_string();
        nix::unistd::symlinkat(&layer.path, scratch, link.as_str()).context(|| "cannot link to a layer")?;
        lower.push(link);
    }
    scratch.enter()?;
    let options = format!("lowerdir={},upperdir=upper,workdir=work", lower.join(":"));
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    mount(Some("overlay"), "rootfs", Some("overlay"), flags, Some(options.as_str()))
        .context(|| "cannot mount the overlay")?;
    Ok(scratch.path.join("rootfs"))
}

/// `None` if the runtime ended without starting the container.
fn await_pid(runtime: &Child, bundle: &Bundle) -> Result<Option<Pid>> {
    loop {
        match (runtime.has_ended()?, bundle.pid()?) {
            (false, None) => std::thread::sleep(Duration::from_millis(2)),
            (_, pid) => return Ok(pid),
        }
    }
}
