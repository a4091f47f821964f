//! Policy for `--run-runc-container`: the NodeManager's JSON to a plan. Touches nothing.
//!
//! Java leaves out every zero, false and null, so most fields have defaults.

use crate::model::error::{Context, Exit, Result};
use crate::model::job::{Job, MAX_DISKS, Placement};
use crate::model::names::{AbsolutePath, Component, ContainerId, HierarchyName, is_word};
use crate::policy::mounts::{Bind, MAX_MOUNTS};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::PathBuf;

/// The kernel stacks no more.
const MAX_LAYERS: usize = 500;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    run_as_user: String,
    username: String,
    application_id: String,
    container_id: String,
    pid_file: PathBuf,
    container_script_path: PathBuf,
    container_credentials_path: PathBuf,
    #[serde(default)]
    https: u32,
    keystore_path: Option<PathBuf>,
    truststore_path: Option<PathBuf>,
    local_dirs: Vec<PathBuf>,
    log_dirs: Vec<PathBuf>,
    layers: Value,
    #[serde(default)]
    reap_layer_keep_count: u32,
    oci_runtime_config: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer {
    media_type: String,
    path: PathBuf,
}

#[derive(Deserialize)]
struct Oci {
    process: Process,
    hostname: Option<String>,
    #[serde(default)]
    mounts: Vec<Mount>,
    linux: Linux,
}

#[derive(Debug, Deserialize)]
pub struct Process {
    pub args: Vec<String>,
    pub env: Vec<String>,
    pub cwd: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Mount {
    r#type: String,
    source: PathBuf,
    destination: PathBuf,
    options: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Linux {
    cgroups_path: Option<String>,
    #[serde(default)]
    pub resources: Resources,
    pub seccomp: Option<Seccomp>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resources {
    pub cpu: Option<Value>,
    #[serde(rename = "blockIO")]
    pub block_io: Option<Value>,
}

/// Without `listenerPath`, which would have root connect to a socket of the caller's choice.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Seccomp {
    default_action: String,
    default_errno_ret: Option<u32>,
    architectures: Option<Value>,
    flags: Option<Value>,
    syscalls: Option<Value>,
}

#[derive(Debug)]
pub struct Plan {
    pub user: String,
    pub id: ContainerId,
    pub job: Job,
    /// The base layer comes first.
    pub layers: Vec<AbsolutePath>,
    pub layers_to_keep: u32,
    pub process: Process,
    pub hostname: Option<String>,
    pub binds: Vec<Bind>,
    pub linux: Linux,
    /// The hierarchy of the request's `cgroupsPath`.
    pub hierarchy: Option<HierarchyName>,
}

pub fn plan(json: &[u8]) -> Result<Plan> {
    let request = serde_json::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json));
    let request: Request =
        request.map_err(|cause| error!("the command file is malformed: {cause}").exit(Exit::RUNC_REQUEST))?;
    check(request).exit(Exit::RUNC)
}

fn part<T: serde::de::DeserializeOwned>(name: &str, value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|cause| error!("{name}: {cause}"))
}

fn disks(name: &str, paths: Vec<PathBuf>) -> Result<Vec<AbsolutePath>> {
    ensure!((1..=MAX_DISKS).contains(&paths.len()), "{name} must have 1 to {MAX_DISKS} entries");
    paths.into_iter().map(|path| AbsolutePath::parse(path).context(|| name)).collect()
}

fn check(request: Request) -> Result<Plan> {
    let id = ContainerId::parse(&request.container_id)?;
    ensure!(
        id.application() == request.application_id,
        "{id} does not belong to {:?}",
        request.application_id
    );
    let placement = Placement {
        owner: Component::parse(&request.username).context(|| "username")?,
        application: Component::parse(&request.application_id)?,
        container: (*id).clone(),
        local_dirs: disks("localDirs", request.local_dirs)?,
        log_dirs: disks("logDirs", request.log_dirs)?,
    };
    let Oci { process, hostname, mounts, linux } = part("ociRuntimeConfig", request.oci_runtime_config)?;
    let work_dir = AbsolutePath::parse(&process.cwd).context(|| "cwd")?;
    let is_work_dir =
        placement.local_dirs.iter().any(|disk| disk.join(placement.container_dir()) == *work_dir);
    ensure!(is_work_dir, "the cwd {work_dir} is not this container's work directory");
    ensure!(!process.args.is_empty(), "process.args is empty");
    if let Some(name) = &hostname {
        ensure!(is_word(name, "_.-") && name.len() <= 64, "{name:?} is not a hostname");
    }
    let cgroup =
        linux.cgroups_path.as_ref().map(AbsolutePath::parse).transpose().context(|| "cgroupsPath")?;
    if let Some(path) = &cgroup {
        let is_own = path.ends_with(&id) || path.ends_with(format!("runc-{id}"));
        ensure!(is_own, "the cgroupsPath {path} does not end in the container's id");
    }
    ensure!(mounts.len() <= MAX_MOUNTS, "there are more than {MAX_MOUNTS} mounts");

    let mut binds = mounts.into_iter().map(bind).collect::<Result<Vec<_>>>()?;
    // As Docker does, or a job's mount of the Hadoop home would cover its own directories below that.
    binds.sort_by_key(|bind| bind.destination.components().count());

    let stores = match (request.https, request.keystore_path.zip(request.truststore_path)) {
        (1, None) => bail!("https needs keystorePath and truststorePath"),
        (1, Some(stores)) => Some(stores.into()),
        _ => None,
    };
    let (script, tokens) = (request.container_script_path, request.container_credentials_path);
    let pid_file = AbsolutePath::parse(request.pid_file).context(|| "pidFile")?;
    Ok(Plan {
        user: request.run_as_user,
        id,
        job: Job { placement, work_dir, script, tokens, stores, pid_file, traffic_file: None },
        layers: layers(part("layers", request.layers)?)?,
        layers_to_keep: request.reap_layer_keep_count,
        process,
        hostname,
        binds,
        linux,
        hierarchy: cgroup.as_ref().map(HierarchyName::above).transpose()?,
    })
}

fn layers(layers: Vec<Layer>) -> Result<Vec<AbsolutePath>> {
    ensure!((1..=MAX_LAYERS).contains(&layers.len()), "layers must have 1 to {MAX_LAYERS} entries");
    let check = |layer: Layer| {
        ensure!(
            layer.media_type == "application/vnd.squashfs",
            "the layer's mediaType {:?} is not squashfs",
            layer.media_type
        );
        AbsolutePath::parse(layer.path).context(|| "a layer")
    };
    layers.into_iter().map(check).collect()
}

fn bind(mount: Mount) -> Result<Bind> {
    let mut options: Vec<_> = mount.options.iter().map(String::as_str).collect();
    options.sort_unstable();
    let check = || {
        ensure!(mount.r#type == "bind", "its type is not bind");
        let is_writable = match options[..] {
            ["rbind", "ro", "rprivate"] => false,
            ["rbind", "rprivate", "rw"] => true,
            _ => bail!("its options are not rbind, rprivate and one of ro and rw"),
        };
        let (source, destination) =
            (AbsolutePath::parse(&mount.source)?, AbsolutePath::parse(&mount.destination)?);
        Ok(Bind { source, destination, is_writable, is_shared: false })
    };
    check().context(|| format!("the mount of {:?}", mount.source))
}
