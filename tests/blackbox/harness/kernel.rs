//! The system calls that have no safe wrapper.
#![allow(unsafe_code)]

use std::fs::{File, OpenOptions};
use std::io::{Read, pipe};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;

use nix::errno::Errno;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork, write};

/// Puts each question in a forked process that has joined `cgroup`. `answer` must not allocate.
pub fn inside_cgroup<T>(cgroup: &Path, questions: &[T], answer: impl Fn(&T) -> [u8; 4]) -> Vec<[u8; 4]> {
    let procs = OpenOptions::new().write(true).open(cgroup.join("cgroup.procs"));
    let procs = procs.unwrap_or_else(|error| panic!("{}: {error}", cgroup.display()));
    let (mut reader, writer) = pipe().unwrap();
    // SAFETY: the child only makes system calls, so it needs no lock that another thread held.
    let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
        let done = write(&procs, b"0").is_ok()
            && questions.iter().all(|question| write(&writer, &answer(question)).is_ok());
        // SAFETY: ends the child without running anything of the parent's.
        unsafe { libc::_exit((!done).into()) }
    };
    drop(writer);
    let mut answers = vec![[0; 4]; questions.len()];
    let read = reader.read_exact(answers.as_flattened_mut());
    assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)), "probe in {}", cgroup.display());
    read.unwrap();
    answers
}

/// Makes calls that Linux 4.18 lacks fail with ENOSYS in this thread and all that it starts.
pub fn hide_new_system_calls() {
    let calls = [libc::SYS_openat2, libc::SYS_clone3, libc::SYS_close_range, libc::SYS_mount_setattr];
    filter_system_calls(&calls, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, libc::SECCOMP_RET_ALLOW, 0);
}

/// From now on, system calls of this thread and all that it starts wait for `answer_system_call`.
pub fn report_system_calls() -> OwnedFd {
    use libc::*;
    let cannot_fail = [
        SYS_close,
        SYS_exit,
        SYS_exit_group,
        SYS_futex,
        SYS_umask,
        SYS_rt_sigreturn,
        SYS_getpid,
        SYS_gettid,
        SYS_getuid,
        SYS_geteuid,
        SYS_getgid,
        SYS_getegid,
        SYS_getrandom,
    ];
    // Made under the allocator's locks, which the thread that answers needs too.
    let memory = [SYS_brk, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap, SYS_madvise];
    let exempt = [&cannot_fail[..], &memory].concat();
    let listener = filter_system_calls(
        &exempt,
        SECCOMP_RET_ALLOW,
        SECCOMP_RET_USER_NOTIF,
        SECCOMP_FILTER_FLAG_NEW_LISTENER,
    );
    // SAFETY: the kernel has just made this descriptor.
    unsafe { OwnedFd::from_raw_fd(listener) }
}

/// `decide` gets the thread, the call and its arguments, and may give an error for it to return.
pub fn answer_system_call(
    listener: &OwnedFd,
    decide: impl FnOnce(u32, libc::c_long, [u64; 6]) -> Option<Errno>,
) {
    let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
    let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
    // SAFETY: the request fills in a `seccomp_notif`. It fails if the caller has died meanwhile.
    if unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) } != 0 {
        return;
    }
    let (error, flags) = match decide(call.pid, call.data.nr.into(), call.data.args) {
        Some(errno) => (-(errno as i32), 0),
        None => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
    };
    let answer = libc::seccomp_notif_resp { id: call.id, val: 0, error, flags };
    // SAFETY: the request reads a `seccomp_notif_resp`.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer) };
}

/// Root may do this without no_new_privs, which would disable setuid.
fn filter_system_calls(calls: &[libc::c_long], action: u32, otherwise: u32, flags: libc::c_ulong) -> i32 {
    let instruction = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = vec![instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for call in calls {
        filter.push(instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, *call as u32, 1));
        filter.push(instruction(libc::BPF_RET, action, 0));
    }
    filter.push(instruction(libc::BPF_RET, otherwise, 0));
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: `program` and the instructions that it points to outlive the call.
    let result =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) };
    Errno::result(result).expect("seccomp") as i32
}

