//! One open group, and what its reader has taken from it so far.

use std::io;
use std::mem::swap;
use std::os::fd::BorrowedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use super::counters::{Group, Reading};
use crate::totals::gains::Owner;

/// The read happened between these two moments. A reader can be held up at any point.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub before: Instant,
    pub after: Instant,
    /// The reader was running on the group's own CPU.
    pub local: bool,
}

pub struct Readout<'a> {
    pub timing: Timing,
    pub reading: Result<&'a Reading, &'a io::Error>,
    /// What was counted since the last readout, by who was on the CPU.
    pub slices: &'a Slices,
}

/// Rows of counts by owner: the time running, then each event's.
#[derive(Clone, Debug, Default)]
pub struct Slices {
    owners: Vec<Owner>,
    counts: Vec<u64>,
}

impl Slices {
    pub fn rows(&self) -> impl Iterator<Item = (Owner, u64, &[u64])> {
        let width = self.counts.len().checked_div(self.owners.len()).unwrap_or(1);
        let rows = self.owners.iter().zip(self.counts.chunks_exact(width));
        rows.map(|(owner, row)| (*owner, row[0], &row[1..]))
    }

    pub fn extend(&mut self, more: &Slices) {
        self.owners.extend(&more.owners);
        self.counts.extend(&more.counts);
    }

    pub fn clear(&mut self) {
        self.owners.clear();
        self.counts.clear();
    }
}

/// Every buffer is reused, so that the steady state allocates nothing.
pub struct Slot {
    pub id: u64,
    group: Box<dyn Group>,
    reading: Reading,
    unseen: Option<(Timing, io::Result<()>)>,
    switches: Option<Box<Switches>>,
    /// The slices up to `reading`.
    settled: Slices,
}

#[derive(Default)]
struct Switches {
    last: Reading,
    next: Reading,
    /// The slices since the last read, and each owner's row.
    slices: Slices,
    // Looked up at every switch. The kernel chooses the ids, so a quick hash is safe.
    rows: foldhash::HashMap<Owner, usize>,
}

impl Switches {
    /// Books all between `last` and `next` to `owner`, if `expected` switches lie between them.
    fn advance(&mut self, owner: Owner, expected: u64) {
        let Switches { last, next, slices, rows } = self;
        let owner =
            if next.switches.wrapping_sub(last.switches) == expected { owner } else { Owner::Lost };
        let width = 1 + next.values.len();
        last.values.resize(next.values.len(), 0);
        let row = *rows.entry(owner).or_insert_with(|| {
            slices.owners.push(owner);
            slices.counts.resize(slices.counts.len() + width, 0);
            slices.owners.len() - 1
        });
        let pairs = [(&next.running, &last.running)]
            .into_iter()
            .chain(next.values.iter().zip(&last.values));
        for (count, (new, old)) in slices.counts[row * width..].iter_mut().zip(pairs) {
            *count += new.saturating_sub(*old);
        }
        swap(last, next);
    }
}

impl Slot {
    pub fn new(id: u64, group: Box<dyn Group>, by_cgroup: bool) -> Slot {
        let (reading, settled) = Default::default();
        Slot { id, group, reading, unseen: None, switches: by_cgroup.then(Box::default), settled }
    }

    pub fn backlog(&self) -> Option<BorrowedFd<'_>> {
        self.group.backlog()
    }

    pub fn may_block(&self) -> bool {
        self.group.may_block()
    }

    /// `local` says that this thread is on the group's CPU, and so is what runs there now.
    pub fn read(&mut self, local: bool) {
        let before = Instant::now();
        // A panic counts as a failed read: it shows in the status, and the group is opened anew.
        let result = catch_unwind(AssertUnwindSafe(|| self.read_and_settle(local)))
            .unwrap_or_else(|_| Err(io::Error::other("the reader panicked")));
        self.unseen = Some((Timing { before, after: Instant::now(), local }, result));
    }

    fn read_and_settle(&mut self, local: bool) -> io::Result<()> {
        self.group.read(&mut self.reading)?;
        self.drain(self.reading.switches);
        if let Some(switches) = &mut self.switches {
            let Reading { enabled, running, switches: count, ref values } = self.reading;
            let next = &mut switches.next;
            (next.enabled, next.running, next.switches) = (enabled, running, count);
            next.values.clone_from(values);
            switches.advance(if local { Owner::Agent } else { Owner::Unflushed }, 0);
            self.settled.extend(&switches.slices);
            switches.slices.clear();
            switches.rows.clear();
        }
        Ok(())
    }

    /// Takes the recorded cgroup switches, up to the one with this number.
    pub fn drain(&mut self, up_to: u64) {
        let Some(switches) = &mut self.switches else { return };
        while let Some(cgroup) = self.group.next_switch(up_to, &mut switches.next) {
            // A remote read can count a switch whose sample is not written yet.
            if switches.next.switches > switches.last.switches {
                switches.advance(Owner::Cgroup(cgroup), 1);
            }
        }
    }

    /// Shows the latest read to `visit`, once.
    pub fn collect(&mut self, visit: &mut impl FnMut(u64, Readout)) {
        if let Some((timing, result)) = self.unseen.take() {
            let reading = result.as_ref().map(|()| &self.reading);
            visit(self.id, Readout { timing, reading, slices: &self.settled });
            self.settled.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// Reads, and samples with their cgroups, as (switches, count).
    struct Script(VecDeque<(u64, u64)>, VecDeque<(u64, (u64, u64))>);

    fn fill(reading: &mut Reading, (switches, count): (u64, u64)) {
        *reading = Reading { enabled: count, running: count, values: vec![count], switches };
    }

    impl Group for Script {
        fn read(&mut self, reading: &mut Reading) -> io::Result<()> {
            fill(reading, self.0.pop_front().expect("a reader's bug"));
            Ok(())
        }

        fn next_switch(&mut self, up_to: u64, reading: &mut Reading) -> Option<u64> {
            let (cgroup, sample) = self.1.pop_front_if(|(_, sample)| sample.0 <= up_to)?;
            fill(reading, sample);
            Some(cgroup)
        }
    }

    fn read(slot: &mut Slot, local: bool) -> Option<Vec<(Owner, u64)>> {
        let mut rows = None;
        slot.read(local);
        slot.collect(&mut |_, readout| {
            let counts = readout.slices.rows().map(|(owner, _, values)| (owner, values[0]));
            rows = readout.reading.is_ok().then(|| counts.collect());
        });
        rows
    }

    #[test]
    fn counts_go_to_the_outgoing_cgroup_and_gaps_to_nobody() {
        let samples = [(7, (1, 10)), (8, (2, 30)), (7, (3, 35)), (8, (9, 90)), (7, (10, 120))];
        let reads = [(9, 100), (10, 150), (12, 170)];
        let mut slot = Slot::new(0, Box::new(Script(reads.into(), samples.into())), true);
        let (seven, eight) = (Owner::Cgroup(7), Owner::Cgroup(8));
        let first = vec![(seven, 15), (eight, 20), (Owner::Lost, 55), (Owner::Agent, 10)];
        assert_eq!(read(&mut slot, true), Some(first));
        assert_eq!(read(&mut slot, false), Some(vec![(seven, 20), (Owner::Unflushed, 30)]));
        assert_eq!(read(&mut slot, true), Some(vec![(Owner::Lost, 20)]));
    }

    #[test]
    fn a_panic_while_reading_is_a_failed_read() {
        let mut slot = Slot::new(0, Box::new(Script([].into(), [].into())), false);
        assert_eq!(read(&mut slot, true), None);
    }
}
