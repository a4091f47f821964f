//! A made-up node for the fuzz targets, which touch nothing real.

use container_executor::cli;
use container_executor::config::Config;
use container_executor::model::devices::{Kind, Machine, Target};
use container_executor::model::error::{Exit, Result};
use container_executor::model::job::Credentials;
use container_executor::model::job::Job;
use container_executor::model::request::{Action, Request, RunAs};
use container_executor::policy::mounts::{Bind, MountPolicy};
use std::path::{Component, Path};
use std::sync::LazyLock;

pub const CONTAINER: &str = "container_1_0001_01_000002";

pub static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let (config, problems) = Config::parse(include_bytes!("seeds/config/everything-on"));
    assert_eq!(problems, []);
    config
});

pub static JOB: LazyLock<Job> = LazyLock::new(|| {
    let line = format!("alice alice 4 application_1_0001 {CONTAINER} /work s t --http /pid /local /logs cmd");
    match cli::parse(&line.split(' ').map(Into::into).collect::<Vec<_>>(), &CONFIG) {
        Ok(Request::RunAs(RunAs { action: Action::LaunchDocker { job, .. }, .. })) => job,
        other => panic!("{other:?}"),
    }
});

pub fn alice() -> Credentials {
    Credentials { uid: 1001.into(), gid: 1001.into(), groups: vec![1001.into(), 2000.into()] }
}

/// Has one NVIDIA card with one slice. Without a text for its tables, it has no card.
pub struct FakeMachine(pub Option<String>);

pub static MACHINE: FakeMachine = FakeMachine(None);

static DRIVERS: LazyLock<[(Kind, u32, String); 3]> = LazyLock::new(|| {
    [
        (Kind::Char, 234, "nvidia-uvm".into()),
        (Kind::Char, 237, "nvidia-caps".into()),
        (Kind::Block, 8, "sd".into()),
    ]
});

impl Machine for FakeMachine {
    fn drivers(&self) -> Result<&[(Kind, u32, String)]> {
        Ok(&*DRIVERS)
    }

    fn node(&self, _: &Path) -> Result<Option<Target>> {
        Ok(Some(Target::device(Kind::Char, 226, 129)))
    }

    /// The text has the tables one after another, with a form feed between them.
    fn open(&self, path: &str) -> Result<Option<Box<dyn std::io::BufRead + '_>>> {
        let index = ["mig-minors", "information", "dev"].iter().position(|name| path.ends_with(name));
        Ok(self
            .0
            .as_ref()
            .zip(index)
            .and_then(|(text, index)| text.split('\x0c').nth(index))
            .map(|text| Box::new(text.as_bytes()) as _))
    }

    fn list(&self, _: &str) -> Result<Vec<String>> {
        Ok(self.0.iter().flat_map(|_| ["gpu0", "gi1", "226:128"]).map(str::to_owned).collect())
    }
}

/// A bad request must say why, and must never take the node out of service.
pub fn accepted<T>(result: Result<T>) -> Option<T> {
    if let Err(error) = &result {
        assert!(
            ![Exit(0), Exit::BINARY, Exit::CONFIG].contains(&error.exit) && !error.to_string().is_empty(),
            "{error:?}"
        );
    }
    result.ok()
}

pub fn assert_plain_path(path: &Path) {
    assert!(path.is_absolute() && path.components().all(|step| step != Component::ParentDir), "{path:?}");
}

/// Whatever the mount policy lets through is the job's own, or shared by design.
pub fn assert_safe_mount(bind: &Bind, job: &Job) {
    assert_plain_path(&bind.source);
    assert_plain_path(&bind.destination);
    let runtime = CONFIG.runc.as_ref().unwrap();
    let policy = MountPolicy::new(&[runtime], &[], &job.placement, |path| Ok(Some(path.to_owned()))).unwrap();
    let Ok(hidden) = policy.check(&bind.source, bind) else { return };
    let is_in = |dir: &str| bind.source.starts_with(dir);
    assert!(is_in("/local") || is_in("/logs") || is_in("/etc/passwd") && !bind.is_writable, "{bind:?}");
    assert!(!is_in("/local/nmPrivate"), "{bind:?}");
    assert!(
        !is_in("/local/usercache") || is_in(&format!("/local/usercache/{}", job.placement.owner)),
        "{bind:?}"
    );
    let is_whole_disk = ["/local", "/logs"].iter().any(|disk| *bind.source == *Path::new(disk));
    assert_eq!(hidden.len(), usize::from(is_whole_disk), "{bind:?}");
}
