//! The account that a job runs as.

use super::sys::accounts;
use crate::config::Users;
use crate::model::error::{Context, Result};
use crate::model::job::Credentials;
use crate::policy;
use std::path::Path;

/// An account that passed the administrator's rules.
pub struct RunAsUser {
    name: String,
    credentials: Credentials,
}

impl RunAsUser {
    pub fn check(name: &str, rules: &Users, config_path: &Path) -> Result<Self> {
        ensure!(name != "root", "running as root is not allowed");
        let account = accounts::account(name).context(|| format!("cannot look up the user {name:?}"))?;
        let account = account.ok_or_else(|| error!("user {name:?} not found"))?;
        policy::users::check([name, &account.name], account.uid.as_raw(), rules)
            .context(|| config_path.display())?;
        let groups = accounts::groups_of(&account).context(|| format!("cannot look up {name}'s groups"))?;
        Ok(Self {
            name: name.to_owned(),
            credentials: Credentials { uid: account.uid, gid: account.gid, groups },
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

impl std::ops::Deref for RunAsUser {
    type Target = Credentials;
    fn deref(&self) -> &Credentials {
        &self.credentials
    }
}

/// Whether the agent could run a job with this uid, which need not have an account any more.
pub fn may_run_jobs(uid: u32, rules: &Users) -> Result<bool> {
    let is_in = |names: &std::collections::BTreeSet<String>| -> Result<bool> {
        for name in names {
            if accounts::account(name)?.is_some_and(|account| account.uid.as_raw() == uid) {
                return Ok(true);
            }
        }
        Ok(false)
    };
    Ok(uid != 0 && !is_in(&rules.banned)? && (uid >= rules.min_uid || is_in(&rules.allowed_system)?))
}
