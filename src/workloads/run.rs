//! One life of a workload, from its first cgroup's appearance to its last one's removal.

use std::hash::{BuildHasher, RandomState};
use std::time::{Instant, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::find::cgroups::Cgroups;
use super::find::layout::{self, Kind, Name};
use crate::model::cpu_list::CpuList;
use crate::model::record::{PerTotal, Record, Totals, VERSION};

/// One of a workload's own folders. Cgroup v1 gives it one in each hierarchy.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    pub path: String,
    pub inode: u64,
}

/// What Slurm's hooks have told of a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Allocation {
    Unknown,
    /// After the prolog. A cgroup that returns belongs to a further step, not to a requeue.
    Held,
    /// After the epilog.
    Over,
}

/// A bit per CPU, because a thousand pods can each roam over hundreds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CpuBits(Vec<u64>);

impl CpuBits {
    pub fn insert(&mut self, cpu: u32) {
        let word = cpu as usize / 64;
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (cpu % 64);
    }

    pub fn contains(&self, cpu: u32) -> bool {
        self.0.get(cpu as usize / 64).is_some_and(|word| word >> (cpu % 64) & 1 == 1)
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        (0..64 * self.0.len() as u32).filter(|&cpu| self.contains(cpu))
    }
}

impl From<CpuList> for CpuBits {
    fn from(list: CpuList) -> CpuBits {
        let mut bits = CpuBits::default();
        list.iter().for_each(|&cpu| bits.insert(cpu));
        bits
    }
}

pub struct Run {
    pub name: Name,
    pub places: Vec<Place>,
    /// Perf's samples can name it.
    pub sampled: bool,
    pub own_cpus: Option<CpuBits>,
    /// `None` for all.
    pub usable_cpus: Option<CpuBits>,
    pub used_cpus: CpuBits,
    /// For how long it could use CPUs that are never read.
    pub unread_seconds: f64,
    pub allocation: Allocation,
    /// When this agent began to follow it, and how old it was then.
    pub seen: Instant,
    age_when_seen: f64,
    pub ended: Option<Instant>,
    /// The ledger does not have this state of a run that has ended.
    pub unwritten: bool,
    pub measured_seconds: PerTotal<f64>,
    /// The cgroup's own CPU seconds: as last read, and as far as they are dealt with.
    cgroup_seconds: Option<f64>,
    cgroup_seconds_taken: Option<f64>,
    /// Complete but for what [`Run::record`] works out.
    pub kept: Record,
}

impl Run {
    /// `older` is given for a workload that was there before the agent: a time when it existed.
    pub fn new(name: Name, node: &str, simulated: bool, older: Option<SystemTime>) -> Run {
        let (seen, now) = (Instant::now(), SystemTime::now());
        let age = older.and_then(|then| now.duration_since(then).ok()).unwrap_or_default();
        let kept = Record {
            version: VERSION,
            record_id: format!("{:016x}", RandomState::new().hash_one(now)),
            kind: name.kind.label().to_owned(),
            workload: name.id.clone(),
            node: node.to_owned(),
            start: timestamp(now - age),
            partial: older.is_some(),
            simulated,
            ..Record::default()
        };
        Run {
            name,
            places: Vec::new(),
            sampled: false,
            own_cpus: None,
            usable_cpus: None,
            used_cpus: CpuBits::default(),
            unread_seconds: 0.0,
            allocation: Allocation::Unknown,
            seen,
            age_when_seen: age.as_secs_f64(),
            ended: None,
            unwritten: false,
            measured_seconds: PerTotal::default(),
            cgroup_seconds: None,
            cgroup_seconds_taken: older.is_none().then_some(0.0),
            kept,
        }
    }

    /// Carries on from an earlier agent's checkpoint. The time since then counts as not measured.
    pub fn resume(&mut self, mut record: Record) {
        let age = Timestamp::now().duration_since(record.start).as_secs_f64();
        (self.seen, self.age_when_seen) = (Instant::now(), age.max(record.elapsed_seconds));
        let fractions = record.measured_fraction.each();
        for (seconds, fraction) in self.measured_seconds.each().into_iter().zip(fractions) {
            *seconds = *fraction * record.elapsed_seconds;
        }
        let cpus = record.cpus.as_deref().and_then(|list| list.parse::<CpuList>().ok());
        self.used_cpus = cpus.unwrap_or_default().into();
        self.kept = record;
    }

