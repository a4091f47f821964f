//! What systemd says about a unit.

use crate::programs::{limited, output_of};
use container_executor::cgroup::systemd;
use container_executor::model::text::shell_word;
use std::collections::BTreeMap;

pub struct Unit {
    pub name: String,
    properties: BTreeMap<String, String>,
}

fn systemctl(arguments: &[&str]) -> Option<String> {
    if systemd::is_init() { output_of(limited("systemctl").args(arguments)).ok() } else { None }
}

pub fn systemd_version() -> Option<u32> {
    systemctl(&["--version"])?.split_whitespace().nth(1)?.parse().ok()
}

impl Unit {
    /// `None` if there is no such unit, or no systemd.
    pub fn named(name: &str) -> Option<Self> {
        let shown = systemctl(&["show", "--", name])?;
        let properties = shown.lines().filter_map(|line| line.split_once('='));
        let properties = properties.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        Some(Self { name: name.to_owned(), properties }).filter(|unit| unit.get("LoadState") == "loaded")
    }

    /// The service whose name matches `pattern`, if there is exactly one.
    pub fn matching(pattern: &str) -> Option<Self> {
        let listed = systemctl(&["list-unit-files", "--no-legend", "--type=service", pattern])?;
        match listed.lines().collect::<Vec<_>>()[..] {
            [line] => Self::named(line.split(' ').next()?),
            _ => None,
        }
    }

    pub fn get(&self, property: &str) -> &str {
        self.properties.get(property).map_or("", String::as_str)
    }

    pub fn environment(&self) -> impl Iterator<Item = &str> {
        self.get("Environment").split(' ')
    }

    /// The command that adds `setting` to the unit, in a drop-in file of its own that sorts after the others.
    pub fn override_command(&self, name: &str, setting: &str) -> String {
        let file = shell_word(format!("/etc/systemd/system/{}.d/zz-{name}.conf", self.name));
        let setting = shell_word(setting);
        format!(
            "printf '[Service]\\n%s\\n' {setting} | install -D -m 644 /dev/stdin {file} && systemctl daemon-reload"
        )
    }
}
