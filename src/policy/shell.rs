//! The plain form of `--exec-container`.

use super::command_file::CommandFile;
use crate::model::error::Result;
use crate::model::names::{AbsolutePath, Component, ContainerId};
use std::ffi::OsString;
use std::path::Path;

pub struct Plan<'a> {
    pub user: &'a str,
    pub work_dir: AbsolutePath,
    pub command: Vec<OsString>,
}

pub fn plan(file: &CommandFile) -> Result<Plan<'_>> {
    let (user, work_dir) = (file.require("user")?, AbsolutePath::parse(file.require("workdir")?)?);
    let command = file.launch_command()?;
    ensure!(command[0].starts_with('/'), "the shell {:?} is not an absolute path", command[0]);
    Ok(Plan { user, work_dir, command: command.into_iter().map(OsString::from).collect() })
}

/// The container whose directory is, or contains, `dir`. The outermost counts, since a job names what is below it.
pub fn container_of(dir: &Path) -> Option<Component> {
    let steps: Vec<_> = dir.iter().map(|step| step.to_string_lossy()).collect();
    let in_layout = steps.array_windows().find_map(|[top, _owner, cache, _application, container]| {
        (top == "usercache" && cache == "appcache").then_some(container)
    });
    let name = in_layout.or_else(|| steps.iter().find(|step| ContainerId::parse(step).is_ok()))?;
    Component::parse(name).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixtures::CONTAINER;

    #[test]
    fn container_is_found_from_anywhere_below_its_directory() {
        for (dir, expected) in [
            ("/disk/usercache/alice/appcache/app/ID", Some(CONTAINER)),
            ("/disk/usercache/alice/appcache/app/ID/tmp/container_9_9_9_9", Some(CONTAINER)),
            ("/disk/usercache/alice/appcache/app/job/tmp", Some("job")),
            ("/logs/app/ID/old", Some(CONTAINER)),
            ("/tmp", None),
        ] {
            assert_eq!(container_of(dir.replace("ID", CONTAINER).as_ref()).as_deref(), expected, "{dir}");
        }
    }
}
