//! `container-executor.cfg`: text to a [`Config`]. Reading touches nothing outside the text.

mod lines;
mod settings;
#[cfg(test)]
mod tests;
pub mod values;

pub use settings::Setting;

use crate::model::devices::{self, CardKind, Major, Pattern};
use crate::model::error::{Error, Exit, Result};
use crate::model::limits;
use crate::model::names::{AbsolutePath, HierarchyName, number};
use settings::{SWITCH, Settings, TOP};
use std::collections::BTreeSet;
use std::time::Duration;
use values::{Allowed, account_name, boolean, list, word};

pub const MAX_BYTES: usize = 2 << 20;
pub const GROUP_KEY: &str = "yarn.nodemanager.linux-container-executor.group";
const RUN_ROOT: &str = "/run/yarn-container-executor";

#[derive(Debug)]
pub struct Config {
    /// Empty if it is unset, which `installation::find_group` reports.
    pub group: String,
    pub users: Users,
    pub features: Features,
    pub cgroups: Cgroups,
    pub devices: Option<Devices>,
    pub gpu: Option<Cards>,
    pub fpga: Option<Cards>,
    pub resources: Resources,
    pub isolation: Option<Isolation>,
    pub docker: Option<Docker>,
    pub runc: Option<Runtime>,
    /// Every key with the text in force, for `ce-admin doctor`.
    pub effective: Vec<Setting>,
    /// Line numbers in no order, each with the reason why the line has no effect. Of thousands, only some.
    pub ignored: Vec<(usize, String)>,
}

#[derive(Debug, PartialEq)]
pub struct Users {
    pub min_uid: u32,
    pub allowed_system: BTreeSet<String>,
    pub banned: BTreeSet<String>,
    /// The config does not set `banned.users`.
    pub has_built_in_bans: bool,
}

#[derive(Debug, PartialEq)]
pub struct Features {
    pub traffic_control: bool,
    pub mount_cgroups: bool,
    pub sysfs: bool,
    pub terminal: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cgroups {
    pub root: AbsolutePath,
    pub hierarchy: HierarchyName,
}

#[derive(Debug, PartialEq)]
pub struct Devices {
    pub denied: BTreeSet<Pattern>,
    pub allow_only: Option<BTreeSet<Pattern>>,
}

/// GPUs or FPGAs.
#[derive(Debug, PartialEq)]
pub struct Cards {
    pub major: Major,
    pub allowed_minors: Option<BTreeSet<u32>>,
}

#[derive(Debug, PartialEq)]
pub struct Resources {
    pub module_enabled: bool,
    pub pids_max: Option<u64>,
    pub swap_max: Option<u64>,
    pub kill_strays: bool,
    /// How long what a container leaves running may go on.
    pub stray_grace: Duration,
}

#[derive(Debug, PartialEq)]
pub struct Isolation {
    pub private_dirs: BTreeSet<AbsolutePath>,
    /// `%U` stands for the job's uid.
    pub shared_paths: BTreeSet<AbsolutePath>,
}

/// What Docker and runc have in common.
#[derive(Debug, PartialEq)]
pub struct Runtime {
    pub binary: AbsolutePath,
    pub run_root: AbsolutePath,
    pub ro_mounts: BTreeSet<Allowed>,
    pub rw_mounts: BTreeSet<Allowed>,
}

#[derive(Debug, PartialEq)]
pub struct Docker {
    pub runtime: Runtime,
    pub host: Option<String>,
    pub trusted_registries: BTreeSet<String>,
    pub privileged_registries: Option<BTreeSet<String>>,
    pub privileged: bool,
    pub host_pid_namespace: bool,
    pub no_new_privileges: bool,
    pub service_mode: bool,
    pub networks: BTreeSet<String>,
    pub capabilities: BTreeSet<String>,
    pub runtimes: BTreeSet<String>,
    pub volume_drivers: BTreeSet<String>,
    pub devices: BTreeSet<Allowed>,
    pub inspect_retries: u32,
}

#[derive(Debug, PartialEq)]
pub struct Problem {
    pub lines: Vec<usize>,
    pub what: String,
    pub remedy: String,
}

impl Problem {
    fn new(lines: impl Into<Vec<usize>>, what: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { lines: lines.into(), what: what.into(), remedy: remedy.into() }
    }
}

impl Config {
    /// The config may be used only if there is no problem. It is returned anyway, so that other
    /// faults can be found in the same run.
    pub fn parse(text: &[u8]) -> (Self, Vec<Problem>) {
        let mut settings = Settings::new(text);
        let mut config = Self::read(&mut settings).expect("every default is a valid value");
        settings.judge_the_rest();
        settings.problems.sort_by(|one, other| one.lines.cmp(&other.lines));
        (config.effective, config.ignored) = (settings.known, settings.ignored);
        (config, settings.problems)
    }

