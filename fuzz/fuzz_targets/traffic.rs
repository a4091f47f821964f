//! Any batch file for `tc`.

#![no_main]

use container_executor::traffic::{Purpose, check};
use container_executor_fuzz::accepted;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for purpose in [Purpose::Launch, Purpose::Modify, Purpose::ReadState, Purpose::ReadStats] {
        let Some(batch) = accepted(check(text, purpose)) else { continue };
        // No quote, comment or continuation, which tc would read otherwise than we did.
        assert!(batch.chars().all(|c| c.is_ascii_alphanumeric() || " \n:_.-".contains(c)));
        for words in batch.lines().map(|line| line.split(' ').collect::<Vec<_>>()) {
            assert!(["qdisc", "filter", "class"].contains(&words[0]) && words[2] == "dev");
            assert_eq!(words[1] == "show", matches!(purpose, Purpose::ReadState | Purpose::ReadStats));
        }
    }
});
