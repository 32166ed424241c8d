//! The ledger's format: one JSON object a line. A bad line costs no other.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::record::VERSION;

/// This is far above any record. It bounds what a file of something else can allocate.
const MAX_LINE_BYTES: u64 = 1 << 20;
/// No more bad lines than this are reported one by one for a file.
const MAX_COMPLAINTS: usize = 5;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Where a line is. Its file stays open, so neither retention nor a new checkpoint can take it.
pub struct Position {
    file: Rc<File>,
    offset: u64,
    length: usize,
}

impl Position {
    /// Parses what is there now.
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        let mut line = vec![0; self.length];
        self.file.read_exact_at(&mut line, self.offset).ok()?;
        parse(&line).ok()?
    }
}

/// A value as a line, with its line end.
pub fn to_line(value: &impl Serialize) -> io::Result<String> {
    Ok(serde_json::to_string(value)? + "\n")
}

/// Passes each line of a file to `each`, and reports the bad ones. A missing file has no lines.
pub fn read_file<T: DeserializeOwned>(
    path: &Path,
    complain: &mut dyn FnMut(String),
    each: &mut dyn FnMut(T, Position),
) -> io::Result<()> {
    let file = match File::open(path) {
        Ok(file) => Rc::new(file),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(cause) => return Err(cause),
    };
    let mut reader = BufReader::new(&*file);
    let mut line = Vec::new();
    let mut offset = 0;
    let mut skipped = 0;
    for number in 1u64.. {
        let bytes_passed = read_line(&mut reader, &mut line)?;
        if bytes_passed == 0 {
            break;
        }
        match parse(&line) {
            Ok(Some(value)) => {
                each(value, Position { file: Rc::clone(&file), offset, length: line.len() });
            }
            Ok(None) => {}
            Err(problem) => {
                skipped += 1;
                if skipped <= MAX_COMPLAINTS {
                    complain(format!("{}: skipped line {number}, which {problem}", path.display()));
                }
            }
        }
        offset += bytes_passed;
    }
    if skipped > MAX_COMPLAINTS {
        complain(format!("{}: skipped {skipped} lines in all", path.display()));
    }
    Ok(())
}

/// Reads a line, or the start of an overlong one. Returns the length of the whole line.
fn read_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<u64> {
    line.clear();
    let mut length = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', line)? as u64;
    if length == MAX_LINE_BYTES && !line.ends_with(b"\n") {
        length += reader.skip_until(b'\n')? as u64;
    }
    Ok(length)
}

/// Parses a line. A blank one gives `None`, and an error completes the words "a line which".
pub fn parse<T: DeserializeOwned>(line: &[u8]) -> Result<Option<T>, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii();
    if line.is_empty() {
        return Ok(None);
    }
    let Versioned { version } = serde_json::from_slice(line).map_err(describe_damage)?;
    if version > VERSION {
        return Err(format!("has version {version} and needs a newer hwc-exporter"));
    }
    serde_json::from_slice(line).map(Some).map_err(describe_damage)
}

fn describe_damage(cause: serde_json::Error) -> String {
    if cause.is_eof() {
        "is torn: its writing was cut short".to_owned()
    } else {
        format!("is damaged ({cause})")
    }
}
