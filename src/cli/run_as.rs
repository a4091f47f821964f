//! The numbered commands: `USER OWNER NUMBER ...`.

use super::{require_feature, require_traffic_control, text, usage};
use crate::config::Config;
use crate::model::error::{Context, Error, Exit, Result};
use crate::model::job::{Job, MAX_DISKS, Placement};
use crate::model::names::{AbsolutePath, Component, is_number, number};
use crate::model::request::{Action, Delete, Localize, RunAs, SyncSysfs};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(super) fn parse(arguments: &[OsString], config: &Config) -> Result<RunAs> {
    let [user, owner, command, rest @ ..] = arguments else {
        return Err(usage("too few arguments for USER OWNER COMMAND"));
    };
    let (user, owner) = (text(user)?.to_owned(), component(owner)?);
    let number = number(text(command)?, 0..=6).context(|| "unknown command").exit(Exit::INVALID_COMMAND)?;
    let action = match (number, rest) {
        (0, [application, container, tokens, local_dirs, log_dirs, command @ ..]) if !command.is_empty() => {
            check_localizer_id(text(container)?)?;
            let placement = placement(&owner, [application, container, local_dirs, log_dirs])?;
            Action::Localize(Localize { placement, tokens: tokens.into(), command: command.to_vec() })
        }
        (1, _) => {
            let (job, rest) = job(&owner, rest)?;
            let [resources, rest @ ..] = rest else { return Err(wrong_count()) };
            Action::Launch { job: with_traffic_file(job, rest, config)?, cgroups: cgroups(resources)? }
        }
        (2, [pid, signal]) => self::signal(text(pid)?, text(signal)?)?,
        (3, []) => return Err(error!("no path to delete was given").exit(Exit::NO_PATH)),
        (3, [path, bases @ ..]) => Action::Delete(deletion(path.as_ref(), bases)),
        (4, _) => {
            config.require_docker()?;
            let (job, rest) = job(&owner, rest)?;
            let (command_file, rest) = match rest {
                // Hadoop 2.10 also lists the cgroups, which the command file names as its cgroup-parent.
                [file, resources, rest @ ..] if resources.as_bytes().starts_with(b"cgroups=") => (file, rest),
                [file, rest @ ..] => (file, rest),
                [] => return Err(wrong_count()),
            };
            Action::LaunchDocker {
                job: with_traffic_file(job, rest, config)?,
                command_file: command_file.into(),
            }
        }
        (5, [path]) => Action::List(path.into()),
        (6, _) => {
            require_feature(config.features.sysfs, "yarn sysfs", "feature.yarn.sysfs.enabled")?;
            let [application, local_dirs] = rest else { return Err(wrong_count()) };
            let (application, local_dirs) = (component(application)?, directories(local_dirs)?);
            Action::SyncSysfs(SyncSysfs { owner: owner.clone(), application, local_dirs })
        }
        _ => return Err(wrong_count()),
    };
    Ok(RunAs { user, owner, number, action })
}

fn wrong_count() -> Error {
    usage("wrong number of arguments for this command")
}

fn component(argument: &OsStr) -> Result<Component> {
    Component::parse(text(argument)?).exit(Exit::USAGE)
}

fn absolute(argument: &OsStr) -> Result<AbsolutePath> {
    AbsolutePath::parse(argument).exit(Exit::USAGE)
}

fn items(list: &[u8]) -> Result<Vec<&OsStr>> {
    let items = list.split(|&byte| byte == b'%').filter(|item| !item.is_empty());
    match items.map(OsStr::from_bytes).collect::<Vec<_>>() {
        items if (1..=MAX_DISKS).contains(&items.len()) => Ok(items),
        items => Err(usage(format_args!("a list has {} items, and must have 1 to {MAX_DISKS}", items.len()))),
    }
}

fn directories(list: &OsStr) -> Result<Vec<AbsolutePath>> {
    items(list.as_bytes())?.into_iter().map(absolute).collect()
}

