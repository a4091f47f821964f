//! `ce-admin demo`: the real executor and the real kernel, on a node that exists only while this runs.

use crate::show;
use container_executor::model::error::{Context, Result};
use container_executor::sandbox::{self, CgroupVersion, NM_GID, NM_UID, Sandbox};
use std::fs;
use std::path::Path;

const APPLICATION: &str = "application_1700000000000_0001";
const CONTAINER: &str = "container_e07_1700000000000_0001_01_000002";
const GPU_MAJOR: u32 = 195;
const SETTINGS: &str =
    "[devices]\nmodule.enabled=true\ndevices.denied-numbers=c-195:2\n[resources]\nmodule.enabled=true";
const FORKING_JOB: &str =
    "(for n in 1 2 3 4 5 6 7 8 9 10 11 12; do /bin/sleep 0.2 & done) 2>&-\nexec /bin/sleep 0.4\n";

pub fn run(executor: &Path) -> Result<()> {
    let version = CgroupVersion::of_host()?;
    let node = Sandbox::new(executor, version)?;
    node.configure(SETTINGS)?;
    let version = if version == CgroupVersion::V1 { 1 } else { 2 };
    show(format_args!(
        "A throwaway node on cgroup v{version}, with three GPUs. Its administrator denies {GPU_MAJOR}:2 to all."
    ))?;

    isolate_devices(&node)?;
    limit_processes(&node)?;
    show("\n4. The administrator's view.\n   # ce-admin inspect\n")?;
    crate::inspect::run(&crate::load_config(Path::new(sandbox::CONFIG))?, &Default::default())?;
    drop(node);
    show("\nThe node is gone again.")
}

/// Calls the executor as the unprivileged agent. Returns whether it succeeded.
fn call(node: &Sandbox, arguments: &str) -> Result<bool> {
    show(format_args!("   $ container-executor {arguments}"))?;
    let output = node.executor().args(arguments.split(' ')).output().context(|| "cannot run the executor")?;
    String::from_utf8_lossy(&output.stderr).lines().try_for_each(|line| show(format_args!("   {line}")))?;
    Ok(output.status.success())
}

fn isolate_devices(node: &Sandbox) -> Result<()> {
    show("\n1. The unprivileged agent grants a container GPU 0, and excludes GPU 1.")?;
    let cgroup = node.make_cgroup("devices", CONTAINER)?;
    let grant = format!("--module-devices --container_id {CONTAINER} --allowed_devices {GPU_MAJOR}");
    ensure!(call(node, &format!("{grant}:0 --excluded_devices c-{GPU_MAJOR}:1-rwm"))?, "the call failed");
    for minor in 0..3 {
        let is_allowed = node.can_open(&cgroup, GPU_MAJOR, minor)?;
        let verdict = if is_allowed { "allowed" } else { "refused by the kernel: Operation not permitted" };
        show(format_args!("   The container opens {GPU_MAJOR}:{minor}: {verdict}"))?;
        ensure!(minor == 0 || !is_allowed, "the device is not isolated");
    }
    show("\n2. The agent tries to grant the denied GPU.")?;
    ensure!(!call(node, &format!("{grant}:2"))?, "the call was not refused");
    Ok(())
}

fn limit_processes(node: &Sandbox) -> Result<()> {
    show("\n3. The container gets 64 MiB and 8 processes. Its job, run as alice, tries to start 12.")?;
    if !call(node, &format!("--module-resources --container_id {CONTAINER} --memory 64m --pids 8"))? {
        return show("   Skipped: the throwaway node cannot have these controllers on this machine.");
    }
    let home = sandbox::HOME;
    for dir in ["local", "local/usercache", "logs", "private"] {
        let path = Path::new(home).join(dir);
        fs::create_dir(&path).and_then(|()| std::os::unix::fs::chown(&path, Some(NM_UID), Some(NM_GID)))?;
    }
    fs::write(format!("{home}/private/job"), FORKING_JOB)
        .and(fs::write(format!("{home}/private/tokens"), ""))?;
    let launch = format!(
        "alice alice 1 {APPLICATION} {CONTAINER} {home}/local/usercache/alice/appcache/{APPLICATION}/{CONTAINER} \
         {home}/private/job {home}/private/tokens --http {home}/private/pid {home}/local {home}/logs cgroups=none"
    );
    let output = node.executor().args(launch.split(' ')).output()?;
    ensure!(output.status.success(), "the launch failed: {}", String::from_utf8_lossy(&output.stderr));
    for log in ["stderr", "container-usage.log"] {
        let text = fs::read_to_string(format!("{home}/logs/{APPLICATION}/{CONTAINER}/{log}"))
            .context(|| format!("the job's {log}"))?;
        show(format_args!("   The job's {log}:"))?;
        text.lines().try_for_each(|line| show(format_args!("     {line}")))?;
    }
    Ok(())
}
