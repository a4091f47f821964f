//! Gives the lines their meaning, and refuses whatever could be read in two ways.
//!
//! A key is known by being asked for, so each is written down once, in `Config::read`.

use super::Problem;
use super::lines::{self, Line, MALFORMED, MAX_PROBLEMS};
use crate::model::error::Result;

pub(super) const TOP: &str = "";
pub(super) const SWITCH: &str = "module.enabled";
/// A key that is further from a known one is no slip.
const MAX_EDITS: usize = 2;
const MAX_IGNORED: usize = 1000;

/// A known key and the text in force for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub section: &'static str,
    pub key: &'static str,
    pub value: String,
}

pub(super) struct Settings {
    /// Each section's lines that nobody has asked for yet.
    unclaimed: Vec<(String, Vec<Line>)>,
    section: &'static str,
    is_on: bool,
    switched_off: Vec<&'static str>,
    /// Whether the key that was asked for last is unset.
    pub used_default: bool,
    pub known: Vec<Setting>,
    pub ignored: Vec<(usize, String)>,
    pub problems: Vec<Problem>,
}

fn place(section: &str) -> String {
    if section == TOP { "above the first section".to_owned() } else { format!("under [{section}]") }
}

impl Settings {
    pub fn new(text: &[u8]) -> Self {
        let mut problems = Vec::new();
        Self {
            unclaimed: lines::read(text, &mut problems),
            section: TOP,
            is_on: true,
            switched_off: Vec::new(),
            used_default: false,
            known: Vec::new(),
            ignored: Vec::new(),
            problems,
        }
    }

    /// The keys asked for next lie in this section.
    pub fn enter(&mut self, section: &'static str) {
        (self.section, self.is_on) = (section, true);
    }

    /// Enters a section and reads its switch. The values of a section that is off are not read.
    pub fn enter_module(&mut self, section: &'static str, on_anyway: bool) -> bool {
        self.enter(section);
        let is_on = self.flag(SWITCH) || on_anyway;
        self.switch(is_on);
        is_on
    }

    pub fn switch(&mut self, is_on: bool) {
        self.is_on = is_on;
        if !is_on {
            self.switched_off.push(self.section);
        }
    }

    pub fn flag(&mut self, key: &'static str) -> bool {
        self.get(key, "false", super::values::boolean).unwrap_or(false)
    }

    /// `None` if the key is unset and `default` is empty.
    pub fn get<T: PartialEq>(
        &mut self,
        key: &'static str,
        default: &str,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Option<T> {
        let mut first = None;
        self.claim(key, default, &mut |text| {
            let value = parse(text)?;
            Ok(match &first {
                Some(earlier) => value == *earlier,
                None => first.replace(value).is_none(),
            })
        });
        first
    }

    /// Gives `agrees` each text of the key, or else the default, to parse and compare with the first.
    /// It is apart from [`Self::get`] so that the program holds it once, not once for each type.
    fn claim(&mut self, key: &'static str, default: &str, agrees: &mut dyn FnMut(&str) -> Result<bool>) {
        let section = self.section;
        let in_section = self.unclaimed.iter_mut().filter(|(name, _)| name == section);
        let lines: Vec<_> =
            in_section.flat_map(|(_, lines)| lines.extract_if(.., |line| line.key == key)).collect();
        let mut first: Option<(usize, &str)> = None;
        for line in &lines {
            let (number, Some(text)) = (line.number, line.text()) else { continue };
            if !self.is_on {
                self.ignored.push((number, format!("{key} has no effect while [{section}] is switched off")));
                continue;
            }
            let agreement =
                if text.contains('=') { Err(error!("the value has a second \"=\"")) } else { agrees(text) };
            match (agreement, &first) {
                (Err(cause), _) => self.refuse([number], format!("{key}: {cause}"), "correct the value"),
                (Ok(_), None) => first = Some((number, text)),
                (Ok(true), Some(_)) => {}
                (Ok(false), Some((earlier_number, earlier_text))) => self.refuse(
                    [*earlier_number, number],
                    format!("{key} is set to both {earlier_text:?} and {text:?}"),
                    "keep the right line and delete the other; Hadoop's own executor went by the first",
                ),
            }
        }
        self.used_default = first.is_none();
        if first.is_none() && !default.is_empty() {
            let _ = agrees(default);
        }
        let value = first.map_or(default, |(_, text)| text).to_owned();
        self.known.push(Setting { section, key, value });
    }

    fn refuse(&mut self, lines: impl Into<Vec<usize>>, what: String, remedy: impl Into<String>) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(Problem::new(lines, what, remedy));
        }
    }

    /// Call last. A line that nobody asked for is harmless unless it looks meant for us.
    pub fn judge_the_rest(&mut self) {
        for (section, lines) in std::mem::take(&mut self.unclaimed) {
            lines.iter().for_each(|line| self.judge(&section, line));
        }
    }

    fn judge(&mut self, section: &str, line: &Line) {
        let key = &line.key;
        if line.value.is_none() && !self.known.iter().any(|setting| setting.key == key) {
            self.refuse([line.number], MALFORMED.0.to_owned(), MALFORMED.1);
        } else if line.text().is_some()
            && let Some(meant) = self.meant_by(section, key).cloned()
        {
            let (here, there) = (place(section), place(meant.section));
            let what = if meant.key == key {
                format!("{key} has no effect {here}")
            } else {
                format!("{key:?} {here} is not a key, but is close to {}", meant.key)
            };
            self.refuse([line.number], what, format!("write it as {} {there}, or delete it", meant.key));
        } else if self.ignored.len() < MAX_IGNORED {
            self.ignored.push((line.number, format!("{key} is not used")));
        }
    }

    /// The known setting that a misspelt or misplaced key is closest to.
    fn meant_by(&self, section: &str, key: &str) -> Option<&Setting> {
        let is_known_section = || self.known.iter().any(|setting| setting.section == section);
        let near = self.known.iter().filter_map(|setting| {
            let edits = typos(key, setting.key)?;
            let is_near_section = typos(section, setting.section).is_some();
            // Another program's section may well have a switch or a root of its own.
            let is_ours = !matches!(setting.key, SWITCH | "root") || is_near_section || is_known_section();
            is_ours.then_some(((edits, !is_near_section), setting))
        });
        let (_, meant) = near.min_by_key(|(closeness, _)| *closeness)?;
        let is_moot = meant.section == section && meant.key != SWITCH && self.switched_off.contains(&section);
        (!is_moot).then_some(meant)
    }
}

/// The number of edits from a known word, in any letter case, if they are few enough to be a slip.
fn typos(text: &str, known: &str) -> Option<usize> {
    let limit = if known.len() < 8 { 1 } else { MAX_EDITS };
    if text.chars().take(known.len() + limit + 1).count().abs_diff(known.len()) > limit {
        return None;
    }
    Some(strsim::osa_distance(&text.to_ascii_lowercase(), known)).filter(|&edits| edits <= limit)
}
