//! The files in which the NodeManager describes a request.

use crate::error::Result;
use crate::files;
use crate::identity::Caller;
use nix::fcntl::OFlag;
use std::collections::BTreeMap;
use std::path::Path;

const MAX_BYTES: usize = 4 << 20;
const MAX_LIST_ITEMS: usize = 4096;
pub const DOCKER_SECTION: &str = "docker-command-execution";

/// Reads a file that only the caller can have written, with the caller's rights.
pub(super) fn read(path: &Path, caller: &Caller) -> Result<Vec<u8>> {
    let (file, stat) = caller.act(|| files::open_regular(path, OFlag::O_NOFOLLOW))?;
    ensure!(
        stat.st_uid == caller.uid.as_raw() && !files::is_writable_by_others(&stat),
        "{} must be owned by the NodeManager and writable by nobody else",
        path.display()
    );
    files::read_at_most(&file, &stat, MAX_BYTES, path)
}

/// A `.cmd` file: one section of `key=value` lines, with no comments, quotes or escapes.
#[derive(Debug)]
pub struct CommandFile {
    pub section: String,
    values: BTreeMap<String, String>,
}

impl CommandFile {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| error!("the command file is not UTF-8 text without NUL bytes"))?;
        let mut lines =
            text.trim_start_matches('\u{feff}').lines().map(str::trim_ascii).filter(|line| !line.is_empty());
        let section = lines.next().and_then(|line| line.strip_prefix('[')?.strip_suffix(']'));
        let section =
            section.ok_or_else(|| error!("the command file does not start with a [section]"))?.to_owned();
        let mut values = BTreeMap::new();
        for line in lines {
            ensure!(!line.starts_with('['), "the command file has a second section, {line}");
            let (key, value) = line
                .split_once('=')
                .ok_or_else(|| error!("the command file's line {line:?} has no \"=\""))?;
            let is_new = values.insert(key.trim_ascii().to_owned(), value.trim_ascii().to_owned()).is_none();
            ensure!(is_new, "the command file has a duplicate key, {key}");
        }
        Ok(Self { section, values })
    }

    /// An empty value counts as absent.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn require(&self, key: &str) -> Result<&str> {
        self.get(key).ok_or_else(|| error!("the command file has no {key}"))
    }

    pub fn list(&self, key: &str) -> Result<Vec<&str>> {
        let items: Vec<_> =
            self.get(key).unwrap_or_default().split(',').filter(|item| !item.is_empty()).collect();
        ensure!(items.len() <= MAX_LIST_ITEMS, "{key} has more than {MAX_LIST_ITEMS} items");
        Ok(items)
    }

    /// The program and its arguments.
    pub fn launch_command(&self) -> Result<Vec<&str>> {
        let words = self.list("launch-command")?;
        ensure!(!words.is_empty(), "the command file has no launch-command");
        Ok(words)
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        match self.get(key).map(str::to_ascii_lowercase).as_deref() {
            Some("true") => Ok(true),
            Some("false") | None => Ok(false),
            Some(other) => bail!("{key} is {other:?}, and must be true or false"),
        }
    }
}
