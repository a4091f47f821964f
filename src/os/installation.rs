//! Finds the config, and checks that it and the binary are as only root can have left them.

use super::machine::ThisMachine;
use crate::config::{self, Config, GROUP_KEY};
use crate::model::error::{Context, Exit, Result};
use crate::model::text::shell_word;
use crate::os::files::{self, walk};
use crate::os::sys::accounts;
use crate::policy::devices::AdminPolicy;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::{FileStat, Mode, fstat};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::Gid;
use std::path::{Path, PathBuf};

pub const CONFIG_NAME: &str = "container-executor.cfg";
pub const FALLBACK_CONFIG_DIR: &str = "/etc/hadoop/conf";

#[derive(Debug, PartialEq)]
pub struct Fault {
    pub exit: Exit,
    pub problem: String,
    pub remedy: String,
}

impl Fault {
    pub fn config(problem: impl ToString, remedy: impl Into<String>) -> Self {
        Self { exit: Exit::CONFIG, problem: problem.to_string(), remedy: remedy.into() }
    }

    fn transient(problem: impl ToString, remedy: impl Into<String>) -> Self {
        Self { exit: Exit::FAILURE, ..Self::config(problem, remedy) }
    }

    pub fn binary(problem: impl ToString, remedy: impl Into<String>) -> Self {
        Self { exit: Exit::BINARY, ..Self::config(problem, remedy) }
    }
}

/// What passed every check.
pub struct Installation {
    pub executor: PathBuf,
    pub config_path: PathBuf,
    pub config: Config,
    pub group: Gid,
}

impl Installation {
    /// `thorough` adds the checks that other commands make only when they need the answer.
    pub(crate) fn of_this_process(thorough: bool) -> Result<Result<Self, Vec<Fault>>> {
        const SELF: &str = "/proc/self/exe";
        let found =
            std::fs::read_link(SELF).context(|| format!("cannot read {SELF}")).exit(Exit::OWN_PATH)?;
        // An emulator such as QEMU's shows its own file to `stat`, but ours to `open`.
        let opened = nix::fcntl::open(SELF, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty());
        let stat =
            opened.and_then(fstat).context(|| format!("cannot examine {SELF}")).exit(Exit::OWN_PATH)?;
        let is_root = nix::unistd::geteuid().is_root();

        let mut faults = Vec::new();
        let loaded = load_config(&config_path_for(&found), &mut faults);
        if !is_root && loaded.is_none() && std::fs::File::open(config_path_for(&found)).is_err_and(is_denied)
        {
            // Only root may read it, so the binary is to blame.
            faults.clear();
        }
        let group =
            loaded.as_ref().and_then(|(path, config)| find_group(path, config, thorough, &mut faults));
        if let Some((path, config)) = loaded.as_ref().filter(|_| thorough) {
            check_device_lists(path, config, &mut faults);
        }

        let named_group = loaded.as_ref().zip(group).map(|((_, config), gid)| (config.group.as_str(), gid));
        let faults_before = faults.len();
        check_binary(&found, &stat, named_group, &mut faults);
        if !is_root {
            check_mount(&found, &mut faults);
            if faults.len() == faults_before {
                let problem = format!("the kernel ignored the setuid bit of {}", found.display());
                faults.push(Fault::binary(
                    problem,
                    "start the NodeManager without no_new_privs (NoNewPrivileges=no)",
                ));
            }
        }
        Ok(match (loaded, group) {
            (Some((config_path, config)), Some(group)) if faults.is_empty() => {
                Ok(Self { executor: found, config_path, config, group })
            }
            _ => Err(faults),
        })
    }
}

fn is_denied(error: std::io::Error) -> bool {
    error.raw_os_error() == Some(Errno::EACCES as i32)
}

pub fn preferred_config_path(executor: &Path) -> PathBuf {
    let bin = executor.parent().unwrap_or(executor);
    match option_env!("CONTAINER_EXECUTOR_CONF_DIR") {
        Some(dir) => bin.join(dir).join(CONFIG_NAME),
        None => bin.parent().unwrap_or(bin).join("etc/hadoop").join(CONFIG_NAME),
    }
}

/// Nothing that the caller controls has a say in this.
pub fn config_path_for(executor: &Path) -> PathBuf {
    let is_absent = |path: &Path| matches!(path.symlink_metadata().if_exists(), Ok(None));
    let (preferred, fallback) =
        (preferred_config_path(executor), Path::new(FALLBACK_CONFIG_DIR).join(CONFIG_NAME));
    if is_absent(&preferred) && !is_absent(&fallback) { fallback } else { preferred }
}

/// Reports every directory on the way through which someone other than root could swap the file.
pub fn check_path(path: &Path, faults: &mut Vec<Fault>) -> Result<walk::Node> {
    walk::resolve(path, |node, _| {
        check_owner_and_mode(&node.path, &node.stat, faults);
        Ok(())
    })
}

fn check_owner_and_mode(path: &Path, stat: &FileStat, faults: &mut Vec<Fault>) {
    for (problem, remedy) in walk::non_root_access(path, stat) {
        let fault = Fault::config(problem, remedy);
        if !faults.contains(&fault) {
            faults.push(fault);
        }
    }
}

