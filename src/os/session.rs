//! All that a command knows besides its request.

use super::identity::Caller;
use super::sys::startup::Inherited;
use crate::config::Config;
use std::path::PathBuf;

pub struct Session {
    pub config: Config,
    pub caller: Caller,
    pub inherited: Inherited,
    /// The executor and its config, which no container may be able to change.
    pub own_files: [PathBuf; 2],
}
