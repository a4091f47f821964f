//! All that a command knows besides its request.

use super::identity::Caller;
use super::sys::startup::Inherited;
use super::user::RunAsUser;
use crate::config::Config;
use crate::model::error::Result;
use std::path::PathBuf;

pub struct Session {
    pub config: Config,
    pub caller: Caller,
    pub inherited: Inherited,
    pub executor: PathBuf,
    pub config_path: PathBuf,
}

impl Session {
    pub fn run_as(&self, name: &str) -> Result<RunAsUser> {
        RunAsUser::check(name, &self.config.users, &self.config_path)
    }
}
