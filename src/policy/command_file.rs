//! The files in which the NodeManager describes a request.

use crate::model::error::Result;
use std::collections::BTreeMap;

const MAX_LIST_ITEMS: usize = 4096;
pub const DOCKER_SECTION: &str = "docker-command-execution";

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
        let section = lines.next().and_then(|line| line.strip_circumfix('[', ']'));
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

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixtures::assert_refused;

    #[test]
    fn values_keep_what_would_be_syntax_in_a_config() {
        let file = CommandFile::parse(b"[s]\r\n  launch-command=a,,--k=v,#c\r\n  empty=\n  on=TRUE").unwrap();
        assert_eq!(file.launch_command().unwrap(), ["a", "--k=v", "#c"]);
        assert_eq!((file.get("empty"), file.flag("on").unwrap()), (None, true));
    }

    #[test]
    fn ambiguous_files_are_refused() {
        for (text, rule) in
            [("a=b", "section"), ("[s]\n[t]", "second"), ("[s]\na=1\na=1", "duplicate"), ("[s]\na=\0", "NUL")]
        {
            assert_refused(CommandFile::parse(text.as_bytes()), rule);
        }
    }
}
