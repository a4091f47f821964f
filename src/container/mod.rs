//! What the NodeManager has done as a job's user: localize, launch, signal, delete, list and sync.

pub mod cgroups;
pub mod delete;
pub mod directories;
pub mod job;
pub mod launch;
pub mod list;
pub mod localize;
pub mod signal;
pub mod status;
mod strays;
pub mod sysfs;
pub mod user;
pub mod workspace;
