//! The config's syntax: bytes to numbered lines, each under its section.
//!
//! The INI parser gets one line at a time, since a whole-file read hides repeated keys and line
//! numbers. It gets only the lines that concern us, since a file may have thousands that do not.

use super::Problem;
use configparser::ini::{Ini, IniDefault};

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
    pub lines: Vec<Line<'a>>,
}

fn parser() -> Ini {
    let mut dialect = IniDefault::default();
    dialect.default_section = String::new();
    dialect.comment_symbols = vec!['#'];
    dialect.delimiters = vec!['='];
    dialect.case_sensitive = true;
    Ini::new_from_defaults(dialect)
}

impl Line<'_> {
    pub fn is_bare_key(&self) -> bool {
        self.key.len() == self.content.len()
    }

    /// `None` if it is blank. Nothing but commas is blank too: an empty list would lift the built-in bans.
    pub fn value(&self) -> Option<String> {
        let value = parser().read(self.content.to_owned()).ok()?.into_values().flatten().next()?.1?;
        value.contains(|c: char| c != ',' && !c.is_whitespace()).then_some(value)
    }
}

pub(super) fn split<'a>(text: &'a [u8], problems: &mut Vec<Problem>) -> Lines<'a> {
    let mut all = Lines { sections: vec![String::new()], lines: Vec::new() };
    for (line, number) in text.split(|&byte| byte == b'\n').zip(1..) {
        let added = content(line).and_then(|content| {
            let key = content.split_once('=').map_or(content, |(key, _)| key.trim_end());
            match content.chars().next() {
                None => {}
                Some('=') => return Err(MALFORMED),
                Some('[') => all.sections.push(header(content).ok_or(MALFORMED)?),
                Some(_) => all.lines.push(Line { number, section: all.sections.len() - 1, key, content }),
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

fn header(content: &str) -> Option<String> {
    let name = parser().read(content.to_owned()).ok()?.into_keys().next()?;
    // The parser lets text follow the header, where a setting would be lost.
    (content.ends_with(']') && !name.is_empty() && !name.contains(['[', ']'])).then_some(name)
}
