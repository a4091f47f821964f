//! The facts of this machine that the device policy depends on.

use crate::model::devices::{Kind, Machine, Target};
use crate::model::error::{Context, Result};
use std::cell::OnceCell;
use std::path::Path;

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

    fn node(&self, path: &Path) -> Result<Target> {
        let stat = nix::sys::stat::stat(path).context(|| format!("cannot examine {}", path.display()))?;
        Target::of_node(&stat).ok_or_else(|| error!("{} is not a device node", path.display()))
    }
}