    pub fn end(&mut self) {
        self.ended = Some(Instant::now());
        self.kept.end = Some(timestamp(SystemTime::now()).max(self.kept.start));
        self.unwritten = true;
    }

    /// Carries on after a time without a cgroup, in which there was nothing to miss.
    pub fn reopen(&mut self) {
        let before = self.elapsed(Instant::now());
        (self.ended, self.kept.end, self.unwritten) = (None, None, false);
        (self.cgroup_seconds, self.cgroup_seconds_taken) = (None, Some(0.0));
        let stretch = self.elapsed(Instant::now()) / before.max(f64::EPSILON);
        self.measured_seconds.each().into_iter().for_each(|seconds| *seconds *= stretch);
    }

    pub fn lacks_job_id(&self) -> bool {
        self.name.kind == Kind::Slurm && layout::is_sluid(&self.kept.workload)
    }

    /// Reads what can change in its cgroup. Returns whether its own CPUs did.
    pub fn inspect(&mut self, cgroups: &Cgroups) -> bool {
        let paths = || self.places.iter().map(|place| place.path.as_str());
        if self.lacks_job_id()
            && let Some(id) = paths().find_map(|path| cgroups.slurm_job_id(path))
        {
            self.kept.workload = id;
        }
        let usable = paths().find_map(|path| cgroups.usable_cpus(path));
        self.usable_cpus = usable.map(CpuBits::from).or(self.usable_cpus.take());
        // A cgroup that is being removed has no files, which changes nothing.
        let own = paths().find_map(|path| cgroups.own_cpus(path)).map(CpuBits::from);
        let changed = own.is_some() && own != self.own_cpus;
        if changed {
            self.own_cpus = own;
        }
        if !self.sampled {
            self.read_cgroup_seconds(cgroups);
        }
        changed
    }

    pub fn read_cgroup_seconds(&mut self, cgroups: &Cgroups) {
        let read = self.places.iter().find_map(|place| cgroups.cpu_seconds(&place.path));
        self.cgroup_seconds = read.or(self.cgroup_seconds);
    }

    /// The cgroup's own CPU seconds since the last call.
    pub fn take_cgroup_seconds(&mut self) -> Option<f64> {
        let now = self.cgroup_seconds?;
        let before = self.cgroup_seconds_taken.replace(now).unwrap_or(now);
        Some((now - before).max(0.0))
    }

    fn elapsed(&self, counted_until: Instant) -> f64 {
        let until = self.ended.unwrap_or(counted_until);
        self.age_when_seen + until.saturating_duration_since(self.seen).as_secs_f64()
    }

    /// Its next revision.
    pub fn record(&mut self, counted_until: Instant) -> Record {
        self.kept.revision += 1;
        let mut record = self.kept.clone();
        let elapsed = self.elapsed(counted_until);
        record.elapsed_seconds = rounded(elapsed, 1e6);
        let cpus: CpuList = self.own_cpus.as_ref().unwrap_or(&self.used_cpus).iter().collect();
        record.cpus = (!cpus.is_empty()).then(|| cpus.to_string());
        let totals = record.totals.each().into_iter().zip(record.measured_fraction.each());
        for ((total, fraction), seconds) in totals.zip(self.measured_seconds.each()) {
            *fraction = rounded((*seconds / elapsed.max(f64::EPSILON)).min(1.0), 1e6);
            *total = total.map(|total| total.max(0.0)).or((*seconds > 0.0).then_some(0.0));
        }
        // A new cgroup may use every CPU for the moment until it is given its own.
        if self.unread_seconds > f64::min(1.0, (elapsed - self.age_when_seen) / 2.0) {
            (record.totals, record.methods, record.measured_fraction) =
                (Totals::default(), PerTotal::default(), PerTotal::default());
        }
        record
    }
}

fn rounded(value: f64, steps: f64) -> f64 {
    (value * steps).round() / steps
}

/// To the millisecond.
fn timestamp(time: SystemTime) -> Timestamp {
    let exact = Timestamp::try_from(time).unwrap_or_default();
    Timestamp::from_millisecond(exact.as_millisecond()).unwrap_or(exact)
}
