//! Names, paths and numbers from the caller, in types that prove they were checked.

use crate::model::error::Result;
use std::fmt::{self, Display};
use std::ops::{Deref, RangeInclusive};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};

const MAX_ID_BYTES: usize = 128;
const NAME_MAX: usize = 255;

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Decimal digits and nothing else: no sign, space or suffix.
pub fn number<T>(text: &str, range: RangeInclusive<T>) -> Result<T>
where
    T: std::str::FromStr + PartialOrd + Display,
{
    match text.parse() {
        Ok(value) if is_number(text) && range.contains(&value) => Ok(value),
        _ => bail!("{text:?} is not a number from {} to {}", range.start(), range.end()),
    }
}

/// Whether `text` is not empty and has only ASCII letters, digits and `punctuation`.
pub fn is_word(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

/// One step of a path, which cannot lead out of its directory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Component(String);

impl Component {
    pub fn parse(text: &str) -> Result<Self> {
        let is_one_step = !matches!(text, "" | "." | "..") && !text.contains(['/', '\0']);
        ensure!(
            is_one_step && text.len() <= NAME_MAX,
            "{text:?} cannot name a directory: it must be one path component of 1 to {NAME_MAX} bytes"
        );
        Ok(Self(text.to_owned()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ContainerId(Component);

impl ContainerId {
    pub fn parse(text: &str) -> Result<Self> {
        ensure!(text.len() <= MAX_ID_BYTES, "the container id is longer than {MAX_ID_BYTES} bytes");
        let is_id = text.strip_prefix("container_").is_some_and(|fields| {
            let fields: Vec<_> = fields.split('_').collect();
            let has_epoch = fields[0].strip_prefix('e').is_some_and(is_number);
            let numbers = &fields[usize::from(has_epoch)..];
            numbers.len() == 4 && numbers.iter().all(|field| is_number(field))
        });
        ensure!(is_id, "{text:?} is not a container id such as container_e07_1700000000000_0001_01_000002");
        Ok(Self(Component(text.to_owned())))
    }

    /// The id of the application that this container belongs to.
    pub fn application(&self) -> String {
        let from_the_end: Vec<_> = self.rsplit('_').collect();
        format!("application_{}_{}", from_the_end[3], from_the_end[2])
    }
}

/// An absolute path without `..`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AbsolutePath(PathBuf);

impl AbsolutePath {
    pub fn parse(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let goes_up = path.components().any(|step| step == path::Component::ParentDir);
        ensure!(
            path.is_absolute() && !goes_up && !path.as_os_str().as_bytes().contains(&0),
            "{path:?} is not an absolute path without \"..\""
        );
        Ok(Self(path.components().collect()))
    }
}

/// YARN's place below a cgroup mount, such as `hadoop-yarn` or `yarn.slice/containers`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HierarchyName(Vec<Component>);

impl HierarchyName {
    pub fn parse(text: &str) -> Result<Self> {
        let steps = text.split('/').filter(|step| !step.is_empty());
        let steps = steps.map(Component::parse).collect::<Result<Vec<_>>>()?;
        ensure!(!steps.is_empty(), "the hierarchy {text:?} does not name a cgroup below the root");
        Ok(Self(steps))
    }

    /// The cgroup above a container's, which may be the root.
    pub fn above(cgroup: &AbsolutePath) -> Result<Self> {
        let steps = cgroup.parent().into_iter().flat_map(|parent| parent.iter().skip(1));
        steps.map(|step| Component::parse(&step.to_string_lossy())).collect::<Result<_>>().map(Self)
    }

    pub fn steps(&self) -> &[Component] {
        &self.0
    }

    pub fn to_path(&self) -> PathBuf {
        self.0.iter().collect()
    }
}

macro_rules! reads_as {
    ($name:ty, $target:ty) => {
        impl Deref for $name {
            type Target = $target;
            fn deref(&self) -> &$target {
                &self.0
            }
        }

        impl AsRef<Path> for $name {
            fn as_ref(&self) -> &Path {
                self.0.as_ref()
            }
        }

        impl Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                AsRef::<Path>::as_ref(self).display().fmt(formatter)
            }
        }
    };
}

reads_as!(Component, str);
reads_as!(ContainerId, Component);
reads_as!(AbsolutePath, Path);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn number_is_digits_within_its_range() {
        assert_eq!(number("007", 1..=9).unwrap(), 7);
        for text in ["", "+1", "-1", " 1", "1x", "0", "10", "99999999999999999999"] {
            assert!(number(text, 1..=9).is_err(), "{text}");
        }
    }

    #[test]
    fn component_cannot_leave_its_directory() {
        assert!(Component::parse("a..b").is_ok());
        for text in ["", ".", "..", "a/b", "a\0", &"x".repeat(256)] {
            assert!(Component::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn container_id_names_its_application() {
        for id in ["container_17_0001_01_000002", "container_e07_17_0001_01_000002"] {
            assert_eq!(ContainerId::parse(id).unwrap().application(), "application_17_0001");
        }
        for text in
            ["container_1", "container_e_1_2_3_4", "container_1_2_3_4_5", "container_1__3_4", "hadoop-yarn"]
        {
            assert!(ContainerId::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn absolute_path_is_normalised_and_never_goes_up() {
        assert_eq!(AbsolutePath::parse("/a//b/./c/").unwrap().to_string(), "/a/b/c");
        assert!(["a/b", "/a/../b", "/a\0"].iter().all(|text| AbsolutePath::parse(text).is_err()));
    }

    #[test]
    fn hierarchy_is_found_above_a_cgroup() {
        let above = |path| HierarchyName::above(&AbsolutePath::parse(path).unwrap()).unwrap();
        assert_eq!(above("/a/b/id"), HierarchyName::parse("/a/b/").unwrap());
        assert!(above("//id").steps().is_empty() && HierarchyName::parse("/").is_err());
    }
}
