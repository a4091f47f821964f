//! Gives the lines their meaning, and refuses whatever could be read in two ways.
//!
//! A key is known by being asked for, so each is written down once, in `Config::read`.

use super::Problem;
use super::lines::{Line, Lines, MALFORMED, MAX_PROBLEMS, Parser};
use crate::error::Result;
use std::collections::BTreeMap;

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

pub(super) struct Settings<'a> {
    parser: Parser,
    sections: Vec<String>,
    /// The lines that nobody has asked for yet, by the length of their key.
    unclaimed: BTreeMap<usize, Vec<Line<'a>>>,
    section: &'static str,
    is_on: bool,
    switched_off: Vec<&'static str>,
    pub known: Vec<Setting>,
    pub ignored: Vec<(usize, String)>,
    pub problems: Vec<Problem>,
}

fn place(section: &str) -> String {
    if section == TOP { "above the first section".to_owned() } else { format!("under [{section}]") }
}

impl<'a> Settings<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let (mut parser, mut problems) = (Parser::new(), Vec::new());
        let Lines { sections, by_key_length: unclaimed } = parser.split(text, &mut problems);
        let (switched_off, known, ignored) = (Vec::new(), Vec::with_capacity(48), Vec::new());
        Self {
            parser,
            sections,
            unclaimed,
            section: TOP,
            is_on: true,
            switched_off,
            known,
            ignored,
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
        self.switched_off.extend((!is_on).then_some(self.section));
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
        let (section, sections) = (self.section, &self.sections);
        let candidates = self.unclaimed.get_mut(&key.len()).into_iter();
        let is_it = |line: &mut Line| line.key == key && sections[line.section] == section;
        let lines: Vec<_> = candidates.flat_map(|lines| lines.extract_if(.., is_it)).collect();
        let mut first: Option<(usize, String)> = None;
        for line in lines {
            let (number, Some(text)) = (line.number, self.parser.value(&line)) else { continue };
            if !self.is_on {
                self.ignored.push((number, format!("{key} has no effect while [{section}] is switched off")));
                continue;
            }
            let agreement =
                if text.contains('=') { Err(error!("the value has a second \"=\"")) } else { agrees(&text) };
            match (agreement, &first) {
                (Err(cause), _) => self.refuse([number], format!("{key}: {cause}"), "correct the value"),
                (Ok(_), None) => first = Some((number, text)),
                (Ok(true), Some(_)) => {}
                (Ok(false), Some((earlier_number, earlier_text))) => self.refuse(
                    [*earlier_number, number],
                    format!("{key} is set to both {earlier_text:?} and {text:?}"),
                    "keep the right line and delete the other",
                ),
            }
        }
        if first.is_none() && !default.is_empty() {
            let _ = agrees(default);
        }
        let value = first.map_or_else(|| default.to_owned(), |(_, text)| text);
        self.known.push(Setting { section, key, value });
    }

    fn refuse(&mut self, lines: impl Into<Vec<usize>>, what: String, remedy: impl Into<String>) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(Problem::new(lines, what, remedy));
        }
    }

    /// Call last. A line that nobody asked for is harmless unless it looks meant for us.
    pub fn judge_the_rest(&mut self) {
        let lines = std::mem::take(&mut self.unclaimed);
        if lines.values().all(Vec::is_empty) {
            return;
        }
        let mut spellings: Vec<_> =
            self.known.iter().map(|setting| Spelling::of(setting.key)).zip(0..).collect();
        spellings.sort_by_key(|(spelling, _)| spelling.length);
        for line in lines.into_values().flatten() {
            let key = line.key;
            if line.is_bare_key() && !self.known.iter().any(|setting| setting.key == key) {
                self.refuse([line.number], MALFORMED.0.to_owned(), MALFORMED.1);
            } else if let Some(meant) = self.meant_by(&line, &spellings).cloned()
                && self.parser.value(&line).is_some()
            {
                let (here, there) = (place(&self.sections[line.section]), place(meant.section));
                let what = if meant.key == key {
                    format!("{key} has no effect {here}")
                } else {
                    format!("{key:?} {here} is not a key, but is close to {}", meant.key)
                };
                self.refuse([line.number], what, format!("write it as {} {there}, or delete it", meant.key));
            } else if self.ignored.len() < MAX_IGNORED {
                self.ignored.push((line.number, [key, " is not used"].concat()));
            }
        }
    }

    /// `spellings` are sorted by length, each with its index in `known`.
    fn meant_by(&self, line: &Line, spellings: &[(Spelling, usize)]) -> Option<&Setting> {
        let (section, spelling) = (self.sections[line.section].as_str(), Spelling::of(line.key));
        let is_near_section =
            |setting: &Setting| Spelling::of(section).distance(&Spelling::of(setting.section)).is_some();
        let is_known_section = || self.known.iter().any(|setting| setting.section == section);
        let shorter_than = |length| spellings.partition_point(|(known, _)| known.length < length);
        let of_like_length = shorter_than(spelling.length.saturating_sub(MAX_EDITS))
            ..shorter_than(spelling.length + MAX_EDITS + 1);
        let candidates = spellings[of_like_length].iter().filter(|(known, _)| spelling.could_be_near(known));
        let near = candidates.filter_map(|(known, index)| {
            let (distance, setting) = (spelling.distance(known)?, &self.known[*index]);
            // Another program's section may well have a switch or a root of its own.
            let is_ours =
                !matches!(setting.key, SWITCH | "root") || is_known_section() || is_near_section(setting);
            is_ours.then(|| ((distance, !is_near_section(setting)), setting))
        });
        let (_, meant) = near.min_by_key(|(closeness, _)| *closeness)?;
        let is_moot = meant.section == section && meant.key != SWITCH && self.switched_off.contains(&section);
        (!is_moot).then_some(meant)
    }
}

struct Spelling<'a> {
    text: &'a str,
    length: usize,
    /// A bit for each character that occurs. An edit changes at most two, which rules most pairs out cheaply.
    characters: u64,
}

impl<'a> Spelling<'a> {
    fn of(text: &'a str) -> Self {
        // A character's first byte stands for it.
        let initials = text.bytes().filter(|byte| byte & 0xc0 != 0x80);
        let (length, characters) = initials
            .fold((0, 0), |(length, bits), byte| (length + 1, bits | 1 << (byte.to_ascii_lowercase() % 64)));
        Self { text, length, characters }
    }

    #[inline(always)]
    fn could_be_near(&self, known: &Spelling) -> bool {
        (self.characters ^ known.characters).count_ones() as usize <= 2 * MAX_EDITS
            && self.length.abs_diff(known.length) <= MAX_EDITS
    }

    /// The number of edits from a known word, in any letter case, if they are few enough to be a slip.
    fn distance(&self, known: &Spelling) -> Option<usize> {
        let limit = if known.length < 8 { 1 } else { MAX_EDITS };
        let edits = || strsim::osa_distance(&self.text.to_ascii_lowercase(), known.text);
        self.could_be_near(known).then(edits).filter(|&edits| edits <= limit)
    }
}
