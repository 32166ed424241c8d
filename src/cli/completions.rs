//! `completions`: a shell's completion script, made from the definition of the command line.

use std::io::{self, Write};

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;

/// The arguments of `completions`.
#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

/// Prints the script.
pub fn run(Args { shell }: Args) -> Result<()> {
    // The generator panics if a write fails, so it does not get the pipe itself.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
    // Its bash script spells a hyphenated name in two ways, and then finds no subcommand's flags.
    let script = String::from_utf8(script)?.replace("hwc__subcmd__exporter", "hwc__exporter");
    Ok(io::stdout().write_all(script.as_bytes())?)
}