/// The config and its real path. It may be used only if no fault was added.
pub fn load_config(path: &Path, faults: &mut Vec<Fault>) -> Option<(PathBuf, Config)> {
    let mut read = || -> Result<_> {
        let path = check_path(path, faults)?.path;
        let (file, stat) = files::open_regular(&path, OFlag::O_NOFOLLOW)?;
        check_owner_and_mode(&path, &stat, faults);
        Ok((files::read_at_most(&file, &stat, config::MAX_BYTES, &path)?, path))
    };
    match read().context(|| format!("the config {} is unusable", path.display())) {
        Ok((text, path)) => Some((path.clone(), parse_config(&path, &text, faults))),
        Err(error) => {
            faults.push(Fault::config(
                error,
                "put a config there that only root can change (see c-e.cfg.example)",
            ));
            None
        }
    }
}

pub fn parse_config(path: &Path, text: &[u8], faults: &mut Vec<Fault>) -> Config {
    let (config, problems) = Config::parse(text);
    faults.extend(problems.into_iter().map(|problem| {
        let lines: Vec<_> = problem.lines.iter().map(|number| format!("line {number}")).collect();
        Fault::config(
            format!("{}, {}: {}", path.display(), lines.join(" and "), problem.what),
            problem.remedy,
        )
    }));
    config
}

/// Exit 24 takes a running node out of service for good, which an outage of the name service must not.
/// Some services report an outage as "no such group", so that is the config's fault only if `thorough`.
pub fn find_group(path: &Path, config: &Config, thorough: bool, faults: &mut Vec<Fault>) -> Option<Gid> {
    let (name, path) = (&config.group, path.display());
    let set_it = format!("give {GROUP_KEY} the name of the NodeManager's group");
    if name.is_empty() {
        faults.push(Fault::config(format!("{path} does not set {GROUP_KEY}"), set_it));
        return None;
    }
    let check_service = || format!("see that getent group {} answers", shell_word(name));
    let missing = || format!("{path}: {GROUP_KEY} is {name:?}, and there is no group of that name");
    faults.push(match accounts::group(name) {
        Ok(Some(gid)) => return Some(gid),
        Ok(None) if thorough => Fault::config(missing(), set_it),
        Ok(None) => Fault::transient(missing(), format!("{}, or {set_it}", check_service())),
        Err(error) => {
            Fault::transient(format!("cannot look up the group {name:?}: {error}"), check_service())
        }
    });
    None
}

pub fn check_device_lists(path: &Path, config: &Config, faults: &mut Vec<Fault>) {
    for error in AdminPolicy::faults(config, &ThisMachine::default()) {
        faults.push(Fault::config(
            format!("{}: {error}", path.display()),
            "correct or shorten the list, or load the missing driver",
        ));
    }
}

pub fn check_binary(path: &Path, stat: &FileStat, group: Option<(&str, Gid)>, faults: &mut Vec<Fault>) {
    let mode = stat.st_mode & 0o7777;
    let mut problems = Vec::new();
    if stat.st_uid != 0 {
        problems.push(format!("is owned by uid {}, and must be owned by root", stat.st_uid));
    }
    if let Some((name, gid)) = group.filter(|(_, gid)| gid.as_raw() != stat.st_gid) {
        problems.push(format!("has group {}, and must have the config's group {name} ({gid})", stat.st_gid));
    }
    for (is_wrong, wanted) in [
        (mode & 0o4000 == 0, "must have the setuid bit"),
        (mode & 0o020 != 0, "must not be writable by its group"),
        (mode & 0o003 != 0, "must not be writable or executable by others"),
    ] {
        if is_wrong {
            problems.push(format!("has mode {mode:04o}, and {wanted}"));
        }
    }
    for problem in problems {
        // A change of owner clears the setuid bit, so one command must do both.
        let owner = match group {
            Some((name, _)) => shell_word(format!("root:{name}")),
            // Without its setuid bit the executor may be unable to read the config, but root's shell can.
            None => {
                let config = shell_word(config_path_for(path));
                format!(r#""root:$(grep -oPm1 '{GROUP_KEY}\s*=\s*\K[^#]*[^#\s]' {config})""#)
            }
        };
        let remedy = format!("chown {owner} {0} && chmod 6050 {0}", shell_word(path));
        faults.push(Fault::binary(format!("{} {problem}", path.display()), remedy));
    }
}

pub fn check_mount(path: &Path, faults: &mut Vec<Fault>) {
    let options = [
        (FsFlags::ST_NOSUID, "suid", "its setuid bit has no effect"),
        (FsFlags::ST_NOEXEC, "exec", "no program can be run"),
    ];
    for (flag, option, effect) in options {
        if statvfs(path).is_ok_and(|mount| mount.flags().contains(flag)) {
            let problem = format!("{} is on a no{option} mount, where {effect}", path.display());
            faults.push(Fault::binary(problem, remount_command(path, option)));
        }
    }
}

pub fn remount_command(path: &Path, option: &str) -> String {
    format!("mount -o remount,bind,{option} \"$(findmnt -no TARGET -T {} | tail -n 1)\"", shell_word(path))
}
