//! The values of `--module-resources`, and their check against the administrator's caps.

use crate::config;
use crate::error::{Context, Result};
use crate::names::{is_number, number};
use std::fmt::{self, Display};

/// One exbibyte, so that no sum of sizes can overflow.
const MAX_SIZE: u64 = 1 << 60;
const MIN_MEMORY: u64 = 1 << 20;
/// `PID_MAX_LIMIT`.
const MAX_PIDS: u64 = 1 << 22;
const MAX_CORES: f64 = 8192.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    At(u64),
    Unlimited,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Headroom {
    Bytes(u64),
    Percent(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Throttle {
    pub disk: (u32, u32),
    /// In the order of `Throttle::KEYS`.
    pub limits: [Option<Limit>; 4],
}

/// `None` leaves a value as it is.
#[derive(Debug, Default, PartialEq)]
pub struct Request {
    pub memory: Option<u64>,
    pub headroom: Option<Headroom>,
    pub swap: Option<Limit>,
    /// Microseconds in each [`Request::CPU_PERIOD`].
    pub cpu_quota: Option<Limit>,
    pub cpu_weight: Option<u64>,
    pub cpuset: Option<String>,
    pub mems: Option<String>,
    pub pids: Option<Limit>,
    pub throttles: Vec<Throttle>,
}

pub fn parse_size(text: &str) -> Result<u64> {
    let size = parse_size::Config::new().with_binary().parse_size(text).ok().filter(|&size| size <= MAX_SIZE);
    size.ok_or_else(|| error!("{text:?} is not a size such as 512m or 4GiB, of at most 1 EiB"))
}

pub fn parse_memory(text: &str) -> Result<u64> {
    let size = parse_size(text)?;
    ensure!(size >= MIN_MEMORY, "{text:?} is less than 1 MiB; a size without a suffix counts bytes");
    Ok(size)
}

pub fn parse_pids(text: &str) -> Result<u64> {
    number(text, 1..=MAX_PIDS)
}

/// Cores, as a quota.
pub fn parse_cpus(text: &str) -> Result<u64> {
    let cores = text
        .parse()
        .ok()
        .filter(|cores: &f64| is_number(&text.replace('.', "")) && (0.01..=MAX_CORES).contains(cores));
    let cores = cores.ok_or_else(|| error!("{text:?} is not a number of cores from 0.01 to {MAX_CORES}"))?;
    Ok((cores * Request::CPU_PERIOD as f64).round() as u64)
}

/// `0-3,8`
pub fn parse_id_list(text: &str) -> Result<String> {
    let check = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        number(last, number(first, 0..=u16::MAX)?..=u16::MAX).map(drop)
    };
    text.split(',').try_for_each(check).context(|| format!("{text:?} is not a list such as 0-3,8"))?;
    Ok(text.to_owned())
}

impl Limit {
    /// `max`, or what `parse` takes.
    pub fn parse(text: &str, parse: impl Fn(&str) -> Result<u64>) -> Result<Self> {
        if text == "max" { Ok(Self::Unlimited) } else { parse(text).map(Self::At) }
    }

    pub fn value(self) -> Option<u64> {
        match self {
            Self::At(value) => Some(value),
            Self::Unlimited => None,
        }
    }

    /// The number, or the word that a cgroup file has for no limit.
    pub fn or(self, unlimited: &str) -> String {
        self.value().map_or(unlimited.to_owned(), |value| value.to_string())
    }
}

impl Headroom {
    pub fn parse(text: &str) -> Result<Self> {
        match text.strip_suffix('%') {
            Some(percent) => number(percent, 0..=1000).map(Self::Percent),
            None => parse_size(text).map(Self::Bytes),
        }
    }

    pub fn added_to(self, grant: u64) -> u64 {
        grant.saturating_add(match self {
            Self::Bytes(bytes) => bytes,
            Self::Percent(percent) => {
                (u128::from(grant) * u128::from(percent) / 100).try_into().unwrap_or(u64::MAX)
            }
        })
    }
}

impl Throttle {
    const KEYS: [&str; 4] = ["rbps", "wbps", "riops", "wiops"];

    /// `8:0,rbps=100m,wiops=500`
    pub fn parse(text: &str) -> Result<Self> {
        let (disk, settings) =
            text.split_once(',').ok_or_else(|| error!("{text:?} is not of the form 8:0,rbps=100m"))?;
        let mut throttle = Self { disk: crate::devices::parse_numbers(disk)?, limits: [None; 4] };
        for setting in settings.split(',') {
            let (key, value) = setting.split_once('=').unwrap_or((setting, ""));
            let index = Self::KEYS.iter().position(|&known| known == key);
            let index = index.ok_or_else(|| error!("{key:?} is not rbps, wbps, riops or wiops"))?;
            let limit = Limit::parse(value, |value| {
                let rate = if key.ends_with("bps") {
                    parse_size(value)?
                } else {
                    number(value, 0..=u32::MAX - 1)?.into()
                };
                // On v1 a rate of 0 would mean no limit, and v2 takes none below 2.
                ensure!(rate >= 2, "{key} must be at least 2, or max");
                Ok(rate)
            })?;
            ensure!(throttle.limits[index].replace(limit).is_none(), "{key} is given twice");
        }
        Ok(throttle)
    }
}

impl Request {
    pub const CPU_PERIOD: u64 = 100_000;

    pub fn check(&self, config: &config::Resources) -> Result<()> {
        config.module_enabled.then_some(()).ok_or_else(|| config::module_is_off("resources"))?;
        let capped = [("pids", self.pids, config.pids_max), ("swap", self.swap, config.swap_max)];
        for (name, asked, cap) in capped {
            if let Some((asked, cap)) = asked.zip(cap) {
                ensure!(
                    asked <= Limit::At(cap),
                    "--{name} {asked} is above the config's resources.{name}-max of {cap}"
                );
            }
        }
        Ok(())
    }

    /// The plan that `--dry-run` prints.
    pub fn describe(&self) -> Vec<String> {
        let quota = |quota| format!("{quota} microseconds in every {}", Self::CPU_PERIOD);
        let values = [
            ("memory", self.memory.map(|bytes| bytes.to_string())),
            ("memory_headroom", self.headroom.map(|headroom| headroom.to_string())),
            ("swap", self.swap.map(|limit| limit.to_string())),
            ("cpus", self.cpu_quota.map(quota)),
            ("cpu_weight", self.cpu_weight.map(|weight| weight.to_string())),
            ("cpuset", self.cpuset.clone()),
            ("mems", self.mems.clone()),
            ("pids", self.pids.map(|limit| limit.to_string())),
        ];
        let throttles = self.throttles.iter().map(|throttle| ("io_max", Some(throttle.to_string())));
        values
            .into_iter()
            .chain(throttles)
            .filter_map(|(name, value)| Some(format!("set {name} {}", value?)))
            .collect()
    }
}

impl Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.or("max"))
    }
}

impl Display for Headroom {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => write!(formatter, "{bytes}"),
            Self::Percent(percent) => write!(formatter, "{percent}%"),
        }
    }
}

/// As v2's `io.max` takes it.
impl Display for Throttle {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.disk.0, self.disk.1)?;
        let mut named = Self::KEYS.iter().zip(self.limits).filter_map(|(key, limit)| Some((key, limit?)));
        named.try_for_each(|(key, limit)| write!(formatter, " {key}={limit}"))
    }
}
