//! The config's syntax: bytes to numbered lines, each under its section.
//!
//! The INI parser gets one line at a time, since a whole-file read hides repeated keys and line
//! numbers. It gets only the lines that concern us, since a file may have thousands that do not.

use super::Problem;
use configparser::ini::{Ini, IniDefault};
use std::collections::BTreeMap;
use std::io::BufRead;

const BYTE_ORDER_MARK: char = '\u{feff}';
/// A file with more is not a config, and listing them all would help nobody.
pub(super) const MAX_PROBLEMS: usize = 50;
pub(super) const MALFORMED: Complaint =
    ("this is neither key=value nor [section]", "correct the line, or start it with #");

/// What is wrong, and the remedy.
type Complaint = (&'static str, &'static str);

pub(super) struct Line<'a> {
    pub number: usize,
    /// An index into [`Lines::sections`].
    pub section: usize,
    pub key: &'a str,
    content: &'a str,
}

pub(super) struct Lines<'a> {
    /// The first is the top level, whose name is empty.
    pub sections: Vec<String>,
    pub by_key_length: BTreeMap<usize, Vec<Line<'a>>>,
}

pub(super) struct Parser(Ini);

impl Line<'_> {
    pub fn is_bare_key(&self) -> bool {
        self.key.len() == self.content.len()
    }
}

impl Parser {
    pub fn new() -> Self {
        let mut dialect = IniDefault::default();
        dialect.default_section = String::new();
        dialect.comment_symbols = vec!['#'];
        dialect.delimiters = vec!['='];
        dialect.case_sensitive = true;
        Self(Ini::new_from_defaults(dialect))
    }

    /// `None` if it is blank. Nothing but commas is blank too: an empty list would lift the built-in bans.
    pub fn value(&mut self, line: &Line) -> Option<String> {
        let value = self.0.read(line.content.to_owned()).ok()?.into_values().flatten().next()?.1?;
        value.contains(|c: char| c != ',' && !c.is_whitespace()).then_some(value)
    }

    fn header(&mut self, content: &str) -> Option<String> {
        let name = self.0.read(content.to_owned()).ok()?.into_keys().next()?;
        // The parser lets text follow the header, where a setting would be lost.
        (content.ends_with(']') && !name.is_empty() && !name.contains(['[', ']'])).then_some(name)
    }

    pub fn split<'a>(&mut self, text: &'a [u8], problems: &mut Vec<Problem>) -> Lines<'a> {
        let mut all = Lines { sections: vec![String::new()], by_key_length: BTreeMap::new() };
        for (line, number) in lines(text).zip(1..) {
            let added = content(line).and_then(|content| {
                let key = content.split_once('=').map_or(content, |(key, _)| key.trim_end());
                match content.chars().next() {
                    None => {}
                    Some('=') => return Err(MALFORMED),
                    Some('[') => all.sections.push(self.header(content).ok_or(MALFORMED)?),
                    Some(_) => {
                        let line = Line { number, section: all.sections.len() - 1, key, content };
                        all.by_key_length.entry(key.len()).or_default().push(line);
                    }
                }
                Ok(())
            });
            problems.extend(added.err().map(|(what, remedy)| Problem::new([number], what, remedy)));
            if problems.len() >= MAX_PROBLEMS {
                break;
            }
        }
        all
    }
}

fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let line = text;
        // Unlike `split`, this looks at many bytes at once.
        let length = text.skip_until(b'\n').ok().filter(|&length| length > 0)?;
        Some(&line[..length])
    })
}

/// The line without its comment and outer space.
fn content(line: &[u8]) -> Result<&str, Complaint> {
    let (content, comment) = line.split_at(line.iter().position(|&byte| byte == b'#').unwrap_or(line.len()));
    let content = str::from_utf8(content).ok().filter(|content| !content.contains('\0'));
    let content = content.ok_or(("this is not UTF-8 text; it may be UTF-16", "save the file as UTF-8"))?;
    let content = content.trim_matches(|c: char| c.is_whitespace() || c == BYTE_ORDER_MARK);

    let hides_a_setting = comment.contains(&b'\r')
        && comment.split(|&byte| byte == b'\r').skip(1).any(|hidden| hidden.contains(&b'='));
    if content.contains('\r') || hides_a_setting {
        return Err(("a carriage return stands inside the line", "save the file with LF or CRLF line ends"));
    }
    Ok(content)
}
