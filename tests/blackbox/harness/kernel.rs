//! The system calls that have no safe wrapper.
#![allow(unsafe_code)]

use std::fs::OpenOptions;
use std::io::{Read, pipe};
use std::path::Path;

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
/// Root may do so without no_new_privs, which would disable setuid.
pub fn hide_new_system_calls() {
    let instruction = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = vec![instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for call in [libc::SYS_openat2, libc::SYS_clone3, libc::SYS_close_range, libc::SYS_mount_setattr] {
        filter.push(instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, call as u32, 1));
        filter.push(instruction(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0));
    }
    filter.push(instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: `program` and the instructions that it points to outlive the call.
    let status = unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) };
    assert_eq!(status, 0, "seccomp: {}", std::io::Error::last_os_error());
}
