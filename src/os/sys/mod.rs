//! Safe wrappers for what neither std nor nix offers safely. All `unsafe` code is below here.

pub mod accounts;
pub mod bpf;
#[cfg(feature = "images")]
pub mod mounts;
pub mod process;
pub mod startup;
pub mod terminal;
pub mod xattr;

use nix::errno::Errno;
use std::os::fd::{FromRawFd, OwnedFd};

// Linking the unwinder in leaves libc as the only library to load.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
unsafe extern "C" {}

// On arm64, the unwinder needs a function of this one.
#[link(name = "gcc", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

/// # Safety
/// `result` must be -1 or a descriptor that a system call has just made.
unsafe fn new_descriptor(result: libc::c_long) -> nix::Result<OwnedFd> {
    // SAFETY: nothing else owns a new descriptor.
    Errno::result(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as i32) })
}
