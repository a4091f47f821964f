//! Policy for command 4: a command file to a plan for `docker run` or `docker start`. Touches nothing.

use super::commands;
use crate::config::Docker;
use crate::model::error::{Context, Result};
use crate::model::job::Credentials;
use crate::model::job::Job;
use crate::model::names::{AbsolutePath, ContainerId, is_word, number};
use crate::policy::command_file::CommandFile;
use crate::policy::mounts::{self, Bind, MAX_MOUNTS};
use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::path::PathBuf;

const PROPAGATIONS: [&str; 6] = ["shared", "rshared", "slave", "rslave", "private", "rprivate"];
/// The keys that have an effect, and then those that Hadoop writes but has never acted on.
const KNOWN_KEYS: &str = "cap-add cgroup-parent detach devices docker-command docker-config environ group-add \
    hostname image launch-command mounts name net pid ports-mapping privileged rm ro-mounts runtime rw-mounts \
    service-mode tmpfs use-entry-point user workdir \
    cap-drop hierarchy interactive log-dir tty use-yarn-sysfs volume-driver";

/// A part of the client's arguments. All but text need a look at the machine first.
#[derive(Debug, PartialEq)]
pub enum Argument {
    Text(String),
    /// What to publish depends on the network's driver.
    Ports {
        network: Option<String>,
        mappings: Vec<String>,
    },
    Bind {
        bind: Bind,
        mode: String,
    },
    Device {
        host: AbsolutePath,
        item: String,
    },
    Environment(PathBuf),
    /// Where the container goes depends on the cgroups that it has.
    Cgroup,
}

#[derive(Debug)]
pub struct Plan {
    pub id: ContainerId,
    pub arguments: Vec<Argument>,
    pub is_restart: bool,
    pub is_detached: bool,
    pub is_entry_point: bool,
    /// Done by us, since `--rm` would remove the exit code too.
    pub removes_at_end: bool,
    pub cgroup_parent: Option<AbsolutePath>,
    /// It names a runtime, which may add devices by rules of its own.
    pub has_runtime: bool,
    pub credentials_dir: Option<PathBuf>,
    /// The account that must be entitled to privileged containers.
    pub privileged_for: Option<String>,
    pub notices: Vec<String>,
}

pub struct Launch<'a> {
    pub job: &'a Job,
    pub user_name: &'a str,
    pub user: &'a Credentials,
    pub config: &'a Docker,
}

impl Launch<'_> {
    pub fn plan(&self, file: &CommandFile) -> Result<Plan> {
        let (verb, id, placement) = (commands::verb(file)?, commands::name(file)?, &self.job.placement);
        ensure!(matches!(verb, "run" | "start"), "a launch takes docker run or start, not {verb:?}");
        ensure!(
            *id == placement.container,
            "the name {id} is not the container being launched, {}",
            placement.container
        );
        ensure!(
            id.application() == *placement.application,
            "{id} does not belong to {}",
            placement.application
        );
        let is_restart = verb == "start";
        let mut plan = Plan {
            arguments: vec![Argument::Text(verb.to_owned())],
            is_restart,
            is_detached: is_restart || file.flag("detach")?,
            is_entry_point: !is_restart && file.flag("use-entry-point")?,
            removes_at_end: file.flag("rm")?,
            credentials_dir: file.get("docker-config").map(PathBuf::from),
            cgroup_parent: None,
            has_runtime: file.get("runtime").is_some(),
            privileged_for: None,
            notices: Vec::new(),
            id,
        };
        for key in file.keys().filter(|key| !KNOWN_KEYS.split(' ').any(|known| known == *key)) {
            plan.notices.push(format!("the command file's key {key:?} is not known, and has no effect"));
        }
        if is_restart {
            plan.add([plan.id.to_string()]);
        } else {
            Run::new(self, file)?.fill(&mut plan)?;
        }
        Ok(plan)
    }
}

impl Plan {
    fn add(&mut self, words: impl IntoIterator<Item: Into<String>>) {
        self.arguments.extend(words.into_iter().map(|word| Argument::Text(word.into())));
    }

    pub fn binds(&self) -> impl Iterator<Item = &Bind> {
        self.arguments.iter().filter_map(|argument| match argument {
            Argument::Bind { bind, .. } => Some(bind),
            _ => None,
        })
    }
}

struct Run<'a> {
    launch: &'a Launch<'a>,
    config: &'a Docker,
    file: &'a CommandFile,
    image: &'a str,
    is_trusted: bool,
    is_privileged: bool,
    is_service: bool,
}

fn is_trusted(image: &str, registries: &BTreeSet<String>) -> bool {
    registries.iter().map(|entry| entry.strip_suffix('/').unwrap_or(entry)).any(|registry| {
        image.strip_prefix(registry).is_some_and(|rest| rest.starts_with('/'))
            || registry == "library" && !image.contains('/')
    })
}

