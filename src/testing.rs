//! What unit tests in several modules share.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use proptest::test_runner::{self, RngSeed};

use crate::config::Config;
use crate::os::files::Files;
use crate::os::platform::Platform;

/// The same cases on every run. To fuzz, set `PROPTEST_CASES` and `PROPTEST_RNG_SEED`.
pub fn seeded() -> test_runner::Config {
    let config = test_runner::Config { failure_persistence: None, ..Default::default() };
    match config.rng_seed {
        RngSeed::Random => test_runner::Config { rng_seed: RngSeed::Fixed(1), ..config },
        RngSeed::Fixed(_) => config,
    }
}

/// A built-in machine, under a config given as YAML.
pub fn simulated(machine: &str, config: &str) -> (Config, Platform) {
    let config = crate::config::yaml::parse::<Option<Config>>(config).unwrap().unwrap_or_default();
    let config = Config { simulate: Some(machine.to_owned()), ..config };
    let platform = crate::agent::open_platform(&config).unwrap();
    (config, platform)
}

/// A platform's files, with some replaced or removed.
pub struct Edited {
    original: Arc<dyn Files>,
    edits: Mutex<BTreeMap<String, Option<String>>>,
}

impl Edited {
    pub fn over(platform: &mut Platform) -> Arc<Edited> {
        let edited = Arc::new(Edited { original: platform.files.clone(), edits: Mutex::default() });
        platform.files = edited.clone();
        edited
    }

    pub fn set(&self, path: &str, contents: Option<&str>) {
        self.edits.lock().insert(path.to_owned(), contents.map(str::to_owned));
    }
}

impl Files for Edited {
    fn read(&self, path: &str) -> io::Result<String> {
        match self.edits.lock().get(path) {
            Some(contents) => contents.clone().ok_or_else(|| io::ErrorKind::NotFound.into()),
            None => self.original.read(path),
        }
    }

    fn list(&self, path: &str) -> Vec<String> {
        self.original.list(path)
    }
}
