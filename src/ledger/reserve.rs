//! The reserve: a file that is filled in advance, and so can be overwritten when the disk is full.
//!
//! It has a header line, then the lines that the ledger could not take, then a zero byte. The header
//! counts the records that would be lost if the agent ended now, so that not even a kill hides them.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::backlog::{Backlog, Dropped, MAX_WAITING};
use super::files;
use super::lines::{parse, to_line};
use crate::model::record::VERSION;
use crate::os::state_folder;

/// The largest reserve, which holds some hundreds of records.
pub const MAX_BYTES: u64 = 1 << 20;
/// This much is kept for the header and the final zero byte.
const HEADER_BYTES: usize = 512;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    dropped: Dropped,
    /// How many of the lines are finished records. The rest are entries of a checkpoint.
    finished: usize,
    /// How many finished records found no room, but are in the checkpoint as running.
    #[serde(default)]
    checkpointed_only: usize,
}

/// What a reserve holds.
pub struct Contents {
    pub dropped: Dropped,
    /// How many workloads have finished, although the disk has them only as running.
    pub checkpointed_only: usize,
    /// The lines of finished records. One that a power cut has taken is empty.
    pub finished: Vec<Vec<u8>>,
    /// The lines of the checkpoint that could not be written.
    pub running: Vec<Vec<u8>>,
}

/// Reads a reserve. Returns `None` if there is none, or if it was never used.
pub fn read(path: &Path) -> io::Result<Option<Contents>> {
    let mut bytes = Vec::new();
    match File::open(path) {
        Ok(file) => file.take(MAX_BYTES).read_to_end(&mut bytes)?,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(cause) => return Err(cause),
    };
    if bytes.is_empty() {
        return Err(io::Error::other("the disk had no room for it, nor perhaps for some records"));
    }
    let used = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    let mut lines = used.split_inclusive(|byte| *byte == b'\n').map(<[u8]>::to_vec);
    let header: Header = match parse(&lines.next().unwrap_or_default()) {
        Ok(Some(header)) => header,
        Ok(None) => return Ok(None),
        Err(problem) => return Err(io::Error::other(format!("its first line {problem}"))),
    };
    let mut finished: Vec<Vec<u8>> = lines.by_ref().take(header.finished).collect();
    finished.resize(header.finished.min(MAX_WAITING), Vec::new());
    let Header { dropped, checkpointed_only, .. } = header;
    Ok(Some(Contents { dropped, checkpointed_only, finished, running: lines.collect() }))
}

/// What the ledger could not write.
pub struct Unwritten<'a> {
    pub backlog: &'a Backlog,
    /// The lines of the checkpoint, if that failed.
    pub running: &'a [String],
    /// The ids in the stored checkpoint. The next agent closes those records, so none is dropped.
    pub checkpointed: &'a HashSet<String>,
}

/// How many of the unwritten lines have found room in the reserve.
#[derive(Clone, Copy, Default)]
pub struct Stored {
    pub finished: usize,
    pub running: usize,
}

/// The writing end of the reserve.
pub struct Reserve {
    path: PathBuf,
    file: Option<File>,
    /// What was last written to `file`, so that an idle agent writes nothing.
    text: String,
}

impl Reserve {
    /// Opens the reserve if there is one.
    pub fn open(path: &Path) -> Reserve {
        Reserve { path: path.to_owned(), file: open_existing(path).ok(), text: String::new() }
    }

    /// Stores as much as fits. A reserve that is missing, smaller than `bytes` or not the agent's to
    /// write is made anew. If there is no room for that, the old one serves, wherever it is now.
    pub fn store(&mut self, unwritten: &Unwritten, bytes: u64) -> io::Result<Stored> {
        if !self.is_in_place(bytes) {
            match self.renew(unwritten, bytes) {
                Ok(stored) => return Ok(stored),
                // A full disk still takes an empty file, which tells readers that it was full.
                Err(_) if self.file.is_none() => {
                    self.file = Some(state_folder::private().open(&self.path)?);
                }
                Err(_) => {}
            }
        }
        let Some(file) = &self.file else { return Ok(Stored::default()) };
        let (text, stored) = compose(unwritten, file.metadata()?.len().min(MAX_BYTES))?;
        if text != self.text {
            self.text.clear();
            file.write_all_at(text.as_bytes(), 0)?;
            file.sync_data()?;
            self.text = text;
        }
        Ok(stored)
    }

    fn is_in_place(&self, bytes: u64) -> bool {
        let Some(file) = &self.file else { return false };
        state_folder::is_at(file, &self.path) && file.metadata().is_ok_and(|it| it.len() >= bytes)
    }

    fn renew(&mut self, unwritten: &Unwritten, bytes: u64) -> io::Result<Stored> {
        let (text, stored) = compose(unwritten, bytes)?;
        // Zeros are written out, since a hole would have no space of its own.
        let zeros = vec![0; (bytes as usize).saturating_sub(text.len())];
        files::replace(&self.path, &[text.as_bytes(), &zeros])?;
        self.file = Some(open_existing(&self.path)?);
        self.text = text;
        Ok(stored)
    }
}

/// The text for a reserve of this size. Finished records get room before running ones.
fn compose(unwritten: &Unwritten, bytes: u64) -> io::Result<(String, Stored)> {
    let room = (bytes as usize).saturating_sub(HEADER_BYTES);
    let records = &unwritten.backlog.records;
    let mut body = String::new();
    let finished = fill(&mut body, room, records.iter().map(|record| &record.line));
    let running = fill(&mut body, room, unwritten.running.iter());

    let mut dropped = unwritten.backlog.dropped;
    let mut checkpointed_only = 0;
    for record in records.range(finished..) {
        if unwritten.checkpointed.contains(&record.record_id) {
            checkpointed_only += 1;
        } else {
            dropped.add(record.end);
        }
    }
    let header = to_line(&Header { version: VERSION, dropped, finished, checkpointed_only })?;
    Ok((header + &body + "\0", Stored { finished, running }))
}

fn open_existing(path: &Path) -> io::Result<File> {
    state_folder::private().create(false).open(path)
}

/// Adds lines to `body` for as long as it stays within `room` bytes. Returns how many.
fn fill<'a>(body: &mut String, room: usize, lines: impl Iterator<Item = &'a String>) -> usize {
    let mut count = 0;
    for line in lines {
        if body.len() + line.len() > room {
            break;
        }
        body.push_str(line);
        count += 1;
    }
    count
}
