//! What `doctor` prints.

use super::Findings;
use container_executor::config::Config;
use container_executor::model::error::Result;
use container_executor::model::text::one_line;
use std::io::IsTerminal;
use std::path::Path;

pub(super) fn show_config(config: &Config, path: &Path) -> Result<()> {
    let mut lines = vec![format!("Effective config, from {}:", path.display())];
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
        lines.extend(
            (!section[0].section.is_empty())
                .then(|| format!("  [{}]{}", section[0].section, if is_off { " is off" } else { "" })),
        );
        let shown = section.iter().filter(|setting| !is_off && !setting.value.is_empty());
        lines.extend(shown.map(|setting| format!("    {}={}", setting.key, setting.value)));
    }
    container_executor::os::report::print(lines.into_iter().chain([String::new()]))
}

pub(super) fn show_findings(findings: &Findings) -> Result<()> {
    let has_colour = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let label = if has_colour { "\x1b[1;31mFAULT:\x1b[0m" } else { "FAULT:" };
    container_executor::os::report::print(findings.notes.iter().map(|note| format!("note: {note}")))?;
    for fault in &findings.faults {
        crate::show(format_args!(
            "{label} {}\n  remedy: {}",
            one_line(&fault.problem),
            one_line(&fault.remedy)
        ))?;
    }
    ensure!(findings.faults.is_empty(), "faults found: {}", findings.faults.len());
    crate::show("No faults found.")
}
