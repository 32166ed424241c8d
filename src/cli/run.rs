//! The default command: run the agent.

use std::sync::Arc;

use anyhow::Result;
use tracing::{error, info, warn};

use super::flags::Flags;
use super::logging;
use crate::agent::{self, Agent};
use crate::config::{Config, Paths};
use crate::control::Control;
use crate::export;

/// Counts and serves until a signal ends the agent.
pub fn run(flags: Flags) -> Result<()> {
    let config = flags.config()?;
    logging::start(&config.log);
    export::check(&config)?;
    let agent = Agent::new(&config, agent::open_platform(&config)?)?;
    let to_pause = agent.clone();
    let _control = Control::start(&config, move |paused| to_pause.set_paused(paused))?;
    agent.start()?;

    let (to_scrape, to_reload, first) = (agent.clone(), agent.clone(), config.clone());
    let served = export::serve(
        &config,
        move || to_scrape.snapshot(),
        move || reload(&to_reload, &flags, &first),
    );
    let stopped = agent.stop();
    served.and(stopped)
}

/// Reads the config again and gives it to the agent. Returns it if it is good.
fn reload(agent: &Arc<Agent>, flags: &Flags, first: &Config) -> Option<Config> {
    let attempt = flags.config().and_then(|config| {
        export::check(&config)?;
        let config = keeping_fixed_settings(config, first);
        agent.reload(&config)?;
        Ok(config)
    });
    match &attempt {
        Ok(_) => info!("reloaded the config"),
        Err(cause) => error!("keeping the old config: {cause:#}"),
    }
    attempt.ok()
}

/// The new config, but for the settings that are in use from the start and cannot be changed.
fn keeping_fixed_settings(new: Config, first: &Config) -> Config {
    let mut kept =
        Config { log: first.log.clone(), state_dir: first.state_dir.clone(), ..new.clone() };
    kept.path = Paths { profiles: new.path.profiles.clone(), ..first.path.clone() };
    if kept != new {
        warn!("changes to log, state_dir and the mount paths need a restart");
    }
    kept
}
