//! Made-up accelerators: the tables that their drivers would have, seen by the sandbox alone.

use super::{Context, HOME, bind, mount_new, write};
use std::io;
use std::path::Path;

pub const CAPS_MAJOR: u32 = 237;
pub const UVM_MAJOR: u32 = 234;
pub const MIG_MINORS: &str = "/proc/driver/nvidia-caps/mig-minors";

/// The minor of a GPU instance. Its eight compute instances follow it.
pub fn slice_minor(gpu: u32, instance: u32) -> u32 {
    3 + 135 * gpu + 9 * instance
}

fn put(path: &str, text: &str) -> io::Result<()> {
    std::fs::create_dir_all(Path::new(path).with_file_name(""))
        .context(format_args!("make the directory of {path}"))?;
    write(path, text)
}

/// Replaces `/proc/devices`.
pub fn set_drivers(drivers: &[(u32, &str)]) -> io::Result<()> {
    let lines: String = drivers.iter().map(|(major, name)| format!("{major:3} {name}\n")).collect();
    let file = format!("{HOME}/etc/devices");
    let is_bound = Path::new(&file).exists();
    write(&file, &format!("Character devices:\n{lines}\nBlock devices:\n"))?;
    if is_bound { Ok(()) } else { bind(file, "/proc/devices") }
}

/// Card N is 195:N, has the DRM minors N and 128 + N, and is cut into the GPU instances in `slices[N]`.
pub fn add_nvidia_cards(slices: &[&[u32]]) -> io::Result<()> {
    set_drivers(&[
        (195, "nvidia"),
        (195, "nvidiactl"),
        (226, "drm"),
        (UVM_MAJOR, "nvidia-uvm"),
        (CAPS_MAJOR, "nvidia-caps"),
    ])?;
    for dir in ["/proc/driver", "/sys/bus", "/sys/dev/char"] {
        mount_new("tmpfs", dir, "mode=755")?;
    }
    for (gpu, instances) in (0..).zip(slices) {
        let address = format!("0000:{:02x}:00.0", 0x10 + gpu);
        let information =
            format!("Model: \t\t NVIDIA A100\nBus Location: \t {address}\nDevice Minor: \t {gpu}\n");
        put(&format!("/proc/driver/nvidia/gpus/{address}/information"), &information)?;
        for (name, minor) in [("card", gpu), ("renderD", 128 + gpu)] {
            put(&format!("/sys/bus/pci/devices/{address}/drm/{name}{minor}/dev"), &format!("226:{minor}\n"))?;
            put(&format!("/sys/dev/char/226:{minor}/uevent"), &format!("DEVNAME=dri/{name}{minor}\n"))?;
            std::os::unix::fs::symlink(
                format!("/sys/bus/pci/devices/{address}"),
                format!("/sys/dev/char/226:{minor}/device"),
            )?;
        }
        for &instance in *instances {
            let access = format!("/proc/driver/nvidia/capabilities/gpu{gpu}/mig/gi{instance}/access");
            put(&access, &format!("DeviceFileMinor: {}\n", slice_minor(gpu, instance)))?;
        }
    }
    let mut table = "config 1\nmonitor 2\n".to_owned();
    for (gpu, instance) in (0..32).flat_map(|gpu| (0..15).map(move |instance| (gpu, instance))) {
        let minor = slice_minor(gpu, instance);
        table += &format!("gpu{gpu}/gi{instance}/access {minor}\n");
        table
            .extend((0..8).map(|compute| {
                format!("gpu{gpu}/gi{instance}/ci{compute}/access {}\n", minor + 1 + compute)
            }));
    }
    put(MIG_MINORS, &table)
}

/// Gaudi card N is 261:N, and has the control node 508:N.
pub fn add_gaudi_cards(count: u32) -> io::Result<()> {
    set_drivers(&[(261, "accel"), (508, "habanalabs")])?;
    mount_new("tmpfs", "/sys/dev/char", "mode=755")?;
    for card in 0..count {
        for (name, major) in [("accel", 261), ("accel_controlD", 508)] {
            put(
                &format!("/sys/dev/char/261:{card}/device/accel/{name}{card}/dev"),
                &format!("{major}:{card}\n"),
            )?;
        }
    }
    Ok(())
}