impl<'a> Run<'a> {
    fn new(launch: &'a Launch, file: &'a CommandFile) -> Result<Self> {
        let (config, is_privileged, is_service) =
            (launch.config, file.flag("privileged")?, file.flag("service-mode")?);
        ensure!(!is_service || config.service_mode, "service mode needs docker.service-mode.enabled");
        let image = commands::image(file.require("image")?)?;
        let registries = config.privileged_registries.as_ref().filter(|_| is_privileged);
        let is_trusted = is_trusted(image, registries.unwrap_or(&config.trusted_registries));
        Ok(Self { launch, config, file, image, is_trusted, is_privileged, is_service })
    }

    fn fill(&self, plan: &mut Plan) -> Result<()> {
        plan.add([format!("--name={}", plan.id)]);
        self.identity(plan)?;
        if plan.is_detached {
            plan.add(["-d"]);
        }
        if let Some(dir) = self.file.get("workdir") {
            ensure!(
                AbsolutePath::parse(dir)? == self.launch.job.work_dir,
                "the workdir {dir} is not the container's work directory"
            );
            plan.add([format!("--workdir={}", self.launch.job.work_dir)]);
        }
        self.namespaces(plan)?;
        self.mounts(plan)?;
        if let Some(parent) = self.file.get("cgroup-parent") {
            let parent = AbsolutePath::parse(parent).context(|| "cgroup-parent")?;
            ensure!(
                parent.ends_with(&plan.id),
                "the cgroup-parent {parent} does not end in the container's id"
            );
            plan.cgroup_parent = Some(parent);
        }
        plan.arguments.push(Argument::Cgroup);
        self.privileges(plan)?;
        if let Some(name) = self.file.get("hostname") {
            ensure!(is_word(name, "_.-"), "{name:?} is not a hostname");
            plan.add([format!("--hostname={name}")]);
        }
        self.groups(plan)?;
        self.devices(plan)?;
        plan.arguments.extend(self.file.get("environ").map(|path| Argument::Environment(path.into())));
        plan.add([self.image]);
        plan.add(self.file.list("launch-command")?);
        Ok(())
    }

    fn require_trust(&self, what: &str) -> Result<()> {
        ensure!(self.is_trusted, "{what} needs an image from a trusted registry, and {} is not", self.image);
        Ok(())
    }

