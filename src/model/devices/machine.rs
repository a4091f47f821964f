//! The facts of a machine that the meaning of a device's name depends on.

use super::{Kind, NVIDIA_MAJOR, Target};
use crate::model::error::{Context, Result};
use std::io::BufRead;
use std::path::Path;

pub const NVIDIA_CAPS: &str = "nvidia-caps";
pub const NVIDIA_UVM: &str = "nvidia-uvm";

pub trait Machine {
    /// From `/proc/devices`.
    fn drivers(&self) -> Result<&[(Kind, u32, String)]>;
    /// `None` if the file exists, but is no device node.
    fn node(&self, path: &Path) -> Result<Option<Target>>;
    /// `None` if there is no such file.
    fn open(&self, path: &str) -> Result<Option<Box<dyn BufRead + '_>>>;
    /// The names in a directory, which are none if there is no such directory.
    fn list(&self, dir: &str) -> Result<Vec<String>>;

    fn read(&self, path: &str) -> Result<Option<String>> {
        self.open(path)?.map(std::io::read_to_string).transpose().context(|| format!("cannot read {path}"))
    }

    fn char_major(&self, driver: &str) -> Result<Option<u32>> {
        let found = self.drivers()?.iter().find(|(kind, _, name)| *kind == Kind::Char && name == driver);
        Ok(found.map(|&(_, major, _)| major))
    }

    /// Its usual path, or for a whole major its driver.
    fn name_of(&self, Target { kind, major, minor }: Target) -> Option<String> {
        let mut drivers = self.drivers().ok()?.iter();
        let driver =
            drivers.find(|driver| (driver.0, driver.1) == (kind, major)).map(|(_, _, name)| name.as_str());
        let Some(minor) = minor else { return driver.map(str::to_owned) };
        // NVIDIA's nodes are not in sysfs.
        let name = match (kind, major, driver, minor) {
            (Kind::Char, NVIDIA_MAJOR, _, 255) => "nvidiactl".to_owned(),
            (Kind::Char, NVIDIA_MAJOR, _, 254) => "nvidia-modeset".to_owned(),
            (Kind::Char, NVIDIA_MAJOR, ..) => format!("nvidia{minor}"),
            (.., Some(NVIDIA_CAPS), _) => format!("nvidia-caps/nvidia-cap{minor}"),
            (.., Some(NVIDIA_UVM), 0) => "nvidia-uvm".to_owned(),
            (.., Some(NVIDIA_UVM), 1) => "nvidia-uvm-tools".to_owned(),
            _ => {
                let dir = if kind == Kind::Char { "char" } else { "block" };
                let event = self.read(&format!("/sys/dev/{dir}/{major}:{minor}/uevent")).ok()??;
                event.lines().find_map(|line| line.strip_prefix("DEVNAME="))?.to_owned()
            }
        };
        Some(format!("/dev/{name}"))
    }
}
