//! Command 1, which starts a container and waits for it.

mod cgroups;
mod inheritance;
pub mod leftovers;
mod sources;
mod status;
