//! Output. Text from callers and jobs stays text, and a closed pipe is not a reason to stop.

use crate::error::{Context, Error, Result};
use crate::sys;
use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};

const MAX_LINE_CHARS: usize = 4000;

/// Escapes what could start a new line or command a terminal, and cuts the middle out of a long text.
pub fn one_line(text: impl Display) -> String {
    let text = text.to_string();
    let length = text.chars().count();
    let cut = MAX_LINE_CHARS / 2..length.saturating_sub(MAX_LINE_CHARS / 2);
    let mut line = String::new();
    for (position, character) in text.chars().enumerate() {
        if cut.contains(&position) {
            line.extend((position == cut.start).then_some('…'));
        } else if character.is_control()
            || matches!(character, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

/// For text that needs no escaping, or that a program reads.
pub fn print_raw(text: impl AsRef<[u8]>) -> Result<()> {
    io::stdout().write_all(text.as_ref()).context(|| "cannot write to standard output")
}

fn complain(line: impl Display) {
    let _ = io::stderr().write_all((one_line(line) + "\n").as_bytes());
}

/// For output that is the command's result.
pub fn print<D: Display>(lines: impl IntoIterator<Item = D>) -> Result<()> {
    print_raw(lines.into_iter().map(|line| one_line(line) + "\n").collect::<String>())
}

/// For remarks on standard output.
pub fn say(line: impl Display) {
    let _ = print([line]);
}

pub fn warn(line: impl Display) {
    complain(format_args!("container-executor: {line}"));
}

/// The closing line, in the form that Hadoop's users search for.
pub fn failure(error: &Error) {
    complain(format_args!("Nonzero exit code={}, error message='{error}'", error.exit.0));
}

pub fn audit(caller: u32, arguments: &[OsString], error: &Error) {
    let container = arguments.iter().find_map(|argument| {
        let text = argument.to_string_lossy();
        let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let id = words.rfind(|word| crate::names::ContainerId::parse(word).is_ok())?;
        Some(id.to_owned())
    });
    let container = container.as_deref().unwrap_or("-");
    sys::syslog(&one_line(format_args!(
        "caller={caller} container={container} exit={}: {error}",
        error.exit.0
    )));
}

/// Quotes a word for a command that an administrator is told to run.
pub fn shell_word(word: impl AsRef<std::ffi::OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    if crate::names::is_word(&word, "/._-:,=@+") {
        word.into_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
