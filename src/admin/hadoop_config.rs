//! The NodeManager's properties, read as Hadoop's `Configuration` reads them.

use container_executor::model::error::{Context, Result};
use container_executor::os::files;
use nix::fcntl::OFlag;
use roxmltree::{Document, Node, ParsingOptions};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub const EXECUTOR: &str = "yarn.nodemanager.linux-container-executor";
pub const CGROUPS: &str = "yarn.nodemanager.linux-container-executor.cgroups";
pub const EXECUTOR_PATH: &str = "yarn.nodemanager.linux-container-executor.path";
pub const LOCAL_DIRS: &str = "yarn.nodemanager.local-dirs";
pub const LOG_DIRS: &str = "yarn.nodemanager.log-dirs";
pub const PLUGINS: &str = "yarn.nodemanager.resource-plugins";

/// From `core-default.xml` and `yarn-default.xml`. A switch that is not here is off.
const DEFAULTS: [(&str, &str); 9] = [
    ("hadoop.tmp.dir", "/tmp/hadoop-${user.name}"),
    ("hadoop.security.authentication", "simple"),
    (LOCAL_DIRS, "${hadoop.tmp.dir}/nm-local-dir"),
    (LOG_DIRS, "${yarn.log.dir}/userlogs"),
    (
        "yarn.nodemanager.container-executor.class",
        "org.apache.hadoop.yarn.server.nodemanager.DefaultContainerExecutor",
    ),
    ("yarn.nodemanager.linux-container-executor.cgroups.hierarchy", "/hadoop-yarn"),
    ("yarn.nodemanager.linux-container-executor.nonsecure-mode.limit-users", "true"),
    ("yarn.nodemanager.linux-container-executor.nonsecure-mode.local-user", "nobody"),
    ("yarn.nodemanager.sleep-delay-before-sigkill.ms", "250"),
];
const MAX_BYTES: usize = 16 << 20;
const MAX_FILES: usize = 64;
/// Hadoop's own limit.
const MAX_SUBSTITUTIONS: usize = 20;
/// The XML parser recurses. A Hadoop config has three levels.
const MAX_NESTING: usize = 64;

/// What a `${variable}` can stand for, besides another property.
#[derive(Clone, Default)]
pub struct Variables {
    pub environment: BTreeMap<String, String>,
    /// False if the NodeManager is not running, since its start scripts set more.
    pub is_complete: bool,
    /// Java's system properties.
    pub system: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct HadoopConfig {
    /// Of `yarn-site.xml`.
    pub path: PathBuf,
    pub variables: Variables,
    /// Each value, with the file that set it.
    properties: BTreeMap<String, (String, PathBuf)>,
    finals: BTreeSet<String>,
    files_read: usize,
    /// What could not be read or resolved.
    pub notes: RefCell<BTreeSet<String>>,
}

impl HadoopConfig {
    /// Reads `core-site.xml` from the same directory first.
    pub fn read(yarn_site: &Path, variables: Variables) -> Result<Self> {
        let mut config = Self { path: yarn_site.to_owned(), variables, ..Self::default() };
        let core_site = yarn_site.with_file_name("core-site.xml");
        if core_site.exists() {
            config.load(&core_site)?;
        }
        config.load(yarn_site).map(|()| config)
    }

    fn load(&mut self, path: &Path) -> Result<()> {
        self.files_read += 1;
        ensure!(self.files_read <= MAX_FILES, "it includes itself, or more than {MAX_FILES} files");
        let text = read_xml(path)?;
        let read_entity = |_: Option<&str>, href: &str| {
            let text = read_xml(&path.with_file_name("").join(without_scheme(href)));
            text.map(|text| Some(&*text.leak())).map_err(|error| error.to_string())
        };
        let options =
            ParsingOptions { allow_dtd: true, entity_resolver: Some(&read_entity), ..Default::default() };
        let document = Document::parse_with_options(&text, options).map_err(|cause| error!("{cause}"));
        document.and_then(|document| self.visit(document.root(), path)).context(|| path.display())
    }

    fn visit(&mut self, parent: Node, file: &Path) -> Result<()> {
        for node in parent.children() {
            match node.tag_name().name() {
                "property" => self.add_property(node, file),
                "include" => self.include(node, file)?,
                _ => self.visit(node, file)?,
            }
        }
        Ok(())
    }

    /// The last value wins unless an earlier one is final. An empty value sets nothing.
    fn add_property(&mut self, property: Node, file: &Path) {
        let field = |name| {
            let element = property.children().rfind(|node| node.has_tag_name(name));
            let texts = element.into_iter().flat_map(|element| element.children()).filter(Node::is_text);
            let text = String::from_iter(texts.filter_map(|node| node.text()));
            Some(text).filter(|text| !text.is_empty()).or(property.attribute(name).map(str::to_owned))
        };
        let Some(name) = field("name").map(|name| name.trim().to_owned()) else { return };
        if let Some(value) = field("value")
            && !self.finals.contains(&name)
        {
            self.properties.insert(name.clone(), (value, file.to_owned()));
        }
        if field("final").as_deref() == Some("true") {
            self.finals.insert(name);
        }
    }

