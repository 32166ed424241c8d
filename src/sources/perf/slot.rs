//! One open group, and what its reader has taken from it so far.

use std::io;
use std::mem::replace;
use std::os::fd::BorrowedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use crate::accounting::gains::Owner;
use crate::os::counters::{Group, Reading, Switch};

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
    /// The last switch, and the counts that are booked so far, in the form of a row.
    number: u64,
    booked: Vec<u64>,
    /// The slices since the last read, and where each owner's row starts.
    slices: Slices,
    // Looked up at every switch. The kernel chooses the ids, so a quick hash is safe.
    rows: foldhash::HashMap<Owner, usize>,
}

impl Switches {
    fn record(&mut self, Switch { cgroup, number, running, values, .. }: Switch) {
        match number.saturating_sub(self.number) {
            // A remote read can count a switch whose sample is not written yet.
            0 => return,
            1 => self.book(Owner::Cgroup(cgroup), running, values),
            _ => self.book(Owner::Lost, running, values),
        }
        self.number = number;
    }

    /// Books the time since the last switch, and moves all slices to `settled`.
    fn settle(&mut self, reading: &Reading, on_cpu: Owner, settled: &mut Slices) {
        let owner = if reading.switches == self.number { on_cpu } else { Owner::Lost };
        self.book(owner, reading.running, &reading.values);
        self.number = reading.switches;
        settled.extend(&self.slices);
        self.slices.clear();
        self.rows.clear();
    }

    /// Gives `owner` all of these lifetime figures that is not booked yet.
    fn book(&mut self, owner: Owner, running: u64, values: &[u64]) {
        let start = match self.rows.get(&owner) {
            Some(start) => *start,
            None => self.add_row(owner, 1 + values.len()),
        };
        let ([time, counts @ ..], [booked_time, booked @ ..]) =
            (&mut self.slices.counts[start..], &mut self.booked[..])
        else {
            return;
        };
        *time += running.saturating_sub(replace(booked_time, running));
        for ((count, booked), value) in counts.iter_mut().zip(booked).zip(values) {
            *count += value.saturating_sub(replace(booked, *value));
        }
    }

    fn add_row(&mut self, owner: Owner, width: usize) -> usize {
        let start = self.slices.counts.len();
        self.rows.insert(owner, start);
        self.slices.owners.push(owner);
        self.slices.counts.resize(start + width, 0);
        self.booked.resize(width, 0);
        start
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
            let on_cpu = if local { Owner::Agent } else { Owner::Unflushed };
            switches.settle(&self.reading, on_cpu, &mut self.settled);
        }
        Ok(())
    }

    /// Takes the recorded cgroup switches, up to the one with this number.
    pub fn drain(&mut self, up_to: u64) {
        let Some(switches) = &mut self.switches else { return };
        self.group.take_switches(up_to, &mut |switch| switches.record(switch));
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

    impl Group for Script {
        fn read(&mut self, reading: &mut Reading) -> io::Result<()> {
            let (switches, count) = self.0.pop_front().expect("a reader's bug");
            *reading = Reading { enabled: count, running: count, values: vec![count], switches };
            Ok(())
        }

        fn take_switches(&mut self, up_to: u64, take: &mut dyn FnMut(Switch)) {
            while let Some((cgroup, (number, count))) = self.1.pop_front_if(|it| it.1.0 <= up_to) {
                take(Switch { cgroup, number, enabled: count, running: count, values: &[count] });
            }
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
