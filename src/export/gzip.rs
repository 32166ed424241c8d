//! Compression for scrapes and pushes.

use std::cell::RefCell;
use std::io::Write;

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};

/// RFC 1952: deflate, with no name, no time and an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

thread_local! {
    /// Kept, because a new one costs some 40 page faults. `GzEncoder` cannot be used twice.
    static ENCODER: RefCell<DeflateEncoder<Vec<u8>>> =
        RefCell::new(DeflateEncoder::new(HEADER.to_vec(), Compression::fast()));
}

pub fn compress(bytes: &[u8]) -> Vec<u8> {
    let deflate = |encoder: &mut DeflateEncoder<_>| {
        encoder.write_all(bytes)?;
        encoder.reset(HEADER.to_vec())
    };
    let mut gzip = ENCODER.with_borrow_mut(deflate).expect("writing to memory cannot fail");
    let mut crc = Crc::new();
    crc.update(bytes);
    gzip.extend([crc.sum(), crc.amount()].map(u32::to_le_bytes).as_flattened());
    gzip
}
