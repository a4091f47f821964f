//! Device isolation on cgroup v2: one small BPF program that looks the policy up in a map.
//!
//! The program is the same for any number of rules, so the verifier's time does not grow.

use crate::cgroup::Cgroup;
use crate::cgroup::device_record::Earlier;
use crate::model::devices::{Access, Policy};
use crate::model::error::{Context, Result};
use crate::os::sys::bpf::{self, Instruction};
use nix::errno::Errno;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

const NAME: &bpf::Name = b"yarn_devices\0\0\0\0";
/// The minor in the key of a whole major.
const ANY_MINOR: i32 = -1;

pub(super) fn enforce(cgroup: &Cgroup, policy: &Policy, earlier: &Earlier) -> Result<()> {
    let replaced = attach(cgroup, policy, earlier).inspect_err(|_| earlier.restore(cgroup))?;
    replaced.map_or(Ok(()), |filter| detach(cgroup, &filter))
}

fn detach(cgroup: &Cgroup, filter: &OwnedFd) -> Result<()> {
    bpf::detach(cgroup.dir.as_fd(), filter).context(|| "cannot detach an earlier device filter")
}

/// Returns the filter that the new one makes unnecessary.
fn attach(cgroup: &Cgroup, policy: &Policy, earlier: &Earlier) -> Result<Option<OwnedFd>> {
    let entries = policy.entries().map(|rule| {
        let minor = rule.target.minor.unwrap_or(ANY_MINOR as u32);
        ([rule.target.kind as u32, rule.target.major, minor], rule.access.bits().into())
    });
    let map = bpf::map(entries).context(|| "cannot make the BPF map")?;
    let filter = bpf::load_device_filter(NAME, &program(&map, policy.refused_by_default()));
    let filter = filter.context(|| "cannot load the BPF device filter")?;

    let fd = cgroup.dir.as_fd();
    let mut outdated = match earlier {
        Earlier::Nothing => Vec::new(),
        _ => bpf::attached(fd, NAME).context(|| "cannot list the device filters")?,
    };
    // Each filter refuses all that older ones do. The newest stays until ours is in force,
    // and the rest go first, so that interrupted calls cannot use up the kernel's 64 places.
    let newest = outdated.pop();
    outdated.iter().try_for_each(|filter| detach(cgroup, filter))?;
    match bpf::attach(fd, &filter) {
        Err(Errno::EPERM) => bail!(
            "the kernel refused the device filter: this cgroup or an ancestor has one that was attached \
             without BPF_F_ALLOW_MULTI"
        ),
        Err(Errno::E2BIG) => bail!("other programs have attached the kernel's maximum of 64 device filters"),
        result => result.map(|()| newest).context(|| "cannot attach the device filter"),
    }
}

/// Allows a request unless it shares a bit with what the most specific entry refuses.
fn program(map: &OwnedFd, default: Access) -> Vec<Instruction> {
    const LOAD_WORD: u8 = 0x61;
    const STORE_WORD: u8 = 0x63;
    const STORE_CONSTANT: u8 = 0x62;
    const LOAD_WIDE: u8 = 0x18;
    const SET: u8 = 0xb7;
    const COPY: u8 = 0xbf;
    const ADD: u8 = 0x07;
    const MASK: u8 = 0x57;
    const AND: u8 = 0x5f;
    const SHIFT_RIGHT: u8 = 0x77;
    const SKIP_IF_EQUAL: u8 = 0x15;
    const SKIP_UNLESS_EQUAL: u8 = 0x55;
    const CALL: u8 = 0x85;
    const EXIT: u8 = 0x95;
    const MAP_BY_DESCRIPTOR: u8 = 1;
    const MAP_LOOKUP_ELEM: i32 = 1;
    const RESULT: u8 = 0;
    const REQUESTED: u8 = 6;
    const STACK: u8 = 10;

    let step = |code, to: u8, from: u8, offset, immediate| {
        let registers = if cfg!(target_endian = "little") { from << 4 | to } else { to << 4 | from };
        Instruction { code, registers, offset, immediate }
    };
    // Register 1 points to three words: access << 16 | type, major, minor. The key is the last three on the stack.
    let make_key = [
        step(LOAD_WORD, 2, 1, 0, 0),
        step(COPY, REQUESTED, 2, 0, 0),
        step(SHIFT_RIGHT, REQUESTED, 0, 0, 16),
        step(MASK, 2, 0, 0, 0xffff),
        step(STORE_WORD, STACK, 2, -12, 0),
        step(LOAD_WORD, 2, 1, 4, 0),
        step(STORE_WORD, STACK, 2, -8, 0),
        step(LOAD_WORD, 2, 1, 8, 0),
        step(STORE_WORD, STACK, 2, -4, 0),
    ];
    let look_up = [
        step(LOAD_WIDE, 1, MAP_BY_DESCRIPTOR, 0, map.as_raw_fd()),
        step(0, 0, 0, 0, 0),
        step(COPY, 2, STACK, 0, 0),
        step(ADD, 2, 0, 0, -12),
        step(CALL, 0, 0, 0, MAP_LOOKUP_ELEM),
    ];
    let unless_found_try_the_major = [
        step(SKIP_UNLESS_EQUAL, RESULT, 0, 1 + look_up.len() as i16, 0),
        step(STORE_CONSTANT, STACK, 0, -4, ANY_MINOR),
    ];
    let decide = [
        step(SET, 1, 0, 0, default.bits().into()),
        step(SKIP_IF_EQUAL, RESULT, 0, 1, 0),
        step(LOAD_WORD, 1, RESULT, 0, 0),
        step(AND, 1, REQUESTED, 0, 0),
        step(SET, RESULT, 0, 0, 0),
        step(SKIP_UNLESS_EQUAL, 1, 0, 1, 0),
        step(SET, RESULT, 0, 0, 1),
        step(EXIT, 0, 0, 0, 0),
    ];
    [&make_key[..], &look_up, &unless_found_try_the_major, &look_up, &decide].concat()
}
