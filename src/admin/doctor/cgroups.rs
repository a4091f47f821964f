//! Checks the cgroups that the NodeManager will use, and those that the executor needs.

use super::hadoop::has_device_plugin;
use super::user::{SEARCH, WRITE};
use super::{Findings, Node};
use crate::binary::is_same_path;
use crate::hadoop_config::{CGROUPS, EXECUTOR, HadoopConfig};
use crate::setup_cgroups::{self, EVENT_CONTROL, LINK_DIR};
use container_executor::cgroup::{Cgroup, Controller, Mount, mount_table};
use container_executor::model::error::{Context, Result};
use container_executor::model::text::shell_word;
use std::path::{Path, PathBuf};

/// The controllers in which the NodeManager makes a cgroup for each container.
pub(super) fn used_by_node_manager(site: &HadoopConfig) -> Vec<&'static str> {
    let is_on = |resource: &str| site.is_on(&format!("yarn.nodemanager.resource.{resource}.enabled"));
    let handler = site.trimmed(&format!("{EXECUTOR}.resources-handler.class")).unwrap_or_default();
    let uses = [
        ("devices", has_device_plugin(site)),
        ("cpu", is_on("cpu") || handler.ends_with(".CgroupsLCEResourcesHandler")),
        ("memory", is_on("memory")),
        ("blkio", is_on("disk")),
        ("net_cls", is_on("network") || site.is_on("yarn.nodemanager.network-tagging-handler.enabled")),
    ];
    uses.into_iter().filter(|&(_, is_used)| is_used).map(|(name, _)| name).collect()
}

/// Whether the NodeManager takes any of those for a v1 controller.
pub(super) fn has_v1_view(site: &HadoopConfig) -> bool {
    let is_pure_v2 = Path::new("/sys/fs/cgroup/cgroup.controllers").exists();
    if is_pure_v2 { has_device_plugin(site) } else { !used_by_node_manager(site).is_empty() }
}

pub(super) fn check(node: &Node, findings: &mut Findings) -> Result<()> {
    for mount in setup_cgroups::mounts(node.config)? {
        check_world_writable(&mount.0, findings)?;
    }
    check_executors_needs(node, findings)?;
    let Some(site) = node.site else {
        // Another agent, which makes its containers' cgroups where the config says.
        if let Some(mount) = Mount::find(&node.config.cgroups, Controller::Devices)?
            && node.config.has_device_module()
        {
            check_hierarchy(node, &mount.0.dir.path.join(node.config.cgroups.hierarchy.to_path()), findings);
        }
        return Ok(());
    };
    let Some(name) = site.get(&format!("{CGROUPS}.hierarchy")) else { return Ok(()) };
    let view = View {
        node,
        site,
        hierarchy: name.trim_matches('/').into(),
        mount_path: site.get(&format!("{CGROUPS}.mount-path")).map(PathBuf::from),
    };
    if view.mount_path.is_some() || !site.is_set(&format!("{CGROUPS}.mount-path")) {
        used_by_node_manager(site).into_iter().try_for_each(|controller| view.check(controller, findings))?;
    }
    Ok(())
}

/// The cgroups as a NodeManager finds them.
struct View<'a> {
    node: &'a Node<'a>,
    site: &'a HadoopConfig,
    hierarchy: PathBuf,
    mount_path: Option<PathBuf>,
}

