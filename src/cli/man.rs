//! `man`: the manual page, made from the definition of the command line.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_mangen::Man;

use super::Cli;

/// Prints one page that covers every subcommand, so that there is only one file to install.
pub fn run() -> Result<()> {
    let out = &mut io::stdout().lock();
    let page = Man::new(Cli::command().disable_help_subcommand(true));
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_description_section(out)?;
    page.render_options_section(out)?;
    writeln!(out, ".SH COMMANDS")?;
    for command in Cli::command().get_subcommands() {
        write_subcommand(out, command)?;
    }
    Ok(page.render_version_section(out)?)
}

/// Writes a subcommand's own page as one subsection, in which its sections become paragraphs.
fn write_subcommand(out: &mut impl Write, command: &Command) -> Result<()> {
    let page = Man::new(command.clone().disable_help_flag(true));
    let mut roff = Vec::new();
    page.render_synopsis_section(&mut roff)?;
    page.render_description_section(&mut roff)?;
    page.render_options_section(&mut roff)?;
    writeln!(out, ".SS {}", command.get_name())?;
    for line in String::from_utf8(roff)?.lines() {
        let is_section_heading = line.starts_with(".SH");
        writeln!(out, "{}", if is_section_heading { ".PP" } else { line })?;
    }
    Ok(())
}
