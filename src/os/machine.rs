//! The facts of this machine that the device policy depends on.

use super::{report, subprocess};
use crate::config::Config;
use crate::model::devices::{Kind, Machine, NVIDIA_MAJOR, NVIDIA_UVM, Pattern, Target};
use crate::model::error::{Context, Error, Result};
use nix::errno::Errno;
use std::cell::OnceCell;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

const MODPROBE_MILLISECONDS: u16 = 20_000;

/// Reads `/proc/devices` when it is first asked for a driver.
#[derive(Default)]
pub struct ThisMachine(OnceCell<Result<Vec<(Kind, u32, String)>>>);

impl Machine for ThisMachine {
    fn drivers(&self) -> Result<&[(Kind, u32, String)]> {
        let read = || {
            let text = std::fs::read_to_string("/proc/devices").context(|| "cannot read /proc/devices")?;
            let (char_drivers, block_drivers) = text.split_once("Block devices:").unwrap_or((&text, ""));
            let lines = char_drivers.lines().map(|line| (Kind::Char, line));
            let drivers = lines.chain(block_drivers.lines().map(|line| (Kind::Block, line))).filter_map(
                |(kind, line)| {
                    let (major, name) = line.trim().split_once(' ')?;
                    Some((kind, major.parse().ok()?, name.to_owned()))
                },
            );
            Ok(drivers.collect())
        };
        self.0.get_or_init(read).as_deref().map_err(Clone::clone)
    }

    fn node(&self, path: &Path) -> Result<Option<Target>> {
        let stat = nix::sys::stat::stat(path).context(|| format!("cannot examine {}", path.display()))?;
        Ok(Target::of_node(&stat))
    }

    fn open(&self, path: &str) -> Result<Option<Box<dyn BufRead + '_>>> {
        let file = std::fs::File::open(path).if_exists().unless(Errno::ENOTDIR);
        let file = file.context(|| format!("cannot read {path}"))?.flatten();
        // `take` spares the calls that ask a file for its size, which these do not know.
        Ok(file.map(|file| Box::new(BufReader::new(file.take(u64::MAX))) as _))
    }

    fn list(&self, dir: &str) -> Result<Vec<String>> {
        let names = std::fs::read_dir(dir).and_then(|entries| {
            entries
                .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
                .collect::<std::io::Result<Vec<_>>>()
        });
        let names = names.if_exists().unless(Errno::ENOTDIR).context(|| format!("cannot list {dir}"))?;
        Ok(names.flatten().unwrap_or_default())
    }
}

impl ThisMachine {
    /// CUDA has `nvidia-uvm` loaded at its first use, for any user. But that module's major is chosen only
    /// then, and a container with `devices.allow-only` needs it in its rules from the start.
    pub fn prepared_for(config: &Config) -> Result<Self> {
        let machine = Self::default();
        let mut allowed = config.devices.iter().flat_map(|lists| lists.allow_only.iter().flatten());
        let has_cards = || {
            Ok::<_, Error>(
                machine.drivers()?.iter().any(|driver| (driver.0, driver.1) == (Kind::Char, NVIDIA_MAJOR)),
            )
        };
        if !allowed.any(Pattern::names_uvm) || machine.char_major(NVIDIA_UVM)?.is_some() || !has_cards()? {
            return Ok(machine);
        }
        let loaded = subprocess::ask_child(MODPROBE_MILLISECONDS, || {
            super::sys::startup::reset_signals()?;
            let status =
                subprocess::spawn(subprocess::root_command("/sbin/modprobe".as_ref())?.arg(NVIDIA_UVM))?
                    .wait()?;
            status.success().ok_or_else(|| error!("modprobe ended ({status})"))
        });
        loaded.context(|| "CUDA will not start, since nvidia-uvm is not loaded").unwrap_or_else(report::warn);
        Ok(Self::default())
    }
}
