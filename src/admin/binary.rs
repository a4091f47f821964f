//! An executor on disk, which may be this program or Hadoop's own.

use container_executor::model::error::Result;
use container_executor::os::files;
use container_executor::os::installation::{self, CONFIG_NAME};
use nix::fcntl::OFlag;
use nix::sys::stat::FileStat;
use std::path::{Path, PathBuf};

pub const EXECUTOR: &str = "container-executor";
const MAX_BYTES: usize = 256 << 20;
/// The name of the device record, which every version of this executor has in it.
const OUR_MARK: &[u8] = b"trusted.container-executor.devices";

pub struct Binary {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub stat: FileStat,
}

impl Binary {
    pub fn read(path: &Path) -> Result<Self> {
        let (file, stat) = files::open_regular(path, OFlag::O_RDONLY)?;
        Ok(Self { path: path.to_owned(), bytes: files::read_at_most(&file, &stat, MAX_BYTES, path)?, stat })
    }

    pub fn is_ours(&self) -> bool {
        self.bytes.windows(OUR_MARK.len()).any(|window| window == OUR_MARK)
    }

    /// The config that it reads. Hadoop's has the path compiled in, whole or from its own directory.
    pub fn config_path(&self) -> Option<PathBuf> {
        let real_path = self.path.canonicalize().ok()?;
        if self.is_ours() {
            return Some(installation::config_path_for(&real_path));
        }
        let texts = self.bytes.split(|&byte| byte == 0).filter_map(|text| str::from_utf8(text).ok());
        let mut paths =
            texts.filter(|text| text.ends_with(CONFIG_NAME) && text.contains('/') && !text.contains(' '));
        paths.next().map(|path| real_path.with_file_name("").join(path))
    }
}

/// The executor of a Hadoop home. Bigtop and its descendants keep YARN in a home of its own, beside that one.
pub fn in_home(home: &Path) -> Option<PathBuf> {
    let mut yarn_home = home.as_os_str().to_owned();
    yarn_home.push("-yarn");
    [yarn_home.as_ref(), home]
        .into_iter()
        .map(|home| home.join("bin").join(EXECUTOR))
        .find(|path| path.exists())
}

pub fn is_same_path(one: &Path, other: &Path) -> bool {
    one == other || one.canonicalize().is_ok_and(|real| other.canonicalize().is_ok_and(|other| other == real))
}
