//! Compression for scrapes and pushes.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

pub fn compress(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("writing to memory cannot fail")
}
