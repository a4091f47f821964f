//! Tests that call the installed setuid executor as an unprivileged user, each on a throwaway node.
//! They need root.
//!
//! | In a test's name | It needs |
//! |---|---|
//! | `::v1`, `::v2` | that cgroup version; a pure v2 machine runs with `--skip ::v1` |
//! | `guest_v1::`, `guest_v2::`, `guest::` | that guest of `tests/guest/run`, or either; ignored elsewhere |
//!
//! A guest is slow, so it runs only what depends on its kernel. For v2, that is the arguments
//! `--include-ignored ::v2 guest_v2:: guest:: --skip faults::injected`.
//!
//! | Variable | Effect |
//! |---|---|
//! | `CE_BIN_DIR` | tests the programs in that directory |
//! | `CE_RELEASED_BIN_DIR` | has the release that the `upgrade::` tests start from |
//! | `CE_LONG=1` | runs the soak, race, fault and property tests at full length |
//! | `CE_OLD_KERNEL=1` | makes the system calls that Linux 4.18 lacks answer ENOSYS |

#[macro_use]
mod harness;

mod accounting;
mod admin;
mod arguments;
mod config;
mod delete;
mod devices;
mod directories;
mod example_agent;
mod faults;
mod foreign_mounts;
mod isolation;
mod launch;
mod list_and_sysfs;
mod localize;
mod mount_cgroups;
mod resources;
mod runtimes;
mod setup;
mod sick_node;
mod signal;
mod syslog;
mod traffic_control;
mod upgrade;
mod users;
