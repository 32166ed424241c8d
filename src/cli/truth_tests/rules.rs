//! The bills that `docs/workloads.md` promises, worked out from the truth. This shares no code with
//! the agent's accounting, on purpose.

use std::collections::{BTreeMap, BTreeSet};

use super::measurement::Measurement;
use super::node::Node;
use crate::simulate::truth::{Interval, Place, Usage};

/// A total that covers less of a job's time than this is null.
const LEAST_COVERED: f64 = 0.05;

/// What one job should be billed.
#[derive(Default)]
pub struct Bill {
    /// For how long the job existed.
    pub seconds: f64,
    pub items: BTreeMap<Measurement, Item>,
}

/// One measurement on a bill.
#[derive(Default)]
pub struct Item {
    /// What the job really used, measured or not.
    pub truth: f64,
    /// What the rules give it.
    pub amount: f64,
    /// The time that this amount covers, and the part of that time which was not scaled.
    pub covered_seconds: f64,
    pub counted_seconds: f64,
    pub methods: BTreeSet<&'static str>,
}

impl Bill {
    /// A measurement's item, or `None` if its figures must be null.
    pub fn shown(&self, measurement: Measurement) -> Option<&Item> {
        self.items.get(&measurement).filter(|it| it.covered_seconds >= LEAST_COVERED * self.seconds)
    }

    /// The shown items that make up one total of a record.
    pub fn shown_in(&self, field: &str) -> Vec<&Item> {
        let parts = Measurement::all().filter(|measurement| measurement.names().field == field);
        parts.filter_map(|measurement| self.shown(measurement)).collect()
    }

    /// One total of a record.
    pub fn total(&self, field: &str) -> Option<f64> {
        self.shown_in(field).iter().map(|item| item.amount).reduce(|sum, amount| sum + amount)
    }

    /// The mean per second of one total. Each part is divided by the time that it covers.
    pub fn rate(&self, field: &str) -> Option<f64> {
        let items = self.shown_in(field);
        items.iter().map(|item| item.amount / item.covered_seconds).reduce(|sum, rate| sum + rate)
    }
}

/// What one cgroup did on one CPU, and what is known of that CPU.
struct User<'a> {
    place: &'a Place,
    usage: &'a Usage,
    /// The time for which all cgroups together ran on this CPU, and on its whole core.
    cpu_seconds: f64,
    core_seconds: f64,
}

/// A user's part of one measurement.
struct Share {
    amount: f64,
    method: &'static str,
}

/// A user's claim on a socket's amount.
struct Claim {
    seconds: f64,
    /// It is `None` where the counter behind the weight did not run.
    weight: Option<f64>,
}

/// The rules, applied to an interval in which no job starts or ends.
pub struct Rules<'a> {
    pub node: &'a Node,
    pub places: &'a [Place],
    pub interval: &'a Interval,
}