    fn read(settings: &mut Settings) -> Option<Self> {
        settings.enter(TOP);
        let group = settings.get(GROUP_KEY, "", values::group_name).unwrap_or_default();
        let banned = settings.get("banned.users", "yarn,mapred,hdfs,bin", list(account_name))?;
        let users = Users {
            banned,
            has_built_in_bans: settings.used_default,
            min_uid: settings.get("min.user.id", "1000", |text| number(text, 0..=u32::MAX))?,
            allowed_system: settings.get("allowed.system.users", "", list(account_name)).unwrap_or_default(),
        };
        let features = Features {
            traffic_control: settings.flag("feature.tc.enabled"),
            mount_cgroups: settings.flag("feature.mount-cgroup.enabled"),
            sysfs: settings.flag("feature.yarn.sysfs.enabled"),
            terminal: settings.flag("feature.terminal.enabled"),
        };
        let docker_feature = settings.flag("feature.docker.enabled");
        let runc_feature = settings.flag("feature.runc.enabled");
        // Read as text, since it is only the default of the key in [docker].
        let docker_binary =
            settings.get("docker.binary", "/usr/bin/docker", |text| path(text).map(|_| text.to_owned()))?;

        settings.enter("cgroups");
        let cgroups = Cgroups {
            root: settings.get("root", "/sys/fs/cgroup", |text| path(&format!("/{text}")))?,
            hierarchy: settings
                .get("yarn-hierarchy", "hadoop-yarn", |text| HierarchyName::parse(bare(text)?))?,
        };
        Some(Self {
            group,
            users,
            features,
            cgroups,
            devices: Devices::read(settings),
            gpu: Cards::read(
                settings,
                "gpu",
                ["gpu.major-device-number", "gpu.allowed-device-minor-numbers"],
                "195",
            ),
            fpga: Cards::read(
                settings,
                "fpga",
                ["fpga.major-device-number", "fpga.allowed-device-minor-numbers"],
                "246",
            ),
            resources: Resources::read(settings)?,
            isolation: Isolation::read(settings),
            docker: Docker::read(settings, docker_feature, &docker_binary),
            runc: Runtime::read_runc(settings, runc_feature),
            effective: Vec::new(),
            ignored: Vec::new(),
        })
    }

    /// `None` if that module is off.
    pub fn cards(&self, kind: CardKind) -> Option<&Cards> {
        match kind {
            CardKind::Gpu => self.gpu.as_ref(),
            CardKind::Fpga => self.fpga.as_ref(),
        }
    }

    pub fn require_docker(&self) -> Result<&Docker> {
        require_runtime(self.docker.as_ref(), cfg!(feature = "docker"), "docker")
    }

    pub fn require_runc(&self) -> Result<&Runtime> {
        require_runtime(self.runc.as_ref(), cfg!(feature = "runc"), "runc")
    }

