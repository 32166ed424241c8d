//! `pause` and `resume`.

use std::io::{self, Write};

use anyhow::{Result, ensure};

use crate::config::Config;
use crate::control::{self, Request};
use crate::reports::table::printable;

#[derive(clap::Args)]
pub struct Args {
    /// The hold's name. The agent stays paused until every hold is released
    #[arg(default_value = "default")]
    name: String,

    /// With resume: release every hold
    #[arg(long, env = "HWC_ALL", conflicts_with = "name")]
    all: bool,
}

pub fn pause(args: Args, config: &Config) -> Result<()> {
    ensure!(!args.all, "--all is for resume");
    send(config, &Request::Pause(args.name))
}

pub fn resume(args: Args, config: &Config) -> Result<()> {
    send(config, &if args.all { Request::ResumeAll } else { Request::Resume(args.name) })
}

fn send(config: &Config, request: &Request) -> Result<()> {
    let outcome = match control::request(config, request)? {
        None => "released; no agent is running".to_owned(),
        Some(reasons) if reasons.any() => {
            let likwid = reasons.likwid_lock.then(|| "LIKWID's lock file".to_owned());
            let holders: Vec<_> =
                reasons.holds.iter().map(|n| printable(n)).chain(likwid).collect();
            format!("paused, held by {}", holders.join(", "))
        }
        Some(_) => "counting".to_owned(),
    };
    Ok(writeln!(io::stdout(), "{outcome}")?)
}
