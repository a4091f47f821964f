//! The config's syntax: bytes to numbered lines, each under its section.
//!
//! An INI parser forgets line numbers, and keeps only the last of a repeated key. So each line's
//! number is put in front of its key before the parser reads the file, which makes every key unique.

use super::Problem;
use configparser::ini::{Ini, IniDefault};

const BYTE_ORDER_MARK: char = '\u{feff}';
/// A file with more is not a config, and listing them all would help nobody.
pub(super) const MAX_PROBLEMS: usize = 50;
pub(super) const MALFORMED: Complaint =
    ("this is neither key=value nor [section]", "correct the line, or start it with #");

/// What is wrong, and the remedy.
type Complaint = (&'static str, &'static str);

pub(super) struct Line {
    pub number: usize,
    pub key: String,
    /// `None` for a key without `=`.
    pub value: Option<String>,
}

impl Line {
    /// `None` if it is blank. Nothing but commas is blank too: an empty list would lift the built-in bans.
    pub fn text(&self) -> Option<&str> {
        self.value.as_deref().filter(|value| value.contains(|c: char| c != ',' && !c.is_whitespace()))
    }
}

/// Each section's name and lines, in the file's order. The top level's name is empty.
pub(super) fn read(text: &[u8], problems: &mut Vec<Problem>) -> Vec<(String, Vec<Line>)> {
    let mut dialect = IniDefault::default();
    dialect.default_section = String::new();
    dialect.comment_symbols = vec!['#'];
    dialect.delimiters = vec!['='];
    dialect.case_sensitive = true;
    let parsed = Ini::new_from_defaults(dialect).read(with_line_numbers(text, problems));

    let mut sections = Vec::new();
    for (name, entries) in parsed.expect("malformed lines were left out") {
        let lines = entries.into_iter().map(|(numbered_key, value)| {
            let (number, key) = numbered_key.split_once(' ').expect("each key has a number");
            Line { number: number.parse().expect("we wrote it"), key: key.to_owned(), value }
        });
        let mut lines: Vec<_> = lines.collect();
        lines.sort_by_key(|line| line.number);
        sections.push((name, lines));
    }
    sections.sort_by_key(|(_, lines)| lines.first().map(|line| line.number));
    sections
}

/// Leaves out the lines that it reports.
fn with_line_numbers(text: &[u8], problems: &mut Vec<Problem>) -> String {
    let mut numbered = String::new();
    for (line, number) in text.split(|&byte| byte == b'\n').zip(1..) {
        match content(line) {
            Ok("") => {}
            Ok(header) if header.starts_with('[') => numbered += &format!("{header}\n"),
            Ok(setting) => numbered += &format!("{number} {setting}\n"),
            Err(_) if problems.len() >= MAX_PROBLEMS => break,
            Err((what, remedy)) => problems.push(Problem::new([number], what, remedy)),
        }
    }
    numbered
}

/// The line without its comment, which may hold any bytes, and without outer space.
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
    // The parser would let text follow a header, where a setting would be lost.
    let is_header = |name: &str| !name.trim().is_empty() && !name.contains(['[', ']']);
    if content.starts_with(['=', '[']) && !content.strip_circumfix('[', ']').is_some_and(is_header) {
        return Err(MALFORMED);
    }
    Ok(content)
}
