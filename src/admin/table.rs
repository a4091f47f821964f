//! Tables for a person. On a terminal that is too narrow, the least important columns are left out.

use container_executor::model::text::{one_line, size_text};
use std::fmt::Write;

const GAP: usize = 2;

pub struct Column {
    header: &'static str,
    cells: Vec<String>,
    is_numeric: bool,
    /// The highest goes first.
    rank: u8,
}

impl Column {
    /// What users have named is shown as plain text.
    pub fn text(header: &'static str, rank: u8, cells: impl IntoIterator<Item: std::fmt::Display>) -> Self {
        Self { header, cells: cells.into_iter().map(one_line).collect(), is_numeric: false, rank }
    }

    pub fn numbers(header: &'static str, rank: u8, cells: impl IntoIterator<Item = String>) -> Self {
        Self { header, cells: cells.into_iter().collect(), is_numeric: true, rank }
    }

    fn width(&self) -> usize {
        self.cells.iter().map(|cell| cell.chars().count()).fold(self.header.len(), usize::max)
    }
}

/// `None` unless standard output is a terminal.
pub fn terminal_width() -> Option<usize> {
    terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| width.0.into())
}

pub fn render(columns: Vec<Column>) -> String {
    let mut columns: Vec<_> = columns.into_iter().map(|column| (column.width(), column)).collect();
    let room = terminal_width().unwrap_or(usize::MAX);
    while columns.iter().map(|(width, _)| width + GAP).sum::<usize>() - GAP > room
        && let Some(index) = (0..columns.len())
            .filter(|&index| columns[index].1.rank > 0)
            .max_by_key(|&index| columns[index].1.rank)
    {
        columns.remove(index);
    }
    let mut text = String::new();
    for row in 0..=columns[0].1.cells.len() {
        for (width, column) in &columns {
            let cell = row.checked_sub(1).map_or(column.header, |row| &column.cells[row]);
            let _ = if column.is_numeric {
                write!(text, "{cell:>width$}{:GAP$}", "")
            } else {
                write!(text, "{cell:width$}{:GAP$}", "")
            };
        }
        text.truncate(text.trim_end().len());
        text.push('\n');
    }
    text.pop();
    text
}

pub fn cell<T: ToString>(value: Option<T>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

/// `1.5G`, where the unit is binary.
pub fn size(bytes: Option<u64>) -> String {
    cell(bytes.map(|bytes| size_text(bytes).replace(' ', "").trim_suffix("iB").to_owned()))
}

pub fn duration(seconds: Option<f64>) -> String {
    cell(seconds.map(|seconds| match seconds {
        ..100.0 => format!("{seconds:.1}s"),
        ..6000.0 => format!("{:.0}m", seconds / 60.0),
        ..172_800.0 => format!("{:.1}h", seconds / 3600.0),
        _ => format!("{:.1}d", seconds / 86_400.0),
    }))
}
