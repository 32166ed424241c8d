//! The workloads that run or have lately ended.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant, SystemTime};

use super::find::cgroups::Cgroups;
use super::find::layout::{self, Kind, Name};
use super::hooks::{Notice, Stage};
use super::run::{Allocation, Place, Run};
use super::share::RunId;
use crate::ledger::Entry;
use crate::model::record::Record;

/// An ended run waits this long for its epilog, and for counts from a CPU that was read late.
const KEPT_FOR: Duration = Duration::from_secs(300);
/// A job between its steps waits longer, unless there are this many ended runs.
const HELD_FOR: Duration = Duration::from_secs(24 * 3600);
const MAX_ENDED: usize = 2000;
const MAX_PROLOGS: usize = 4096;

pub struct Book {
    pub runs: BTreeMap<RunId, Run>,
    /// A workload began, ended or changed its CPUs, so the counters should be read now.
    pub wants_refresh: bool,
    /// Workloads that appear from now on are seen from their start.
    pub watching: bool,
    /// The last refresh.
    pub counted_until: Instant,
    latest: HashMap<Name, RunId>,
    next_id: RunId,
    /// Of jobs that have had no epilog yet. A job's cgroup appears after its prolog.
    prologs: VecDeque<Notice>,
    node: String,
    simulated: bool,
    boot_id: String,
}

impl Book {
    pub fn new(node: String, simulated: bool, boot_id: String) -> Book {
        Book {
            runs: BTreeMap::new(),
            wants_refresh: false,
            watching: false,
            counted_until: Instant::now(),
            latest: HashMap::new(),
            next_id: 0,
            prologs: VecDeque::new(),
            node,
            simulated,
            boot_id,
        }
    }

    /// One of a workload's own folders has appeared.
    pub fn enter(
        &mut self,
        name: &Name,
        place: Place,
        sampled: bool,
        modified: Option<SystemTime>,
    ) -> RunId {
        let goes_on = |id: &RunId| {
            self.runs
                .get(id)
                .is_some_and(|it| it.ended.is_none() || it.allocation == Allocation::Held)
        };
        let id = self.latest.get(name).copied().filter(goes_on).unwrap_or_else(|| {
            self.next_id += 1;
            self.latest.insert(name.clone(), self.next_id);
            self.next_id
        });
        let run = self.runs.entry(id).or_insert_with(|| {
            let older = (!self.watching).then(|| modified.unwrap_or_else(SystemTime::now));
            let mut run = Run::new(name.clone(), &self.node, self.simulated, older);
            if let Some(prolog) = self.prologs.iter().find(|prolog| prolog.is_about(&run)) {
                prolog.apply(&mut run);
            }
            run
        });
        if run.ended.is_some() {
            run.reopen();
        }
        run.kept.names.uid = run.kept.names.uid.or(layout::slurm_uid(&place.path));
        run.sampled |= sampled;
        run.places.push(place);
        self.wants_refresh |= self.watching;
        id
    }

    pub fn leave(&mut self, id: RunId, path: &str) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        run.places.retain(|place| place.path != path);
        if run.places.is_empty() {
            run.end();
            // A reload has dropped its kind.
            run.kept.partial |= !self.watching;
            self.wants_refresh = true;
        }
    }

    pub fn inspect(&mut self, id: RunId, cgroups: &Cgroups) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        let was_nameless = run.lacks_job_id();
        self.wants_refresh |= run.inspect(cgroups) && self.watching;
        // Only some versions of Slurm tell the prolog a job's SLUID.
        if was_nameless && let Some(prolog) = self.prologs.iter().find(|it| it.is_about(run)) {
            prolog.apply(run);
        }
    }

    /// Returns the run that a hook speaks of, if its job has had a cgroup here.
    pub fn hear(&mut self, notice: Notice) -> Option<RunId> {
        self.prologs.retain(|prolog| prolog.job_id != notice.job_id);
        let mut about = None;
        let open = |run: &Run| run.allocation != Allocation::Over && notice.is_about(run);
        for (id, run) in self.runs.iter_mut().filter(|(_, run)| open(run)) {
            if notice.stage == Stage::Prolog && run.ended.is_some() {
                // The job was requeued, and this was its last attempt.
                run.allocation = Allocation::Over;
            } else {
                notice.apply(run);
                about = Some(*id);
            }
        }
        if notice.stage == Stage::Prolog {
            self.prologs.truncate(MAX_PROLOGS - 1);
            self.prologs.push_front(notice);
        }
        about
    }

    /// Those that have yet to find their name, and may still.
    pub fn nameless_pods(&mut self) -> impl Iterator<Item = &mut Run> {
        let open = |run: &&mut Run| run.ended.is_none() || run.unwritten;
        let pods = self.runs.values_mut().filter(|run| run.name.kind == Kind::Pod);
        pods.filter(|run| run.kept.names.pod_name.is_none()).filter(open)
    }

    /// Takes over an earlier agent's runs, and returns the records of those that have ended since.
    pub fn resume(&mut self, checkpoint: Vec<Entry>) -> Vec<Record> {
        // A run that has counted something already cannot be replaced.
        let fresh = self.runs.iter().filter(|_| !self.watching);
        let places = fresh.flat_map(|(id, run)| run.places.iter().map(|it| (it.clone(), *id)));
        let by_place: HashMap<Place, RunId> = places.collect();
        let mut ended = Vec::new();
        for Entry { mut record, boot_id, cgroups } in checkpoint {
            let id = cgroups.iter().find_map(|place| by_place.get(place));
            match id.and_then(|id| self.runs.get_mut(id)).filter(|_| boot_id == self.boot_id) {
                Some(run) => run.resume(record),
                None => {
                    record.partial |= record.end.is_none();
                    record.end = Some(record.counted_until());
                    ended.push(record);
                }
            }
        }
        ended
    }

    /// The records that the ledger lacks, of runs that had ended when a refresh began.
    pub fn take_finished(&mut self, refresh_began: Instant) -> Vec<Record> {
        let mut records = Vec::new();
        for run in self.runs.values_mut() {
            if run.unwritten && run.ended.is_some_and(|ended| ended <= refresh_began) {
                run.unwritten = false;
                records.push(run.record(self.counted_until));
            }
        }
        records
    }

    /// Every run whose last word is not in the ledger.
    pub fn checkpoint(&mut self) -> Vec<Entry> {
        let open = self.runs.values_mut().filter(|run| run.ended.is_none() || run.unwritten);
        let entry = |run: &mut Run| Entry {
            record: run.record(self.counted_until),
            boot_id: self.boot_id.clone(),
            cgroups: run.places.clone(),
        };
        open.map(entry).collect()
    }

    pub fn forget_old(&mut self, now: Instant) {
        let written = self.runs.iter().filter(|(_, run)| !run.unwritten);
        let mut ended: Vec<_> = written
            .filter_map(|(id, run)| {
                let wait = if run.allocation == Allocation::Held { HELD_FOR } else { KEPT_FOR };
                Some((run.ended? + wait, *id))
            })
            .collect();
        ended.sort_unstable();
        let surplus = ended.len().saturating_sub(MAX_ENDED);
        let overdue = ended.partition_point(|(until, _)| *until <= now);
        for (_, id) in &ended[..surplus.max(overdue)] {
            if let Some(run) = self.runs.remove(id)
                && self.latest.get(&run.name) == Some(id)
            {
                self.latest.remove(&run.name);
            }
        }
    }
}
