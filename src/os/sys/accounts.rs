//! NSS look-ups. nix's give up on large entries and copy every member of a group.

use crate::model::error::{Cause, Result};
use nix::errno::Errno;
use nix::unistd::{Gid, Uid};
use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::MaybeUninit;
use std::ptr;

const MAX_ENTRY_BYTES: usize = 256 << 20;
const MAX_GROUPS: usize = 1 << 20;

pub struct Account {
    /// As the database spells it; directory services ignore letter case.
    pub name: String,
    pub uid: Uid,
    pub gid: Gid,
}

type LookUp<Entry> =
    unsafe extern "C" fn(*const c_char, *mut Entry, *mut c_char, usize, *mut *mut Entry) -> c_int;

/// `read` runs while the strings that the entry points to are alive.
fn look_up<Entry, T>(call: LookUp<Entry>, name: &str, read: fn(&Entry) -> T) -> Result<Option<T>> {
    let Ok(name) = CString::new(name) else { return Ok(None) };
    let mut size = 16 << 10;
    loop {
        let mut buffer = Vec::<c_char>::with_capacity(size);
        let mut entry = MaybeUninit::uninit();
        let mut found = ptr::null_mut();
        // SAFETY: `call` is getpwnam_r or getgrnam_r, and every pointer is valid for its stated size.
        match unsafe { call(name.as_ptr(), entry.as_mut_ptr(), buffer.as_mut_ptr(), size, &mut found) } {
            // SAFETY: after success, `found` is null or points to the filled entry.
            0 => return Ok(unsafe { found.as_ref() }.map(read)),
            // Some modules report an absent name this way.
            libc::ENOENT | libc::ESRCH => return Ok(None),
            libc::ERANGE if size < MAX_ENTRY_BYTES => size *= 4,
            code => return Err(Cause::NameService(Errno::from_raw(code)).into()),
        }
    }
}

pub fn account(name: &str) -> Result<Option<Account>> {
    look_up(libc::getpwnam_r, name, |entry| Account {
        // SAFETY: a filled entry's name is a C string in the live buffer.
        name: unsafe { CStr::from_ptr(entry.pw_name) }.to_string_lossy().into_owned(),
        uid: entry.pw_uid.into(),
        gid: entry.pw_gid.into(),
    })
}

pub fn group(name: &str) -> Result<Option<Gid>> {
    look_up(libc::getgrnam_r, name, |entry| entry.gr_gid.into())
}

/// The account's primary and supplementary groups.
pub fn groups_of(account: &Account) -> nix::Result<Vec<Gid>> {
    let name = CString::new(account.name.as_str()).map_err(|_| Errno::EINVAL)?;
    let mut groups = vec![0; 256];
    loop {
        let mut count = groups.len() as c_int;
        // SAFETY: `groups` has room for `count` ids.
        let result = unsafe {
            libc::getgrouplist(name.as_ptr(), account.gid.as_raw(), groups.as_mut_ptr(), &mut count)
        };
        let count = count as usize;
        if result >= 0 {
            return Ok(groups.into_iter().take(count).map(Gid::from_raw).collect());
        }
        if count <= groups.len() || count > MAX_GROUPS {
            return Err(Errno::ENOMEM);
        }
        groups.resize(count, 0);
    }
}

/// This process's supplementary groups. nix reads a file in /proc first.
pub(crate) fn own_groups() -> nix::Result<Vec<Gid>> {
    // SAFETY: with a size of 0, the call only counts.
    let count = Errno::result(unsafe { libc::getgroups(0, ptr::null_mut()) })?;
    let mut groups = vec![0; count as usize];
    // SAFETY: `groups` has room for `count` ids.
    Errno::result(unsafe { libc::getgroups(count, groups.as_mut_ptr()) })?;
    Ok(groups.into_iter().map(Gid::from_raw).collect())
}
