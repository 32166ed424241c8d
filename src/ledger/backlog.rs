//! The finished records that are not yet in a numbered file, and the count of those given up on.

use std::collections::{HashSet, VecDeque};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::error;

use super::lines::to_line;
use crate::model::record::Record;

/// No more records than this wait in memory.
pub const MAX_WAITING: usize = 10_000;
/// A message names no more workloads than this.
const MAX_NAMED: usize = 100;

/// A finished record that waits to be appended.
pub struct WaitingRecord {
    pub record_id: String,
    /// The workload's kind and id, for the log.
    pub name: String,
    pub end: Timestamp,
    pub line: String,
}

/// How many records were dropped, and when their workloads ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    pub records: u64,
    pub earliest_end: Option<Timestamp>,
    pub latest_end: Option<Timestamp>,
    /// When the count was zero. It carries on through restarts.
    pub counted_since: Timestamp,
}

impl Dropped {
    /// Counts a record of a workload that ended at `end`.
    pub fn add(&mut self, end: Timestamp) {
        self.records = self.records.saturating_add(1);
        self.earliest_end = Some(self.earliest_end.unwrap_or(end).min(end));
        self.latest_end = Some(self.latest_end.unwrap_or(end).max(end));
    }
}

/// The waiting records, oldest first.
pub struct Backlog {
    pub records: VecDeque<WaitingRecord>,
    pub dropped: Dropped,
    /// The ids of the latest records that were left to another agent. A later revision of one would
    /// bill its job a second time.
    left_to_other_agent: VecDeque<String>,
}

impl Backlog {
    /// An empty backlog, which carries on an earlier agent's count.
    pub fn new(dropped: Dropped) -> Backlog {
        Backlog { records: VecDeque::new(), dropped, left_to_other_agent: VecDeque::new() }
    }

    /// Adds records. Each takes the place of an earlier revision that still waits.
    pub fn add(&mut self, finished: &[Record]) {
        let ids: HashSet<&str> = finished.iter().map(|record| record.record_id.as_str()).collect();
        self.records.retain(|waiting| !ids.contains(waiting.record_id.as_str()));
        for record in finished {
            if self.left_to_other_agent.contains(&record.record_id) {
                continue;
            }
            let name = format!("{} {}", record.kind, record.workload.escape_debug());
            let end = record.counted_until();
            match to_line(record) {
                Ok(line) => {
                    let record_id = record.record_id.clone();
                    self.records.push_back(WaitingRecord { record_id, name, end, line });
                }
                Err(cause) => {
                    error!("dropped the record of {name}: {cause}");
                    self.dropped.add(end);
                }
            }
        }
    }

    /// Drops the oldest records if too many wait.
    pub fn drop_surplus(&mut self) {
        let surplus = self.records.len().saturating_sub(MAX_WAITING);
        self.drop_oldest(surplus, "too many records wait for the ledger");
    }

    /// Drops every record, because the agent that now has the ledger sees the same jobs.
    pub fn leave_to_other_agent(&mut self) {
        for waiting in &self.records {
            self.left_to_other_agent.push_front(waiting.record_id.clone());
        }
        self.left_to_other_agent.truncate(MAX_WAITING);
        self.drop_oldest(self.records.len(), "another agent has the ledger");
    }

    fn drop_oldest(&mut self, count: usize, reason: &str) {
        if count == 0 {
            return;
        }
        error!("{reason}, so these are dropped: {}", names(self.records.range(..count)));
        for waiting in self.records.drain(..count) {
            self.dropped.add(waiting.end);
        }
    }
}

/// The workloads of some records, as a list for a message.
pub fn names<'a>(records: impl ExactSizeIterator<Item = &'a WaitingRecord>) -> String {
    let unnamed = records.len().saturating_sub(MAX_NAMED);
    let named: Vec<&str> = records.take(MAX_NAMED).map(|record| record.name.as_str()).collect();
    let mut list = named.join(", ");
    if unnamed > 0 {
        list += &format!(" and {unnamed} more");
    }
    list
}