    /// Sites rely on an untrusted image being run without these, and not being refused.
    fn list_if_trusted(&self, key: &str, plan: &mut Plan) -> Result<Vec<&'a str>> {
        let mut items = self.file.list(key)?;
        if !self.is_trusted && !items.is_empty() {
            plan.notices.push(format!("the image {} is not trusted, so its {key} are dropped", self.image));
            items.clear();
        }
        Ok(items)
    }

    fn identity(&self, plan: &mut Plan) -> Result<()> {
        let Launch { user, user_name, job, .. } = self.launch;
        let ids = format!("{}:{}", user.uid, user.gid);
        let named = if self.is_service && !self.is_privileged {
            self.file.get("user")
        } else {
            Some(self.file.require("user")?)
        };
        let account = match named {
            Some(name) if name != *user_name && name != ids => {
                ensure!(
                    self.is_privileged && name == &*job.placement.owner,
                    "the user {name:?} is not the job's user, {user_name}"
                );
                name
            }
            _ => user_name,
        };
        if self.is_privileged {
            plan.privileged_for = Some(account.to_owned());
        } else {
            if !self.is_service {
                // Always by number: the image decides what a name means, and could make it root.
                plan.add([format!("--user={ids}")]);
            }
            if self.config.no_new_privileges {
                plan.add(["--security-opt=no-new-privileges"]);
            }
        }
        Ok(())
    }

    fn groups(&self, plan: &mut Plan) -> Result<()> {
        let own: BTreeSet<_> = self.launch.user.groups.iter().map(ToString::to_string).collect();
        for group in
            self.file.list("group-add")?.into_iter().filter(|_| !self.is_privileged && !self.is_service)
        {
            ensure!(
                own.contains(group),
                "group-add has {group:?}, which is not the id of a group of the job's user"
            );
            plan.add(["--group-add", group]);
        }
        Ok(())
    }

    fn namespaces(&self, plan: &mut Plan) -> Result<()> {
        let network = self.file.get("net");
        if let Some(network) = network {
            ensure!(
                self.config.networks.contains(network),
                "the network {network:?} is not in docker.allowed.networks"
            );
            plan.add([format!("--net={network}")]);
        }
        let mappings =
            self.file.list("ports-mapping")?.into_iter().map(port_mapping).collect::<Result<_>>()?;
        plan.arguments.push(Argument::Ports { network: network.map(str::to_owned), mappings });

        if let Some(namespace) = self.file.get("pid") {
            ensure!(namespace == "host", "the pid namespace {namespace:?} is not host");
            ensure!(self.config.host_pid_namespace, "pid=host needs docker.host-pid-namespace.enabled");
            self.require_trust("pid=host")?;
            plan.add(["--pid=host"]);
        }
        Ok(())
    }

    fn mounts(&self, plan: &mut Plan) -> Result<()> {
        let mut items = Vec::new();
        // Hadoop 2.10 has a key for each mode, with SOURCE:DESTINATION items.
        for (key, mode) in [("ro-mounts", ":ro"), ("rw-mounts", ":rw"), ("mounts", "")] {
            items.extend(self.list_if_trusted(key, plan)?.into_iter().map(|item| format!("{item}{mode}")));
        }
        ensure!(items.len() <= MAX_MOUNTS, "there are more than {MAX_MOUNTS} mounts");
        for item in items {
            self.mount(&item, plan).context(|| format!("the mount {item:?}"))?;
        }
        for item in self.file.list("tmpfs")? {
            let path =
                AbsolutePath::parse(item).ok().filter(|path| path.parent().is_some() && !item.contains(':'));
            plan.add([
                "--tmpfs".to_owned(),
                path.ok_or_else(|| error!("{item:?} is not a path for a tmpfs"))?.to_string(),
            ]);
        }
        Ok(())
    }

    fn mount(&self, item: &str, plan: &mut Plan) -> Result<()> {
        let [source, destination, mode] = item.split(':').collect::<Vec<_>>()[..] else {
            bail!("it is not SOURCE:DESTINATION:MODE");
        };
        let (access, propagation) =
            mode.split_once('+').map_or((mode, None), |(access, rest)| (access, Some(rest)));
        let is_mode =
            matches!(access, "ro" | "rw") && propagation.is_none_or(|word| PROPAGATIONS.contains(&word));
        ensure!(is_mode, "the mode is not ro or rw, with at most one propagation after a +");
        let (destination, is_writable, mode) =
            (AbsolutePath::parse(destination)?, access == "rw", mode.replace('+', ","));
        if mounts::is_volume_name(source) {
            mounts::check_volume(source, is_writable, &self.config.runtime)?;
            plan.add(["-v".to_owned(), format!("{source}:{destination}:{mode}")]);
        } else {
            let is_shared = mode.ends_with("shared");
            let bind = Bind { source: AbsolutePath::parse(source)?, destination, is_writable, is_shared };
            plan.arguments.push(Argument::Bind { bind, mode });
        }
        Ok(())
    }

    fn privileges(&self, plan: &mut Plan) -> Result<()> {
        if self.is_privileged {
            ensure!(
                self.config.privileged,
                "a privileged container needs docker.privileged-containers.enabled"
            );
            ensure!(plan.is_entry_point, "a privileged container needs use-entry-point");
            self.require_trust("a privileged container")?;
            plan.add(["--privileged"]);
        }
        plan.add(["--cap-drop=ALL"]);
        for capability in self.list_if_trusted("cap-add", plan)? {
            let is_allowed = self.config.capabilities.contains(capability);
            ensure!(is_allowed, "the capability {capability:?} is not in docker.allowed.capabilities");
            plan.add([format!("--cap-add={capability}")]);
        }
        if let Some(runtime) = self.file.get("runtime") {
            self.require_trust("a runtime")?;
            ensure!(
                self.config.runtimes.contains(runtime),
                "the runtime {runtime:?} is not in docker.allowed.runtimes"
            );
            plan.add([format!("--runtime={runtime}")]);
        }
        Ok(())
    }

    fn devices(&self, plan: &mut Plan) -> Result<()> {
        for item in self.file.list("devices")? {
            self.require_trust("a device")?;
            let fields: Vec<_> = item.split(':').collect();
            let ([host, inside] | [host, inside, _]) = fields[..] else {
                bail!("the device {item:?} is not HOST:CONTAINER")
            };
            let parse = || {
                fields.get(2).map(|access| crate::model::devices::Access::parse(access)).transpose()?;
                AbsolutePath::parse(inside).and(AbsolutePath::parse(host))
            };
            let host = parse().context(|| format!("the device {item:?}"))?;
            let is_allowed = self.config.devices.iter().any(|entry| entry.matches(&host.to_string()));
            ensure!(is_allowed, "the device {host} is not in docker.allowed.devices");
            plan.arguments.push(Argument::Device { host, item: item.to_owned() });
        }
        Ok(())
    }
}

fn port_mapping(text: &str) -> Result<String> {
    let is_port = |port| number(port, 0..=u16::MAX).is_ok();
    let is_mapping = match text.split(':').collect::<Vec<_>>()[..] {
        [host, inside] => (host.is_empty() || is_port(host)) && is_port(inside),
        [address, host, inside] => address.parse::<Ipv4Addr>().is_ok() && is_port(host) && is_port(inside),
        _ => false,
    };
    ensure!(is_mapping, "the port mapping {text:?} is not :PORT, PORT:PORT or ADDRESS:PORT:PORT");
    Ok(text.to_owned())
}