fn placement(
    owner: &Component,
    [application, container, local_dirs, log_dirs]: [&OsString; 4],
) -> Result<Placement> {
    Ok(Placement {
        owner: owner.clone(),
        application: component(application)?,
        container: component(container)?,
        local_dirs: directories(local_dirs)?,
        log_dirs: directories(log_dirs)?,
    })
}

/// Looser than a module's id: any four or five numbers.
fn check_localizer_id(id: &str) -> Result<()> {
    let numbers = id.strip_prefix("container_").map(|rest| rest.strip_prefix('e').unwrap_or(rest).split('_'));
    let is_id = numbers
        .is_some_and(|numbers| matches!(numbers.clone().count(), 4 | 5) && numbers.clone().all(is_number));
    is_id.ok_or_else(|| error!("{id:?} is not a container id").exit(Exit::CONTAINER_ID))
}

/// What both launches start with. Also returns the arguments after it.
fn job<'a>(owner: &Component, arguments: &'a [OsString]) -> Result<(Job, &'a [OsString])> {
    let [application, container, work_dir, script, tokens, rest @ ..] = arguments else {
        return Err(wrong_count());
    };
    let (stores, rest) = match rest {
        [scheme, rest @ ..] if scheme == "--http" => (None, rest),
        [scheme, keystore, truststore, rest @ ..] if scheme == "--https" => {
            (Some([keystore.into(), truststore.into()]), rest)
        }
        // Hadoop before 3.3 goes straight on with the pid file.
        [pid_file, ..] if pid_file.as_bytes().starts_with(b"/") => (None, rest),
        _ => return Err(usage("--http, --https or the pid file's absolute path must follow the tokens")),
    };
    let [pid_file, local_dirs, log_dirs, rest @ ..] = rest else { return Err(wrong_count()) };
    let job = Job {
        placement: placement(owner, [application, container, local_dirs, log_dirs])?,
        work_dir: absolute(work_dir)?,
        script: script.into(),
        tokens: tokens.into(),
        stores,
        pid_file: absolute(pid_file)?,
        traffic_file: None,
    };
    Ok((job, rest))
}

fn with_traffic_file(job: Job, last_arguments: &[OsString], config: &Config) -> Result<Job> {
    match last_arguments {
        [] => Ok(job),
        [file] => require_traffic_control(config).map(|()| Job { traffic_file: Some(file.into()), ..job }),
        _ => Err(wrong_count()),
    }
}

fn cgroups(resources: &OsStr) -> Result<Vec<PathBuf>> {
    let list = resources.as_bytes().strip_prefix(b"cgroups=");
    let list = list.ok_or_else(|| usage(format_args!("{resources:?} is not cgroups=LIST")))?;
    let named = items(list).context(|| "cgroups=").exit(Exit::CGROUP)?.into_iter();
    Ok(named.filter(|&item| item != "none").map(PathBuf::from).collect())
}

fn signal(pid: &str, signal: &str) -> Result<Action> {
    let is_integer = |text: &str| is_number(text.strip_prefix('-').unwrap_or(text));
    if !is_integer(pid) || !is_integer(signal) {
        return Err(usage(format_args!("the pid {pid:?} and the signal {signal:?} must be decimal numbers")));
    }
    Ok(Action::Signal {
        group: number(pid, 2..=i32::MAX).context(|| "bad pid").exit(Exit::NO_SUCH_GROUP)?,
        signal: number(signal, 0..=i32::MAX).context(|| "bad signal").exit(Exit::SIGNAL)?,
    })
}

fn deletion(path: &Path, bases: &[OsString]) -> Delete {
    let bases = bases.iter().map(PathBuf::from);
    if path.as_os_str().is_empty() {
        Delete::Bases(bases.collect())
    } else if bases.len() > 0 {
        let below: PathBuf =
            path.components().filter(|step| *step != std::path::Component::RootDir).collect();
        Delete::Paths(bases.map(|base| base.join(&below)).collect())
    } else if path.is_absolute() {
        Delete::Paths(vec![path.to_owned()])
    } else {
        // The NodeManager sends bare link names, which mean nothing in its own working directory.
        Delete::Paths(Vec::new())
    }
}
