//! Checks the containers that are running now.

use super::{Findings, Node};
use crate::hadoop_config::LOCAL_DIRS;
use crate::setup_cgroups;
use container_executor::cgroup::Cgroup;
use container_executor::launch::lock::{ContainerLock, STATE_DIR};
use container_executor::launch::status::running_process;
use container_executor::model::error::{Context, Result};
use container_executor::model::names::ContainerId;
use container_executor::model::text::{shell_word, short_list};
use container_executor::os::files::Dir;
use container_executor::os::processes::is_alive;
use nix::unistd::{Pid, getsid};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A container that is just starting or ending has settled after this.
const SETTLING_TIME: Duration = Duration::from_millis(500);
const MAX_DEAD_SHOWN: usize = 10;

#[derive(PartialEq)]
enum State {
    Sound,
    Dead,
    /// These processes of it are not in those cgroups of it.
    Outside(BTreeSet<Pid>, Vec<PathBuf>),
}

pub(super) fn check(node: &Node, findings: &mut Findings) -> Result<()> {
    let mut containers = BTreeMap::<_, Vec<PathBuf>>::new();
    let hierarchy = node.config.cgroups.hierarchy.to_path();
    for dir in setup_cgroups::mounts(node.config)?.iter().map(|mount| mount.0.dir.path.join(&hierarchy)) {
        for id in ids_in(&dir) {
            containers.entry(id.clone()).or_default().push(dir.join(id));
        }
    }
    // systemd removes a cgroup that it has emptied.
    ids_in(STATE_DIR.as_ref()).for_each(|id| _ = containers.entry(id).or_default());

    let examine =
        |(id, cgroups): &(ContainerId, Vec<PathBuf>)| state_of(id, cgroups, node).unwrap_or(State::Sound);
    let suspects: Vec<_> =
        containers.into_iter().filter(|container| examine(container) != State::Sound).collect();
    if !suspects.is_empty() {
        std::thread::sleep(SETTLING_TIME);
    }
    let mut dead = Vec::new();
    for container @ (id, _) in &suspects {
        match examine(container) {
            State::Sound => {}
            State::Dead => dead.push(id),
            State::Outside(pids, cgroups) => report_escape(id, &pids, &cgroups, findings),
        }
    }
    if !dead.is_empty() {
        let ids = short_list(dead.iter(), MAX_DEAD_SHOWN);
        findings.note(format_args!(
            "no process is left in the cgroups of {ids}; remove them with rmdir unless a launch is under way"
        ));
    }
    Ok(())
}

fn ids_in(dir: &Path) -> impl Iterator<Item = ContainerId> + use<> {
    dir.read_dir()
        .into_iter()
        .flatten()
        .filter_map(|entry| ContainerId::parse(entry.ok()?.file_name().to_str()?).ok())
}

fn state_of(id: &ContainerId, in_hierarchy: &[PathBuf], node: &Node) -> Result<State> {
    let record = ContainerLock::read_record(id)?;
    let has_executor = Path::new(STATE_DIR).join(id).exists();
    let (paths, pid_files) = match record {
        Some(record) => {
            let paths = record.cgroups.into_iter().map(|cgroup| PathBuf::from(cgroup.path)).collect();
            (paths, Vec::from_iter(record.pid_file.map(PathBuf::from)))
        }
        // Its launch is under way.
        None if has_executor => return Ok(State::Sound),
        None => {
            let disks = node.site.iter().flat_map(|site| site.dirs(LOCAL_DIRS));
            (
                in_hierarchy.to_vec(),
                disks
                    .map(|disk| disk.join(format!("nmPrivate/{}/{id}/{id}.pid", id.application())))
                    .collect(),
            )
        }
    };
    let mut processes = BTreeSet::new();
    for path in &paths {
        processes.extend(processes_in(path)?);
    }
    if let Some(first) = pid_files.iter().find_map(|path| running_process(path))
        && !processes.contains(&first)
    {
        let all =
            Path::new("/proc").read_dir()?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        processes
            .extend(all.map(Pid::from_raw).filter(|&pid| pid == first || getsid(Some(pid)) == Ok(first)));
    }
    if processes.is_empty() {
        return Ok(if has_executor { State::Sound } else { State::Dead });
    }
    let (mut escaped, mut left) = (BTreeSet::new(), Vec::new());
    for path in paths {
        // Listed again, so that one that was born since the first listing does not count as missing.
        let members = processes_in(&path)?;
        let outside: Vec<_> =
            processes.difference(&members).filter(|&&pid| matches!(is_alive(pid), Ok(true))).collect();
        if !outside.is_empty() {
            escaped.extend(outside);
            left.push(path);
        }
    }
    Ok(if escaped.is_empty() { State::Sound } else { State::Outside(escaped, left) })
}

fn processes_in(cgroup: &Path) -> Result<BTreeSet<Pid>> {
    let listed = Dir::open(cgroup).and_then(Cgroup::new).and_then(|cgroup| cgroup.processes());
    Ok(listed.if_exists()?.into_iter().flatten().collect())
}

fn report_escape(id: &ContainerId, pids: &BTreeSet<Pid>, cgroups: &[PathBuf], findings: &mut Findings) {
    let names = cgroups.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(" and ");
    let remedy = if cgroups.iter().all(|path| path.exists()) {
        let pids = pids.iter().map(Pid::to_string).collect::<Vec<_>>().join(" ");
        let files =
            cgroups.iter().map(|path| shell_word(path.join("cgroup.procs"))).collect::<Vec<_>>().join(" ");
        format!("for pid in {pids}; do echo $pid | tee {files}; done")
    } else {
        format!("have YARN run it afresh: yarn container -signal {id} GRACEFUL_SHUTDOWN")
    };
    findings.fault(
        "job-outside-cgroup",
        format_args!("{id} runs outside {names}, without its limits and device rules"),
        remedy,
    );
}
