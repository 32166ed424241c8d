//! One workload that is being followed: its cgroups, its times and the state of its record.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant, SystemTime};

use jiff::{SignedDuration, Timestamp};

use super::Cgroups;
use super::cpu_account::CpuAccount;
use super::parts::{self, PartCgroups};
use super::processes::has_processes;
use super::ram::Ram;
use super::schedulers::{CgroupName, kubernetes, slurm};
use crate::model::CpuSet;
use crate::model::record::{CgroupFolder, CheckpointEntry, Exit, Names, Record, VERSION};
use crate::model::workload::{ContainerCpus, PartId, Workload, WorkloadId};
use crate::os::clock::Clock;

/// A batch job ends when its cgroup has had no process for this long, even if that is not removed.
const LEFT_BEHIND_AFTER: Duration = Duration::from_secs(30);
/// A cgroup takes its counts with it when it goes. So it is read each time that it has aged by a
/// twentieth, within these bounds.
pub const SHORTEST_READ_PERIOD: Duration = Duration::from_millis(50);
pub const LONGEST_READ_PERIOD: Duration = Duration::from_secs(1);
/// Processes are looked for less often, because on cgroup v1 that takes many reads.
const PROCESS_CHECK_PERIOD: Duration = Duration::from_secs(2);
/// A record whose times disagree with its length by more than this has seen the clock step.
const LEAST_CLOCK_STEP: SignedDuration = SignedDuration::from_secs(2);
/// A checkpoint without a monotonic time is trusted across a restart of up to so many seconds.
const LONGEST_TRUSTED_GAP: f64 = 60.0;

/// What a scheduler's hooks have told of a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Allocation {
    Unknown,
    /// The prolog has run, so a cgroup that returns belongs to a further step and not to a requeue.
    Held,
    /// The epilog has run.
    Over,
}

/// One life of a workload.
pub struct Followed {
    /// What accounting needs to know of it.
    pub workload: Workload,
    pub cgroup_name: CgroupName,
    pub folders: Vec<CgroupFolder>,
    pub allocation: Allocation,
    pub node: String,
    pub exit: Exit,
    /// Whether the agent did not see its start or its end when that happened.
    pub is_partial: bool,
    /// Whether it has ended, and the cgroup that it left behind is in use again.
    pub is_cgroup_reused: bool,
    /// Whether it has ended, and the ledger does not have its present state.
    pub is_unwritten: bool,
    part_cgroups: PartCgroups,
    record_id: String,
    revision: u64,
    start: Timestamp,
    end: Option<Timestamp>,
    /// How many seconds old it was when this agent began to follow it.
    age_when_followed: f64,
    /// Its cgroup's CPU time when that was last read, unless reading has been left off since.
    last_cgroup_seconds: Option<f64>,
    cpu_account: CpuAccount,
    /// The time without an agent before this one. It counts once the workload is seen to live on.
    unconfirmed_seconds: f64,
    /// Whether it was there before the agent, and nothing shows yet that it is still a job.
    may_be_leftover: bool,
    has_shown_processes: bool,
    ram: Ram,
    last_read: Instant,
    next_process_check: Instant,
}

impl Followed {
    /// `existed_at` is given for a workload that was there before the agent.
    pub fn new(
        id: WorkloadId,
        cgroup_name: CgroupName,
        node: &str,
        existed_at: Option<SystemTime>,
        clock: &Clock,
    ) -> Followed {
        let now = clock.wall();
        let age = existed_at.and_then(|then| now.duration_since(then).ok()).unwrap_or_default();
        Followed {
            workload: Workload {
                id,
                kind: cgroup_name.kind,
                label: cgroup_name.id.clone(),
                names: Names::default(),
                is_sampled: false,
                own_cpus: None,
                container_cpus: None,
                usable_cpus: None,
                followed_since: clock.now(),
                ended: None,
                cgroup_seconds: None,
                cgroup_read_at: clock.now(),
                parts: Vec::new(),
            },
            cgroup_name,
            folders: Vec::new(),
            allocation: Allocation::Unknown,
            node: node.to_owned(),
            exit: Exit::default(),
            is_partial: existed_at.is_some(),
            is_cgroup_reused: false,
            is_unwritten: false,
            part_cgroups: PartCgroups::default(),
            record_id: format!("{:016x}", RandomState::new().hash_one(now)),
            revision: 0,
            start: to_the_millisecond(now - age),
            end: None,
            age_when_followed: age.as_secs_f64(),
            last_cgroup_seconds: existed_at.is_none().then_some(0.0),
            cpu_account: CpuAccount::default(),
            unconfirmed_seconds: 0.0,
            may_be_leftover: existed_at.is_some(),
            has_shown_processes: false,
            ram: Ram::default(),
            last_read: clock.now(),
            next_process_check: clock.now() + PROCESS_CHECK_PERIOD,
        }
    }

