//! Standard output and error. A closed pipe is not a reason to stop.

use crate::model::error::{Context, Error, Result};
use crate::model::text::one_line;
use std::fmt::Display;
use std::io::{self, Write};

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
