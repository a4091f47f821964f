//! `ce-admin install`: swaps the executor of a Hadoop home in one step, and back.

use container_executor::config::{GROUP_KEY, values};
use container_executor::model::error::{Context, Result};
use container_executor::os::files::{self, Dir};
use container_executor::os::installation::{self, Fault};
use container_executor::os::report;
use nix::fcntl::OFlag;
use nix::sys::stat::FileStat;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::Path;

pub const EXAMPLE_CONFIG: &str = include_str!("../../c-e.cfg.example");
const EXECUTOR: &str = "container-executor";
const PREVIOUS: &str = "container-executor.previous";
const SET_IDS: u32 = 0o6000;
/// The sticky bit, which means nothing else on a file.
const WAS_NOT_SETUID: u32 = 0o1000;
const MAX_BINARY_BYTES: usize = 256 << 20;

pub fn install(home: &Path, group: Option<&str>, source: &Path) -> Result<()> {
    let (binary, _) = read(source)?;
    ensure!(binary.starts_with(b"\x7fELF"), "{} is not a program", source.display());
    let home = home.canonicalize().context(|| format!("cannot open {}", home.display()))?;
    let bin_path = home.join("bin").canonicalize().if_exists()?.unwrap_or(home.join("bin"));
    let config_path = installation::config_path_for(&bin_path.join(EXECUTOR));

    let mut faults = Vec::new();
    for path in [&bin_path, &config_path] {
        let existing = path.ancestors().find(|path| path.exists()).unwrap_or(path);
        installation::check_path(existing, &mut faults)?;
    }
    installation::check_mount(if bin_path.exists() { &bin_path } else { &home }, &mut faults);
    let new_config = match config_path.symlink_metadata().if_exists()? {
        Some(_) => None,
        None => Some(example_for(
            group.ok_or_else(|| error!("{} does not exist: give --group", config_path.display()))?,
        )?),
    };
    let config = match &new_config {
        Some(text) => Some(installation::parse_config(&config_path, text.as_bytes(), &mut faults)),
        None => installation::load_config(&config_path, &mut faults).map(|(_, config)| config),
    };
    let gid = config.as_ref().and_then(|config| {
        installation::check_device_lists(&config_path, config, &mut faults);
        if let Some(group) = group.filter(|group| *group != config.group && !config.group.is_empty()) {
            let problem = format!("{} names the group {}, not {group}", config_path.display(), config.group);
            faults.push(Fault::config(problem, format!("leave --group out, or change {GROUP_KEY}")));
        }
        installation::find_group(&config_path, config, true, &mut faults)
    });
    crate::refuse_if_any(&faults)?;
    let gid = gid.ok_or_else(|| error!("the config names no group"))?.as_raw();

    if let Some((text, (dir, name))) = new_config.zip(config_path.parent().zip(config_path.file_name())) {
        put(&make_dirs(dir)?, name.as_ref(), text.as_bytes(), (0, 0), 0o400)?;
        report::print([format!("Wrote {}.", config_path.display())])?;
    }
    let bin = make_dirs(&bin_path)?;
    // A repeated install must not push the real previous binary out.
    if let Some((old, stat)) = read(&bin_path.join(EXECUTOR)).if_exists()?.filter(|(old, _)| *old != binary) {
        let mark = if stat.st_mode & libc::S_ISUID == 0 { WAS_NOT_SETUID } else { 0 };
        put(&bin, PREVIOUS.as_ref(), &old, (stat.st_uid, stat.st_gid), stat.st_mode & 0o777 | mark)?;
        report::print([format!(
            "Kept the previous binary, without setuid, as {}.",
            bin_path.join(PREVIOUS).display()
        )])?;
    }
    put(&bin, EXECUTOR.as_ref(), &binary, (0, gid), SET_IDS | 0o050)?;
    report::print([format!(
        "Installed {}. Check the node with ce-admin doctor.",
        bin_path.join(EXECUTOR).display()
    )])
}

pub fn roll_back(home: &Path) -> Result<()> {
    let mut faults = Vec::new();
    let bin = installation::check_path(&home.join("bin"), &mut faults)?.into_dir().child(".")?;
    crate::refuse_if_any(&faults)?;
    let (binary, stat) =
        read(&bin.path.join(PREVIOUS)).context(|| "there is no previous binary to go back to")?;
    // One that others could have changed, or may run, cannot have been a working setuid executor.
    let was_setuid = stat.st_uid == 0 && stat.st_mode & (WAS_NOT_SETUID | 0o023) == 0;
    let mode = stat.st_mode & 0o777 | if was_setuid { SET_IDS } else { 0 };
    put(&bin, EXECUTOR.as_ref(), &binary, (stat.st_uid, stat.st_gid), mode)?;
    bin.remove_file(PREVIOUS)?;
    report::print([format!(
        "Put the previous binary back as {}, with mode {mode:o}.",
        bin.path.join(EXECUTOR).display()
    )])
}

fn example_for(group: &str) -> Result<String> {
    let group = values::group_name(group)?;
    Ok(EXAMPLE_CONFIG.replace(&format!("{GROUP_KEY}=hadoop"), &format!("{GROUP_KEY}={group}")))
}

fn read(path: &Path) -> Result<(Vec<u8>, FileStat)> {
    let (file, stat) = files::open_regular(path, OFlag::O_RDONLY)?;
    Ok((files::read_at_most(&file, &stat, MAX_BINARY_BYTES, path)?, stat))
}

fn make_dirs(path: &Path) -> Result<Dir> {
    fs::create_dir_all(path).context(|| format!("cannot make {}", path.display()))?;
    Dir::open(path)
}

/// A running NodeManager, and a node that crashes, see the old file or the whole new one.
fn put(dir: &Dir, name: &Path, content: &[u8], (uid, gid): (u32, u32), mode: u32) -> Result<()> {
    let draft = dir.draft(name, 0o600, content)?;
    fchown(&draft, Some(uid), Some(gid))
        .and_then(|()| draft.set_permissions(Permissions::from_mode(mode)))
        .and_then(|()| draft.sync_all())
        .context(|| format!("cannot write {}", dir.path.join(name).display()))?;
    // A program cannot be run while it is open for writing.
    drop(draft);
    dir.publish(name)
}
