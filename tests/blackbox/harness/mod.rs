//! What the tests share. Everything here panics on failure.

mod files;
mod intercept;
mod job;
mod kernel;
mod node;
mod probe;
mod process;
mod syslog;

pub use container_executor::sandbox::*;
pub use files::*;
pub use intercept::*;
pub use job::*;
pub use kernel::{attach_foreign_program, detach_device_programs, device_programs, program_is_loaded};
pub use node::*;
pub use probe::*;
pub use process::*;
pub use syslog::*;

/// Makes the tests `NAME::v1` and `NAME::v2` of each `fn NAME(node: Node)`.
/// With `v1:` or `v2:` before the names, makes only that one.
macro_rules! per_version {
    (@test $name:ident $test:ident $version:ident) => {
        #[test]
        fn $test() {
            super::$name($crate::harness::Node::on($crate::harness::CgroupVersion::$version));
        }
    };
    (v1: $($name:ident),+ $(,)?) => {
        $(mod $name { per_version!(@test $name v1 V1); })+
    };
    (v2: $($name:ident),+ $(,)?) => {
        $(mod $name { per_version!(@test $name v2 V2); })+
    };
    ($($name:ident),+ $(,)?) => {
        $(mod $name { per_version!(@test $name v1 V1); per_version!(@test $name v2 V2); })+
    };
}

/// `short`, or `long` if `CE_LONG=1`.
pub fn by_length<T>(short: T, long: T) -> T {
    if switched_on("CE_LONG") { long } else { short }
}

/// `native`, or `emulated` in a guest, where a call takes a hundred times as long.
pub fn by_machine<T>(native: T, emulated: T) -> T {
    if guest().is_some() && !switched_on("CE_LONG") { emulated } else { native }
}

/// How many cases a sweep advances at a time: `usual`, more when emulated, and one if `CE_LONG=1`.
pub fn sweep_step(usual: usize) -> usize {
    by_length(by_machine(usual, usual * 11), 1)
}

pub fn switched_on(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| value == "1")
}

/// Runs `work` on `0..count`, `threads` at a time, on the caller's node.
pub fn in_parallel(count: usize, threads: usize, work: impl Fn(usize) + Sync) {
    let (work, start) = (&work, &std::sync::Barrier::new(threads));
    std::thread::scope(|scope| {
        for first in 0..threads {
            scope.spawn(move || {
                start.wait();
                (first..count).step_by(threads).for_each(work);
            });
        }
    });
}
