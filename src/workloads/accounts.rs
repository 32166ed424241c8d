//! One refresh: from the node's gains to each workload's record and series.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use super::Settings;
use super::book::Book;
use super::find::cgroups::Cgroups;
use super::find::layout::Kind;
use super::find::tracker::Tracker;
use super::run::Run;
use super::series::Board;
use super::share::{self, Claim, Node, Party, RunId, Shares};
use crate::accounting::gains::{Gains, Owner};
use crate::config::Config;
use crate::hardware::host::Host;
use crate::model::measurement::MEMORY_IO;
use crate::model::record::PerTotal;

pub struct Accounts {
    pub cgroups: Cgroups,
    pub tracker: Tracker,
    pub book: Book,
    pub board: Board,
    pub settings: Settings,
    reads_isolated: bool,
    /// The kernel has shown that it samples cgroup switches.
    sampling: bool,
    /// As they stood at the last refresh, since that is when the coming gains began.
    claims: HashMap<u32, Claim>,
}

impl Accounts {
    /// Finds the workloads that are there already.
    pub fn new(cgroups: Cgroups, book: Book, config: &Config) -> Accounts {
        let mut accounts = Accounts {
            tracker: Tracker::new(cgroups.clone()),
            cgroups,
            book,
            board: Board::default(),
            settings: Settings::default(),
            reads_isolated: false,
            sampling: false,
            claims: HashMap::new(),
        };
        accounts.configure(config);
        accounts
    }

    pub fn configure(&mut self, config: &Config) {
        self.settings = config.workloads.clone();
        self.reads_isolated = config.sampling.read_isolated_cpus;
        // A kind that is newly followed has workloads that began unseen.
        self.tracker.catch_up(&mut self.book);
        let watching = std::mem::take(&mut self.book.watching);
        self.tracker
            .follow(self.settings.kinds.iter().map(|&it| it.into()).collect(), &mut self.book);
        self.book.watching = watching;
    }

    /// Reads what changes without notice.
    pub fn poll(&mut self) {
        self.tracker.look_around(&mut self.book);
        let nameless = self.book.runs.iter().filter(|(_, run)| run.lacks_job_id());
        for id in nameless.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.book.inspect(id, &self.cgroups);
        }
        self.read_cgroup_seconds();
    }

    fn read_cgroup_seconds(&mut self) {
        let unsampled = self.book.runs.values_mut().filter(|run| !(run.sampled && self.sampling));
        unsampled.for_each(|run| run.read_cgroup_seconds(&self.cgroups));
    }

    pub fn account(&mut self, host: &Host, gains: &Gains) {
        // The samples may name cgroups that the watcher has not got to yet.
        self.tracker.catch_up(&mut self.book);
        let mut owners = gains.cpu_times.iter().flat_map(|time| &time.by_owner);
        if owners.any(|(owner, _)| matches!(owner, Owner::Cgroup(id) if !self.tracker.knows(*id))) {
            self.tracker.look_around(&mut self.book);
        }
        self.sampling |= !gains.cpu_times.is_empty();
        self.read_cgroup_seconds();
        let now = Instant::now();
        let began = std::mem::replace(&mut self.book.counted_until, now);
        let elapsed = (now - began).as_secs_f64();

        // How each run can be known: by its counters, else by its cgroup's CPU time, else not.
        let claimants: HashSet<RunId> = self.claims.values().map(|claim| claim.run).collect();
        let counted =
            |id: &RunId, run: &Run| (run.sampled && self.sampling) || claimants.contains(id);
        let mut cgroup_seconds = Vec::new();
        for (id, run) in &mut self.book.runs {
            let seconds = run.take_cgroup_seconds().filter(|_| !counted(id, run));
            cgroup_seconds.extend(seconds.map(|seconds| (*id, seconds)));
        }

        let party_of = |cgroup| match self.tracker.party(cgroup) {
            Party::Workload(id) => match self.book.runs.get(&id) {
                // In the hierarchy that perf sees, Slurm's v1 jobs are part of slurmd's service.
                Some(run) => (Party::Workload(id), run.name.kind == Kind::Service),
                None => (Party::Unattributed, false),
            },
            other => (other, true),
        };
        let node = Node {
            cpus: &host.cpus,
            elapsed,
            sampling: self.sampling,
            party_of: &party_of,
            claims: &self.claims,
            cgroup_seconds: &cgroup_seconds,
        };
        let shares = share::divide(&node, gains);

        for (id, cpu) in &shares.ran {
            self.book.runs.entry(*id).and_modify(|run| run.used_cpus.insert(*cpu));
        }
        let node_seconds = covered(host, gains, elapsed, self.sampling);
        let unread = host.cpus.iter().map(|cpu| cpu.id).filter(|id| host.isolated.contains(id));
        let unread: Vec<u32> = unread.filter(|_| !self.reads_isolated).collect();
        for (id, run) in &mut self.book.runs {
            for share in shares.by_party.get(&Party::Workload(*id)).into_iter().flatten() {
                run.kept.add(share);
                run.unwritten |= run.ended.is_some();
            }
            let lived = run.ended.unwrap_or(now).saturating_duration_since(run.seen.max(began));
            if lived.is_zero() {
                continue;
            }
            let usable = |cpu: &u32| run.usable_cpus.as_ref().is_none_or(|it| it.contains(*cpu));
            if unread.iter().any(usable) {
                run.unread_seconds += lived.as_secs_f64();
            }
            if counted(id, run) {
                add_measured(run, node_seconds.clone(), &shares, lived.as_secs_f64(), elapsed);
            } else if cgroup_seconds.binary_search_by_key(id, |(id, _)| *id).is_ok() {
                run.measured_seconds.cpu_seconds += lived.as_secs_f64();
            }
        }
        self.board.post(&self.book, &shares, began, self.settings.max_workloads);
        self.claims = claims(&self.book, host, self.sampling);
    }
}

