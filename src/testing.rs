//! What unit tests in several modules share.

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run. To fuzz, set `PROPTEST_CASES` and `PROPTEST_RNG_SEED`.
pub fn seeded() -> Config {
    let config = Config { failure_persistence: None, ..Config::default() };
    match config.rng_seed {
        RngSeed::Random => Config { rng_seed: RngSeed::Fixed(1), ..config },
        RngSeed::Fixed(_) => config,
    }
}
