//! Command 1, which starts a container and waits for it.

mod cgroups;
mod inheritance;
mod leftovers;
mod sources;
mod status;
