//! The values of `--module-resources`.

use crate::model::error::{Context, Result};
use crate::model::names::{is_number, number};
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

/// The memory that a container is promised, and how far it may go over that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grant {
    pub bytes: u64,
    pub headroom: Headroom,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Throttle {
    pub disk: (u32, u32),
    /// In the order of `Throttle::KEYS`.
    pub limits: [Option<Limit>; 4],
}

/// `None` leaves a value as it is.
#[derive(Debug, Default, PartialEq)]
pub struct Limits {
    pub memory: Option<u64>,
    pub headroom: Option<Headroom>,
    pub swap: Option<Limit>,
    /// Microseconds in each [`Limits::CPU_PERIOD`].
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
    Ok((cores * Limits::CPU_PERIOD as f64).round() as u64)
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

impl Grant {
    /// The kernel rounds a limit down to whole pages, of at most this size.
    const LARGEST_PAGE: u64 = 64 << 10;

    pub fn limit(self) -> u64 {
        self.headroom.added_to(self.bytes)
    }

    /// Whether the kernel would show `shown` for a limit that was written as `written`.
    pub fn is_rounded(written: u64, shown: Option<u64>) -> bool {
        shown.is_some_and(|shown| written.abs_diff(shown) < Self::LARGEST_PAGE)
    }

    /// The memory granted to a cgroup with this limit, by the first of `candidates` that explains it.
    /// A limit that the agent wrote itself, as a stock NodeManager does, is all grant.
    pub fn under(limit: Option<u64>, candidates: impl IntoIterator<Item = Self>) -> Option<u64> {
        let mut candidates = candidates.into_iter();
        candidates.find(|grant| Self::is_rounded(grant.limit(), limit)).map(|grant| grant.bytes).or(limit)
    }
}

impl Throttle {
    const KEYS: [&str; 4] = ["rbps", "wbps", "riops", "wiops"];

    /// `rbps=104857600 wiops=max`
    pub fn settings(&self) -> String {
        let named =
            Self::KEYS.iter().zip(self.limits).filter_map(|(key, limit)| Some(format!("{key}={}", limit?)));
        named.collect::<Vec<_>>().join(" ")
    }

    /// `8:0,rbps=100m,wiops=500`
    pub fn parse(text: &str) -> Result<Self> {
        let (disk, settings) =
            text.split_once(',').ok_or_else(|| error!("{text:?} is not of the form 8:0,rbps=100m"))?;
        let mut throttle = Self { disk: crate::model::devices::parse_numbers(disk)?, limits: [None; 4] };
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

impl Limits {
    pub const CPU_PERIOD: u64 = 100_000;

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

impl Display for Throttle {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{} {}", self.disk.0, self.disk.1, self.settings())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary_in_any_letter_case() {
        assert_eq!(
            ["512m", "4G", "4GiB"].map(|text| parse_size(text).unwrap()),
            [512 << 20, 4 << 30, 4 << 30]
        );
        assert!(parse_memory("512").is_err() && parse_size("2e").is_err());
    }

    #[test]
    fn cores_become_a_quota() {
        assert_eq!(parse_cpus("1.5").unwrap(), 150_000);
        assert!(["0", "1e2", "inf", "-1"].iter().all(|text| parse_cpus(text).is_err()));
    }

    #[test]
    fn recorded_grant_counts_only_while_it_explains_the_limit() {
        let grant = Grant { bytes: 64 << 20, headroom: Headroom::parse("25%").unwrap() };
        let granted = [Some(80 << 20), Some(200 << 20), None].map(|limit| Grant::under(limit, [grant]));
        assert_eq!(granted, [Some(64 << 20), Some(200 << 20), None]);
    }

    #[test]
    fn throttle_is_shown_as_cgroup_v2_takes_it() {
        assert_eq!(
            Throttle::parse("8:0,wiops=max,rbps=1m").unwrap().to_string(),
            "8:0 rbps=1048576 wiops=max"
        );
        assert!(
            ["8:0", "8:0,rbps=0", "8:0,x=5", "8:0,rbps=5,rbps=6"]
                .iter()
                .all(|text| Throttle::parse(text).is_err())
        );
    }
}
