//! `capture`: this machine as a text file, for a bug report.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::config::Config;
use crate::hardware::capture;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write it [default: standard output]
    file: Option<PathBuf>,
}

pub fn run(args: Args, config: &Config) -> Result<()> {
    let text = capture::record(&crate::agent::open_platform(config)?);
    match args.file.filter(|file| file.as_os_str() != "-") {
        Some(file) => {
            fs::write(&file, text).with_context(|| format!("cannot write {}", file.display()))
        }
        None => Ok(io::stdout().write_all(text.as_bytes())?),
    }
}