    /// Moves its start back, for a workload that was noticed late.
    pub fn backdate(&mut self, by: Duration) {
        let Some(since) = self.workload.followed_since.checked_sub(by) else { return };
        self.workload.followed_since = since;
        self.start = earlier(self.start, by.as_secs_f64());
    }

    /// Takes on the identity of the record in an earlier agent's checkpoint.
    pub fn resume(&mut self, entry: &CheckpointEntry, clock: &Clock) {
        let record = &entry.record;
        let gap = match entry.uptime_seconds {
            Some(then) => clock.uptime().as_secs_f64() - then,
            None => {
                let age = to_the_millisecond(clock.wall()).duration_since(record.start);
                age.as_secs_f64() - record.elapsed_seconds
            }
        };
        let may_be_a_step = entry.uptime_seconds.is_none() && gap.abs() > LONGEST_TRUSTED_GAP;
        self.age_when_followed = record.elapsed_seconds;
        self.unconfirmed_seconds = gap.max(0.0);
        self.may_be_leftover = false;
        self.exit = record.exit.clone();
        self.ram.peak_bytes = self.ram.peak_bytes.max(record.peak_ram_bytes);
        self.ram.limit_bytes = self.ram.limit_bytes.or(record.requested_ram_bytes);
        self.end = record.end;
        self.workload.ended = record.end.map(|_| clock.now());
        self.workload.followed_since = clock.now();
        self.workload.label = record.workload.clone();
        self.workload.names = record.names.clone().or(self.workload.names.clone());
        self.node = record.node.clone();
        self.is_partial = record.partial || may_be_a_step;
        self.record_id = record.record_id.clone();
        self.revision = record.revision;
        self.start = record.start;
        parts::resume(&mut self.workload.parts, &record.parts, record.counted_until());
    }

    /// Notes that a cgroup of one of its parts has appeared, and returns that part.
    pub fn add_part(&mut self, name: &str, clock: &Clock) -> PartId {
        self.part_cgroups.add(&mut self.workload.parts, name, to_the_millisecond(clock.wall()))
    }

    /// Notes that a cgroup of one of its parts has gone.
    pub fn remove_part(&mut self, part: PartId, clock: &Clock) {
        self.part_cgroups.remove(&mut self.workload.parts, part, to_the_millisecond(clock.wall()));
    }

    /// Whether its record is still open.
    pub fn is_running(&self) -> bool {
        self.end.is_none()
    }

    /// Notes that its last cgroup has gone.
    pub fn end(&mut self, clock: &Clock) {
        if self.is_running() {
            self.confirm_life();
            self.workload.ended = Some(clock.now());
            self.close(clock);
        }
    }

    /// Closes its record, as of the time at which it lost its processes if it has none.
    pub fn close(&mut self, clock: &Clock) {
        let ended = *self.workload.ended.get_or_insert(clock.now());
        let ago = clock.since(ended).as_secs_f64() + self.unconfirmed_seconds;
        let end = earlier(to_the_millisecond(clock.wall()), ago);
        self.end = Some(end);
        for part in &mut self.workload.parts {
            part.end.get_or_insert(end.max(part.start));
        }
        self.is_partial |= self.unconfirmed_seconds > 0.0;
        // An earlier agent has recorded the job that left this cgroup.
        self.is_unwritten = !self.may_be_leftover;
    }

    /// Carries on after a time without a cgroup or a process, as a job does between its steps.
    pub fn reopen(&mut self, clock: &Clock) {
        self.confirm_life();
        self.workload.ended = None;
        self.end = None;
        self.is_unwritten = false;
        self.next_process_check = clock.now() + PROCESS_CHECK_PERIOD;
        if !self.is_cgroup_reused {
            self.last_cgroup_seconds = Some(0.0);
            self.cpu_account = CpuAccount::default();
            self.workload.cgroup_read_at = clock.now();
        }
    }

    /// Takes over the cgroup that an earlier life left behind, without what that one used.
    pub fn inherit_cgroup(&mut self, earlier: &Followed) {
        self.last_cgroup_seconds = earlier.last_cgroup_seconds;
        self.cpu_account = earlier.cpu_account.clone();
        self.has_shown_processes = earlier.has_shown_processes;
        self.ram.inherited_peak_bytes =
            earlier.ram.peak_bytes.max(earlier.ram.inherited_peak_bytes);
    }

    /// Notes that it has lived on since this agent began to follow it.
    fn confirm_life(&mut self) {
        self.age_when_followed += std::mem::take(&mut self.unconfirmed_seconds);
        self.may_be_leftover = false;
    }

