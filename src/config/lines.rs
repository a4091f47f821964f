//! The config's syntax: bytes to numbered `key=value` lines.

use super::Problem;
use configparser::ini::{Ini, IniDefault};

const BYTE_ORDER_MARK: char = '\u{feff}';
/// A file with more is not a config, and listing them all would help nobody.
pub(super) const MAX_PROBLEMS: usize = 50;

pub(super) struct Line {
    pub number: usize,
    /// An index into [`Lines::sections`].
    pub section: usize,
    pub key: String,
    /// `None` if there is no `=`.
    pub value: Option<String>,
}

pub(super) struct Lines {
    /// The first is the top level, whose name is empty.
    pub sections: Vec<String>,
    pub lines: Vec<Line>,
}

enum Parsed {
    Nothing,
    Header(String),
    Pair(String, Option<String>),
}

pub(super) fn split(text: &[u8], problems: &mut Vec<Problem>) -> Lines {
    let mut dialect = IniDefault::default();
    dialect.default_section = String::new();
    dialect.comment_symbols = vec!['#'];
    dialect.delimiters = vec!['='];
    dialect.case_sensitive = true;
    let mut parser = Ini::new_from_defaults(dialect);

    let mut all = Lines { sections: vec![String::new()], lines: Vec::new() };
    for (line, number) in text.split(|&byte| byte == b'\n').zip(1..) {
        match parse(&mut parser, line) {
            Ok(Parsed::Nothing) => {}
            Ok(Parsed::Header(name)) => all.sections.push(name),
            Ok(Parsed::Pair(key, value)) => {
                all.lines.push(Line { number, section: all.sections.len() - 1, key, value })
            }
            Err((what, remedy)) => problems.push(Problem::new([number], what, remedy)),
        }
        if problems.len() >= MAX_PROBLEMS {
            break;
        }
    }
    all
}

/// One line at a time, since a whole-file read hides repeated keys and line numbers.
fn parse(parser: &mut Ini, line: &[u8]) -> Result<Parsed, (&'static str, &'static str)> {
    let (content, comment) = line.split_at(line.iter().position(|&byte| byte == b'#').unwrap_or(line.len()));
    let content = str::from_utf8(content).ok().filter(|content| !content.contains('\0'));
    let content = content.ok_or(("this is not UTF-8 text; it may be UTF-16", "save the file as UTF-8"))?;
    let content = content.trim_matches(|c: char| c.is_whitespace() || c == BYTE_ORDER_MARK);

    let hides_a_setting = comment.contains(&b'\r')
        && comment.split(|&byte| byte == b'\r').skip(1).any(|hidden| hidden.contains(&b'='));
    if content.contains('\r') || hides_a_setting {
        return Err(("a carriage return stands inside the line", "save the file with LF or CRLF line ends"));
    }
    if content.is_empty() {
        return Ok(Parsed::Nothing);
    }

    let malformed = ("this is neither key=value nor [section]", "correct the line, or start it with #");
    let sections = parser.read(content.to_owned()).map_err(|_| malformed)?;
    let (name, pairs) = sections.into_iter().max_by_key(|(name, _)| name.len()).ok_or(malformed)?;
    match pairs.into_iter().next() {
        Some((key, value)) => Ok(Parsed::Pair(key, value)),
        // The parser lets text follow the header, where a setting would be lost.
        None if content.ends_with(']') && !name.is_empty() && !name.contains(['[', ']']) => {
            Ok(Parsed::Header(name))
        }
        None => Err(malformed),
    }
}
