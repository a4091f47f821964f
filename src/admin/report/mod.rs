//! `ce-admin report`: what finished containers were granted and have used, from any logs that hold their records.

mod scan;
mod summary;

use crate::table::{self, Column, cell, size};
use container_executor::model::error::{Context, Result};
use container_executor::model::text::{one_line, size_text};
use container_executor::model::usage_record::UsageRecord;
use scan::Found;
use serde_json::json;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use summary::{Row, Totals};

const BAR_WIDTH: usize = 6;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
const CLEAR_LINE: &str = "\r\x1b[K";

pub enum Format {
    Table,
    Json,
    Csv,
}

#[derive(Default)]
struct Collector {
    by_user: bool,
    groups: BTreeMap<String, Totals>,
    /// By id and start, since a relaunch keeps the id: how many leftovers have been counted.
    seen: HashMap<(Box<str>, u64), usize>,
    damaged: u64,
    newer: u64,
}

impl Collector {
    fn add(&mut self, found: Found) {
        match found {
            Found::Damaged => self.damaged += 1,
            Found::Newer => self.newer += 1,
            Found::Record(record) => self.add_record(&record),
        }
    }

    fn add_record(&mut self, record @ UsageRecord { identity, leftovers_ended, .. }: &UsageRecord) {
        // Without Kerberos all jobs run as one account, so the submitter is the user that matters.
        let name = if self.by_user { &identity.owner } else { &identity.application };
        let counted =
            self.seen.entry((identity.id.as_str().into(), identity.start.to_bits())).or_insert_with(|| {
                self.groups.entry(name.clone()).or_default().add(record);
                0
            });
        if leftovers_ended.len() > *counted
            && let Some(totals) = self.groups.get_mut(name)
        {
            totals.add_leftovers(leftovers_ended.len() - std::mem::replace(counted, leftovers_ended.len()));
        }
    }
}

/// Without `files`, reads standard input.
pub fn run(files: &[PathBuf], by_user: bool, format: Format) -> Result<()> {
    let mut collector = Collector { by_user, ..Collector::default() };
    let (mut bytes_read, mut last_shown, shows_progress) = (0, Instant::now(), io::stderr().is_terminal());
    let mut read = |input: &mut dyn Read| {
        scan::scan(
            input,
            |found| collector.add(found),
            |count| {
                bytes_read += count as u64;
                if shows_progress && last_shown.elapsed() >= PROGRESS_INTERVAL {
                    eprint!("{CLEAR_LINE}Read {}", size_text(bytes_read));
                    last_shown = Instant::now();
                }
            },
        )
    };
    let standard_input = [PathBuf::from("-")];
    let scanned = if files.is_empty() { &standard_input[..] } else { files }.iter().try_for_each(|path| {
        let result = if path == "-" {
            read(&mut io::stdin().lock())
        } else {
            std::fs::File::open(path).and_then(|mut file| read(&mut file))
        };
        result.context(|| format!("cannot read {}", path.display()))
    });
    if shows_progress {
        eprint!("{CLEAR_LINE}");
    }
    scanned?;

    let Collector { groups, damaged, newer, .. } = collector;
    let rows: Vec<_> = groups.into_iter().map(|(name, totals)| totals.into_row(name)).collect();
    for (count, kind) in [(damaged, "damaged records"), (newer, "records of a newer format")] {
        if count > 0 {
            eprintln!("ce-admin: skipped {kind}: {count}");
        }
    }
    match format {
        Format::Json => {
            crate::show(json!({ "groups": rows, "skipped": { "damaged": damaged, "newer": newer } }))
        }
        Format::Csv => write_csv(rows),
        Format::Table if rows.is_empty() => {
            crate::show("No usage records were found. Compressed logs have to be unpacked first.")
        }
        Format::Table => crate::show(table::render(columns(&rows, by_user))),
    }
}

fn write_csv(rows: Vec<Row>) -> Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        // A spreadsheet would run such a name as a formula.
        let guard = if row.name.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
        writer
            .serialize(Row { name: format!("{guard}{}", one_line(&row.name)), ..row })
            .map_err(|cause| error!("{cause}"))?;
    }
    container_executor::os::report::print_raw(writer.into_inner().map_err(|cause| error!("{cause}"))?)
}

/// How much of a grant was used.
fn bar(used: Option<f64>, granted: Option<f64>) -> String {
    let Some(share) = used.zip(granted).map(|(used, granted)| used / granted) else { return String::new() };
    let filled = ((share * BAR_WIDTH as f64).round() as usize).min(BAR_WIDTH);
    "█".repeat(filled) + &"░".repeat(BAR_WIDTH - filled)
}

fn columns(rows: &[Row], by_user: bool) -> Vec<Column> {
    let text =
        |header, rank, value: &dyn Fn(&Row) -> String| Column::text(header, rank, rows.iter().map(value));
    let numbers =
        |header, rank, value: &dyn Fn(&Row) -> String| Column::numbers(header, rank, rows.iter().map(value));
    let cores = |cores: Option<f64>| cell(cores.map(|cores| format!("{cores:.1}")));
    let bytes = |bytes: Option<u64>| bytes.map(|bytes| bytes as f64);
    let kills = |row: &Row| {
        let counts = [
            (row.killed_out_of_memory, "memory"),
            (row.killed_node_out_of_memory, "node"),
            (row.killed_process_limit, "pids"),
            (row.killed_by_signal, "signal"),
        ];
        let kills: Vec<_> = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, cause)| format!("{count} {cause}"))
            .collect();
        cell(Some(kills.join(", ")).filter(|kills| !kills.is_empty()))
    };
    let is_narrow = table::terminal_width().is_some_and(|width| width < 120);
    let name = |row: &Row| match row.name.strip_prefix("application_").and_then(|rest| rest.split_once('_')) {
        Some((_, number)) if is_narrow && !by_user => format!("…{number}"),
        _ => row.name.clone(),
    };
    vec![
        text(
            if by_user {
                "USER"
            } else if is_narrow {
                "APP"
            } else {
                "APPLICATION"
            },
            0,
            &name,
        ),
        numbers("RUNS", 5, &|row| row.containers.to_string()),
        numbers("MEMORY", 0, &|row| {
            format!("{}/{}", size(row.memory_used_bytes), size(row.memory_granted_bytes))
        }),
        text("", 1, &|row| bar(bytes(row.memory_used_bytes), bytes(row.memory_granted_bytes))),
        numbers("CORES", 1, &|row| format!("{}/{}", cores(row.cores_used), cores(row.cores_granted))),
        text("", 4, &|row| bar(row.cores_used, row.cores_granted)),
        numbers("GPU-H", 3, &|row| cores(row.gpu_hours)),
        text("KILLS", 2, &kills),
        text("SUGGEST", 0, &|row| {
            format!("{} x{}", size(row.suggested_memory_bytes), cell(row.suggested_vcores))
        }),
    ]
}
