//! The `--tc-*` commands: root's `tc` gets only lines that Hadoop's traffic controller writes.

use crate::error::{Context, Exit, Result};
use crate::identity::Caller;
use crate::names::{is_number, is_word};
use crate::{files, subprocess};
use nix::fcntl::OFlag;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

const TC: &str = "/sbin/tc";
const MAX_BYTES: usize = 1 << 20;

const ADD_CLASS: &str = "class add dev DEVICE parent 42:# classid 42:# htb rate #mbit ceil #mbit";
const SHOW_CLASSES: &str = "class show dev DEVICE";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Launch,
    Modify,
    ReadState,
    ReadStats,
}

impl Purpose {
    /// `#` stands for a number.
    fn templates(self) -> &'static [&'static str] {
        match self {
            Self::Launch => &[ADD_CLASS],
            Self::Modify => &[
                "qdisc add dev DEVICE root handle 42: htb default 2",
                "qdisc del dev DEVICE parent root",
                "filter add dev DEVICE parent 42: protocol ip prio 10 handle 1: cgroup",
                ADD_CLASS,
                "class del dev DEVICE classid 42:#",
            ],
            Self::ReadState => &["qdisc show dev DEVICE", "filter show dev DEVICE", SHOW_CLASSES],
            Self::ReadStats => &[SHOW_CLASSES],
        }
    }
}

fn fits(word: &str, pattern: &str) -> bool {
    match pattern.split_once('#') {
        Some((before, after)) => {
            word.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)).is_some_and(is_number)
        }
        None if pattern == "DEVICE" => {
            is_word(word, "_.-") && word.len() < libc::IFNAMSIZ && !word.starts_with('-')
        }
        None => word == pattern,
    }
}

/// The batch for `tc`, written anew from the words that were checked.
pub fn check(text: &str, purpose: Purpose) -> Result<String> {
    let mut batch = String::new();
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        let words: Vec<_> = line.split_ascii_whitespace().collect();
        let is_allowed = purpose.templates().iter().any(|template| {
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

pub(crate) fn run(path: &Path, purpose: Purpose, caller: &Caller) -> Result<()> {
    let run = || {
        let (file, stat) = caller.act(|| files::open_regular(path, OFlag::O_RDONLY))?;
        let text = files::read_at_most(&file, &stat, MAX_BYTES, path)?;
        let batch = check(&String::from_utf8_lossy(&text), purpose).context(|| path.display())?;

        let mut command = subprocess::root_command(Path::new(TC))?;
        command.args((purpose == Purpose::ReadStats).then_some("-s")).args(["-b", "-"]).stdin(Stdio::piped());
        let mut tc = subprocess::spawn(&mut command)?;
        let sent = tc.stdin.take().map_or(Ok(()), |mut input| input.write_all(batch.as_bytes()));
        let status = tc.wait().context(|| "cannot wait for tc")?;
        ensure!(status.success(), "tc failed on {} ({status})", path.display());
        sent.context(|| "cannot write to tc")
    };
    run().exit(Exit::TRAFFIC)
}
