//! Extended attributes.

use nix::errno::Errno;
use std::ffi::CStr;
use std::os::fd::{AsRawFd, BorrowedFd};

const XATTR_SIZE_MAX: usize = 64 << 10;

pub(crate) fn get(file: BorrowedFd, name: &CStr) -> nix::Result<Vec<u8>> {
    let read = |size| {
        let mut value = vec![0u8; size];
        // SAFETY: `value` has room for `size` bytes.
        let length =
            unsafe { libc::fgetxattr(file.as_raw_fd(), name.as_ptr(), value.as_mut_ptr().cast(), size) };
        value.truncate(Errno::result(length)? as usize);
        Ok(value)
    };
    // The kernel clears a buffer of the size offered, so offer a small one first.
    match read(512) {
        Err(Errno::ERANGE) => read(XATTR_SIZE_MAX),
        result => result,
    }
}

pub(crate) fn set(file: BorrowedFd, name: &CStr, value: &[u8]) -> nix::Result<()> {
    // SAFETY: the kernel reads `value.len()` bytes from `value`.
    let result =
        unsafe { libc::fsetxattr(file.as_raw_fd(), name.as_ptr(), value.as_ptr().cast(), value.len(), 0) };
    Errno::result(result).map(drop)
}

pub(crate) fn remove(file: BorrowedFd, name: &CStr) -> nix::Result<()> {
    // SAFETY: `name` is a C string.
    Errno::result(unsafe { libc::fremovexattr(file.as_raw_fd(), name.as_ptr()) }).map(drop)
}
