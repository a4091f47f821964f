//! Adds a device policy to a cgroup, and keeps the record of it that makes calls add up.
//!
//! The record is no proof of what the kernel enforces, since others can reset a cgroup's rules.
//! Every call therefore gives the kernel the whole policy again.

use super::Cgroup;
use crate::model::devices::Policy;
use crate::model::error::{Context, Result};
use std::ffi::CStr;

const RECORD: &CStr = c"trusted.container-executor.devices";
const FORMAT: u8 = 1;
/// Written before the kernel is told, so that the next call finishes what an interrupted one began.
const PENDING: u8 = 0;
const IN_FORCE: u8 = 1;

pub(super) enum Earlier {
    Nothing,
    Interrupted(Policy),
    InForce(Policy),
}

impl Earlier {
    fn record(&self) -> Option<Vec<u8>> {
        match self {
            Self::Nothing => None,
            Self::Interrupted(policy) => Some(record(PENDING, policy)),
            Self::InForce(policy) => Some(record(IN_FORCE, policy)),
        }
    }

    /// For a call that failed before the kernel took any of it, so that it does not burden the next.
    pub fn restore(&self, cgroup: &Cgroup) {
        cgroup.set_record(RECORD, self.record().as_deref()).unwrap_or_else(crate::os::report::warn);
    }
}

fn record(state: u8, policy: &Policy) -> Vec<u8> {
    [&[FORMAT, state], &policy.encode()[..]].concat()
}

impl Cgroup {
    fn earlier_devices(&self) -> Result<Earlier> {
        let Some(record) = self.record(RECORD)? else { return Ok(Earlier::Nothing) };
        let earlier = match &record[..] {
            [FORMAT, PENDING, policy @ ..] => Policy::decode(policy).map(Earlier::Interrupted),
            [FORMAT, IN_FORCE, policy @ ..] => Policy::decode(policy).map(Earlier::InForce),
            _ => None,
        };
        earlier.ok_or_else(|| error!("{RECORD:?} of {} has an unknown format", self.dir.path.display()))
    }

    /// What we have had the kernel refuse this cgroup. `None` while a call is unfinished.
    pub fn device_policy(&self) -> Result<Option<Policy>> {
        Ok(match self.earlier_devices()? {
            Earlier::Nothing => Some(Policy::default()),
            Earlier::Interrupted(_) => None,
            Earlier::InForce(policy) => Some(policy),
        })
    }

    /// From its return on, the kernel refuses all that `added` and earlier calls refuse.
    pub fn restrict_devices(&self, added: Policy) -> Result<()> {
        let restrict = || {
            let _lock = self.lock(self.interface.layout().device_lock)?;
            self.require(super::Controller::Devices)?;
            let earlier = self.earlier_devices()?;
            let policy = match &earlier {
                Earlier::Nothing => added,
                Earlier::Interrupted(policy) | Earlier::InForce(policy) => added.merge(policy),
            };
            if policy.is_empty() {
                return Ok(());
            }
            policy.check_size()?;

            let mut record = record(PENDING, &policy);
            self.set_record(RECORD, Some(&record))?;
            self.interface.enforce_devices(self, &policy, &earlier)?;
            record[1] = IN_FORCE;
            self.set_record(RECORD, Some(&record))
        };
        restrict().context(|| format!("cannot isolate the devices of {}", self.dir.path.display()))
    }
}
