//! Any text given to `ce-admin report`.

#![no_main]

#[path = "../../src/admin/report/scan.rs"]
mod scan;

use scan::Found;

fn records_in(text: &[u8]) -> Vec<String> {
    let mut lines = Vec::new();
    let keep = |found| {
        if let Found::Record(record) = found {
            lines.push(record.to_line());
        }
    };
    scan::scan(text, keep, drop).unwrap();
    lines
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    // Whatever is accepted is written as plain text, in which it is found again.
    for line in records_in(text) {
        assert!(line.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{line}");
        assert!(!records_in(line.as_bytes()).is_empty(), "{line}");
    }
});
