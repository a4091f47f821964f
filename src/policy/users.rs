//! Who a job may run as.

use crate::config::Users;
use crate::model::error::Result;
use std::collections::BTreeSet;

/// `names` has the name that was asked for, and then the directory service's own spelling of it.
pub fn check(names: [&str; 2], uid: u32, rules: &Users) -> Result<()> {
    let [name, _] = names;
    // To the kernel, the highest id means "do not change".
    ensure!(uid != 0 && uid != u32::MAX, "user {name} has uid {uid}: running as root is not allowed");
    let is_in = |list: &BTreeSet<String>| names.iter().any(|name| list.contains(*name));
    if is_in(&rules.banned) {
        ensure!(
            !rules.has_built_in_bans,
            "user {name} is banned by a built-in list, which banned.users would replace"
        );
        bail!("user {name} is banned by banned.users");
    }
    ensure!(
        uid >= rules.min_uid || is_in(&rules.allowed_system),
        "user {name} has uid {uid}, below the min.user.id of {}, and is not in allowed.system.users",
        rules.min_uid
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixtures::{assert_refused, config};

    #[test]
    fn ban_beats_the_allow_list_and_nothing_admits_root() {
        let rules = config("allowed.system.users=daemon,toor,bob\nbanned.users=bob").users;
        check(["alice"; 2], 1000, &rules).unwrap();
        check(["daemon"; 2], 1, &rules).unwrap();
        assert_refused(check(["hdfs"; 2], 1002, &config("").users), "built-in");
        assert_refused(check(["lp"; 2], 999, &rules), "min.user.id");
        assert_refused(check(["BOB", "bob"], 1001, &rules), "banned.users");
        assert_refused(check(["toor"; 2], 0, &rules), "root");
        assert_refused(check(["alice"; 2], u32::MAX, &rules), "root");
    }
}
