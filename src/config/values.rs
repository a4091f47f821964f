//! The types of the config's values.

use crate::model::error::Result;
use crate::model::names::{AbsolutePath, is_word};
use std::collections::BTreeSet;

pub const MAX_LIST_ITEMS: usize = 8192;

pub fn boolean(text: &str) -> Result<bool> {
    match text {
        _ if text == "1" || text.eq_ignore_ascii_case("true") => Ok(true),
        _ if text == "0" || text.eq_ignore_ascii_case("false") => Ok(false),
        _ => bail!("{text:?} is not true, false, 1 or 0"),
    }
}

/// Items are trimmed, and empty ones dropped. Order and repeats mean nothing.
pub fn list<T: Ord>(item: impl Fn(&str) -> Result<T>) -> impl Fn(&str) -> Result<BTreeSet<T>> {
    move |text| {
        let items = || text.split(',').map(str::trim).filter(|item| !item.is_empty());
        ensure!(items().count() <= MAX_LIST_ITEMS, "the list has more than {MAX_LIST_ITEMS} items");
        items().map(&item).collect()
    }
}

/// Any other separator, or quotes, would make a name that matches nobody.
pub fn account_name(text: &str) -> Result<String> {
    let is_part_of_a_name = |c: char| c.is_alphanumeric() || "._-@$\\+".contains(c);
    ensure!(
        text.chars().all(is_part_of_a_name),
        "{text:?} is not a user or group name; write names bare, with commas between them"
    );
    Ok(text.to_owned())
}

/// Some directory services have spaces in group names, and the look-up catches a wrong one.
pub fn group_name(text: &str) -> Result<String> {
    account_name(&text.replace(' ', "")).map(|_| text.to_owned())
}

/// A network, capability, runtime, volume driver or registry.
pub fn word(text: &str) -> Result<String> {
    ensure!(is_word(text, "_.-:/@"), "{text:?} is not a name; write names bare, with commas between them");
    Ok(text.to_owned())
}

/// An entry in a runtime's list of mounts or devices.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Allowed {
    Path(AbsolutePath),
    Volume(String),
    /// A regular expression, made to match whole texts only.
    Pattern(String),
}

impl Allowed {
    pub fn parse(text: &str) -> Result<Self> {
        if let Some(expression) = text.strip_prefix("regex:") {
            #[cfg(feature = "images")]
            regex_lite::Regex::new(expression)
                .map_err(|cause| error!("{text:?} does not compile: {cause}"))?;
            Ok(Self::Pattern(format!("^(?:{expression})$")))
        } else if is_word(text, "_.-") {
            Ok(Self::Volume(text.to_owned()))
        } else {
            AbsolutePath::parse(text).map(Self::Path)
        }
    }

    #[cfg(feature = "images")]
    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::Path(path) => **path == *std::path::Path::new(text),
            Self::Volume(name) => name == text,
            Self::Pattern(expression) => {
                regex_lite::Regex::new(expression).is_ok_and(|regex| regex.is_match(text))
            }
        }
    }
}