    fn include(&mut self, node: Node, file: &Path) -> Result<()> {
        let Some(href) = node.attribute("href") else { return Ok(()) };
        if href.contains("://") && !href.starts_with("file:") {
            self.note(format!("{} includes {href}, which is not read", file.display()));
            return Ok(());
        }
        // Hadoop tries its class path first, which starts with the directory of yarn-site.xml.
        let places = [&*self.path, file].map(|file| file.with_file_name("").join(without_scheme(href)));
        let fallback = node.children().find(|child| child.tag_name().name() == "fallback");
        match (places.into_iter().find(|path| path.exists()), fallback) {
            (Some(path), _) => self.load(&path),
            (None, Some(fallback)) => self.visit(fallback, file),
            (None, None) => bail!("it includes {href}, which does not exist"),
        }
    }

    fn note(&self, note: String) {
        self.notes.borrow_mut().insert(note);
    }

    fn raw(&self, name: &str) -> Option<&str> {
        let default = || DEFAULTS.iter().find(|(known, _)| *known == name).map(|(_, value)| *value);
        self.properties.get(name).map(|(value, _)| value.as_str()).or_else(default)
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.properties.contains_key(name)
    }

    /// With any spaces around it, as Hadoop has it. `None` if it is unset, or cannot be resolved.
    pub fn get(&self, name: &str) -> Option<String> {
        let mut value = self.raw(name)?.to_owned();
        for _ in 0..MAX_SUBSTITUTIONS {
            let Some(variable) = first_variable(&value) else { return Some(value) };
            let reference = format!("${{{variable}}}");
            let Some(meaning) = self.meaning(variable).filter(|meaning| !meaning.contains(&reference)) else {
                break;
            };
            value = value.replacen(&reference, &meaning, 1);
        }
        self.note(format!("{name} is not checked, since {value} cannot be resolved"));
        None
    }

    fn meaning(&self, variable: &str) -> Option<String> {
        let Some(name) = variable.strip_prefix("env.") else {
            return self
                .variables
                .system
                .get(variable)
                .map(String::as_str)
                .or(self.raw(variable))
                .map(str::to_owned);
        };
        let Some((name, default)) = name.split_once('-') else {
            return self.variables.environment.get(name).cloned();
        };
        // As in the shell, `:-` also replaces an empty value.
        let found = self.variables.environment.get(name.trim_suffix(':'));
        let found = found.filter(|value| !value.is_empty() || !name.ends_with(':'));
        if found.is_none() && !self.variables.is_complete {
            self.note(format!(
                "the NodeManager is not running, so ${{{variable}}} is taken to be {default:?}"
            ));
        }
        Some(found.map_or(default, String::as_str).to_owned())
    }

    pub fn trimmed(&self, name: &str) -> Option<String> {
        self.get(name).map(|value| value.trim().to_owned())
    }

    /// Any other word than true or false leaves the default.
    pub fn is_on(&self, name: &str) -> bool {
        let value = self.trimmed(name).and_then(|value| value.to_ascii_lowercase().parse().ok());
        value.unwrap_or(DEFAULTS.contains(&(name, "true")))
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        let value = self.get(name).unwrap_or_default();
        value.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    pub fn lists(&self, name: &str, item: &str) -> bool {
        self.list(name).iter().any(|entry| entry.eq_ignore_ascii_case(item))
    }

    /// Relative ones depend on where the NodeManager is started, and are left out.
    pub fn dirs(&self, name: &str) -> Vec<PathBuf> {
        let dirs = self.list(name).into_iter().map(|dir| PathBuf::from(without_scheme(&dir)));
        let (absolute, relative): (Vec<_>, Vec<_>) = dirs.partition(|dir| dir.is_absolute());
        for dir in relative {
            self.note(format!(
                "{} in {name} is not checked, since it is not an absolute path",
                dir.display()
            ));
        }
        absolute
    }

    /// The remedy that gives a property this value.
    pub fn set(&self, name: &str, value: impl std::fmt::Display) -> String {
        let file = self.properties.get(name).map_or(&self.path, |(_, file)| file);
        format!("set {name}={value} in {}", file.display())
    }
}

pub fn property_xml(name: &str, value: &str) -> String {
    let value = container_executor::model::text::one_line(value).replace('&', "&amp;").replace('<', "&lt;");
    format!("<property>\n  <name>{name}</name>\n  <value>{value}</value>\n</property>")
}

fn without_scheme(location: &str) -> &str {
    location.strip_prefix("file:").map_or(location, |path| path.trim_prefix("//"))
}

/// The name in the first `${name}` that has no space or `$` in it.
fn first_variable(value: &str) -> Option<&str> {
    let names = value.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    names.into_iter().find(|name| !name.is_empty() && !name.contains([' ', '$']))
}

fn read_xml(path: &Path) -> Result<String> {
    let (file, stat) = files::open_regular(path, OFlag::O_RDONLY)?;
    let text = String::from_utf8_lossy_owned(files::read_at_most(&file, &stat, MAX_BYTES, path)?);
    ensure!(
        nesting(&text) <= MAX_NESTING,
        "{} has elements nested more than {MAX_NESTING} deep",
        path.display()
    );
    Ok(text)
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
