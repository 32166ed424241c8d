//! The ledger's record. Its JSON is a stored format: add fields, but never change or drop one.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::Family;
use crate::workloads::share::Share;

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    /// Of several lines with the same id, the highest revision is the record.
    pub record_id: String,
    pub revision: u64,
    pub kind: String,
    pub workload: String,
    pub node: String,
    #[serde(flatten)]
    pub names: Names,
    pub start: Timestamp,
    /// `None` while it runs.
    pub end: Option<Timestamp>,
    pub elapsed_seconds: f64,
    pub cpus: Option<String>,
    /// The agent was not running at its start or its end.
    pub partial: bool,
    pub simulated: bool,
    #[serde(flatten)]
    pub totals: Totals,
    pub methods: PerTotal<BTreeSet<String>>,
    pub measured_fraction: PerTotal<f64>,
}

/// Anyone's text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Names {
    pub name: Option<String>,
    pub user: Option<String>,
    pub uid: Option<u32>,
    pub account: Option<String>,
    pub partition: Option<String>,
    pub cluster: Option<String>,
    pub restart_count: Option<u32>,
    pub pod_name: Option<String>,
    pub pod_namespace: Option<String>,
}

impl Names {
    /// Takes from `older` what is missing here.
    pub fn or(self, older: Names) -> Names {
        Names {
            name: self.name.or(older.name),
            user: self.user.or(older.user),
            uid: self.uid.or(older.uid),
            account: self.account.or(older.account),
            partition: self.partition.or(older.partition),
            cluster: self.cluster.or(older.cluster),
            restart_count: self.restart_count.or(older.restart_count),
            pod_name: self.pod_name.or(older.pod_name),
            pod_namespace: self.pod_namespace.or(older.pod_namespace),
        }
    }
}

type Breakdown = Option<BTreeMap<String, f64>>;

/// `None` is what was not measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub cpu_seconds: Option<f64>,
    pub cycles: Option<f64>,
    pub instructions: Option<f64>,
    pub flops: Option<f64>,
    pub flops_by_precision: Breakdown,
    pub memory_bytes: Option<f64>,
    pub memory_bytes_by_memory: Breakdown,
    pub memory_bytes_by_direction: Breakdown,
    pub energy_joules: Option<f64>,
    pub energy_joules_by_domain: Breakdown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PerTotal<T> {
    pub cpu_seconds: T,
    pub flops: T,
    pub memory_bytes: T,
    pub energy_joules: T,
}

impl<T> PerTotal<T> {
    pub fn each(&mut self) -> [&mut T; 4] {
        [&mut self.cpu_seconds, &mut self.flops, &mut self.memory_bytes, &mut self.energy_joules]
    }
}

impl Totals {
    /// In the order of [`PerTotal::each`].
    pub fn each(&mut self) -> [&mut Option<f64>; 4] {
        [&mut self.cpu_seconds, &mut self.flops, &mut self.memory_bytes, &mut self.energy_joules]
    }
}

impl Record {
    pub fn add(&mut self, share: &Share) {
        let Record { totals, methods, .. } = self;
        let break_down = |parts: &mut Breakdown, label: &str| {
            let part = share.quantity.label(label).unwrap_or_default();
            *parts.get_or_insert_default().entry(part.to_owned()).or_default() += share.amount;
        };
        let (total, methods) = match share.quantity.family {
            Family::WorkloadCpuSeconds => (&mut totals.cpu_seconds, Some(&mut methods.cpu_seconds)),
            Family::WorkloadCycles => (&mut totals.cycles, None),
            Family::WorkloadInstructions => (&mut totals.instructions, None),
            Family::WorkloadFlops => {
                break_down(&mut totals.flops_by_precision, "precision");
                (&mut totals.flops, Some(&mut methods.flops))
            }
            Family::WorkloadMemoryIo => {
                break_down(&mut totals.memory_bytes_by_memory, "memory");
                break_down(&mut totals.memory_bytes_by_direction, "direction");
                (&mut totals.memory_bytes, Some(&mut methods.memory_bytes))
            }
            Family::WorkloadEnergy => {
                break_down(&mut totals.energy_joules_by_domain, "domain");
                (&mut totals.energy_joules, Some(&mut methods.energy_joules))
            }
            _ => return,
        };
        *total.get_or_insert(0.0) += share.amount;
        if let Some(methods) = methods {
            methods.insert(share.method.label().to_owned());
        }
    }

    /// When it ended or, while it runs, the time up to which it is counted.
    pub fn counted_until(&self) -> Timestamp {
        let elapsed = jiff::SignedDuration::try_from_secs_f64(self.elapsed_seconds);
        let until = elapsed.ok().and_then(|elapsed| self.start.checked_add(elapsed).ok());
        self.end.or(until).unwrap_or(self.start)
    }

    /// Rates are over the time that was measured, so that a gap does not look like slow work.
    pub fn rates(&self) -> Rates {
        let rate = |total: Option<f64>, fraction: f64| {
            Some(total? / (self.elapsed_seconds * fraction)).filter(|rate| rate.is_finite())
        };
        let (totals, measured) = (&self.totals, &self.measured_fraction);
        let flops = rate(totals.flops, measured.flops);
        let watts = rate(totals.energy_joules, measured.energy_joules);
        Rates {
            busy_cpus: rate(totals.cpu_seconds, measured.cpu_seconds),
            gflops: flops.map(|flops| flops / 1e9),
            gigabytes: rate(totals.memory_bytes, measured.memory_bytes).map(|bytes| bytes / 1e9),
            watts,
            flops_per_joule: flops.zip(watts).map(|(f, w)| f / w).filter(|it| it.is_finite()),
        }
    }
}

/// Means per second.
pub struct Rates {
    pub busy_cpus: Option<f64>,
    pub gflops: Option<f64>,
    pub gigabytes: Option<f64>,
    pub watts: Option<f64>,
    pub flops_per_joule: Option<f64>,
}
