//! The account that a job runs as.

use super::sys::accounts::{self, Account};
use crate::config::Users;
use crate::model::error::{Context, Result};
use crate::model::job::Credentials;
use crate::policy;
use std::path::Path;

/// An account that passed the administrator's rules.
pub struct RunAsUser {
    name: String,
    account: Account,
    credentials: Credentials,
}

impl RunAsUser {
    /// It has only its primary group at first, since listing the others is a directory service's slowest call.
    pub fn check(name: &str, rules: &Users, config_path: &Path) -> Result<Self> {
        ensure!(name != "root", "running as root is not allowed");
        let account = accounts::account(name).context(|| format!("cannot look up the user {name:?}"))?;
        let account = account.ok_or_else(|| error!("user {name:?} not found"))?;
        policy::users::check([name, &account.name], account.uid.as_raw(), rules)
            .context(|| config_path.display())?;
        let credentials = Credentials { uid: account.uid, gid: account.gid, groups: vec![account.gid] };
        Ok(Self { name: name.to_owned(), account, credentials })
    }

    pub fn with_groups(mut self) -> Result<Self> {
        self.credentials.groups = accounts::groups_of(&self.account)
            .context(|| format!("cannot look up {}'s groups", self.name))?;
        Ok(self)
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
