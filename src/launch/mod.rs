//! The life of a container, from its directories to the removal of its cgroups. Start at [`pipeline`].

mod accounting;
mod confinement;
pub(crate) mod directories;
#[cfg(feature = "docker")]
pub(crate) mod docker;
#[cfg(feature = "images")]
mod image;
mod isolation;
mod job_log;
pub mod lock;
mod memory_peak;
mod pipeline;
pub(crate) mod plain;
pub mod record;
#[cfg(feature = "runc")]
pub(crate) mod runc;
pub(crate) mod shell;
pub mod status;
mod sweeper;
mod workspace;
