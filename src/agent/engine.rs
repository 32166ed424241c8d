//! The open groups, their readers and their totals: all that a refresh touches.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::survey::Survey;
use crate::config::{self, Config};
use crate::gpu::Gpus;
use crate::host::Host;
use crate::host::cpu_list::CpuList;
use crate::metrics::{Series, Snapshot, Value};
use crate::plan::{Device, Group};
use crate::platform::Platform;
use crate::sample::{self, Placement, Readers, Slot};
use crate::totals::{Bursts, Totals};
use crate::workload::Accounting;

/// Scrapes within this time share a snapshot, so the endpoint is no fast power oracle.
const REUSE: Duration = Duration::from_millis(100);

pub struct Engine {
    pub host: Arc<Host>,
    pub totals: Totals,
    pub refreshed: Instant,
    pub accounting: Option<Accounting>,
    pub gpus: Option<Gpus>,
    pub readers: Readers,
    bursts: Bursts,
    open: BTreeMap<u64, (Device, Placement)>,
    next_id: u64,
    constants: Vec<(Arc<Series>, f64)>,
    snapshot: Option<(Arc<Snapshot>, Instant)>,
}

impl Engine {
    pub fn new(platform: &Platform) -> io::Result<Engine> {
        let now = Instant::now();
        Ok(Engine {
            host: Arc::default(),
            totals: Totals::new(now),
            refreshed: now,
            accounting: None,
            gpus: None,
            readers: Readers::start(platform.simulated)?,
            bursts: Bursts::default(),
            open: BTreeMap::new(),
            next_id: 0,
            constants: Vec::new(),
            snapshot: None,
        })
    }

    pub fn refresh(&mut self) {
        self.refreshed = Instant::now();
        self.readers.refresh(|id, readout| self.totals.record(id, readout));
        self.totals.tick(self.refreshed);
        self.bursts.observe(&self.totals, self.refreshed, SystemTime::now());
        if let Some((gains, accounting)) = self.totals.take_gains().zip(self.accounting.as_mut()) {
            accounting.account(&self.host, &gains);
        }
    }

    pub fn snapshot(&mut self) -> Arc<Snapshot> {
        self.snapshot.take_if(|(_, made)| made.elapsed() >= REUSE);
        if let Some((snapshot, _)) = &self.snapshot {
            return snapshot.clone();
        }
        let mut snapshot = Snapshot::new(SystemTime::now());
        self.refresh();
        self.totals.export(&mut snapshot);
        self.bursts.export(&self.totals, &mut snapshot);
        self.constants
            .iter()
            .for_each(|(series, value)| snapshot.push(series, Value::Gauge(*value)));
        self.accounting.iter().for_each(|accounting| accounting.export(&mut snapshot));
        self.gpus.iter().for_each(|gpus| gpus.export(&mut snapshot));
        self.snapshot.insert((Arc::new(snapshot), Instant::now())).0.clone()
    }

    /// The groups that are counting.
    pub fn proven(&self) -> Vec<Device> {
        let sound = self.open.iter().filter(|(id, _)| self.totals.is_sound(**id));
        sound.map(|(_, (device, _))| device.clone()).collect()
    }

    pub fn all_sound(&self) -> bool {
        self.open.keys().all(|id| self.totals.is_sound(*id))
    }

    /// Moves to a new plan. Groups that both plans have keep counting throughout. CPUs that are
    /// new to it may have been running since `unseen_since`.
    pub fn apply(
        &mut self,
        Survey { host, plan, .. }: Survey,
        config: &Config,
        platform: &Platform,
        unseen_since: Instant,
    ) {
        self.refresh();
        self.totals.configure(config.sampling.interval, !config.workloads.kinds.is_empty());
        let mut failures = self.open.keys().filter_map(|id| self.totals.failure(*id));
        if let Some(why) = failures.next() {
            tracing::debug!(
                groups = 1 + failures.count(),
                why,
                "replacing groups that have failed"
            );
        }
        let place = placer(&host, config, platform);
        let alive = self.open.iter().filter(|(id, _)| self.totals.failure(**id).is_none());
        let mut by_cpu: HashMap<Option<u32>, Vec<(u64, &Device, Placement)>> = HashMap::new();
        for (id, (device, placement)) in alive {
            by_cpu.entry(cpu_of(device)).or_default().push((*id, device, *placement));
        }
        let mut kept = |Group { device, .. }: &Group| {
            let candidates = by_cpu.get_mut(&cpu_of(device))?;
            let at = candidates
                .iter()
                .position(|(_, open, placement)| *open == device && *placement == place(device))?;
            Some(candidates.swap_remove(at).0)
        };
        let ids: Vec<Option<u64>> = plan.groups.iter().map(&mut kept).collect();

        // Closed before anything opens: a unit whose owner CPU changed is still counting in its
        // old group, and both together would count it twice.
        let staying: HashSet<u64> = ids.iter().flatten().copied().collect();
        self.readers.retain(|id| staying.contains(&id));
        let (now, wall) = (Instant::now(), SystemTime::now());
        for (id, _) in self.open.extract_if(.., |id, _| !staying.contains(id)) {
            self.totals.forget(id, now);
        }
        self.totals.expect(&plan.outcomes, now, wall);

        let known: CpuList = self.host.cpus.iter().map(|cpu| cpu.id).collect();
        for (id, Group { device, feeds, .. }) in ids.into_iter().zip(plan.groups) {
            let sampled_cpu =
                device.pmu_group().filter(|group| group.by_cgroup).map(|group| group.cpu);
            if let Some(id) = id {
                self.totals.follow(id, feeds, sampled_cpu, now, wall);
                continue;
            }
            let (id, placement) = (self.next_id, place(&device));
            self.next_id += 1;
            let slot = sample::open(&device, platform).map(|group| {
                let mut slot = Slot::new(id, group, sampled_cpu.is_some());
                slot.read(false);
                slot
            });
            let since = match device.pmu_group() {
                _ if known.is_empty() => Instant::now(),
                // A socket that was wholly offline has had this time counted as missed already.
                Some(group) if self.host.cpus_of(group.socket).next().is_none() => now,
                Some(group) if group.per_cpu && !known.contains(&group.cpu) => unseen_since,
                _ => now,
            };
            self.totals.follow(id, feeds, sampled_cpu, since, wall);
            let added = slot.and_then(|mut slot| {
                slot.collect(&mut |id, readout| self.totals.record(id, readout));
                self.readers.add(placement, slot)
            });
            if let Err(error) = added {
                self.totals.fail(id, format!("it cannot be opened: {error}"), Instant::now());
            }
            self.open.insert(id, (device, placement));
        }
        self.constants = plan.constants;
        self.snapshot = None;
        self.host = host;
    }
}

fn cpu_of(device: &Device) -> Option<u32> {
    device.pmu_group().map(|group| group.cpu)
}

/// Which reader reads what. Files go to a reader that is woken anyway.
fn placer(
    host: &Host,
    config: &Config,
    platform: &Platform,
) -> impl Fn(&Device) -> Placement + use<> {
    let mut pinnable: CpuList = host.cpus.iter().map(|cpu| cpu.id).collect();
    let allowed = sample::allowed_cpus();
    pinnable.0.retain(|cpu| {
        config.sampling.readers == config::Readers::Pinned
            && !host.isolated.contains(cpu)
            && (platform.simulated || allowed.contains(cpu))
    });
    move |device| {
        let cpu = cpu_of(device).or(pinnable.first().copied());
        cpu.filter(|cpu| pinnable.contains(cpu)).map_or(Placement::Anywhere, Placement::Pinned)
    }
}