    /// Notes that its totals have grown by `now`, so that a record that was written is revised.
    pub fn note_growth(&mut self, now: Instant) {
        if !self.is_running() {
            self.is_unwritten = true;
            return;
        }
        self.confirm_life();
        // A process can come and go between two looks.
        if let Some(ended) = &mut self.workload.ended {
            *ended = now.max(*ended);
        }
    }

    /// Whether a batch job has processes, or `None` if that is not known. Other workloads may stand
    /// empty for as long as their runtime keeps them.
    fn has_processes(&self, cgroups: &Cgroups) -> Option<bool> {
        let is_batch_job = self.workload.kind.may_own_every_cpu;
        if !is_batch_job || self.folders.is_empty() {
            return None;
        }
        for folder in &self.folders {
            if has_processes(cgroups, &folder.path, self.has_shown_processes)? {
                return Some(true);
            }
        }
        Some(false)
    }

    /// Notes that it has processes. Returns whether it had none before.
    fn note_processes(&mut self) -> bool {
        self.has_shown_processes = true;
        if !self.is_running() {
            self.is_cgroup_reused = true;
            return true;
        }
        self.confirm_life();
        self.workload.ended.take().is_some()
    }

    /// Stops a batch job's time while it has no process, and closes its record if its cgroup has
    /// been left behind. Returns whether anything has changed.
    pub fn check_processes(&mut self, cgroups: &Cgroups, clock: &Clock) -> bool {
        self.next_process_check = clock.now() + PROCESS_CHECK_PERIOD;
        let Some(has_some) = self.has_processes(cgroups) else {
            if self.is_running() {
                self.confirm_life();
            }
            return false;
        };
        if has_some {
            return self.note_processes();
        }
        if !self.is_running() {
            return false;
        }
        let has_just_emptied = self.workload.ended.is_none();
        let emptied = *self.workload.ended.get_or_insert(clock.now());
        let is_left_behind = self.may_be_leftover
            || self.allocation == Allocation::Over
            || clock.since(emptied) >= LEFT_BEHIND_AFTER;
        if is_left_behind {
            self.close(clock);
        }
        has_just_emptied || is_left_behind
    }

    /// How often its cgroup should be read at present.
    pub fn read_period(&self, clock: &Clock) -> Duration {
        if self.workload.ended.is_some() || self.age_when_followed > 0.0 {
            return LONGEST_READ_PERIOD;
        }
        let age = clock.since(self.workload.followed_since);
        (age / 20).clamp(SHORTEST_READ_PERIOD, LONGEST_READ_PERIOD)
    }

    /// Reads whatever is due of the things that change without notice. Returns whether it has
    /// gained or lost its processes.
    pub fn read_due(&mut self, cgroups: &Cgroups, clock: &Clock) -> bool {
        // All workloads are read on one beat, so one that is nearly due must not wait for the next.
        let is_due = clock.since(self.last_read) >= self.read_period(clock).mul_f64(0.9);
        if is_due && self.is_running() {
            self.last_read = clock.now();
            self.read_ram(cgroups, false);
            if self.is_read_by_cgroup() {
                self.read_cgroup_seconds(cgroups, clock);
            }
        }
        clock.now() >= self.next_process_check && self.check_processes(cgroups, clock)
    }

    /// Whether its cgroup's CPU time is being read, for lack of samples.
    fn is_read_by_cgroup(&self) -> bool {
        self.workload.cgroup_seconds.is_some() && self.last_cgroup_seconds.is_some()
    }

    fn read_ram(&mut self, cgroups: &Cgroups, with_limit: bool) {
        if let Some(folder) = self.folders.first() {
            self.ram.read(cgroups, &folder.path, with_limit);
        }
    }

    /// Whether it is a Slurm job that is still known by its SLUID alone.
    pub fn lacks_job_id(&self) -> bool {
        self.workload.kind == slurm::SCHEDULER.kind && slurm::is_sluid(&self.workload.label)
    }

    /// The first answer that `read` gives for one of its folders.
    fn read_folders<T>(&self, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        self.folders.iter().find_map(|folder| read(&folder.path))
    }

    /// Reads what can change in its cgroup. Returns whether its own CPUs did, or it has processes
    /// again. A cgroup that is being removed has no files, which changes nothing.
    pub fn inspect(&mut self, cgroups: &Cgroups, clock: &Clock) -> bool {
        if self.is_running() {
            self.read_ram(cgroups, true);
        }
        let awaits_processes = !self.has_shown_processes || self.workload.ended.is_some();
        let is_in_use_again =
            awaits_processes && self.has_processes(cgroups) == Some(true) && self.note_processes();
        if self.lacks_job_id()
            && let Some(id) = self.read_folders(|path| slurm::job_id_of(cgroups, path))
        {
            self.workload.label = id;
        }
        if let Some(usable) = self.read_folders(|path| cgroups.usable_cpus(path)) {
            self.workload.usable_cpus = Some(usable.into());
        }
        if !self.workload.is_sampled || self.is_read_by_cgroup() {
            self.read_cgroup_seconds(cgroups, clock);
        }
        if let Some(cpus) = self.read_container_cpus(cgroups) {
            return self.set_container_cpus(cpus);
        }
        let own = self.read_folders(|path| cgroups.own_cpus(path)).map(CpuSet::from);
        let has_changed = own.is_some() && own != self.workload.own_cpus;
        if has_changed {
            self.workload.own_cpus = own;
        }
        has_changed || is_in_use_again
    }

