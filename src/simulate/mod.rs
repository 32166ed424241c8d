//! A described machine behind the two test seams. What it counts follows from the encoded bits of
//! each event and its own description, never from the catalog.

mod counters;
mod files;
mod inherit;
mod load;
mod machine;
mod processor;
#[cfg(test)]
mod tests;
mod topology;
mod unit;
mod workloads;

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::config::Config;
use crate::os::clock::Clock;
use crate::os::platform::Platform;
use machine::Machine;

const DEFAULT_WORKLOADS: u32 = 8;

/// What the files and the counters of one machine share.
struct World {
    places: Vec<topology::Place>,
    units: Vec<unit::Unit>,
    nmi_watchdog: bool,
    load: load::Load,
    workloads: workloads::Workloads,
}

/// `name` is a built-in machine's, or the path of a machine file.
pub fn platform(name: &str, config: &Config, clock: Clock) -> Result<Platform> {
    start(Machine::load(name)?, config, clock).with_context(|| format!("machine {name}"))
}

fn start(mut machine: Machine, config: &Config, clock: Clock) -> Result<Platform> {
    let places = machine.topology.places()?;
    let slots = machine.workloads.unwrap_or(DEFAULT_WORKLOADS);
    let world = Arc::new(World {
        units: unit::units(std::mem::take(&mut machine.pmus), machine.topology.sockets.into())?,
        nmi_watchdog: machine.nmi_watchdog,
        load: load::Load::new(machine.load, clock.clone()),
        workloads: workloads::Workloads::new(&config.workloads.kinds, slots, places.len()),
        places,
    });
    Ok(Platform {
        files: Arc::new(files::SimulatedFiles::new(world.clone(), &machine)),
        counters: Arc::new(counters::SimulatedCounters::new(world)),
        cpuid: machine.cpu.cpuid()?,
        tsc_hz: machine.cpu.midr.is_none().then_some(processor::TSC_HZ),
        clock,
        simulated: true,
    })
}