    pub fn has_device_module(&self) -> bool {
        self.devices.is_some() || self.gpu.is_some() || self.fpga.is_some()
    }
}

fn require_runtime<T>(settings: Option<T>, is_built: bool, name: &str) -> Result<T> {
    if !is_built {
        return Err(
            error!("Feature disabled: {name} (this executor was built without it)").exit(Exit::FEATURE_OFF)
        );
    }
    settings.ok_or_else(|| feature_is_off(name, &format!("module.enabled under [{name}]")))
}

pub(crate) fn feature_is_off(name: &str, key: &str) -> Error {
    error!("Feature disabled: {name} (see {key} in the config)").exit(Exit::FEATURE_OFF)
}

pub(crate) fn module_is_off(section: &str) -> Error {
    error!("the {section} module is disabled: set module.enabled=true under [{section}] in the config")
}

fn bare(text: &str) -> Result<&str> {
    ensure!(!text.contains(['"', '\'']), "{text:?} has quotes, which would become part of the name");
    Ok(text)
}

fn path(text: &str) -> Result<AbsolutePath> {
    AbsolutePath::parse(bare(text)?)
}

impl Devices {
    fn read(settings: &mut Settings) -> Option<Self> {
        let is_on = settings.enter_module("devices", false);
        let denied = settings.get("devices.denied-numbers", "", list(Pattern::parse)).unwrap_or_default();
        let allow_only = settings.get("devices.allow-only", "", list(Pattern::parse));
        // Proposed for Hadoop but never given a meaning there; configs have them nonetheless.
        for key in ["device.allowed-numbers", "devices.allowed-numbers"] {
            settings.get(key, "", |_| Ok(()));
        }
        is_on.then_some(Self { denied, allow_only })
    }
}

impl Cards {
    fn read(
        settings: &mut Settings,
        section: &'static str,
        keys: [&'static str; 2],
        major: &str,
    ) -> Option<Self> {
        let is_on = settings.enter_module(section, false);
        let major = settings.get(keys[0], major, Major::parse)?;
        let allowed_minors = settings.get(keys[1], "", list(devices::parse_minor));
        is_on.then_some(Self { major, allowed_minors })
    }
}

impl Resources {
    fn read(settings: &mut Settings) -> Option<Self> {
        settings.enter("resources");
        let switch = settings.get(SWITCH, "", boolean);
        let kill_strays = settings.get("resources.kill-strays", "true", boolean)?;
        let grace = settings.get("resources.stray-grace-seconds", "30", |text| number(text, 0..=86_400))?;
        // The caps are for NodeManagers that never call the module, so only an explicit "false" lifts them.
        settings.switch(switch != Some(false));
        Some(Self {
            module_enabled: switch == Some(true),
            pids_max: settings.get("resources.pids-max", "", limits::parse_pids),
            swap_max: settings.get("resources.swap-max", "", limits::parse_size),
            kill_strays,
            stray_grace: Duration::from_secs(grace),
        })
    }
}

impl Isolation {
    fn read(settings: &mut Settings) -> Option<Self> {
        let is_on = settings.enter_module("isolation", false);
        let private_dir = |text: &str| {
            let dir = path(text)?;
            ensure!(dir.parent().is_some() && !dir.starts_with("/proc"), "{dir} cannot be made private");
            Ok(dir)
        };
        let private_dirs =
            settings.get("isolation.private-dirs", "/tmp,/var/tmp,/dev/shm", list(private_dir))?;
        let shared_paths = settings.get("isolation.shared-paths", "", list(path)).unwrap_or_default();
        is_on.then_some(Self { private_dirs, shared_paths })
    }
}

impl Runtime {
    /// `keys` are those of the binary, the run root, and the read-only and writable mounts.
    fn read(settings: &mut Settings, keys: [&'static str; 4], binary: &str) -> Option<Self> {
        Some(Self {
            binary: settings.get(keys[0], binary, path)?,
            run_root: settings.get(keys[1], RUN_ROOT, path)?,
            ro_mounts: settings.get(keys[2], "", list(Allowed::parse)).unwrap_or_default(),
            rw_mounts: settings.get(keys[3], "", list(Allowed::parse)).unwrap_or_default(),
        })
    }

    fn read_runc(settings: &mut Settings, feature: bool) -> Option<Self> {
        let is_on = settings.enter_module("runc", feature);
        let keys = ["runc.binary", "runc.run-root", "runc.allowed.ro-mounts", "runc.allowed.rw-mounts"];
        Self::read(settings, keys, "/usr/bin/runc").filter(|_| is_on)
    }
}

impl Docker {
    fn read(settings: &mut Settings, feature: bool, binary: &str) -> Option<Self> {
        let is_on = settings.enter_module("docker", feature);
        let keys =
            ["docker.binary", "docker.run-root", "docker.allowed.ro-mounts", "docker.allowed.rw-mounts"];
        let words = |settings: &mut Settings, key| settings.get(key, "", list(word));
        let docker = Self {
            runtime: Runtime::read(settings, keys, binary)?,
            host: settings.get("docker.host", "", word),
            trusted_registries: words(settings, "docker.trusted.registries").unwrap_or_default(),
            privileged_registries: words(settings, "docker.privileged-containers.registries"),
            privileged: settings.flag("docker.privileged-containers.enabled"),
            host_pid_namespace: settings.flag("docker.host-pid-namespace.enabled"),
            // Without it, a setuid program in the image lets a job leave a root-owned one on the node.
            no_new_privileges: settings.get("docker.no-new-privileges.enabled", "true", boolean)?,
            service_mode: settings.flag("docker.service-mode.enabled"),
            networks: words(settings, "docker.allowed.networks").unwrap_or_default(),
            capabilities: words(settings, "docker.allowed.capabilities").unwrap_or_default(),
            runtimes: words(settings, "docker.allowed.runtimes").unwrap_or_default(),
            volume_drivers: words(settings, "docker.allowed.volume-drivers").unwrap_or_default(),
            devices: settings.get("docker.allowed.devices", "", list(Allowed::parse)).unwrap_or_default(),
            inspect_retries: settings
                .get("docker.inspect.max.retries", "10", |text| number(text, 0..=10_000))?,
        };
        is_on.then_some(docker)
    }
}
