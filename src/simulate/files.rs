//! The sysfs and procfs of a simulated machine.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::World;
use super::load::Rate;
use super::machine::{Machine, Zone};
use super::topology::{Scope, members};
use super::unit::Unit;
use crate::model::cpu_list::CpuList;
use crate::os::files::{Files, Tree};

const CPUS: &str = "/sys/devices/system/cpu";
const STAT: &str = "/proc/stat";
const TICKS_PER_SECOND: f64 = 100.0;

pub struct SimulatedFiles {
    world: Arc<World>,
    /// Every path; those of `STAT` and the meters hold no text here.
    tree: Tree,
    meters: BTreeMap<String, Meter>,
}

/// A file that holds a count, which wraps after `range`.
struct Meter {
    rate: Rate,
    socket: u32,
    range: u64,
}

impl SimulatedFiles {
    pub fn new(world: Arc<World>, machine: &Machine) -> SimulatedFiles {
        let mut files =
            SimulatedFiles { world: world.clone(), tree: Tree::default(), meters: BTreeMap::new() };
        files.put(STAT, "");
        files.put("/proc/sys/kernel/nmi_watchdog", u8::from(world.nmi_watchdog));
        files.put("/proc/sys/kernel/perf_event_paranoid", 0);
        files.put_cpus(machine.cpu.midr);
        world.units.iter().for_each(|unit| files.put_unit(unit));
        for folder in machine.powercap.keys() {
            files.put_zone(folder, &machine.powercap);
        }
        for place in world.places.iter().filter(|_| machine.resctrl.is_some()) {
            let path = format!("/sys/fs/resctrl/mon_data/mon_L3_{:02}/mbm_total_bytes", place.l3);
            let rate = Rate { idle: 0.0, full: machine.resctrl.unwrap_or_default() };
            files.put_meter(path, Meter { rate, socket: place.socket, range: u64::MAX });
        }
        machine.files.iter().for_each(|(path, text)| files.put(path, text));
        files
    }

    fn put(&mut self, path: impl Into<String>, text: impl std::fmt::Display) {
        self.tree.0.insert(path.into(), format!("{text}\n"));
    }

    fn put_meter(&mut self, path: String, meter: Meter) {
        self.put(&path, "");
        self.meters.insert(path, meter);
    }

    fn put_cpus(&mut self, midr: Option<u64>) {
        let places = &self.world.clone().places;
        let all: CpuList = places.iter().map(|place| place.cpu).collect();
        self.put(format!("{CPUS}/online"), &all);
        self.put(format!("{CPUS}/present"), &all);
        self.put(format!("{CPUS}/isolated"), "");
        let (cores, l3s) = (members(places, Scope::Core), members(places, Scope::L3));
        for place in places {
            let path = |file: &str| format!("{CPUS}/cpu{}/{file}", place.cpu);
            self.put(path("topology/physical_package_id"), place.socket);
            self.put(path("topology/thread_siblings_list"), &cores[&place.core]);
            self.put(path("cache/index3/id"), place.l3);
            self.put(path("cache/index3/shared_cpu_list"), &l3s[&place.l3]);
            if let Some(midr) = midr {
                self.put(path("regs/identification/midr_el1"), format!("{midr:#018x}"));
            }
        }
    }

    fn put_unit(&mut self, unit: &Unit) {
        let path = |file: &str| format!("/sys/bus/event_source/devices/{}/{file}", unit.name);
        let pmu = &unit.pmu;
        self.put(path("type"), unit.pmu_type);
        if let Some(cpus) = &pmu.cpus {
            self.put(path("cpus"), cpus);
        } else if pmu.scope != Scope::Cpu {
            let mut owners = BTreeMap::new();
            for place in self.world.places.iter().filter(|place| unit.counts_on(place)) {
                owners.entry(place.domain(pmu.scope)).or_insert(place.cpu);
            }
            self.put(path("cpumask"), owners.into_values().collect::<CpuList>());
        }
        if let Some(alias) = &pmu.alias {
            self.put(path("alias"), format!("{alias}_{}", unit.number.unwrap_or(0)));
        }
        for (folder, files) in [("format", &pmu.format), ("events", &pmu.aliases)] {
            files.iter().for_each(|(name, text)| self.put(path(&format!("{folder}/{name}")), text));
        }
    }

    fn put_zone(&mut self, folder: &str, zones: &BTreeMap<String, Zone>) {
        let (zone, path) = (&zones[folder], |file| format!("/sys/class/powercap/{folder}/{file}"));
        let package = folder.rsplit_once(':').and_then(|(parent, _)| zones.get(parent));
        let socket = package.unwrap_or(zone).name.split('-').nth(1).and_then(|n| n.parse().ok());
        self.put(path("name"), &zone.name);
        self.put(path("max_energy_range_uj"), zone.range_uj);
        let rate = Rate { idle: zone.idle * 1e6, full: zone.watts * 1e6 };
        let meter = Meter { rate, socket: socket.unwrap_or(0), range: zone.range_uj };
        self.put_meter(path("energy_uj"), meter);
    }

    fn stat(&self) -> String {
        let (load, now) = (&self.world.load, self.world.load.now());
        let line = |name: &str, busy: f64, all: f64| {
            let [user, idle] = [busy, all - busy].map(|time| (time * TICKS_PER_SECOND) as u64);
            format!("cpu{name} {user} 0 0 {idle} 0 0 0 0 0 0\n")
        };
        let busy = self.world.places.iter().map(|place| load.busy(place.socket, 0.0, now));
        let total = line(" ", busy.clone().sum(), now * busy.len() as f64);
        let each = busy.enumerate().map(|(cpu, busy)| line(&cpu.to_string(), busy, now));
        std::iter::once(total).chain(each).collect()
    }
}

impl Files for SimulatedFiles {
    fn read(&self, path: &str) -> io::Result<String> {
        if path == STAT {
            return Ok(self.stat());
        }
        let now = self.world.load.now();
        let Some(meter) = self.meters.get(path) else {
            return self.tree.read(path).or_else(|_| self.world.workloads.files(now).read(path));
        };
        let count = meter.rate.count(now, self.world.load.busy(meter.socket, 0.0, now));
        Ok(format!("{}\n", count as u128 % (u128::from(meter.range) + 1)))
    }

    fn list(&self, path: &str) -> Vec<String> {
        let mut names = self.tree.list(path);
        names.extend(self.world.workloads.files(self.world.load.now()).list(path));
        names.sort_unstable();
        names.dedup();
        names
    }
}