const BPF_PROG_LOAD: i32 = 5;
const BPF_PROG_ATTACH: i32 = 8;
const BPF_PROG_DETACH: i32 = 9;
const BPF_PROG_GET_NEXT_ID: i32 = 11;
const BPF_PROG_GET_FD_BY_ID: i32 = 13;
const BPF_PROG_QUERY: i32 = 16;
const BPF_PROG_TYPE_CGROUP_DEVICE: u32 = 15;
const BPF_CGROUP_DEVICE: u32 = 6;

/// Attaches a device program that allows everything, as another manager of the cgroup might.
/// `shared` leaves room for more programs, there and below.
pub fn attach_foreign_program(cgroup: &Path, shared: bool) {
    // r0 = 1; exit
    let code: [u64; 2] = [0xb7 | 1 << 32, 0x95];
    let ([code_low, code_high], [name_low, name_high]) = (halves(code.as_ptr()), halves(c"none".as_ptr()));
    let fields = [BPF_PROG_TYPE_CGROUP_DEVICE, 2, code_low, code_high, name_low, name_high];
    // SAFETY: the two addresses are of values that outlive the call, and it returns a new descriptor.
    let program = unsafe { OwnedFd::from_raw_fd(bpf(BPF_PROG_LOAD, &fields).unwrap().0) };
    let target = File::open(cgroup).unwrap();
    let fields =
        [target.as_raw_fd() as u32, program.as_raw_fd() as u32, BPF_CGROUP_DEVICE, 2 * shared as u32];
    // SAFETY: no field is an address.
    unsafe { bpf(BPF_PROG_ATTACH, &fields) }.unwrap();
}

/// The ids of the device programs attached to a v2 cgroup.
pub fn device_programs(cgroup: &Path) -> Vec<u32> {
    let (target, mut ids) = (File::open(cgroup).unwrap(), [0; 64]);
    let [low, high] = halves(ids.as_mut_ptr());
    // SAFETY: the kernel writes at most the 64 ids that it is told there is room for.
    let answer =
        unsafe { bpf(BPF_PROG_QUERY, &[target.as_raw_fd() as u32, BPF_CGROUP_DEVICE, 0, 0, low, high, 64]) };
    ids[..answer.unwrap().1[6] as usize].into()
}

pub fn detach_device_programs(cgroup: &Path) {
    let target = File::open(cgroup).unwrap();
    for id in device_programs(cgroup) {
        // SAFETY: no field is an address, and the first call returns a new descriptor.
        unsafe {
            let program = OwnedFd::from_raw_fd(bpf(BPF_PROG_GET_FD_BY_ID, &[id]).unwrap().0);
            bpf(BPF_PROG_DETACH, &[target.as_raw_fd() as u32, program.as_raw_fd() as u32, BPF_CGROUP_DEVICE])
                .unwrap();
        }
    }
}

pub fn program_is_loaded(id: u32) -> bool {
    // SAFETY: no field is an address.
    unsafe { bpf(BPF_PROG_GET_NEXT_ID, &[id - 1]) }.is_ok_and(|(_, fields)| fields[1] == id)
}

/// An address as two fields of a little-endian `bpf_attr`.
fn halves<T>(pointer: *const T) -> [u32; 2] {
    let address = pointer.expose_provenance() as u64;
    [address as u32, (address >> 32) as u32]
}

/// Returns the call's result and the `bpf_attr` as the kernel left it.
///
/// # Safety
/// Addresses among `fields` must be valid for `command`.
unsafe fn bpf(command: i32, fields: &[u32]) -> nix::Result<(i32, [u32; 64])> {
    let mut attr = [0; 64];
    attr[..fields.len()].copy_from_slice(fields);
    // SAFETY: `attr` has the size given; the caller answers for what it points to.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut attr, size_of_val(&attr)) };
    Errno::result(result).map(|result| (result as i32, attr))
}
