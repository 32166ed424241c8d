//! Reading a ledger, which needs no agent and no lock.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{CHECKPOINT, FOLDER};
use crate::model::record::{Record, VERSION};

/// Far above any record. It bounds what a file of something else can allocate.
const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_COMPLAINTS: usize = 5;

/// Where a line is. Its file stays open, so neither retention nor a new checkpoint can take it.
pub(super) struct Bookmark {
    file: Rc<File>,
    offset: u64,
    length: usize,
}

/// A record that has been found. A full ledger's records themselves would take over a gigabyte.
pub struct Listed {
    start: Timestamp,
    workload: Box<str>,
    id: Rc<str>,
    line: Bookmark,
}

impl Listed {
    pub fn load(&self) -> Result<Record> {
        let mut line = vec![0; self.line.length];
        let read = self.line.file.read_exact_at(&mut line, self.line.offset);
        // The agent takes back a write that failed halfway.
        let record = read.ok().and_then(|()| parse::<Record>(&line).ok()?);
        let same = record.filter(|record| *record.record_id == *self.id);
        same.context("the ledger changed while it was being read: try again")
    }
}

/// The wanted records, running ones too, in the order of their starts.
pub fn list(
    state_folder: &Path,
    wanted: impl Fn(&Record) -> bool,
    complain: &mut dyn FnMut(String),
) -> Result<Vec<Listed>> {
    let folder = state_folder.join(FOLDER);
    if state_folder.is_dir() && matches!(folder.try_exists(), Ok(false)) {
        complain(format!("{} has no ledger: only --workloads keeps one", state_folder.display()));
        return Ok(Vec::new());
    }
    // A revision that is not wanted still hides the earlier ones.
    let mut newest: HashMap<Rc<str>, (u64, Option<Box<Listed>>)> = HashMap::new();
    let mut keep = |record: Record, line: Bookmark| {
        let id: Rc<str> = record.record_id.as_str().into();
        if newest.get(&id).is_none_or(|(revision, _)| record.revision >= *revision) {
            let (start, workload) = (record.start, record.workload.as_str().into());
            let listed = || Box::new(Listed { start, workload, id: id.clone(), line });
            newest.insert(id.clone(), (record.revision, wanted(&record).then(listed)));
        }
    };
    // First, because a job that ends meanwhile moves from here to the others.
    lines(&folder.join(CHECKPOINT), complain, &mut keep)?;
    for (_, path) in files(&folder).with_context(|| format!("cannot read {}", folder.display()))? {
        lines(&path, complain, &mut keep)?;
    }
    let mut listed: Vec<Listed> = newest.into_values().filter_map(|(_, it)| Some(*it?)).collect();
    listed
        .sort_unstable_by(|a, b| (a.start, &a.workload, &a.id).cmp(&(b.start, &b.workload, &b.id)));
    Ok(listed)
}

/// The numbered files, oldest first.
pub(super) fn files(folder: &Path) -> io::Result<Vec<(u32, PathBuf)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".jsonl"));
        files.extend(
            name.and_then(|number| number.parse().ok()).map(|number| (number, path.clone())),
        );
    }
    files.sort();
    Ok(files)
}

/// A line that cannot be read is reported, and costs no other. A missing file has no lines.
pub(super) fn lines<T: DeserializeOwned>(
    path: &Path,
    complain: &mut dyn FnMut(String),
    each: &mut dyn FnMut(T, Bookmark),
) -> Result<()> {
    let unreadable = || format!("cannot read {}", path.display());
    let file = match File::open(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
        other => Rc::new(other.with_context(unreadable)?),
    };
    let mut reader = BufReader::new(&*file);
    let (mut line, mut end, mut skipped) = (Vec::new(), 0, 0);
    for number in 1u64.. {
        line.clear();
        let mut limited = reader.by_ref().take(MAX_LINE_BYTES);
        if limited.read_until(b'\n', &mut line).with_context(unreadable)? == 0 {
            break;
        }
        let bookmark = Bookmark { file: file.clone(), offset: end, length: line.len() };
        end += line.len() as u64;
        if line.len() as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
            end += reader.skip_until(b'\n').with_context(unreadable)? as u64;
        }
        match parse(&line) {
            Ok(Some(value)) => each(value, bookmark),
            Ok(None) => {}
            Err(problem) => {
                skipped += 1;
                if skipped <= MAX_COMPLAINTS {
                    complain(format!("{}: skipped line {number}, which {problem}", path.display()));
                }
            }
        }
    }
    if skipped > MAX_COMPLAINTS {
        complain(format!("{}: skipped {skipped} lines in all", path.display()));
    }
    Ok(())
}

/// `None` for a blank line.
pub(super) fn parse<T: DeserializeOwned>(line: &[u8]) -> Result<Option<T>, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    if line.is_empty() {
        return Ok(None);
    }
    let damaged = |cause: serde_json::Error| match cause.is_eof() {
        true => "is torn: its writing was cut short".to_owned(),
        false => format!("is damaged ({cause})"),
    };
    let Versioned { version } = serde_json::from_slice(line).map_err(damaged)?;
    if version > VERSION {
        return Err(format!("has version {version} and needs a newer hwc-exporter"));
    }
    serde_json::from_slice(line).map(Some).map_err(damaged)
}
