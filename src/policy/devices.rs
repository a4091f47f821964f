//! Checks a module call against the administrator's policy. Nothing here changes anything.

use super::cards::{Topology, deny_all, has_minor_in};
use crate::config::{Cards, Config, module_is_off};
use crate::model::devices::{Access, Card, CardKind, CardSet, Kind, Machine, Policy, Target};
use crate::model::error::{Context, Error, Result};
use crate::model::request::Exclusion;
use std::collections::BTreeSet;

/// null, zero, full, random, urandom, tty, console, ptmx and pts.
const PSEUDO_DEVICES: [(u32, Option<u32>); 9] = [
    (1, Some(3)),
    (1, Some(5)),
    (1, Some(7)),
    (1, Some(8)),
    (1, Some(9)),
    (5, Some(0)),
    (5, Some(1)),
    (5, Some(2)),
    (136, None),
];
/// /dev/net/tun, which runc and crun grant every container. On cgroup v1 they fail if they cannot.
const TUN: Target = Target { kind: Kind::Char, major: 10, minor: Some(200) };

/// What the config refuses every container, in parts, each with the key that it comes from.
pub struct AdminPolicy(Vec<(String, Policy)>);

pub fn card_major(kind: CardKind, cards: &Cards, machine: &dyn Machine) -> Result<u32> {
    let major = cards.major.resolve(Some(Kind::Char), machine).and_then(|majors| match majors[..] {
        [(_, major)] => Ok(major),
        _ => bail!("the driver has several majors; give the number"),
    });
    major.context(|| format!("{}.major-device-number", kind.section()))
}

impl AdminPolicy {
    /// `standard` is added to the pseudo devices that `devices.allow-only` need not list.
    fn parts(
        config: &Config,
        topology: &Topology,
        standard: Option<Target>,
    ) -> Vec<Result<(String, Policy)>> {
        let mut parts = Vec::new();
        let mut add = |key: &str, policy: Result<Policy>| {
            parts.push(policy.context(|| key).map(|policy| (key.to_owned(), policy)))
        };
        if let Some(devices) = &config.devices {
            add("devices.denied-numbers", topology.denied_list(&devices.denied));
            if let Some(patterns) = &devices.allow_only {
                let pseudo = PSEUDO_DEVICES.map(|(major, minor)| Target { kind: Kind::Char, major, minor });
                let allow =
                    |listed: Vec<_>| Policy::allowing_only(listed.into_iter().chain(pseudo).chain(standard));
                add("devices.allow-only", topology.allowed_list(patterns).map(allow));
            }
        }
        for kind in CardKind::ALL {
            if let Some(cards @ Cards { allowed_minors: Some(minors), .. }) = config.cards(kind) {
                let policy = card_major(kind, cards, topology.machine)
                    .and_then(|major| topology.listed_cards(major, minors));
                add(&format!("{}.allowed-device-minor-numbers", kind.section()), policy);
            }
        }
        parts
    }

    fn on(config: &Config, topology: &Topology) -> Result<Self> {
        Self::parts(config, topology, None).into_iter().collect::<Result<_>>().map(Self)
    }

    pub fn resolve(config: &Config, machine: &dyn Machine) -> Result<Self> {
        Self::on(config, &Topology::new(machine))
    }

    /// The policy for the cgroup above one that Docker or runc manages. Those allow `mknod` of any
    /// device, which is harmless while the node cannot be opened, and cgroup v1 lets no child
    /// allow what its parent denies.
    pub fn above_a_runtime(config: &Config, machine: &dyn Machine) -> Result<Policy> {
        let parts =
            Self::parts(config, &Topology::new(machine), Some(TUN)).into_iter().collect::<Result<_>>()?;
        Ok(Self(parts).merged().permitting(Access::MKNOD))
    }

    /// Everything in the config that would make a module call or a launch fail.
    pub fn faults(config: &Config, machine: &dyn Machine) -> Vec<Error> {
        let (parts, errors): (Vec<_>, Vec<_>) =
            Self::parts(config, &Topology::new(machine), None).into_iter().partition(Result::is_ok);
        let mut errors: Vec<_> = errors.into_iter().filter_map(Result::err).collect();
        errors.extend(Self(parts.into_iter().flatten().collect()).merged().check_size().err());
        errors.extend(CardKind::ALL.into_iter().filter_map(|kind| {
            card_major(kind, config.cards(kind).filter(|cards| cards.allowed_minors.is_none())?, machine)
                .err()
        }));
        errors
    }

    pub fn merged(&self) -> Policy {
        self.0.iter().fold(Policy::default(), |merged, (_, part)| merged.merge(part))
    }

    /// The key by which the administrator refuses this device.
    pub fn key_refusing(&self, target: Target) -> Option<&str> {
        self.0.iter().find(|(_, part)| !part.refused(target).is_empty()).map(|(key, _)| key.as_str())
    }