impl View<'_> {
    fn set(&self, key: &str, value: impl std::fmt::Display) -> String {
        self.site.set(&format!("{CGROUPS}.{key}"), value)
    }

    fn mounts_itself(&self) -> bool {
        self.site.is_on(&format!("{CGROUPS}.mount"))
    }

    /// It goes by the names in its mount path, or without one by the mount table.
    fn v1_trees(&self, controller: &str) -> Result<Vec<PathBuf>> {
        let has_controller = |list: &str| list.split(',').any(|name| name == controller);
        let Some(dir) = self.mount_path.as_ref().filter(|_| !self.mounts_itself()) else {
            let mounts = mount_table::read()?
                .into_iter()
                .filter(|entry| entry.file_system == "cgroup" && has_controller(&entry.options));
            return Ok(mounts
                .map(|entry| entry.mount_point)
                .filter(|path| path.join("tasks").exists())
                .collect());
        };
        let entries = dir.read_dir().into_iter().flatten().flatten();
        Ok(entries
            .filter(|entry| has_controller(&entry.file_name().to_string_lossy()))
            .map(|entry| entry.path())
            .filter(|path| path.is_dir())
            .collect())
    }

    fn v2_tree(&self, controller: &str) -> Result<Option<PathBuf>> {
        if !self.site.is_on(&format!("{CGROUPS}.v2.enabled")) || !matches!(controller, "cpu" | "memory") {
            return Ok(None);
        }
        let tree = match self.mount_path.clone().filter(|_| !self.mounts_itself()) {
            Some(dir) => Some(self.site.get(&format!("{CGROUPS}.v2.mount-path")).map_or(dir, PathBuf::from)),
            None => mount_table::read()?
                .into_iter()
                .find(|entry| entry.file_system == "cgroup2")
                .map(|entry| entry.mount_point),
        };
        Ok(tree.filter(|tree| offers(tree, controller)))
    }

    fn check(&self, controller: &str, findings: &mut Findings) -> Result<()> {
        let v1_trees = self.v1_trees(controller)?;
        if self.mounts_itself() {
            let wanted = self.mount_path.as_ref().map(|dir| dir.join(controller));
            if wanted.as_ref().is_none_or(|wanted| !v1_trees.contains(wanted)) {
                self.check_own_mounting(controller, wanted, !v1_trees.is_empty(), findings);
                return Ok(());
            }
        }
        let v2_tree = if v1_trees.is_empty() { self.v2_tree(controller)? } else { None };
        let Some(tree) = v1_trees.first().or(v2_tree.as_ref()) else {
            return self.report_missing(controller, findings);
        };
        let hierarchy = tree.join(&self.hierarchy);
        let ours = self.node.config.cgroups.hierarchy.to_path();
        // A site may keep a hierarchy of its own for limits, but setup-cgroups cannot mend that one.
        let is_usable =
            hierarchy.exists() && self.node.user.is_none_or(|user| user.may(WRITE | SEARCH, &hierarchy));
        if self.hierarchy != ours && (controller == "devices" || !is_usable) {
            let problem = format!(
                "the cgroup hierarchy is /{} in yarn-site.xml and /{} in the config",
                self.hierarchy.display(),
                ours.display()
            );
            let remedy = if is_usable {
                self.node.set_in_config("cgroups", &format!("yarn-hierarchy={}", self.hierarchy.display()))
            } else {
                self.set("hierarchy", format_args!("/{}", ours.display()))
            };
            findings.fault("hierarchy-differs", problem, remedy);
            return Ok(());
        }
        if controller == "devices"
            && !Mount::find(&self.node.config.cgroups, Controller::Devices)?
                .is_some_and(|mount| is_same_path(&mount.0.dir.path, tree))
        {
            let problem = format!(
                "the NodeManager uses the devices cgroups at {}, where the executor does not look",
                tree.display()
            );
            let root = format!("root={}", tree.parent().unwrap_or(tree).display());
            findings.fault("cgroup-root", problem, self.node.set_in_config("cgroups", &root));
            return Ok(());
        }
        check_hierarchy(self.node, &hierarchy, findings);
        let may_enable =
            self.node.user.is_none_or(|user| user.may(WRITE, &hierarchy.join("cgroup.subtree_control")));
        if v2_tree.is_some() && hierarchy.exists() && !(offers(&hierarchy, controller) && may_enable) {
            let problem = format!(
                "the NodeManager cannot enable the {controller} controller in {}",
                hierarchy.display()
            );
            findings.fault("hierarchy-controllers", problem, self.node.setup_cgroups());
        }
        Ok(())
    }

    /// The executor makes the hierarchy when it mounts.
    fn check_own_mounting(
        &self,
        controller: &str,
        target: Option<PathBuf>,
        is_mounted: bool,
        findings: &mut Findings,
    ) {
        let is_usable = target.as_ref().is_some_and(|dir| {
            !dir.is_symlink() && dir.read_dir().is_ok_and(|mut entries| entries.next().is_none())
        });
        let is_on_v2 = !is_mounted && Path::new("/sys/fs/cgroup/cgroup.controllers").exists();
        if !is_usable || is_on_v2 {
            let place = target.as_ref().map_or("a mount-path".to_owned(), |dir| dir.display().to_string());
            let problem = format!(
                "{CGROUPS}.mount is true, but the {controller} controller cannot be mounted on {place}"
            );
            let remedy = match target {
                Some(dir) if !is_mounted && !is_on_v2 && !dir.exists() => {
                    format!("mkdir -p {}", shell_word(dir))
                }
                _ => self.set("mount", false),
            };
            findings.fault("cgroup-mount", problem, remedy);
        } else if !self.node.config.features.mount_cgroups {
            let problem = format!(
                "yarn-site.xml has {CGROUPS}.mount, but feature.mount-cgroup.enabled is off in the config"
            );
            findings.fault(
                "module-off",
                problem,
                self.node.set_in_config("", "feature.mount-cgroup.enabled=true"),
            );
        }
    }

    fn report_missing(&self, controller: &str, findings: &mut Findings) -> Result<()> {
        let problem =
            format!("the NodeManager will not start, since it does not find the {controller} controller");
        let root = &self.node.config.cgroups.root;
        let remedy = match Mount::find_by_name(&self.node.config.cgroups, controller)? {
            None => {
                let dir = shell_word(root.join(controller));
                format!(
                    "mkdir -p {dir} && mount -t cgroup -o {controller} cgroup {dir} && {}",
                    self.node.setup_cgroups()
                )
            }
            Some(mount) if !mount.needs_devices_link() => self.set("mount-path", root),
            Some(mount) => match controller {
                "devices" => {
                    let given = self
                        .mount_path
                        .as_deref()
                        .filter(|dir| dir.is_absolute() && !dir.starts_with("/sys"));
                    let dir = given.unwrap_or(Path::new(LINK_DIR));
                    if !dir.join("devices").exists() {
                        let problem = format!(
                            "this host has cgroup v2, and {} has no devices link for the device plugins",
                            dir.display()
                        );
                        findings.fault(
                            "devices-link",
                            problem,
                            format!("{} --link-dir {}", self.node.setup_cgroups(), shell_word(dir)),
                        );
                    }
                    if given.is_some() {
                        return Ok(());
                    }
                    self.set("mount-path", LINK_DIR)
                }
                "blkio" => self.site.set("yarn.nodemanager.resource.disk.enabled", false),
                "net_cls" => "switch the NodeManager's network handlers off, which need cgroup v1".to_owned(),
                _ if !offers(&mount.0.dir.path, controller) => {
                    format!("boot with the {controller} controller enabled")
                }
                _ if !self.site.is_on(&format!("{CGROUPS}.v2.enabled")) => self.set("v2.enabled", true),
                _ => self.set("v2.mount-path", mount.0.dir.path.display()),
            },
        };
        findings.fault("controller-missing", problem, remedy);
        Ok(())
    }
}

