//! `completions` and `man`, both made from the definition of the command line.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use super::Cli;

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn completions(Args { shell }: Args) -> Result<()> {
    // The generator panics if a write fails, so it does not get the pipe itself.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
    // Its bash script spells a hyphenated name in two ways, and then finds no subcommand's flags.
    let script = String::from_utf8(script)?.replace("hwc__subcmd__exporter", "hwc__exporter");
    Ok(io::stdout().write_all(script.as_bytes())?)
}

/// One page for everything, so that there is one file to install.
pub fn man() -> Result<()> {
    let out = &mut io::stdout().lock();
    let page = Man::new(Cli::command().disable_help_subcommand(true));
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_description_section(out)?;
    page.render_options_section(out)?;
    writeln!(out, ".SH COMMANDS")?;
    for command in Cli::command().get_subcommands() {
        out.write_all(command_section(command)?.as_bytes())?;
    }
    Ok(page.render_version_section(out)?)
}

fn command_section(command: &Command) -> Result<String> {
    let page = Man::new(command.clone().disable_help_flag(true));
    let mut roff = Vec::new();
    page.render_synopsis_section(&mut roff)?;
    page.render_description_section(&mut roff)?;
    page.render_options_section(&mut roff)?;
    // Its sections become paragraphs under one heading.
    let paragraph = |line| if str::starts_with(line, ".SH") { ".PP" } else { line };
    let roff = String::from_utf8(roff)?;
    let lines: Vec<_> = roff.lines().map(paragraph).collect();
    Ok(format!(".SS {}\n{}\n", command.get_name(), lines.join("\n")))
}
