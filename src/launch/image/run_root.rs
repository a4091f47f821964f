//! The directory, open to root alone, in which a runtime's containers are put together.

use crate::config::Runtime;
use crate::model::error::{Context, Result};
use crate::os::files::{Dir, walk};

pub fn open_or_make(runtime: &Runtime) -> Result<Dir> {
    let open = || {
        let (parent, name) =
            runtime.run_root.parent().zip(runtime.run_root.file_name()).ok_or_else(|| error!("it is /"))?;
        walk::root_controlled(parent)?.into_dir().make_dir(name, 0o700)?;
        let root = walk::root_controlled(&runtime.run_root)?;
        let mode = root.stat.st_mode & 0o777;
        ensure!(mode == 0o700, "it has mode {mode:o}, and must be open to root alone (700)");
        root.into_dir().child(".")
    };
    open().context(|| format!("the run root {} is unusable", runtime.run_root))
}

pub fn existing(runtime: &Runtime) -> Result<Option<Dir>> {
    runtime.run_root.symlink_metadata().if_exists()?.map(|_| open_or_make(runtime)).transpose()
}