/// The NodeManager does not strip the line's end, and so never sees the last controller.
fn offers(cgroup: &Path, controller: &str) -> bool {
    std::fs::read_to_string(cgroup.join("cgroup.controllers"))
        .is_ok_and(|list| list.split(' ').any(|name| name == controller))
}

fn check_hierarchy(node: &Node, hierarchy: &Path, findings: &mut Findings) {
    let (Some(user), shown) = (node.user, hierarchy.display()) else { return };
    if !hierarchy.exists() {
        // A NodeManager that may write to the parent makes it when it starts.
        if !hierarchy.parent().is_some_and(|parent| user.may(WRITE | SEARCH, parent)) {
            let problem = format!("the hierarchy {shown} does not exist, and {} cannot make it", user.name);
            findings.fault("hierarchy-missing", problem, node.setup_cgroups());
        }
    } else if !user.may(WRITE | SEARCH, hierarchy) {
        let problem = format!("{} cannot make cgroups in the hierarchy {shown}", user.name);
        findings.fault("hierarchy-owner", problem, node.setup_cgroups());
    }
}

/// The executor makes the cgroups for the administrator's rules itself, but needs their controllers.
fn check_executors_needs(node: &Node, findings: &mut Findings) -> Result<()> {
    let (location, caps) = (&node.config.cgroups, &node.config.resources);
    let needs = [
        (node.config.has_device_module(), Controller::Devices),
        (caps.pids_max.is_some(), Controller::Pids),
        (caps.swap_max.is_some(), Controller::Memory),
    ];
    for (_, controller) in needs.into_iter().filter(|&(is_needed, _)| is_needed) {
        let mount = match Mount::require(location, controller) {
            Ok(mount) => mount,
            Err(error) => {
                let name = controller.name();
                let mounted =
                    mount_table::read()?.into_iter().rfind(|entry| entry.mount_point.ends_with(name));
                let remedy = match mounted.as_ref().and_then(|entry| entry.mount_point.parent()) {
                    Some(root) => node.set_in_config("cgroups", &format!("root={}", root.display())),
                    None => "mount the controller, or correct root under [cgroups]".to_owned(),
                };
                findings.fault("cgroup-root", error, remedy);
                continue;
            }
        };
        let Some(hierarchy) = mount.hierarchy(location).if_exists()?.map(|hierarchy| hierarchy.0) else {
            continue;
        };
        if !hierarchy.has(controller)? {
            let problem = format!(
                "the hierarchy {} lacks the {} controller",
                hierarchy.dir.path.display(),
                controller.name()
            );
            findings.fault("hierarchy-controllers", problem, node.setup_cgroups());
        } else if controller == Controller::Memory && !hierarchy.accounts_for_swap()? {
            let problem = "the kernel does not account for swap, so resources.swap-max fails every launch";
            findings.fault("swap-accounting", problem, "boot with swapaccount=1");
        }
    }
    Ok(())
}

/// A job could move itself into any such cgroup of the tree, or lift its own limits.
fn check_world_writable(top: &Cgroup, findings: &mut Findings) -> Result<()> {
    let mut pending = vec![top.dir.path.clone()];
    while let Some(path) = pending.pop() {
        let Some(stat) = path.symlink_metadata().if_exists()? else { continue };
        if std::os::unix::fs::MetadataExt::mode(&stat) & 0o002 != 0 && !path.ends_with(EVENT_CONTROL) {
            let tree = shell_word(&top.dir.path);
            findings.fault(
                "cgroup-writable",
                format_args!(
                    "{} is world-writable, so a job could leave its cgroup or change its limits",
                    path.display()
                ),
                format!("find {tree} -perm -o+w ! -name {EVENT_CONTROL} -exec chmod o-w {{}} +"),
            );
            break;
        }
        if stat.is_dir() {
            pending.extend(
                path.read_dir().if_exists()?.into_iter().flatten().flatten().map(|entry| entry.path()),
            );
        }
    }
    Ok(())
}
