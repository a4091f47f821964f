//! The most memory that a container has needed. The kernel's own peak counts page cache too, so a job that
//! reads a large file looks full.

use crate::cgroup::Cgroup;
use crate::os::sys::process;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Estimate {
    bytes: Option<u64>,
    /// At the sample before: the cache, and the kernel's peak.
    earlier: Option<(u64, Option<u64>)>,
}

impl Estimate {
    fn add(&mut self, (usage, cache, peak): (u64, u64, Option<u64>)) {
        let mut needed = usage.saturating_sub(cache);
        // If the kernel's peak has risen since, that shows a spike between the two samples.
        if let Some((earlier_cache, earlier_peak)) = self.earlier
            && peak > earlier_peak
        {
            needed = needed.max(peak.unwrap_or(0).saturating_sub(cache.max(earlier_cache)));
        }
        (self.bytes, self.earlier) = (self.bytes.max(Some(needed)), Some((cache, peak)));
    }
}

pub(super) struct Sampler<'a> {
    cgroup: &'a Cgroup,
    estimate: Estimate,
}

impl<'a> Sampler<'a> {
    /// Call before the container starts.
    pub fn start(cgroup: &'a Cgroup) -> Self {
        let mut sampler = Self { cgroup, estimate: Estimate::default() };
        sampler.sample();
        sampler.estimate.bytes = None;
        sampler
    }

    fn sample(&mut self) {
        if let Ok(sample) = self.cgroup.memory_sample() {
            self.estimate.add(sample);
        }
    }

    /// Takes samples for as long as `wait` runs.
    pub fn during<T>(&mut self, wait: impl FnOnce() -> T) -> T {
        let (waiting, ended) = mpsc::channel::<()>();
        process::with_threads(|scope| {
            // Without a thread, the first and the last sample still give a figure.
            let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
                let mut pause = FIRST_PAUSE;
                while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                    self.sample();
                    pause = LONGEST_PAUSE.min(pause * 5 / 4);
                }
            });
            let result = wait();
            drop(waiting);
            result
        })
    }

    pub fn finish(mut self) -> Option<u64> {
        self.sample();
        self.estimate.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spike_between_samples_counts_and_cache_does_not() {
        let mut estimate = Estimate::default();
        for sample in [(0, 0, Some(0)), (510, 500, Some(510)), (510, 500, Some(600)), (20, 0, Some(600))] {
            estimate.add(sample);
        }
        assert_eq!(estimate.bytes, Some(100));
    }
}
