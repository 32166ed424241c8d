//! Dividing a sampling group's counts among the cgroups that left its CPU.

use crate::model::Owner;
use crate::os::counters::{Reading, Switch};
use crate::sources::groups::slices::Slices;

/// A group that was off the counters for more nanoseconds than this may have missed a switch.
/// Shorter times are those in which the kernel merely rearranges the counters.
const LONGEST_UNNOTICED_GAP: u64 = 100_000;

/// The switches of one group since its last read.
#[derive(Default)]
pub struct Switches {
    /// The number of the last switch.
    number: u64,
    /// The lifetime figures that have an owner already: the time running, then each count.
    assigned: Vec<u64>,
    /// For how many nanoseconds the group had been off the counters by then.
    time_off: u64,
    slices: Slices,
    /// Where each owner's row starts. The kernel chooses the ids, so a quick hash is safe.
    rows: foldhash::HashMap<Owner, usize>,
}

impl Switches {
    /// Gives the outgoing cgroup what was counted since the switch before.
    pub fn record(&mut self, Switch { cgroup, number, enabled, running, values }: Switch) {
        let owner = match number.saturating_sub(self.number) {
            // A remote read can count a switch whose sample is not written yet.
            0 => return,
            1 => Owner::Cgroup(cgroup),
            _ => Owner::Unknown,
        };
        self.assign(owner, enabled, running, values);
        self.number = number;
    }

    /// Gives `on_cpu` what was counted since the last switch, and moves all slices to `finished`.
    pub fn finish(&mut self, reading: &Reading, on_cpu: Owner, finished: &mut Slices) {
        let owner = if reading.switches == self.number { on_cpu } else { Owner::Unknown };
        self.assign(owner, reading.enabled, reading.running, &reading.values);
        self.number = reading.switches;
        finished.extend(&self.slices);
        self.slices.clear();
        self.rows.clear();
    }

    /// Gives `owner` all of these lifetime figures that has no owner yet.
    fn assign(&mut self, mut owner: Owner, enabled: u64, running: u64, values: &[u64]) {
        let time_off = enabled.saturating_sub(running);
        if time_off.saturating_sub(self.time_off) > LONGEST_UNNOTICED_GAP {
            owner = Owner::Unknown;
        }
        self.time_off = time_off;

        let start = match self.rows.get(&owner) {
            Some(start) => *start,
            None => {
                self.assigned.resize(1 + values.len(), 0);
                let start = self.slices.add_row(owner, values.len());
                self.rows.insert(owner, start);
                start
            }
        };
        let row = self.slices.row_mut(start, values.len());
        row[0] += running.saturating_sub(self.assigned[0]);
        self.assigned[0] = running;
        for (index, &value) in (1..).zip(values) {
            row[index] += value.saturating_sub(self.assigned[index]);
            self.assigned[index] = value;
        }
    }
}