    /// A grant has no type, so it conflicts with a denial of either, and needs a listing of only one.
    fn check_grant(&self, major: u32, minor: u32, machine: &dyn Machine) -> Result<()> {
        for (key, part) in &self.0 {
            let refused = Kind::BOTH.map(|kind| !part.refused(Target::device(kind, major, minor)).is_empty());
            let is_listing = !part.refused_by_default().is_empty();
            let conflicts = if is_listing { refused == [true; 2] } else { refused.contains(&true) };
            if conflicts {
                let name = Kind::BOTH
                    .into_iter()
                    .rev()
                    .find_map(|kind| machine.name_of(Target::device(kind, major, minor)));
                let name = name.map(|name| format!(" ({name})")).unwrap_or_default();
                bail!("the call allows the device {major}:{minor}{name}, which the config denies by {key}");
            }
        }
        Ok(())
    }
}

/// The names of the cards that `policy` leaves open, out of [`all_cards`].
pub fn cards_held(policy: &Policy, all: &Option<Vec<(Target, String)>>) -> Option<Vec<String>> {
    let open = all.as_ref()?.iter().filter(|(node, _)| (policy.refused(*node) & !Access::MKNOD).is_empty());
    Some(open.map(|(_, name)| name.clone()).collect())
}

/// The main node and the name of each card that YARN can hand out. `None` if none is known.
pub fn all_cards(config: &Config, machine: &dyn Machine) -> Result<Option<Vec<(Target, String)>>> {
    let mut all = None;
    for (kind, cards) in CardKind::ALL.into_iter().filter_map(|kind| Some((kind, config.cards(kind)?))) {
        let major = card_major(kind, cards, machine)?;
        let mut nodes: Vec<_> = CardSet::find(major, machine)?
            .cards
            .iter()
            .filter(|card| card.can_compute())
            .map(|card| card.nodes[0])
            .collect();
        if nodes.is_empty() {
            nodes.extend(
                cards.allowed_minors.iter().flatten().map(|&minor| Target::device(Kind::Char, major, minor)),
            );
        }
        nodes.sort();
        let name = |node| machine.name_of(node).unwrap_or_else(|| node.to_string());
        if !nodes.is_empty() {
            all.get_or_insert(Vec::new()).extend(nodes.into_iter().map(|node| (node, name(node))));
        }
    }
    Ok(all)
}

