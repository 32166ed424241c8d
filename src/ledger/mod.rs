//! The ledger on disk: numbered files of finished records, one JSON object a line, which are only
//! ever appended to; and a checkpoint of the running ones, which is replaced whole.

pub mod read;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use tracing::{error, info, warn};

use crate::config::workloads::Settings;
use crate::model::record::{CheckpointEntry, Record};
use crate::os::state_folder;

const FOLDER: &str = "ledger";
const CHECKPOINT: &str = "running.jsonl";
/// Records that wait in memory while the disk refuses them.
const MAX_BACKLOG: usize = 10_000;
/// Retention removes whole files, so each holds at most this part of the size limit, and one day.
const FILES_PER_LIMIT: u64 = 16;
const DAY: u64 = 24 * 3600;

/// The writing end of a ledger, which one agent holds at a time.
pub struct Ledger {
    folder: PathBuf,
    _claim: File,
    /// Lines, with their line ends.
    backlog: VecDeque<String>,
    dropped: usize,
    failing: bool,
    checkpoint_is_empty: bool,
}

impl Ledger {
    /// Also returns what was running at the last checkpoint, and has no record since.
    pub fn open(state_folder: &Path, simulated: bool) -> Result<(Ledger, Vec<CheckpointEntry>)> {
        let folder = state_folder.join(FOLDER);
        let claim = state_folder::claim(&folder)
            .with_context(|| format!("cannot open {}", folder.display()))?;
        let Some(claim) = claim else {
            bail!(
                "another agent keeps its ledger in {}: choose another --state-dir",
                folder.display()
            );
        };
        let complain = &mut |message: String| warn!("{message}");
        let mut entries: Vec<CheckpointEntry> = Vec::new();
        read::lines(&folder.join(CHECKPOINT), complain, &mut |entry, _| entries.push(entry))?;
        let mut mixed = entries.iter().any(|entry| entry.record.simulated != simulated);
        // An agent that was killed may have recorded a job that its checkpoint still lists.
        let mut recorded = HashSet::new();
        let revisions: HashMap<&str, u64> =
            entries.iter().map(|it| (it.record.record_id.as_str(), it.record.revision)).collect();
        for (_, path) in read::files(&folder)?.iter().rev().take(2) {
            read::lines(path, complain, &mut |record: Record, _| {
                mixed |= record.simulated != simulated;
                if revisions
                    .get(record.record_id.as_str())
                    .is_some_and(|old| record.revision >= *old)
                {
                    recorded.insert(record.record_id);
                }
            })?;
        }
        if mixed {
            let theirs = if simulated { "real" } else { "simulated" };
            bail!("{} holds {theirs} jobs: choose another --state-dir", folder.display());
        }
        entries.retain(|entry| !recorded.contains(&entry.record.record_id));
        let backlog = VecDeque::new();
        let ledger = Ledger {
            folder,
            _claim: claim,
            backlog,
            dropped: 0,
            failing: false,
            checkpoint_is_empty: false,
        };
        Ok((ledger, entries))
    }

    /// What the disk refuses is tried again at the next call.
    pub fn write(
        &mut self,
        finished: Vec<Record>,
        running: Option<Vec<CheckpointEntry>>,
        limits: &Settings,
    ) {
        self.backlog.extend(finished.iter().filter_map(|record| line(record).ok()));
        let limit = u64::from(limits.retention_mib.get()) << 20;
        let whole = running.is_some();
        // The old checkpoint stays until the jobs that have left it are safe.
        let written = self.append(limit / FILES_PER_LIMIT).and_then(|()| match running {
            Some(running) => self.checkpoint(&running),
            None => Ok(()),
        });
        let pruned = if whole || !finished.is_empty() {
            self.prune(limits.retention, limit)
        } else {
            Ok(())
        };
        let surplus = self.backlog.len().saturating_sub(MAX_BACKLOG);
        self.backlog.drain(..surplus);
        self.dropped += surplus;
        let folder = self.folder.display();
        match written.and(pruned) {
            Err(cause) if !self.failing => {
                error!(
                    "cannot write the ledger in {folder}: {cause}; the newest {MAX_BACKLOG} records will wait in memory"
                );
                self.failing = true;
            }
            Ok(()) if self.failing && whole => {
                info!(records_lost = self.dropped, "the ledger in {folder} is being written again");
                (self.failing, self.dropped) = (false, 0);
            }
            _ => {}
        }
    }

    /// For the last moment of an agent.
    pub fn close(self) {
        let lost = self.backlog.len() + self.dropped;
        if lost > 0 {
            error!("{lost} records could not be written to {}", self.folder.display());
        }
    }

    fn append(&mut self, file_limit: u64) -> io::Result<()> {
        while !self.backlog.is_empty() {
            let file = self.current_file(file_limit)?;
            let length = file.metadata()?.len();
            let mut last = [b'\n'];
            file.read_at(&mut last, length.saturating_sub(1))?;
            // A torn line is left as it is, and the next one starts afresh.
            let mut text = String::from(if last == *b"\n" { "" } else { "\n" });
            let mut taken = 0;
            while let Some(line) = self.backlog.get(taken)
                && (taken == 0 || length + (text.len() as u64) < file_limit)
            {
                text += line;
                taken += 1;
            }
            let written =
                file.write_all_at(text.as_bytes(), length).and_then(|()| file.sync_data());
            written.inspect_err(|_| _ = file.set_len(length))?;
            self.backlog.drain(..taken);
        }
        Ok(())
    }

    fn current_file(&self, file_limit: u64) -> io::Result<File> {
        let day = |time: SystemTime| {
            time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |it| it.as_secs() / DAY)
        };
        let mut number = 0;
        if let Some((newest, path)) = read::files(&self.folder)?.pop() {
            let found = fs::metadata(&path)?;
            if found.len() < file_limit && day(found.modified()?) == day(SystemTime::now()) {
                return state_folder::private().open(path);
            }
            number = newest;
        }
        let file = state_folder::private()
            .open(self.folder.join(format!("{:08}.jsonl", u64::from(number) + 1)))?;
        File::open(&self.folder)?.sync_all()?;
        Ok(file)
    }

    fn checkpoint(&mut self, running: &[CheckpointEntry]) -> io::Result<()> {
        if running.is_empty() && self.checkpoint_is_empty {
            return Ok(());
        }
        let draft = self.folder.join("running.new");
        let write = || {
            let mut file = BufWriter::new(state_folder::private().truncate(true).open(&draft)?);
            running.iter().try_for_each(|entry| file.write_all(line(entry)?.as_bytes()))?;
            file.into_inner()?.sync_data()?;
            fs::rename(&draft, self.folder.join(CHECKPOINT))?;
            File::open(&self.folder)?.sync_all()
        };
        write().inspect_err(|_| _ = fs::remove_file(&draft))?;
        self.checkpoint_is_empty = running.is_empty();
        Ok(())
    }

    fn prune(&self, max_age: Duration, max_bytes: u64) -> io::Result<()> {
        let mut bytes = 0;
        for (_, path) in read::files(&self.folder)?.iter().rev() {
            let found = fs::metadata(path)?;
            bytes += found.len();
            if bytes > max_bytes || found.modified()?.elapsed().is_ok_and(|age| age > max_age) {
                info!("retention removes {}", path.display());
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

fn line(value: &impl Serialize) -> io::Result<String> {
    Ok(serde_json::to_string(value)? + "\n")
}
