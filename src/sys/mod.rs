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
use std::ffi::CString;
use std::os::fd::{FromRawFd, OwnedFd};

// Linking the unwinder in leaves libc as the only library to load.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
unsafe extern "C" {}

/// # Safety
/// `result` must be -1 or a descriptor that a system call has just made.
unsafe fn new_descriptor(result: libc::c_long) -> nix::Result<OwnedFd> {
    // SAFETY: nothing else owns a new descriptor.
    Errno::result(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as i32) })
}

pub fn syslog(line: &str) {
    let Ok(line) = CString::new(line) else { return };
    // SAFETY: the identifier is static, and the format takes exactly the one C string.
    unsafe {
        libc::openlog(c"container-executor".as_ptr(), libc::LOG_PID, libc::LOG_AUTHPRIV);
        libc::syslog(libc::LOG_WARNING, c"%s".as_ptr(), line.as_ptr());
    }
}