/// Everything that the container is to be refused after this call.
pub fn plan(request: &Exclusion, config: &Config, machine: &dyn Machine) -> Result<Policy> {
    let topology = Topology::new(machine);
    let admin = AdminPolicy::on(config, &topology);
    let excluded = match request {
        Exclusion::Devices { excluded, allowed } => {
            config.devices.as_ref().ok_or_else(|| module_is_off("devices"))?;
            let admin = admin.as_ref().map_err(Clone::clone)?;
            allowed.iter().try_for_each(|&(major, minor)| admin.check_grant(major, minor, machine))?;
            topology.whole_cards(Policy::denying(excluded.iter().copied()), Card::naming_nodes, allowed)?
        }
        Exclusion::Cards { kind, excluded } => {
            let section = kind.section();
            let cards = config.cards(*kind).ok_or_else(|| module_is_off(section))?;
            let is_unlisted =
                |minor| cards.allowed_minors.as_ref().is_some_and(|listed| !listed.contains(minor));
            if let Some(minor) = excluded.iter().find(|minor| is_unlisted(*minor)) {
                bail!(
                    "the call excludes {section} {minor}, which {section}.allowed-device-minor-numbers does not list: \
                     the NodeManager and the config disagree"
                );
            }
            let major = card_major(*kind, cards, machine)?;
            let (set, minors) = (topology.cards(major)?, BTreeSet::from_iter(excluded.iter().copied()));
            // A parent card is closed if the request and the config leave it no slice between them.
            let admin = admin.as_ref().map_err(Clone::clone)?;
            let others = set.nodes_to_close(|card| {
                has_minor_in(card, major, &minors)
                    || card.is_slice && admin.key_refusing(card.nodes[0]).is_some()
            });
            let named = minors.iter().map(|&minor| Target::device(Kind::Char, major, minor));
            deny_all(named.chain(others).chain(set.forbidden))
        }
    };
    let policy = excluded.merge(&admin?.merged());
    policy.check_size()?;
    Ok(policy)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::devices::Rule;
    use crate::policy::fixtures::{FakeMachine, assert_refused, config};

    const LISTED_GPUS: &str = "[gpu]\nmodule.enabled=true\ngpu.allowed-device-minor-numbers=0,1";

    fn refused(policy: &Policy, major: u32, minor: u32) -> String {
        policy.refused(Target::device(Kind::Char, major, minor)).to_string()
    }

    fn gpus(excluded: u32) -> Exclusion {
        Exclusion::Cards { kind: CardKind::Gpu, excluded: vec![excluded] }
    }

    #[test]
    fn excluded_and_unlisted_cards_are_refused_but_not_the_control_nodes() {
        let policy = plan(&gpus(1), &config(LISTED_GPUS), &FakeMachine::default()).unwrap();
        assert_eq!([0, 1, 2, 255].map(|minor| refused(&policy, 195, minor)), ["", "rwm", "rwm", ""]);
    }

    fn open_of(policy: &Policy, major: u32, minors: &[u32]) -> Vec<u32> {
        minors.iter().copied().filter(|&minor| refused(policy, major, minor).is_empty()).collect()
    }

    #[test]
    fn card_is_closed_whole_whoever_closes_it() {
        let machine = FakeMachine::with_nvidia_cards();
        let by_plugin =
            Exclusion::Devices { excluded: vec![Rule::parse("c-195:2-rwm").unwrap()], allowed: vec![] };
        let nothing = Exclusion::Cards { kind: CardKind::Gpu, excluded: vec![] };
        for (request, settings) in [
            (&gpus(2), ""),
            (&by_plugin, ""),
            (&nothing, "[gpu]\ngpu.allowed-device-minor-numbers=0"),
            (&nothing, "devices.denied-numbers=nvidia:2"),
        ] {
            let config =
                config(&format!("[gpu]\nmodule.enabled=true\n[devices]\nmodule.enabled=true\n{settings}"));
            let policy = plan(request, &config, &machine).unwrap();
            assert_eq!(open_of(&policy, 195, &[0, 2, 255]), [0, 255], "{settings}");
            assert_eq!(open_of(&policy, 226, &[0, 2, 128, 130]), [0, 128], "{settings}");
            assert_eq!(open_of(&policy, 237, &[12, 282, 283]), [12], "{settings}");
        }
    }

    #[test]
    fn slice_takes_its_compute_instances_and_the_last_one_its_parent() {
        let machine = FakeMachine::with_nvidia_cards();
        let open = |settings: &str, excluded: &[u32]| {
            let config = config(&format!(
                "[gpu]\nmodule.enabled=true\ngpu.major-device-number=nvidia-caps\n{settings}"
            ));
            let request = Exclusion::Cards { kind: CardKind::Gpu, excluded: excluded.into() };
            let policy = plan(&request, &config, &machine).unwrap();
            [
                open_of(&policy, 237, &[1, 12, 13, 282, 283, 291, 292]),
                open_of(&policy, 195, &[0, 2]),
                open_of(&policy, 226, &[128, 130]),
            ]
        };
        assert_eq!(open("", &[12, 282]), [vec![291, 292], vec![2], vec![130]]);
        let listed = "gpu.allowed-device-minor-numbers=12,282";
        assert_eq!(open(listed, &[12]), [vec![282, 283], vec![2], vec![130]]);
        assert_eq!(open(listed, &[282]), [vec![12, 13], vec![0], vec![128]]);
        let only = "[devices]\nmodule.enabled=true\ndevices.allow-only=195:*,nvidia-caps:282";
        assert_eq!(open(only, &[]), [vec![282, 283], vec![2], vec![]]);
    }

    #[test]
    fn table_that_is_not_understood_fails_the_call() {
        for table in
            ["/proc/driver/nvidia-caps/mig-minors", "/proc/driver/nvidia/gpus/0000:02:00.0/information"]
        {
            let mut machine = FakeMachine::with_nvidia_cards();
            machine.files.insert(table.to_owned(), "something new".to_owned());
            assert_refused(plan(&gpus(0), &config("[gpu]\nmodule.enabled=true"), &machine), table);
        }
    }

    #[test]
    fn name_of_a_control_node_stands_for_that_node_alone() {
        let machine = FakeMachine::with_nvidia_cards();
        let only = |list| {
            AdminPolicy::resolve(
                &config(&format!("[devices]\nmodule.enabled=true\ndevices.allow-only={list}")),
                &machine,
            )
        };
        assert_eq!(open_of(&only("nvidiactl:*,nvidia-uvm:*").unwrap().merged(), 195, &[0, 255]), [255]);
        assert_eq!(open_of(&only("nvidia-frontend:*").unwrap().merged(), 195, &[0, 255]), [0, 255]);
        assert_refused(only("nvidiactl:0"), "only the minor 255");
    }

    #[test]
    fn call_must_agree_with_the_config() {
        assert_refused(plan(&gpus(2), &config(LISTED_GPUS), &FakeMachine::default()), "disagree");
        assert_refused(plan(&gpus(2), &config(""), &FakeMachine::default()), "disabled");
        let denied = config("[devices]\nmodule.enabled=true\ndevices.denied-numbers=195:1,/dev/render");
        let grant = |device| {
            plan(
                &Exclusion::Devices { excluded: vec![], allowed: vec![device] },
                &denied,
                &FakeMachine::default(),
            )
        };
        assert_eq!(refused(&grant((195, 10)).unwrap(), 195, 1), "rwm");
        assert_refused(grant((226, 129)), "devices.denied-numbers");
    }

    #[test]
    fn runtime_keeps_what_it_needs_to_start_and_no_more() {
        let config = config("[devices]\nmodule.enabled=true\ndevices.allow-only=c-195:0");
        let policy = AdminPolicy::above_a_runtime(&config, &FakeMachine::default()).unwrap();
        let found =
            [(195, 0), (195, 1), (10, 200), (1, 3)].map(|(major, minor)| refused(&policy, major, minor));
        assert_eq!(found, ["", "rw", "", ""]);
    }
}
