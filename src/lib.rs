//! A setuid helper that isolates, launches and cleans up after YARN containers.
//!
//! Every call takes one way through, in [`executor::run`]: clean the process, read the
//! config, parse the arguments, check the request whole, carry it out.

#[macro_use]
pub mod error;

pub mod cgroup;
pub mod cli;
pub mod config;
pub mod container;
pub mod devices;
pub mod executor;
pub mod files;
pub mod identity;
pub mod installation;
pub mod names;
pub mod report;
pub mod resources;
pub mod runtime;
mod subprocess;
#[allow(unsafe_code)]
pub mod sys;
pub mod traffic;
