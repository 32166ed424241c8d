//! The default command: run the agent.

use anyhow::Result;
use tracing::{error, info, warn};

use super::flags::Flags;
use super::logging;
use crate::agent::Agent;
use crate::config::Config;
use crate::control::Control;
use crate::export;

pub fn run(flags: Flags) -> Result<()> {
    let config = flags.config()?;
    logging::start(&config.log);
    export::check(&config)?;
    let agent = Agent::new(&config, crate::agent::open_platform(&config)?)?;
    let (pausable, scraped, reloaded) = (agent.clone(), agent.clone(), agent.clone());
    let _control = Control::start(&config, move |paused| pausable.set_paused(paused))?;
    agent.start()?;

    let first = config.clone();
    let reload = move || {
        let attempt = flags.config().and_then(|config| {
            export::check(&config)?;
            let config = keeping_fixed_settings(config, &first);
            reloaded.reload(&config).map(|()| config)
        });
        match &attempt {
            Ok(_) => info!("reloaded the config"),
            Err(cause) => error!("keeping the old config: {cause:#}"),
        }
        attempt.ok()
    };
    let served = export::serve(&config, move || scraped.snapshot(), reload);
    agent.stop();
    served
}

/// These are in use from the start, and cannot be changed under way.
fn keeping_fixed_settings(new: Config, first: &Config) -> Config {
    let mut kept =
        Config { log: first.log.clone(), state_dir: first.state_dir.clone(), ..new.clone() };
    kept.path = crate::config::Paths { profiles: new.path.profiles.clone(), ..first.path.clone() };
    if kept != new {
        warn!("changes to log, state_dir and the mount paths need a restart");
    }
    kept
}
