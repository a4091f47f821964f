//! Decides what a request may do: the request, the config and facts go in, and a plan comes out.
//! Nothing here touches the machine.

mod cards;
pub mod command_file;
pub mod devices;
#[cfg(feature = "docker")]
pub mod docker;
#[cfg(test)]
pub(crate) mod fixtures;
pub mod limits;
#[cfg(feature = "images")]
pub mod mounts;
#[cfg(feature = "runc")]
pub mod runc;
pub mod shell;
pub mod traffic;
pub mod users;
