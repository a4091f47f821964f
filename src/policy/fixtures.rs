//! A made-up node for unit tests.

use crate::config::Config;
use crate::model::devices::{Kind, Machine, Target};
use crate::model::error::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

pub const CONTAINER: &str = "container_1_0001_01_000002";

pub fn config(text: &str) -> Config {
    let (config, problems) = Config::parse(text.as_bytes());
    assert_eq!(problems, []);
    config
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T>, rule: &str) {
    let message = result.err().map(|error| error.to_string());
    assert!(message.as_ref().is_some_and(|message| message.contains(rule)), "expected {rule:?}: {message:?}");
}

/// Every path on it is the render node 226:129.
#[derive(Default)]
pub struct FakeMachine {
    pub drivers: Vec<(Kind, u32, String)>,
    pub files: BTreeMap<String, String>,
}

impl FakeMachine {
    /// Card 0 has the slice 12, and card 2 the slices 282 and 291. Card N has the DRM minors N and 128 + N.
    pub fn with_nvidia_cards() -> Self {
        let drivers = [(195, "nvidia"), (195, "nvidiactl"), (237, "nvidia-caps")];
        let mut files = BTreeMap::new();
        let mut table = "config 1\nmonitor 2\n".to_owned();
        for (gpu, instances) in [(0, &[1][..]), (2, &[1, 2])] {
            let address = format!("0000:0{gpu}:00.0");
            files.insert(
                format!("/proc/driver/nvidia/gpus/{address}/information"),
                format!("Device Minor: \t {gpu}\n"),
            );
            for (name, minor) in [("card", gpu), ("renderD", 128 + gpu)] {
                files.insert(
                    format!("/sys/bus/pci/devices/{address}/drm/{name}{minor}/dev"),
                    format!("226:{minor}\n"),
                );
            }
            for instance in instances {
                files.insert(
                    format!("/proc/driver/nvidia/capabilities/gpu{gpu}/mig/gi{instance}/access"),
                    String::new(),
                );
                let minor = 3 + 135 * gpu + 9 * instance;
                table += &format!(
                    "gpu{gpu}/gi{instance}/access {minor}\ngpu{gpu}/gi{instance}/ci0/access {}\n",
                    minor + 1
                );
            }
        }
        files.insert("/proc/driver/nvidia-caps/mig-minors".to_owned(), table);
        Self { drivers: drivers.map(|(major, name)| (Kind::Char, major, name.to_owned())).into(), files }
    }
}

impl Machine for FakeMachine {
    fn drivers(&self) -> Result<&[(Kind, u32, String)]> {
        Ok(&self.drivers)
    }

    fn node(&self, _: &Path) -> Result<Option<Target>> {
        Ok(Some(Target::device(Kind::Char, 226, 129)))
    }

    fn open(&self, path: &str) -> Result<Option<Box<dyn std::io::BufRead + '_>>> {
        Ok(self.files.get(path).map(|text| Box::new(text.as_bytes()) as _))
    }

    fn list(&self, dir: &str) -> Result<Vec<String>> {
        let names =
            self.files.keys().filter_map(|path| path.strip_prefix(dir)?.strip_prefix('/')?.split('/').next());
        Ok(BTreeSet::from_iter(names).into_iter().map(str::to_owned).collect())
    }
}