    /// The CPUs of a pod's containers, if any of them has or has had its own.
    fn read_container_cpus(&self, cgroups: &Cgroups) -> Option<ContainerCpus> {
        if self.workload.kind != kubernetes::SCHEDULER.kind {
            return None;
        }
        let cpus = kubernetes::container_cpus(cgroups, &self.folders);
        (cpus != ContainerCpus::default() || self.workload.container_cpus.is_some()).then_some(cpus)
    }

    /// Returns whether they have changed. The pod's own CPUs are the most that it has had at once,
    /// since its containers end one by one.
    fn set_container_cpus(&mut self, cpus: ContainerCpus) -> bool {
        let before = self.workload.container_cpus.replace(cpus.clone());
        if before.is_none() {
            self.workload.own_cpus = None;
        }
        let most = self.workload.own_cpus.as_ref().map_or(1, |own| own.to_vec().len());
        if cpus.exclusive.to_vec().len() >= most {
            self.workload.own_cpus = Some(cpus.exclusive.clone());
        }
        before != Some(cpus)
    }

    /// Adds the CPU time that its cgroup has gained since the last call.
    pub fn read_cgroup_seconds(&mut self, cgroups: &Cgroups, clock: &Clock) {
        let Some(now) = self.cpu_account.read(cgroups, &self.folders) else { return };
        self.workload.cgroup_read_at = clock.now();
        // A first reading says nothing of the time before it, which must not pass for counted.
        let Some(before) = self.last_cgroup_seconds.replace(now) else { return };
        *self.workload.cgroup_seconds.get_or_insert(0.0) += (now - before).max(0.0);
    }

    /// Leaves off reading its cgroup's CPU time, because samples give that.
    pub fn skip_cgroup_seconds(&mut self) {
        self.last_cgroup_seconds = None;
    }

    /// The monotonic time up to which its record's `elapsed_seconds` reach.
    pub fn recorded_uptime(&self, counted_until: Instant, clock: &Clock) -> f64 {
        let until = self.workload.ended.unwrap_or(counted_until).max(self.workload.followed_since);
        clock.uptime().as_secs_f64() - clock.since(until).as_secs_f64() - self.unconfirmed_seconds
    }

    /// Its start. If the clock has stepped since, the time by which it ended is taken to be right.
    fn start_for(&self, elapsed_seconds: f64) -> Timestamp {
        let Some(end) = self.end else { return self.start };
        let by_end = earlier(end, elapsed_seconds);
        let has_stepped = by_end.duration_since(self.start).abs() > LEAST_CLOCK_STEP;
        if has_stepped { by_end } else { self.start.min(end) }
    }

    /// The next revision of its record, as yet without totals.
    pub fn next_record(&mut self, counted_until: Instant, simulated: bool) -> Record {
        self.revision += 1;
        let until = self.workload.ended.unwrap_or(counted_until);
        let followed = until.saturating_duration_since(self.workload.followed_since);
        let elapsed = self.age_when_followed + followed.as_secs_f64();
        Record {
            version: VERSION,
            record_id: self.record_id.clone(),
            revision: self.revision,
            kind: self.workload.kind.label.to_owned(),
            workload: self.workload.label.clone(),
            node: self.node.clone(),
            names: self.workload.names.clone(),
            start: self.start_for(elapsed),
            end: self.end,
            elapsed_seconds: (elapsed * 1e6).round() / 1e6,
            partial: self.is_partial,
            simulated,
            exit: self.exit.clone(),
            peak_ram_bytes: self.ram.peak_bytes,
            requested_ram_bytes: self.ram.limit_bytes,
            ..Record::default()
        }
    }
}

fn earlier(time: Timestamp, seconds: f64) -> Timestamp {
    time.checked_sub(SignedDuration::from_millis((seconds * 1e3).round() as i64)).unwrap_or(time)
}

fn to_the_millisecond(time: SystemTime) -> Timestamp {
    let exact = Timestamp::try_from(time).unwrap_or_default();
    Timestamp::from_millisecond(exact.as_millisecond()).unwrap_or(exact)
}