/// The seconds of this refresh in which each total was counted, as a mean over the node.
fn covered(host: &Host, gains: &Gains, elapsed: f64, sampling: bool) -> PerTotal<f64> {
    let sockets = host.sockets().len().max(1) as f64;
    let counted = |measurement: &str| {
        let on_sockets = gains.coverage.iter().filter(|it| &*it.measurement == measurement);
        on_sockets.map(|covered| covered.counted).sum::<f64>() / sockets
    };
    let sampled = gains.cpu_times.iter().map(|time| time.seconds).sum::<f64>();
    PerTotal {
        cpu_seconds: if sampling { sampled / host.cpus.len().max(1) as f64 } else { elapsed },
        flops: counted("flops"),
        // A machine may have no memory but HBM.
        memory_bytes: counted(MEMORY_IO).max(counted("hbm_io")),
        energy_joules: counted("package_energy"),
    }
}

/// Time of unknown ownership on a run's CPUs may have been its own, so it is not measured time.
fn add_measured(run: &mut Run, mut node: PerTotal<f64>, shares: &Shares, lived: f64, elapsed: f64) {
    let mut most = f64::INFINITY;
    if !shares.doubt.is_empty() {
        let cpus: Vec<u32> = run.used_cpus.iter().collect();
        let doubt: f64 = match cpus.len() {
            0 => shares.doubt.values().copied().fold(0.0, f64::max),
            n => cpus.iter().filter_map(|cpu| shares.doubt.get(cpu)).sum::<f64>() / n as f64,
        };
        if doubt > 0.0 {
            most = elapsed * (1.0 - doubt).max(0.0);
        }
    }
    for (measured, counted) in run.measured_seconds.each().into_iter().zip(node.each()) {
        *measured += counted.min(most) * lived / elapsed;
    }
}

/// A workload owns the CPUs that its cgroup was given, if no other was given any of them.
fn claims(book: &Book, host: &Host, sampling: bool) -> HashMap<u32, Claim> {
    let mut wanted: Vec<(Claim, Vec<u32>)> = Vec::new();
    let mut claimants: HashMap<u32, u32> = HashMap::new();
    for (&id, run) in book.runs.iter().filter(|(_, run)| run.ended.is_none()) {
        let Some(own) = &run.own_cpus else { continue };
        // Runtimes write every CPU where they mean no limit. Slurm means the whole node.
        if run.name.kind == Kind::Slurm || !host.cpus.iter().all(|cpu| own.contains(cpu.id)) {
            own.iter().for_each(|cpu| *claimants.entry(cpu).or_default() += 1);
            wanted
                .push((Claim { run: id, sampled: run.sampled && sampling }, own.iter().collect()));
        }
    }
    wanted.retain(|(_, cpus)| cpus.iter().all(|cpu| claimants[cpu] == 1));
    wanted
        .into_iter()
        .flat_map(|(claim, cpus)| cpus.into_iter().map(move |cpu| (cpu, claim)))
        .collect()
}
