//! Finds usage records in any text. The fuzz target includes this file.

use container_executor::model::usage_record::{UsageRecord, VERSION};
use memchr::memmem;
use std::io::{self, Read};

const MARK: &[u8] = b"container_usage";
/// What precedes and follows the mark in a record, and in one that stands within a JSON string.
const PLAIN: (&[u8], &[u8]) = (b"{\"", b"\":");
const QUOTED: (&[u8], &[u8]) = (b"{\\\"", b"\\\":");
/// A record has under 1 KiB, and 35 bytes more for each card.
const MAX_RECORD_BYTES: usize = 32 << 10;
/// Small enough to stay in the processor's cache between the read and the search.
const BUFFER_BYTES: usize = 256 << 10;

pub enum Found {
    Record(Box<UsageRecord>),
    Damaged,
    Newer,
}

/// `progress` is told how many more bytes have been read.
pub fn scan(
    mut input: impl Read,
    mut found: impl FnMut(Found),
    mut progress: impl FnMut(usize),
) -> io::Result<()> {
    let (finder, mut buffer) = (memmem::Finder::new(MARK), Vec::with_capacity(BUFFER_BYTES));
    // The bytes before this were searched in the round before.
    let mut start = 0;
    loop {
        let room = BUFFER_BYTES - buffer.len();
        let count = input.by_ref().take(room as u64).read_to_end(&mut buffer)?;
        progress(count);
        // A record that starts in the last part may go on in the next read.
        let end = if count < room { buffer.len() } else { BUFFER_BYTES - MAX_RECORD_BYTES };
        for position in finder.find_iter(&buffer[start..buffer.len().min(end + MARK.len() - 1)]) {
            read_at(&buffer, start + position).into_iter().for_each(&mut found);
        }
        if count < room {
            return Ok(());
        }
        start = QUOTED.0.len();
        buffer.drain(..end - start);
    }
}

/// `None` if the word at `mark` is only part of some other text.
fn read_at(text: &[u8], mark: usize) -> Option<Found> {
    let (before, after) = (&text[..mark], &text[mark + MARK.len()..]);
    let form = [PLAIN, QUOTED]
        .into_iter()
        .find(|(opening, closing)| before.ends_with(opening) && after.starts_with(closing))?;
    let line = &text[mark - form.0.len()..];
    let line = &line[..line.len().min(MAX_RECORD_BYTES - MARK.len())];
    let line = &line[..memchr::memchr(b'\n', line).unwrap_or(line.len())];

    let digits = after[form.1.len()..].iter().take(9).take_while(|byte| byte.is_ascii_digit());
    if digits.fold(0, |version, digit| version * 10 + u32::from(digit - b'0')) > VERSION {
        return Some(Found::Newer);
    }
    let record = if form == QUOTED {
        first_value::<String>(&[b"\"", line].concat()).and_then(|text| first_value(text.as_bytes()))
    } else {
        first_value(line)
    };
    Some(record.filter(is_plausible).map_or(Found::Damaged, |record| Found::Record(Box::new(record))))
}

fn first_value<T: serde::de::DeserializeOwned>(json: &[u8]) -> Option<T> {
    serde_json::Deserializer::from_slice(json).into_iter().next()?.ok()
}

fn is_plausible(record: &UsageRecord) -> bool {
    let amounts = [Some(record.wall_seconds), record.cpu.usage_seconds, record.cpu.limit_cores];
    record.container_usage == VERSION
        && amounts.into_iter().flatten().all(|amount| (0.0..1e12).contains(&amount))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn record_is_found_once_wherever_the_reads_cut_it() {
        let record = r#"{"container_usage":1,"id":"c","application":"a","user":"u","owner":"o","runtime":"plain","start":1,"wall_seconds":2,"exit_status":0,"cause":"exited"}"#;
        let cuts = [BUFFER_BYTES - MAX_RECORD_BYTES, BUFFER_BYTES];
        for offset in cuts.into_iter().flat_map(|cut| cut - 20..cut + 4) {
            let (text, mut count) = ("x".repeat(offset) + record + &"y".repeat(MAX_RECORD_BYTES), 0);
            scan(
                text.as_bytes(),
                |found| count += if matches!(found, Found::Record(_)) { 1 } else { 100 },
                drop,
            )
            .unwrap();
            assert_eq!(count, 1, "at {offset}");
        }
    }
}
