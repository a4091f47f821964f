//! runc and crun: launches a container from image layers, and waits for its end.

mod bundle;
mod layers;
pub mod request;
pub mod spec;

use super::command_file;
use super::pins::Sources;
use super::run_root;
use crate::config::Runtime;
use crate::container::status::StatusFiles;
use crate::container::user::RunAsUser;
use crate::container::workspace::{Source, furnish_for_image};
use crate::error::{Context, Exit, Result};
use crate::executor::Session;
use crate::files::{self, Dir};
use crate::subprocess::{self, Child};
use crate::sys::process;
use crate::{names, report};
use bundle::{Bundle, PID_FILE};
use layers::Store;
use nix::fcntl::OFlag;
use nix::mount::{MsFlags, mount};
use nix::sys::stat::FileStat;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::Pid;
use request::Plan;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

fn config(session: &Session) -> Result<&Runtime> {
    session.config.runc.as_ref().ok_or_else(super::switched_off)
}

pub(super) fn reap(keep: u32, session: &Session) -> Result<()> {
    run_root::provide(config(session)?).and_then(|root| Store::lock(&root)?.reap(keep)).exit(Exit::RUNC_REAP)
}

pub(super) fn launch(path: &Path, session: &Session) -> Result<()> {
    let (caller, config) = (&session.caller, config(session)?);
    let plan = request::plan(&command_file::read(path, caller).exit(Exit::RUNC_REQUEST)?)?;
    let user = RunAsUser::check(&plan.user, &session.config.users)?;
    let launch = Launch::accept(&plan, &user, config, session).exit(Exit::RUNC)?;
    let files = Source::open_all(&plan.job, caller)?;

    let status_files = StatusFiles::open(&plan.job.pid_file, caller)?;
    let furnished = furnish_for_image(&plan.job, files, &user, caller).map(drop);
    let outcome = furnished.and_then(|()| launch.supervise(&status_files));
    // A restarted NodeManager waits only two seconds for the exit code, so it goes first.
    let result = status_files.conclude(outcome);
    reap(plan.layers_to_keep, session).unwrap_or_else(report::warn);
    result
}

struct Launch<'a> {
    plan: &'a Plan,
    user: &'a RunAsUser,
    config: &'a Runtime,
    session: &'a Session,
    sources: Sources<'a>,
    layers: Vec<(File, FileStat)>,
    bundle: Bundle<'a>,
}

impl<'a> Launch<'a> {
    fn accept(
        plan: &'a Plan,
        user: &'a RunAsUser,
        config: &'a Runtime,
        session: &'a Session,
    ) -> Result<Self> {
        let (caller, sources) = (&session.caller, Sources::new(config, &plan.job.placement, session)?);
        subprocess::root_command(&config.binary)?;
        // The kernel parses a layer, so it must be a file that no job can have made.
        let open_layer = |path: &names::AbsolutePath| {
            let (file, stat) = files::open_regular(path, OFlag::O_RDONLY)?;
            let is_safe = caller.trusts(stat.st_uid) && !files::is_writable_by_others(&stat);
            ensure!(
                is_safe,
                "the layer {path} must be owned by root or the NodeManager, and writable by nobody else"
            );
            Ok((file, stat))
        };
        let layers = caller.act_as(user, || {
            plan.binds.iter().try_for_each(|bind| sources.preview(bind))?;
            plan.layers.iter().map(open_layer).collect()
        })?;
        let bundle = Bundle::claim(run_root::provide(config)?, &plan.id)?;
        Ok(Self { plan, user, config, session, sources, layers, bundle })
    }

    fn supervise(self, status_files: &StatusFiles) -> Result<u8> {
        let bundle = &self.bundle;
        let mount_layers = |store: Store| -> Result<Vec<Dir>> {
            self.plan
                .layers
                .iter()
                .zip(&self.layers)
                .map(|(path, (file, stat))| store.mount(path, file, stat))
                .collect()
        };
        // Held open to the end, since an overlay alone does not make its layers busy.
        let layers = Store::lock(&bundle.run_root).and_then(mount_layers).exit(Exit::RUNC)?;
        let runtime = Child::start(process::fork, |_| self.become_runtime(&layers).exit(Exit::RUNC))?;

        let published = await_pid(&runtime, bundle).and_then(|pid| {
            // Without the pid file the NodeManager could not stop it.
            let stop = |pid| _ = nix::sys::signal::kill(pid, nix::sys::signal::SIGKILL);
            pid.map_or(Ok(()), |pid| status_files.publish_pid(pid, || Ok(())).inspect_err(|_| stop(pid)))
        });
        process::release_free_memory();
        let status = runtime.wait();
        published.and(status)
    }

    /// The root file system and the pins exist only in the runtime's mount namespace, and end with it.
    fn become_runtime(&self, layers: &[Dir]) -> Result<()> {
        self.bundle.record_runtime()?;
        subprocess::keep_mounts_private()?;
        let bundle_path = &self.bundle.dir.path;
        let bundle = Dir::open(bundle_path)?;
        let scratch = bundle.child_or_make("scratch", 0o700)?;
        mount(Some("tmpfs"), &scratch.path, Some("tmpfs"), MsFlags::empty(), Some("mode=700"))
            .context(|| "cannot mount a tmpfs")?;
        let rootfs = mount_overlay(&bundle.child("scratch")?, layers)?;

        let pin_dir = bundle.child("scratch")?.child_or_make("mounts", 0o700)?;
        let checked: Vec<_> = self
            .session
            .caller
            .act_as(self.user, || self.plan.binds.iter().map(|bind| self.sources.open(bind)).collect())?;
        let pins = self.plan.binds.iter().zip(checked).enumerate().map(|(number, (bind, source))| {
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
        let node_name = nix::unistd::gethostname()?;
        let around = spec::Surroundings {
            user: self.user,
            node_name: &node_name.to_string_lossy(),
            rootfs: &rootfs,
            pins: &pins.collect::<Result<Vec<_>>>()?,
            pids_max: self.session.config.resources.pids_max,
        };
        bundle.create("config.json", 0o600, spec::spec(self.plan, &around).to_string().as_bytes())?;

        let mut runtime = subprocess::root_command(&self.config.binary)?;
        runtime
            .args(["run", "--pid-file"])
            .arg(bundle_path.join(PID_FILE))
            .arg("-b")
            .arg(bundle_path)
            .arg(&**self.plan.id);
        self.session.inherited.restore_limits()?;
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
