//! Text for people. What comes from a caller or a job stays text in a log, a terminal or a command.

use super::names::is_word;
use std::ffi::OsStr;
use std::fmt::Display;

const MAX_LINE_CHARS: usize = 4000;

/// Escapes what could start a new line or command a terminal, and cuts the middle out of a long text.
pub fn one_line(text: impl Display) -> String {
    let text = text.to_string();
    let length = text.chars().count();
    let cut = MAX_LINE_CHARS / 2..length.saturating_sub(MAX_LINE_CHARS / 2);
    let mut line = String::new();
    for (position, character) in text.chars().enumerate() {
        if cut.contains(&position) {
            if position == cut.start {
                line.push('…');
            }
        } else if character.is_control() || is_invisible(character) {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

/// Zero-width characters, line separators, and those that change the direction of text.
fn is_invisible(character: char) -> bool {
    matches!(character, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Quotes a word for a command that an administrator is told to run.
pub fn shell_word(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    if is_word(&word, "/._-:,=@+") { word.into_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// `256 MiB`, `1.5 GiB`.
pub fn size_text(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let amount = format!("{:.1}", bytes as f64 / (1u64 << (10 * power)) as f64);
    format!("{} {}", amount.trim_suffix(".0"), ["B", "KiB", "MiB", "GiB", "TiB"][power as usize])
}

/// The first `most` items with commas between them, and the number of those left out.
pub fn short_list(items: impl ExactSizeIterator<Item: Display>, most: usize) -> String {
    let left_out = items.len().saturating_sub(most);
    let list = items.take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if left_out == 0 { list } else { format!("{list} and {left_out} more") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_cannot_be_broken_or_command_a_terminal() {
        assert_eq!(one_line("a\nb\x1b[2J\u{202e}é"), r"a\nb\u{1b}[2J\u{202e}é");
    }

    #[test]
    fn long_line_keeps_both_ends() {
        let line = one_line(format!("start{}end", "x".repeat(10_000)));
        assert!(line.starts_with("start") && line.ends_with("end") && line.contains('…'));
        assert_eq!(line.chars().count(), MAX_LINE_CHARS + 1);
    }

    #[test]
    fn shell_word_is_quoted_when_it_has_to_be() {
        assert_eq!(["/a/b.c", "a b", "it's", ""].map(shell_word), ["/a/b.c", "'a b'", r"'it'\''s'", "''"]);
    }

    #[test]
    fn sizes_take_the_largest_unit_that_fits() {
        assert_eq!([0, 1023, 256 << 20, 3 << 29].map(size_text), ["0 B", "1023 B", "256 MiB", "1.5 GiB"]);
    }

    #[test]
    fn short_list_counts_what_it_leaves_out() {
        assert_eq!([short_list(1..3, 2), short_list(1..6, 2)], ["1, 2", "1, 2 and 3 more"]);
    }
}