impl Rules<'_> {
    /// Adds the interval to the bill of every job that exists in it.
    pub fn add_to(&self, bills: &mut BTreeMap<u64, Bill>) {
        for job in self.interval.jobs.keys() {
            bills.entry(*job).or_default().seconds += self.interval.seconds;
        }
        let mut users_by_job: BTreeMap<u64, Vec<User>> = BTreeMap::new();
        for socket in 0..self.interval.package_joules.len() as u32 {
            let users = self.users_of(socket);
            for measurement in Measurement::all() {
                self.add_amounts(measurement, &users, bills);
            }
            for user in users {
                if let Some(job) = user.usage.job {
                    users_by_job.entry(job).or_default().push(user);
                }
            }
        }
        for (job, own_cpus) in &self.interval.jobs {
            let bill = bills.get_mut(job).unwrap();
            match users_by_job.get(job) {
                Some(users) => self.add_coverage_at_work(users, bill),
                None => self.add_coverage_asleep(own_cpus, bill),
            }
        }
    }

    /// What the node's own series should gain on one socket.
    pub fn node_amount(&self, measurement: Measurement, socket: u32) -> f64 {
        match measurement {
            Measurement::PackageEnergy => self.interval.package_joules[socket as usize],
            Measurement::DramEnergy => self.interval.dram_joules[socket as usize],
            _ => {
                let mut users = self.users_of(socket);
                users.retain(|user| self.is_measured(measurement, user));
                users.iter().map(|user| measurement.true_amount(user.usage)).sum()
            }
        }
    }

    fn users_of(&self, socket: u32) -> Vec<User<'_>> {
        let mut users = Vec::new();
        let mut seconds_by_core: BTreeMap<u32, f64> = BTreeMap::new();
        for place in self.places.iter().filter(|place| place.socket == socket) {
            let usages = &self.interval.cpus[place.cpu as usize];
            let cpu_seconds = usages.iter().map(|usage| usage.seconds).sum();
            *seconds_by_core.entry(place.core).or_default() += cpu_seconds;
            for usage in usages {
                users.push(User { place, usage, cpu_seconds, core_seconds: 0.0 });
            }
        }
        for user in &mut users {
            user.core_seconds = seconds_by_core[&user.place.core];
        }
        users
    }

    fn is_measured(&self, measurement: Measurement, user: &User) -> bool {
        self.node.measures(measurement, user.place)
            && !(measurement.needs_core_counters() && user.usage.pins_counters)
    }

    fn add_amounts(
        &self,
        measurement: Measurement,
        users: &[User],
        bills: &mut BTreeMap<u64, Bill>,
    ) {
        for (user, share) in users.iter().zip(self.shares(measurement, users)) {
            let Some(bill) = user.usage.job.and_then(|job| bills.get_mut(&job)) else { continue };
            let item = bill.items.entry(measurement).or_default();
            item.truth += measurement.true_amount(user.usage);
            if self.is_measured(measurement, user) {
                item.amount += share.amount;
                item.methods.insert(share.method);
            }
        }
    }

    /// A job's coverage is the mean over its CPUs, weighted by its time on them.
    fn add_coverage_at_work(&self, users: &[User], bill: &mut Bill) {
        let all_seconds: f64 = users.iter().map(|user| user.usage.seconds).sum();
        for measurement in Measurement::all() {
            for user in users.iter().filter(|user| self.is_measured(measurement, user)) {
                self.cover(measurement, user.place, user.usage.seconds / all_seconds, bill);
            }
        }
    }

    fn add_coverage_asleep(&self, own_cpus: &[u32], bill: &mut Bill) {
        for measurement in Measurement::all() {
            for place in own_cpus.iter().map(|cpu| &self.places[*cpu as usize]) {
                if self.node.measures(measurement, place) {
                    self.cover(measurement, place, 1.0 / own_cpus.len() as f64, bill);
                }
            }
        }
    }

    fn cover(&self, measurement: Measurement, place: &Place, fraction: f64, bill: &mut Bill) {
        let item = bill.items.entry(measurement).or_default();
        let seconds = fraction * self.interval.seconds;
        item.covered_seconds += seconds;
        item.counted_seconds += seconds * self.node.counted_part(measurement, place);
    }

    /// The share of each of one socket's users, in their order.
    fn shares(&self, measurement: Measurement, users: &[User]) -> Vec<Share> {
        let socket = users[0].place.socket as usize;
        match measurement {
            Measurement::Bytes => {
                self.divide_traffic(users.iter().map(|user| user.usage.bytes).sum(), users)
            }
            Measurement::DramEnergy => {
                self.divide_traffic(self.interval.dram_joules[socket] * self.awake(users), users)
            }
            Measurement::PackageEnergy => {
                self.divide_package(self.interval.package_joules[socket] * self.awake(users), users)
            }
            _ => users.iter().map(|user| self.count(measurement, user)).collect(),
        }
    }

    fn count(&self, measurement: Measurement, user: &User) -> Share {
        if measurement.needs_core_counters() && self.node.core_groups_rotate {
            let amount = self.by_time_share(user, |usage| measurement.true_amount(usage));
            return Share { amount, method: "time_share" };
        }
        Share { amount: measurement.true_amount(user.usage), method: "sampled" }
    }

    /// A user's part of all that its CPU counted, by its part of the CPU's busy time.
    fn by_time_share(&self, user: &User, amount_of: impl Fn(&Usage) -> f64) -> f64 {
        let on_cpu: f64 = self.interval.cpus[user.place.cpu as usize].iter().map(amount_of).sum();
        on_cpu * user.usage.seconds / user.cpu_seconds
    }

    /// The fraction of the time for which a user's core is busy.
    fn core_busy(&self, user: &User) -> f64 {
        f64::min(1.0, user.core_seconds / self.interval.seconds)
    }

    /// The part of a socket's energy that is not idle's: the mean of its CPUs' cores' busy
    /// fractions. The system runs on every CPU, so each has at least one user.
    fn awake(&self, users: &[User]) -> f64 {
        let by_cpu: BTreeMap<u32, f64> =
            users.iter().map(|user| (user.place.cpu, self.core_busy(user))).collect();
        by_cpu.values().sum::<f64>() / by_cpu.len() as f64
    }

    fn cycles(&self, user: &User) -> Option<f64> {
        self.is_measured(Measurement::Cycles, user).then_some(user.usage.cycles)
    }

    fn fills(&self, user: &User) -> Option<f64> {
        if user.usage.pins_counters || !self.node.counts_fills(user.place) {
            None
        } else if self.node.core_groups_rotate {
            Some(self.by_time_share(user, |usage| usage.fills))
        } else {
            Some(user.usage.fills)
        }
    }

    fn divide_traffic(&self, amount: f64, users: &[User]) -> Vec<Share> {
        let has_fills = users.iter().any(|user| self.fills(user).is_some());
        let mut claims = Vec::new();
        for user in users {
            let weight = if has_fills { self.fills(user) } else { self.cycles(user) };
            claims.push(Claim { seconds: user.usage.seconds, weight });
        }
        divide(amount, &claims, if has_fills { "fills" } else { "cycles" })
    }

    fn divide_package(&self, amount: f64, users: &[User]) -> Vec<Share> {
        let mut claims = Vec::new();
        for user in users {
            // The threads of a core together weigh no more than one busy core.
            let factor = self.core_busy(user) * self.interval.seconds / user.core_seconds;
            let weight = if self.node.has_core_energy {
                // A core's threads have one clock, so dividing by cycles is dividing by time.
                let joules = self.interval.core_joules[user.place.core as usize];
                Some(joules * self.core_busy(user) * user.usage.seconds / user.core_seconds)
            } else {
                self.cycles(user).map(|cycles| factor * cycles)
            };
            claims.push(Claim { seconds: factor * user.usage.seconds, weight });
        }
        divide(amount, &claims, if self.node.has_core_energy { "core_energy" } else { "cycles" })
    }
}

/// Claims without a weight get their part by time. The others divide the rest by their weights.
fn divide(amount: f64, claims: &[Claim], method: &'static str) -> Vec<Share> {
    let (mut all_seconds, mut weighed_seconds, mut all_weights) = (0.0, 0.0, 0.0);
    for claim in claims {
        all_seconds += claim.seconds;
        if let Some(weight) = claim.weight {
            weighed_seconds += claim.seconds;
            all_weights += weight;
        }
    }
    let rest = amount * weighed_seconds / all_seconds;
    let mut shares = Vec::new();
    for claim in claims {
        shares.push(match claim.weight {
            Some(weight) => Share { amount: rest * weight / all_weights, method },
            None => Share { amount: amount * claim.seconds / all_seconds, method: "cpu_time" },
        });
    }
    shares
}
