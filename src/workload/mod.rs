//! Jobs and pods: finding their cgroups, giving each its share, and keeping the record.

mod settings;

use anyhow::{Result, bail};

use crate::config::Config;
use crate::metrics::Snapshot;
use crate::platform::Platform;
use crate::totals::gains::Gains;
pub use settings::{Follow, Settings};

pub struct Accounting;

impl Accounting {
    pub fn start(_: &Config, _: &Platform, _: impl Fn() + Send + 'static) -> Result<Accounting> {
        bail!("not built yet")
    }

    pub fn account<Host>(&mut self, _: &Host, _: &Gains) {}

    pub fn export(&self, _: &mut Snapshot) {}

    pub fn reload(&mut self, _: &Config) {}

    pub fn stop(self) {}
}
