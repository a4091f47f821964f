//! What `doctor` prints.

use super::Findings;
use container_executor::config::Config;
use container_executor::model::error::Result;
use container_executor::model::text::one_line;
use container_executor::os::report;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

pub(super) fn show(findings: &Findings, config: Option<&(PathBuf, Config)>, as_json: bool) -> Result<()> {
    if as_json {
        return crate::show(serde_json::to_string(findings)?);
    }
    match findings.faults.len() {
        0 => crate::show("No faults found.\n")?,
        1 => crate::show(
            "1 fault found. Restart the NodeManager if its remedy changes yarn-site.xml or a unit.\n",
        )?,
        count => crate::show(format_args!(
            "{count} faults found. Restart the NodeManager if a remedy changes yarn-site.xml or a unit.\n"
        ))?,
    }
    let has_colour = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let label = if has_colour { "\x1b[1;31mFAULT:\x1b[0m" } else { "FAULT:" };
    for fault in &findings.faults {
        crate::show(format_args!(
            "{label} {}\n  remedy: {}",
            one_line(&fault.problem),
            one_line(&fault.remedy)
        ))?;
    }
    report::print(findings.notes.iter().map(|note| format!("note: {note}")))?;
    config.map_or(Ok(()), |(path, config)| show_config(config, path))
}

fn show_config(config: &Config, path: &Path) -> Result<()> {
    let mut lines = vec![String::new(), format!("Effective config, from {}:", path.display())];
    for section in config.effective.chunk_by(|one, next| one.section == next.section) {
        let is_off = match section[0].section {
            "docker" => config.docker.is_none(),
            "runc" => config.runc.is_none(),
            "resources" => false,
            _ => {
                section[0].key == "module.enabled"
                    && matches!(&*section[0].value.to_lowercase(), "false" | "0")
            }
        };
        if !section[0].section.is_empty() {
            lines.push(format!("  [{}]{}", section[0].section, if is_off { " is off" } else { "" }));
        }
        let shown = section.iter().filter(|setting| !is_off && !setting.value.is_empty());
        lines.extend(shown.map(|setting| format!("    {}={}", setting.key, setting.value)));
    }
    report::print(lines)
}
