//! Man pages and shell completions, made from the same descriptions as `--help`.

use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use container_executor::model::error::{Context, Result};
use container_executor::os::installation::CONFIG_NAME;
use std::fs;
use std::path::Path;

pub fn write(dir: &Path) -> Result<()> {
    let write = || -> std::io::Result<()> {
        fs::create_dir_all(dir)?;
        let executor = container_executor::cli::grammar::command();
        let pages = [
            ("container-executor", 8, "run Hadoop YARN containers as their users", executor_help()),
            (
                CONFIG_NAME,
                5,
                "configuration of container-executor",
                crate::install::EXAMPLE_CONFIG.to_owned(),
            ),
        ];
        for (name, section, summary, text) in pages {
            fs::write(dir.join(format!("{name}.{section}")), verbatim_page(name, section, summary, &text))?;
        }
        write_admin_pages(dir)?;
        for mut command in [executor, crate::cli::command()] {
            let name = command.get_name().to_owned();
            for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
                clap_complete::generate_to(shell, &mut command, &name, dir)?;
            }
        }
        Ok(())
    };
    write().context(|| format!("cannot write to {}", dir.display()))
}

/// The executor's `--help`, followed by that of each command.
fn executor_help() -> String {
    let mut executor = container_executor::cli::grammar::command();
    let overview = executor.render_help().to_string();
    executor.build();
    executor
        .get_subcommands_mut()
        .fold(overview, |text, command| format!("{text}\n\n{}", command.render_help()))
}

fn write_admin_pages(dir: &Path) -> std::io::Result<()> {
    let mut admin = crate::cli::command();
    admin.build();
    let commands = admin.get_subcommands().filter(|command| !command.is_hide_set()).chain([&admin]);
    commands
        .into_iter()
        .try_for_each(|command| Man::new(command.clone()).section("8").generate_to(dir).map(drop))
}

/// For texts whose layout is their meaning: positional forms, and a config file.
fn verbatim_page(name: &str, section: u8, summary: &str, text: &str) -> String {
    let mut page = Roff::new();
    page.control("TH", [name, &section.to_string()])
        .control("SH", ["NAME"])
        .text([roman(format!("{name} - {summary}"))]);
    page.control("SH", ["DESCRIPTION"]).control("nf", []);
    for line in text.lines() {
        page.text([roman(line)]);
    }
    page.control("fi", []).control("SH", ["SEE ALSO"]);
    page.text([roman("container-executor(8), container-executor.cfg(5), ce-admin(8)")]).render()
}
