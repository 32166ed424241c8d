//! A group's raw counts, divided by who was on its CPU.

use crate::model::Owner;

/// Rows of counts by owner, in two flat buffers so that reuse allocates nothing.
#[derive(Clone, Debug, Default)]
pub struct Slices {
    owners: Vec<Owner>,
    /// For each owner, the time running and then each event's count.
    counts: Vec<u64>,
}

/// What a group counted while one owner had its CPU.
pub struct Slice<'a> {
    pub owner: Owner,
    /// For how many nanoseconds the group ran meanwhile.
    pub running: u64,
    pub values: &'a [u64],
}

impl Slices {
    /// The rows. An owner can have several.
    pub fn rows(&self) -> impl Iterator<Item = Slice<'_>> {
        let width = self.counts.len().checked_div(self.owners.len()).unwrap_or(1);
        let rows = self.owners.iter().zip(self.counts.chunks_exact(width));
        rows.map(|(&owner, row)| Slice { owner, running: row[0], values: &row[1..] })
    }

    /// Adds a row of zeros for this many events, and returns where it starts.
    pub fn add_row(&mut self, owner: Owner, events: usize) -> usize {
        let start = self.counts.len();
        self.owners.push(owner);
        self.counts.resize(start + 1 + events, 0);
        start
    }

    /// The time running and then the counts of the row that starts here.
    pub fn row_mut(&mut self, start: usize, events: usize) -> &mut [u64] {
        &mut self.counts[start..=start + events]
    }

    /// Appends the rows of the same group's later slices.
    pub fn extend(&mut self, later: &Slices) {
        self.owners.extend(&later.owners);
        self.counts.extend(&later.counts);
    }

    /// Removes all rows, and keeps their memory.
    pub fn clear(&mut self) {
        self.owners.clear();
        self.counts.clear();
    }
}
