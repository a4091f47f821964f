//! Loop devices and mount attributes.

use nix::errno::Errno;
use std::os::fd::{AsRawFd, BorrowedFd};

/// Makes a mount and all below it read-only. ENOSYS before Linux 5.12.
pub(crate) fn make_tree_read_only(mount: BorrowedFd) -> nix::Result<()> {
    const MOUNT_ATTR_RDONLY: u64 = 1;
    let attributes: [u64; 4] = [MOUNT_ATTR_RDONLY, 0, 0, 0];
    let (fd, flags) = (mount.as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
    // SAFETY: the path is a C string, and `attributes` is a `struct mount_attr` of the stated size.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, &attributes, size_of_val(&attributes))
    };
    Errno::result(result).map(drop)
}

#[cfg(feature = "runc")]
pub(crate) mod loop_device {
    use super::*;

    const SET_FD: libc::Ioctl = 0x4c00;
    const CLEAR_FD: libc::Ioctl = 0x4c01;
    const SET_STATUS: libc::Ioctl = 0x4c04;
    const GET_STATUS: libc::Ioctl = 0x4c05;
    const CONFIGURE: libc::Ioctl = 0x4c0a;
    const GET_FREE: libc::Ioctl = 0x4c82;
    const READ_ONLY_AND_AUTOCLEAR: u32 = 1 | 4;

    /// `struct loop_info64`.
    #[repr(C)]
    #[derive(Default)]
    struct Status {
        device: u64,
        inode: u64,
        geometry: [u32; 9],
        flags: u32,
        names_and_keys: [u64; 22],
    }

    /// `struct loop_config`.
    #[repr(C)]
    #[derive(Default)]
    struct Configuration {
        fd: u32,
        block_size: u32,
        status: Status,
        reserved: [u64; 8],
    }

    pub fn free_number(control: BorrowedFd) -> nix::Result<i32> {
        // SAFETY: this request takes no argument.
        Errno::result(unsafe { libc::ioctl(control.as_raw_fd(), GET_FREE) })
    }

    /// The device lets go of the file when it is last closed or unmounted.
    pub fn attach(device: BorrowedFd, file: BorrowedFd) -> nix::Result<()> {
        let (device, file) = (device.as_raw_fd(), file.as_raw_fd());
        let status = Status { flags: READ_ONLY_AND_AUTOCLEAR, ..Default::default() };
        let configuration = Configuration { fd: file as u32, status, ..Default::default() };
        // SAFETY: each request gets a descriptor or the structure that it reads.
        unsafe {
            match Errno::result(libc::ioctl(device, CONFIGURE, &configuration)) {
                // Before Linux 5.8 it takes two steps.
                Err(Errno::EINVAL | Errno::ENOTTY) => Errno::result(libc::ioctl(device, SET_FD, file))
                    .and_then(|_| {
                        Errno::result(libc::ioctl(device, SET_STATUS, &configuration.status))
                            .inspect_err(|_| _ = libc::ioctl(device, CLEAR_FD))
                    }),
                result => result,
            }
        }
        .map(drop)
    }

    /// The device number and inode of the attached file.
    pub fn backing_file(device: BorrowedFd) -> nix::Result<(u64, u64)> {
        let mut status = Status::default();
        // SAFETY: `status` is the structure that this request fills.
        Errno::result(unsafe { libc::ioctl(device.as_raw_fd(), GET_STATUS, &mut status) })?;
        Ok((status.device, status.inode))
    }
}
