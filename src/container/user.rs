//! Who a job may run as.

use crate::config::Users;
use crate::error::{Context, Result};
use crate::identity::Credentials;
use crate::sys::accounts;

/// An account that passed the administrator's rules.
pub struct RunAsUser {
    name: String,
    credentials: Credentials,
}

impl RunAsUser {
    pub fn check(name: &str, rules: &Users) -> Result<Self> {
        ensure!(name != "root", "running as root is not allowed");
        let account =
            accounts::account(name).context(|| format!("the look-up of the user {name:?} failed"))?;
        let account = account.ok_or_else(|| error!("user {name:?} not found"))?;
        let uid = account.uid.as_raw();
        // To the kernel, the highest id means "do not change".
        ensure!(uid != 0 && uid != u32::MAX, "user {name} has uid {uid}: running as root is not allowed");
        // A directory service may answer to another spelling than the one that is listed.
        let is_listed =
            |list: &std::collections::BTreeSet<String>| list.contains(name) || list.contains(&account.name);
        ensure!(!is_listed(&rules.banned), "user {name} is banned by banned.users");
        ensure!(
            uid >= rules.min_uid || is_listed(&rules.allowed_system),
            "user {name} has uid {uid}, below the min.user.id of {}, and is not in allowed.system.users",
            rules.min_uid
        );
        let groups =
            accounts::groups_of(&account).context(|| format!("the look-up of {name}'s groups failed"))?;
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
