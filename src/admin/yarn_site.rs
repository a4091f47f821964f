//! The properties of a `yarn-site.xml`.

use container_executor::model::error::{Context, Result};
use container_executor::os::files;
use nix::fcntl::OFlag;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub const EXECUTOR: &str = "yarn.nodemanager.linux-container-executor";
pub const CGROUPS: &str = "yarn.nodemanager.linux-container-executor.cgroups";
const MAX_BYTES: usize = 16 << 20;
/// Hadoop's own limit.
const MAX_SUBSTITUTIONS: usize = 20;
/// The XML parser recurses. A Hadoop config has three levels.
const MAX_NESTING: usize = 64;

pub struct YarnSite {
    pub path: PathBuf,
    properties: BTreeMap<String, String>,
    /// Whether it pulls in other files, which are not read.
    pub has_includes: bool,
}

impl YarnSite {
    pub fn read(path: &Path) -> Result<Self> {
        let (file, stat) = files::open_regular(path, OFlag::O_RDONLY)?;
        let bytes = files::read_at_most(&file, &stat, MAX_BYTES, path)?;
        Self::parse(path, &String::from_utf8_lossy(&bytes)).context(|| path.display())
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        ensure!(nesting(text) <= MAX_NESTING, "its elements are nested more than {MAX_NESTING} deep");
        let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
        let document =
            roxmltree::Document::parse_with_options(text, options).map_err(|cause| error!("{cause}"))?;
        let (mut properties, mut finals) = (BTreeMap::new(), std::collections::BTreeSet::new());
        for property in document.descendants().filter(|node| node.has_tag_name("property")) {
            let field = |name| {
                let element = property.children().find(|node| node.has_tag_name(name));
                let texts = element.map(|element| {
                    element.children().filter(|node| node.is_text()).filter_map(|node| node.text())
                });
                texts
                    .map(String::from_iter)
                    .or(property.attribute(name).map(str::to_owned))
                    .map(|text| text.trim().to_owned())
            };
            // As in Hadoop, the last value wins unless an earlier one is final.
            if let Some((name, value)) =
                field("name").zip(field("value")).filter(|(name, _)| !finals.contains(name))
            {
                finals.extend((field("final").as_deref() == Some("true")).then(|| name.clone()));
                properties.insert(name, value);
            }
        }
        let has_includes = document.descendants().any(|node| node.has_tag_name("include"));
        Ok(Self { path: path.to_owned(), properties, has_includes })
    }

    /// A `${variable}` that the file does not define stays as it is.
    pub fn get(&self, name: &str) -> Option<String> {
        let mut value = self.properties.get(name).filter(|value| !value.is_empty())?.clone();
        for _ in 0..MAX_SUBSTITUTIONS {
            let variable = value.split_once("${").and_then(|(_, rest)| rest.split_once('}'));
            let Some((name, meaning)) = variable.and_then(|(name, _)| self.properties.get_key_value(name))
            else {
                break;
            };
            value = value.replacen(&format!("${{{name}}}"), meaning, 1);
        }
        Some(value)
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        let value = self.get(name).unwrap_or_default();
        value.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }
}

/// Counts open tags. Markup inside a comment may count too, so the limit is generous.
fn nesting(text: &str) -> usize {
    let depths = text.split('<').skip(1).scan(0usize, |depth, tag| {
        let tag = tag.split('>').next().unwrap_or_default();
        if tag.starts_with('/') {
            *depth = depth.saturating_sub(1);
        } else if !tag.starts_with(['!', '?']) && !tag.ends_with('/') {
            *depth += 1;
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}
