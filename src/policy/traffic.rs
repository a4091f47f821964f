//! The `--tc-*` commands: root's `tc` gets only lines that Hadoop's traffic controller writes.

use crate::model::error::Result;
use crate::model::names::{is_number, is_word};
use crate::model::request::TrafficCommand;

const ADD_CLASS: &str = "class add dev DEVICE parent 42:# classid 42:# htb rate #mbit ceil #mbit";
const SHOW_CLASSES: &str = "class show dev DEVICE";

/// The lines that a command may have. `#` stands for a number.
fn templates(command: TrafficCommand) -> &'static [&'static str] {
    match command {
        TrafficCommand::Launch => &[ADD_CLASS],
        TrafficCommand::Modify => &[
            "qdisc add dev DEVICE root handle 42: htb default 2",
            "qdisc del dev DEVICE parent root",
            "filter add dev DEVICE parent 42: protocol ip prio 10 handle 1: cgroup",
            ADD_CLASS,
            "class del dev DEVICE classid 42:#",
        ],
        TrafficCommand::ReadState => &["qdisc show dev DEVICE", "filter show dev DEVICE", SHOW_CLASSES],
        TrafficCommand::ReadStats => &[SHOW_CLASSES],
    }
}

fn fits(word: &str, pattern: &str) -> bool {
    match pattern.split_once('#') {
        Some((before, after)) => word.strip_circumfix(before, after).is_some_and(is_number),
        None if pattern == "DEVICE" => {
            is_word(word, "_.-") && word.len() < libc::IFNAMSIZ && !word.starts_with('-')
        }
        None => word == pattern,
    }
}

/// The batch for `tc`, written anew from the words that were checked.
pub fn check(text: &str, command: TrafficCommand) -> Result<String> {
    let mut batch = String::new();
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        let words: Vec<_> = line.split_ascii_whitespace().collect();
        let is_allowed = templates(command).iter().any(|template| {
            template.split(' ').count() == words.len()
                && words.iter().zip(template.split(' ')).all(|(word, pattern)| fits(word, pattern))
        });
        if !words.is_empty() {
            ensure!(is_allowed, "line {number}, {line:?}, is not one that this command may give to tc");
            batch += &(words.join(" ") + "\n");
        }
    }
    Ok(batch)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixtures::assert_refused;

    #[test]
    fn batch_is_written_anew_from_checked_words() {
        let batch = check("\u{feff} class  show dev eth0\r\n\r\n", TrafficCommand::ReadStats).unwrap();
        assert_eq!(batch, "class show dev eth0\n");
    }

    #[test]
    fn reading_command_cannot_modify_or_pass_an_option() {
        for line in ["qdisc del dev eth0 parent root", "class show dev -force", "class show dev eth0 x"] {
            assert_refused(check(&format!("\n{line}"), TrafficCommand::ReadState), "line 2");
        }
    }
}
