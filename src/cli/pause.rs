//! `pause` and `resume`: add and release the holds that keep the agent off the counters.

use std::io::{self, Write};

use anyhow::{Result, ensure};

use crate::config::Config;
use crate::control::{self, PauseReasons, Request};
use crate::reports::table::printable;

/// The arguments of `pause` and `resume`.
#[derive(clap::Args)]
pub struct Args {
    /// The hold's name. The agent stays paused until every hold is released
    #[arg(default_value = "default")]
    name: String,

    /// With resume: release every hold
    #[arg(long, env = "HWC_ALL", conflicts_with = "name")]
    all: bool,
}

/// Adds a hold, and returns once the agent has released its counters.
pub fn pause(args: Args, config: &Config) -> Result<()> {
    ensure!(!args.all, "--all is for resume");
    send(config, &Request::Pause(args.name))
}

/// Releases one hold, or all of them.
pub fn resume(args: Args, config: &Config) -> Result<()> {
    let request = if args.all { Request::ResumeAll } else { Request::Resume(args.name) };
    send(config, &request)
}

/// Sends a request, and prints the state that the agent is left in.
fn send(config: &Config, request: &Request) -> Result<()> {
    let outcome = match control::request(config, request)? {
        None => "released; no agent is running".to_owned(),
        Some(reasons) if reasons.is_paused() => format!("paused, held by {}", holders(&reasons)),
        Some(_) => "counting".to_owned(),
    };
    Ok(writeln!(io::stdout(), "{outcome}")?)
}

fn holders(reasons: &PauseReasons) -> String {
    let mut holders: Vec<String> = reasons.holds.iter().map(|name| printable(name)).collect();
    if reasons.likwid_lock {
        holders.push("LIKWID's lock file".to_owned());
    }
    holders.join(", ")
}
