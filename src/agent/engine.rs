//! The open groups, their readers and their totals: all that a refresh touches.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::survey::Survey;
use crate::accounting::{Bursts, Totals};
use crate::config::{self, Config};
use crate::hardware::host::Host;
use crate::hardware::plan::{Device, Group};
use crate::model::cpu_list::CpuList;
use crate::model::{Series, Snapshot, Value};
use crate::os::platform::Platform;
use crate::sources::amd_gpu::Gpus;
use crate::sources::perf::{self, Placement, Readers, Slot};
use crate::workloads::Accounting;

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
        let place = placer(&host, config, platform);
        let ids = self.open_already(&plan.groups, &place);

        // Closed before anything opens: a unit whose owner CPU changed is still counting in its
        // old group, and both together would count it twice.
        let staying: HashSet<u64> = ids.iter().flatten().copied().collect();
        self.readers.retain(|id| staying.contains(&id));
        let (now, wall) = (Instant::now(), SystemTime::now());
        for (id, _) in self.open.extract_if(.., |id, _| !staying.contains(id)) {
            self.totals.forget(id, now);
        }
        self.totals.expect(&plan.outcomes, now, wall);

        let old_host = std::mem::replace(&mut self.host, host);
        let known: CpuList = old_host.cpus.iter().map(|cpu| cpu.id).collect();
        let missed_since = |device: &Device| match device.pmu_group() {
            _ if known.is_empty() => Instant::now(),
            // A socket that was wholly offline has had this time counted as missed already.
            Some(group) if old_host.cpus_of(group.socket).next().is_none() => now,
            Some(group) if group.per_cpu && !known.contains(&group.cpu) => unseen_since,
            _ => now,
        };
        for (id, group) in ids.into_iter().zip(plan.groups) {
            match id {
                Some(id) => {
                    self.totals.follow(id, group.feeds, group.device.sampled_cpu(), now, wall)
                }
                None => self.open_group(place(&group.device), group, platform, missed_since, wall),
            }
        }
        self.constants = plan.constants;
        self.snapshot = None;
    }

    /// For each of these groups, the id under which it is open and can go on as it is.
    fn open_already(
        &self,
        groups: &[Group],
        place: impl Fn(&Device) -> Placement,
    ) -> Vec<Option<u64>> {
        let mut failures = self.open.keys().filter_map(|id| self.totals.failure(*id));
        if let Some(why) = failures.next() {
            let groups = 1 + failures.count();
            tracing::debug!(groups, why, "replacing groups that have failed");
        }
        let alive = self.open.iter().filter(|(id, _)| self.totals.failure(**id).is_none());
        let mut by_cpu: HashMap<Option<u32>, Vec<(u64, &Device, Placement)>> = HashMap::new();
        for (id, (device, placement)) in alive {
            by_cpu.entry(cpu_of(device)).or_default().push((*id, device, *placement));
        }
        let claim = |Group { device, .. }: &Group| {
            let candidates = by_cpu.get_mut(&cpu_of(device))?;
            let at = candidates
                .iter()
                .position(|(_, open, placement)| *open == device && *placement == place(device))?;
            Some(candidates.swap_remove(at).0)
        };
        groups.iter().map(claim).collect()
    }

    /// A group that cannot be opened is followed all the same, as failed.
    fn open_group(
        &mut self,
        placement: Placement,
        Group { device, feeds, .. }: Group,
        platform: &Platform,
        missed_since: impl Fn(&Device) -> Instant,
        wall: SystemTime,
    ) {
        let id = self.next_id;
        self.next_id += 1;
        let slot = perf::open(&device, platform).map(|group| {
            let mut slot = Slot::new(id, group, device.sampled_cpu().is_some());
            slot.read(false);
            slot
        });
        self.totals.follow(id, feeds, device.sampled_cpu(), missed_since(&device), wall);
        let added = slot.and_then(|mut slot| {
            slot.collect(&mut |id, readout| self.totals.record(id, readout));
            self.readers.add(placement, slot)
        });
        if let Err(error) = added {
            self.totals.fail(id, format!("it cannot be opened: {error}"), Instant::now());
        }
        self.open.insert(id, (device, placement));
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
    let allowed = crate::os::threads::allowed_cpus();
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
