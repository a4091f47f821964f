//! The `bpf` system call, as far as cgroup device filters need it. Offsets are those of `union bpf_attr`.

use super::new_descriptor;
use nix::errno::Errno;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

const MAP_CREATE: i32 = 0;
const MAP_UPDATE_ELEM: i32 = 2;
const PROG_LOAD: i32 = 5;
const PROG_ATTACH: i32 = 8;
const PROG_DETACH: i32 = 9;
const PROG_GET_FD_BY_ID: i32 = 13;
const OBJ_GET_INFO_BY_FD: i32 = 15;
const PROG_QUERY: i32 = 16;
const MAP_TYPE_HASH: u32 = 1;
const PROG_TYPE_CGROUP_DEVICE: u32 = 15;
const ATTACH_CGROUP_DEVICE: u32 = 6;
const F_ALLOW_MULTI: u32 = 2;
const MAX_PROGRAMS: usize = 64;

pub type Name = [u8; 16];
pub type Key = [u32; 3];

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Instruction {
    pub code: u8,
    pub registers: u8,
    pub offset: i16,
    pub immediate: i32,
}

/// Zeroed and larger than any kernel's, since some write past a short one.
#[repr(C, align(8))]
struct Attributes([u8; 256]);

impl Attributes {
    /// Starts with 32-bit fields.
    fn new(words: &[u32]) -> Self {
        let fields = words.iter().enumerate();
        fields.fold(Self([0; 256]), |all, (index, word)| all.with(index * 4, &word.to_ne_bytes()))
    }

    fn with(mut self, offset: usize, bytes: &[u8]) -> Self {
        self.0[offset..][..bytes.len()].copy_from_slice(bytes);
        self
    }

    fn with_address<T>(self, offset: usize, address: *const T) -> Self {
        self.with(offset, &(address.expose_provenance() as u64).to_ne_bytes())
    }

    /// # Safety
    /// Each address must be valid for what `command` reads or writes there.
    unsafe fn call(&mut self, command: i32) -> libc::c_long {
        // SAFETY: the attributes have the stated size; the caller answers for the addresses in them.
        unsafe { libc::syscall(libc::SYS_bpf, command, self.0.as_mut_ptr(), self.0.len()) }
    }
}

fn number(fd: impl AsFd) -> u32 {
    fd.as_fd().as_raw_fd() as u32
}

/// A hash map with these entries.
pub fn map(entries: impl ExactSizeIterator<Item = (Key, u32)>) -> nix::Result<OwnedFd> {
    let shape = [MAP_TYPE_HASH, size_of::<Key>() as u32, 4, entries.len().max(1) as u32];
    // SAFETY: no address is passed, and the result is a new descriptor.
    let map = unsafe { new_descriptor(Attributes::new(&shape).call(MAP_CREATE)) }?;
    for (key, value) in entries {
        let mut update = Attributes::new(&[number(&map)]).with_address(8, &key).with_address(16, &value);
        // SAFETY: the key and value have the sizes that the map was made with.
        Errno::result(unsafe { update.call(MAP_UPDATE_ELEM) })?;
    }
    Ok(map)
}

pub fn load_device_filter(name: &Name, program: &[Instruction]) -> nix::Result<OwnedFd> {
    let mut load = Attributes::new(&[PROG_TYPE_CGROUP_DEVICE, program.len() as u32])
        .with_address(8, program.as_ptr())
        .with_address(16, c"Apache-2.0".as_ptr())
        .with(48, name);
    // The verifier gives up whenever a signal is pending.
    for _ in 0..10 {
        // SAFETY: the kernel reads that many instructions and a C string; the result is a new descriptor.
        match unsafe { new_descriptor(load.call(PROG_LOAD)) } {
            Err(Errno::EAGAIN) => {}
            result => return result,
        }
    }
    Err(Errno::EAGAIN)
}

/// The filter stays until it is detached or the cgroup ends, and combines with others.
pub fn attach(cgroup: BorrowedFd, filter: &OwnedFd) -> nix::Result<()> {
    let mut attach = Attributes::new(&[number(cgroup), number(filter), ATTACH_CGROUP_DEVICE, F_ALLOW_MULTI]);
    // SAFETY: no address is passed.
    Errno::result(unsafe { attach.call(PROG_ATTACH) }).map(drop)
}

pub fn detach(cgroup: BorrowedFd, filter: &OwnedFd) -> nix::Result<()> {
    let mut detach = Attributes::new(&[number(cgroup), number(filter), ATTACH_CGROUP_DEVICE]);
    // SAFETY: no address is passed.
    Errno::result(unsafe { detach.call(PROG_DETACH) }).map(drop)
}

/// The device filters of that name on the cgroup itself, oldest first.
pub fn attached(cgroup: BorrowedFd, name: &Name) -> nix::Result<Vec<OwnedFd>> {
    let mut ids = [0u32; MAX_PROGRAMS];
    let mut query = Attributes::new(&[number(cgroup), ATTACH_CGROUP_DEVICE])
        .with_address(16, ids.as_mut_ptr())
        .with(24, &(MAX_PROGRAMS as u32).to_ne_bytes());
    // SAFETY: `ids` has room for the stated count.
    Errno::result(unsafe { query.call(PROG_QUERY) })?;

    let mut filters = Vec::new();
    for id in ids.into_iter().take_while(|&id| id != 0) {
        // SAFETY: no address is passed, and the result is a new descriptor.
        let filter = match unsafe { new_descriptor(Attributes::new(&[id]).call(PROG_GET_FD_BY_ID)) } {
            Err(Errno::ENOENT) => continue,
            result => result?,
        };
        // The start of `struct bpf_prog_info`, up to and including the name.
        let mut info = [0u8; 80];
        let mut ask =
            Attributes::new(&[number(&filter), info.len() as u32]).with_address(8, info.as_mut_ptr());
        // SAFETY: `info` has the stated size, and being zero it asks for nothing to be written elsewhere.
        Errno::result(unsafe { ask.call(OBJ_GET_INFO_BY_FD) })?;
        if info[64..] == *name {
            filters.push(filter);
        }
    }
    Ok(filters)
}
