//! Any batch file for `tc`.

#![no_main]

use container_executor::model::request::TrafficCommand::{Launch, Modify, ReadState, ReadStats};
use container_executor::policy::traffic::check;
use container_executor_fuzz::accepted;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for command in [Launch, Modify, ReadState, ReadStats] {
        let Some(batch) = accepted(check(text, command)) else { continue };
        // No quote, comment or continuation, which tc would read otherwise than we did.
        assert!(batch.chars().all(|c| c.is_ascii_alphanumeric() || " \n:_.-".contains(c)));
        for words in batch.lines().map(|line| line.split(' ').collect::<Vec<_>>()) {
            assert!(["qdisc", "filter", "class"].contains(&words[0]) && words[2] == "dev");
            assert_eq!(words[1] == "show", matches!(command, ReadState | ReadStats));
        }
    }
});
