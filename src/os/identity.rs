//! Every change of user, group and capabilities. User and group ids are read back before they are relied on.

use super::{report, sys};
use crate::model::error::{Context, Error, Exit, Result};
use crate::model::job::Credentials;
use caps::{CapSet, Capability, CapsHashSet};
use nix::sys::prctl;
use nix::unistd::{self, Gid, Uid};

const ROOT: Uid = Uid::from_raw(0);

/// The node agent that started us. Holding one means that this process is root.
pub struct Caller {
    pub uid: Uid,
    /// The NodeManager's group, from the config.
    pub group: Gid,
    groups: Vec<Gid>,
    /// The caller's securebits tell the kernel to leave our capabilities alone when we change user.
    keeps_capabilities: bool,
}

impl Caller {
    /// Makes all user ids root's, so that the caller can no longer signal us.
    pub(crate) fn take_over(group: Gid) -> Result<Self> {
        let take_over = || {
            let (uid, primary_group) = (unistd::getuid(), unistd::getgid());
            let mut groups = sys::accounts::own_groups()?;
            if primary_group != group && !groups.contains(&primary_group) {
                groups.push(primary_group);
                unistd::setgroups(&groups)?;
            }
            set_all_ids(ROOT, group)?;
            Ok::<_, Error>(Self {
                uid,
                group,
                groups,
                keeps_capabilities: sys::process::has_no_setuid_fixup()?,
            })
        };
        take_over().context(|| "cannot become root").exit(Exit::IDENTITY)
    }

    /// Runs `action` with the caller's rights alone.
    pub(crate) fn act<T>(&self, action: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = self.set_effective_user(self.uid).exit(Exit::IDENTITY).and_then(|()| action());
        or_stop(self.set_effective_user(ROOT));
        result
    }

    /// Runs `action` with the user's rights alone. The user still cannot signal or trace us.
    pub(crate) fn act_as<T>(&self, user: &Credentials, action: impl FnOnce() -> Result<T>) -> Result<T> {
        let switched =
            set_effective_groups(user.gid, &user.groups).and_then(|()| self.set_effective_user(user.uid));
        let result = switched.exit(Exit::IDENTITY).and_then(|()| action());
        or_stop(self.set_effective_user(ROOT).and_then(|()| set_effective_groups(self.group, &self.groups)));
        result
    }

    fn set_effective_user(&self, uid: Uid) -> Result<()> {
        unistd::seteuid(uid).context(|| format!("cannot act as uid {uid}"))?;
        ensure!(unistd::geteuid() == uid, "cannot act as uid {uid}: the id did not change");
        if self.keeps_capabilities {
            // What the kernel would have done. The bit may be locked, so clearing it is no way out.
            let wanted =
                if uid.is_root() { caps::read(None, CapSet::Permitted) } else { Ok(CapsHashSet::new()) };
            let set = wanted.and_then(|wanted| caps::set(None, CapSet::Effective, &wanted));
            set.map_err(|cause| error!("cannot act as uid {uid}: {cause}"))?;
        }
        Ok(())
    }

    /// Whether a file with this owner is under the control of the administrator or the agent.
    pub(crate) fn trusts(&self, owner: u32) -> bool {
        owner == 0 || owner == self.uid.as_raw()
    }
}

/// Gives up root for good.
pub(crate) fn become_user(user: &Credentials) -> Result<()> {
    let change = || {
        unistd::setgroups(&user.groups)?;
        set_all_ids(user.uid, user.gid)?;
        // A caller's securebits could have kept them through the change of user.
        keep_capabilities(&[])?;
        // Until exec, our memory holds the config and our descriptors are root's.
        Ok::<_, Error>(prctl::set_dumpable(false)?)
    };
    change().context(|| format!("cannot become uid {}", user.uid)).exit(Exit::IDENTITY)
}

fn set_all_ids(uid: Uid, gid: Gid) -> Result<()> {
    unistd::setresgid(gid, gid, gid)?;
    unistd::setresuid(uid, uid, uid)?;
    let (users, groups) = (unistd::getresuid()?, unistd::getresgid()?);
    ensure!(
        [users.real, users.effective, users.saved] == [uid; 3]
            && [groups.real, groups.effective, groups.saved] == [gid; 3],
        "the ids did not change"
    );
    Ok(())
}

fn set_effective_groups(gid: Gid, groups: &[Gid]) -> Result<()> {
    unistd::setgroups(groups)
        .and_then(|()| unistd::setegid(gid))
        .context(|| format!("cannot act as gid {gid}"))?;
    ensure!(unistd::getegid() == gid, "cannot act as gid {gid}: the id did not change");
    Ok(())
}

/// Nothing may run under an identity that the code around it does not expect.
pub(super) fn or_stop(result: Result<()>) {
    if let Err(error) = result.exit(Exit::IDENTITY) {
        report::failure(&error);
        sys::process::exit(error.exit.0);
    }
}

/// Drops all other capabilities from this process. A program that it starts as root has them all again.
pub(crate) fn keep_capabilities(wanted: &[Capability]) -> Result<()> {
    let keep = || {
        caps::clear(None, CapSet::Inheritable)?;
        if wanted.is_empty() {
            return caps::clear(None, CapSet::Permitted);
        }
        // Root in a container, or on an old kernel, lacks some.
        let mut kept = caps::read(None, CapSet::Permitted)?;
        kept.retain(|capability| wanted.contains(capability));
        caps::set(None, CapSet::Effective, &kept)?;
        caps::set(None, CapSet::Permitted, &kept)
    };
    keep().map_err(|cause: caps::errors::CapsError| {
        error!("cannot drop capabilities: {cause}").exit(Exit::IDENTITY)
    })
}

/// For a process that stays for as long as a container does: no program that it might be made to
/// start can have more than it has.
pub(crate) fn keep_capabilities_for_good(wanted: &[Capability]) -> Result<()> {
    prctl::set_no_new_privs().context(|| "cannot set no_new_privs").exit(Exit::IDENTITY)?;
    for capability in caps::all() {
        // Fails for one that this kernel does not know, or without CAP_SETPCAP. no_new_privs holds regardless.
        let _ = caps::drop(None, CapSet::Bounding, capability);
    }
    keep_capabilities(wanted)
}

/// Within [`Caller::act`] or [`Caller::act_as`], adds one capability to the rights of that identity.
pub(crate) fn raise(capability: Capability) -> Result<()> {
    caps::raise(None, CapSet::Effective, capability)
        .map_err(|cause| error!("cannot raise {capability}: {cause}"))
}
