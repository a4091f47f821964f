//! Checks that Docker and runc can run the jobs that the NodeManager is set to accept.

use super::hadoop::RUNTIMES;
use super::{Findings, Node, cgroups};
use crate::hadoop_config::{HadoopConfig, LOCAL_DIRS, LOG_DIRS};
use crate::programs::{limited, output_of};
use container_executor::config::values::Allowed;
use container_executor::config::{Docker, Runtime};
use container_executor::model::error::Result;
use container_executor::os::installation;
use std::collections::BTreeSet;
use std::path::Path;

pub(super) fn check(node: &Node, findings: &mut Findings) -> Result<()> {
    let Some(site) = node.site else { return Ok(()) };
    if let Some(docker) = node.config.docker.as_ref().filter(|_| site.lists(RUNTIMES, "docker")) {
        check_mounts(node, site, "docker", &docker.runtime, findings);
        if check_binary(node, "docker", &docker.runtime, findings)? {
            check_daemon(site, docker, findings);
        }
    }
    if let Some(runc) = node.config.runc.as_ref().filter(|_| site.lists(RUNTIMES, "runc")) {
        check_mounts(node, site, "runc", runc, findings);
        check_binary(node, "runc", runc, findings)?;
    }
    Ok(())
}

/// The NodeManager mounts a container's directories on every disk.
fn check_mounts(node: &Node, site: &HadoopConfig, name: &str, runtime: &Runtime, findings: &mut Findings) {
    let real = |path: &Path| path.canonicalize().unwrap_or(path.to_owned());
    let is_listed = |dir: &Path, list: &BTreeSet<Allowed>| {
        list.iter().any(|entry| matches!(entry, Allowed::Path(listed) if real(dir).starts_with(real(listed))))
    };
    let may_write = |dir: &Path| is_listed(dir, &runtime.rw_mounts);
    let may_read = |dir: &Path| may_write(dir) || is_listed(dir, &runtime.ro_mounts);
    let local = site
        .dirs(LOCAL_DIRS)
        .into_iter()
        .filter(|dir| !may_write(&dir.join("usercache")) || !may_read(&dir.join("filecache")));
    let logs = site.dirs(LOG_DIRS).into_iter().filter(|dir| !may_write(dir));
    let missing = local.chain(logs).map(|dir| dir.display().to_string()).collect::<Vec<_>>().join(",");
    if !missing.is_empty() {
        let key = format!("{name}.allowed.rw-mounts");
        let problem =
            format!("every {name} job fails, since {key} lacks the NodeManager's directories {missing}");
        findings.fault("runtime-mounts", problem, node.add_in_config(name, &key, missing));
    }
}

/// Returns whether the executor would run it.
fn check_binary(node: &Node, name: &str, runtime: &Runtime, findings: &mut Findings) -> Result<bool> {
    if !runtime.binary.exists() {
        let found = ["/usr/bin", "/usr/sbin", "/usr/local/bin"]
            .map(|dir| Path::new(dir).join(name))
            .into_iter()
            .find(|path| path.exists());
        let remedy = match found {
            Some(path) => node.set_in_config(name, &format!("{name}.binary={}", path.display())),
            None => format!("install {name}, or take it out of {RUNTIMES}"),
        };
        findings.fault(
            "runtime-binary",
            format_args!("{name}.binary is {}, which does not exist", runtime.binary),
            remedy,
        );
        return Ok(false);
    }
    findings.collect("runtime-binary", |faults| {
        installation::check_path(&runtime.binary, faults).map(|_| faults.is_empty())
    })
}

fn check_daemon(site: &HadoopConfig, docker: &Docker, findings: &mut Findings) {
    let ask = |format: &str| {
        let mut client = limited(&*docker.runtime.binary);
        output_of(client.envs(docker.host.iter().map(|host| ("DOCKER_HOST", host))).args(["info", format]))
    };
    let from_podman = |error| ask("--format={{.Host.CgroupManager}}").map_err(|_| error);
    let use_cgroupfs =
        r#"add "exec-opts": ["native.cgroupdriver=cgroupfs"] to /etc/docker/daemon.json, and restart Docker"#;
    match ask("--format={{.CgroupDriver}}").or_else(from_podman).as_deref() {
        // The NodeManager names its cgroup as the parent only on v1, or through the devices link.
        Ok("systemd") if cgroups::has_v1_view(site) => findings.fault(
            "docker-driver",
            "Docker's systemd cgroup driver refuses the NodeManager's cgroups",
            use_cgroupfs,
        ),
        Ok("systemd") => findings.note(format_args!(
            "Docker containers get no usage log with the systemd cgroup driver: {use_cgroupfs}"
        )),
        Ok("") => {
            findings.fault("docker-daemon", "Docker's daemon does not answer", "systemctl start docker")
        }
        Err(error) => findings.fault(
            "docker-daemon",
            format_args!("docker info fails: {error}"),
            "systemctl start docker",
        ),
        Ok(_) => {}
    }
}
