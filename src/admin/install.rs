//! `ce-admin install`: swaps the executor of a Hadoop home in one step, and back.

use crate::binary::{self, Binary, EXECUTOR, is_same_path};
use crate::hadoop_config::{EXECUTOR_PATH, HadoopConfig};
use crate::node_manager::NodeManager;
use container_executor::config::{GROUP_KEY, values};
use container_executor::model::error::{Context, Result};
use container_executor::os::files::Dir;
use container_executor::os::installation::{self, Fault};
use container_executor::os::report;
use nix::unistd::Gid;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, fchown, symlink};
use std::path::{Path, PathBuf};

pub const EXAMPLE_CONFIG: &str = include_str!("../../c-e.cfg.example");
const PREVIOUS: &str = "container-executor.previous";
/// Where Hadoop's own executor goes when an upgrade needs the place of the previous one.
const ORIGINAL: &str = "container-executor.original";
const SET_IDS: u32 = 0o6000;
/// The sticky bit, which means nothing else on a file.
const WAS_NOT_SETUID: u32 = 0o1000;

pub struct Options<'a> {
    pub home: PathBuf,
    pub source: PathBuf,
    pub config: Option<PathBuf>,
    pub group: Option<&'a str>,
    pub is_dry_run: bool,
}

enum Step {
    Write { path: PathBuf, content: Vec<u8>, owner: (u32, u32), mode: u32, what: &'static str },
    Link { path: PathBuf, target: PathBuf },
    Rename { from: PathBuf, to: PathBuf },
    Remove(PathBuf),
}

pub fn install(options: &Options) -> Result<()> {
    let new = Binary::read(&options.source)?;
    ensure!(new.bytes.starts_with(b"\x7fELF"), "{} is not a program", options.source.display());
    let home = options.home.canonicalize().context(|| format!("cannot open {}", options.home.display()))?;
    let bin = home.join("bin").canonicalize().if_exists()?.unwrap_or(home.join("bin"));
    let target = bin.join(EXECUTOR);
    let old = Binary::read(&target).if_exists()?;

    let (mut faults, mut steps) = (Vec::new(), Vec::new());
    check_place(&bin, &mut faults)?;
    installation::check_mount(if bin.exists() { &bin } else { &home }, &mut faults);
    let (config_path, group) = plan_config(options, &target, old.as_ref(), &mut steps, &mut faults)?;
    crate::refuse_if_any(&faults)?;
    let gid = group.ok_or_else(|| error!("the config names no group"))?.as_raw();

    let mode = SET_IDS | 0o050;
    let is_installed = old.as_ref().is_some_and(|Binary { bytes, stat, .. }| {
        *bytes == new.bytes && (stat.st_uid, stat.st_gid, stat.st_mode & 0o7777) == (0, gid, mode)
    });
    if let Some(old) = old.filter(|old| old.bytes != new.bytes) {
        steps.extend(plan_backup(old)?);
    }
    if !is_installed {
        steps.push(Step::Write {
            path: target.clone(),
            content: new.bytes,
            owner: (0, gid),
            mode,
            what: "the executor",
        });
    }
    carry_out(&steps, options.is_dry_run)?;
    report::print([match executor_in_use(&home, &config_path, group) {
        Some(used) if !is_same_path(&used, &target) => format!(
            "The NodeManager calls {}, not {}. Install into that one's home, or set {EXECUTOR_PATH}.",
            used.display(),
            target.display()
        ),
        _ => "Check the node with ce-admin doctor.".to_owned(),
    }])
}

fn check_place(path: &Path, faults: &mut Vec<Fault>) -> Result<()> {
    installation::check_path(path.ancestors().find(|path| path.exists()).unwrap_or(path), faults).map(drop)
}

/// Sees to it that the new executor reads the site's config. Returns that, and the group in it.
fn plan_config(
    options: &Options,
    target: &Path,
    old: Option<&Binary>,
    steps: &mut Vec<Step>,
    faults: &mut Vec<Fault>,
) -> Result<(PathBuf, Option<Gid>)> {
    let ours = installation::config_path_for(target);
    check_place(&ours, faults)?;
    let exists = ours.symlink_metadata().if_exists()?.is_some();
    let in_force = old.and_then(Binary::config_path).filter(|path| path.exists());
    let sites = options.config.clone().or(in_force).filter(|path| !is_same_path(path, &ours));

    let config = match &sites {
        Some(path) => {
            let loaded = installation::load_config(path, faults);
            if let Some((real_path, _)) = &loaded {
                let link = installation::preferred_config_path(target);
                check_place(&link, faults)?;
                if link.symlink_metadata().is_ok() {
                    let [site, ours] = [real_path, &link].map(|path| path.display());
                    faults.push(Fault::config(
                        format!("the site's config is {site}, but the new executor would read {ours}"),
                        format!("move {ours} away, or name it with --config if it is the right one"),
                    ));
                }
                steps.push(Step::Link { path: link, target: real_path.clone() });
            }
            loaded.map(|(_, config)| config)
        }
        None if exists => installation::load_config(&ours, faults).map(|(_, config)| config),
        None => {
            let group = options.group.ok_or_else(|| {
                error!(
                    "{} does not exist: name the site's config with --config, or give --group for a new one",
                    ours.display()
                )
            })?;
            let content = example_for(group)?.into_bytes();
            let config = installation::parse_config(&ours, &content, faults);
            steps.push(Step::Write {
                path: ours.clone(),
                content,
                owner: (0, 0),
                mode: 0o400,
                what: "a new config",
            });
            Some(config)
        }
    };
    let path = sites.unwrap_or(ours);
    let Some(config) = config else { return Ok((path, None)) };
    installation::check_device_lists(&path, &config, faults);
    if let Some(group) = options.group.filter(|group| *group != config.group && !config.group.is_empty()) {
        let problem = format!("{} names the group {}, not {group}", path.display(), config.group);
        faults.push(Fault::config(problem, format!("leave --group out, or change {GROUP_KEY}")));
    }
    let group = installation::find_group(&path, &config, true, faults);
    Ok((path, group))
}

fn plan_backup(Binary { path, bytes, stat }: Binary) -> Result<Vec<Step>> {
    let (previous, mut steps) = (path.with_file_name(PREVIOUS), Vec::new());
    if Binary::read(&previous).if_exists()?.is_some_and(|kept| !kept.is_ours() && kept.bytes != bytes) {
        steps.push(Step::Rename { from: previous.clone(), to: path.with_file_name(ORIGINAL) });
    }
    let mark = if stat.st_mode & libc::S_ISUID == 0 { WAS_NOT_SETUID } else { 0 };
    let (owner, mode) = ((stat.st_uid, stat.st_gid), stat.st_mode & 0o777 | mark);
    steps.push(Step::Write {
        path: previous,
        content: bytes,
        owner,
        mode,
        what: "the previous binary, without setuid,",
    });
    Ok(steps)
}

fn executor_in_use(home: &Path, config_path: &Path, group: Option<Gid>) -> Option<PathBuf> {
    let node_manager = NodeManager::find(config_path, group);
    let yarn_site = node_manager.yarn_site().unwrap_or(home.join("etc/hadoop/yarn-site.xml"));
    let site = HadoopConfig::read(&yarn_site, node_manager.variables.clone()).ok();
    let named = site.and_then(|site| site.get(EXECUTOR_PATH)).map(PathBuf::from);
    named
        .or_else(|| Some(node_manager.yarn_home()?.join("bin").join(EXECUTOR)))
        .or_else(|| binary::in_home(home))
}

pub fn roll_back(options: &Options) -> Result<()> {
    let mut faults = Vec::new();
    let bin = installation::check_path(&options.home.join("bin"), &mut faults)?.path;
    crate::refuse_if_any(&faults)?;
    let Binary { path: previous, bytes, stat } =
        Binary::read(&bin.join(PREVIOUS)).context(|| "there is no previous binary to go back to")?;
    // One that others could have changed, or may run, cannot have been a working setuid executor.
    let was_setuid = stat.st_uid == 0 && stat.st_mode & (WAS_NOT_SETUID | 0o023) == 0;
    let (owner, mode) =
        ((stat.st_uid, stat.st_gid), stat.st_mode & 0o777 | if was_setuid { SET_IDS } else { 0 });
    let restore =
        Step::Write { path: bin.join(EXECUTOR), content: bytes, owner, mode, what: "the previous binary" };
    let original = bin.join(ORIGINAL);
    let next = if original.exists() {
        Step::Rename { from: original, to: previous }
    } else {
        Step::Remove(previous)
    };
    carry_out(&[restore, next], options.is_dry_run)
}

fn example_for(group: &str) -> Result<String> {
    let group = values::group_name(group)?;
    Ok(EXAMPLE_CONFIG.replace(&format!("{GROUP_KEY}=hadoop"), &format!("{GROUP_KEY}={group}")))
}

fn carry_out(steps: &[Step], is_dry_run: bool) -> Result<()> {
    if steps.is_empty() {
        return report::print(["This executor is installed already."]);
    }
    for step in steps {
        if !is_dry_run {
            step.run().context(|| format!("cannot {step}"))?;
        }
        report::print([format!("{} {step}.", if is_dry_run { "Would" } else { "Done:" })])?;
    }
    Ok(())
}

impl Step {
    fn run(&self) -> Result<()> {
        match self {
            Self::Write { path, content, owner: (uid, gid), mode, .. } => {
                // A running NodeManager, and a node that crashes, see the old file or the whole new one.
                let (dir, name) = (make_parent(path)?, path.file_name().unwrap_or_default());
                let draft = dir.draft(name, 0o600, &content[..])?;
                fchown(&draft, Some(*uid), Some(*gid))?;
                draft.set_permissions(Permissions::from_mode(*mode))?;
                draft.sync_all()?;
                // A program cannot be run while it is open for writing.
                drop(draft);
                dir.publish(name)
            }
            Self::Link { path, target } => make_parent(path).and_then(|_| Ok(symlink(target, path)?)),
            Self::Rename { from, to } => Ok(fs::rename(from, to)?),
            Self::Remove(path) => Ok(fs::remove_file(path)?),
        }
    }
}

fn make_parent(path: &Path) -> Result<Dir> {
    let parent = path.parent().unwrap_or(path);
    fs::create_dir_all(parent)?;
    Dir::open(parent)
}

impl std::fmt::Display for Step {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Write { path, what, .. } => write!(out, "write {what} to {}", path.display()),
            Self::Link { path, target } => write!(out, "link {} to {}", path.display(), target.display()),
            Self::Rename { from, to } => write!(out, "rename {} to {}", from.display(), to.display()),
            Self::Remove(path) => write!(out, "remove {}", path.display()),
        }
    }
}
