//! Finding, accounting and series together, on a replayed cgroup tree of two CPUs.

use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::hooks::{Notice, Stage};
use super::*;
use crate::accounting::gains::{Covered, CpuTime, Gain, Owner};
use crate::hardware::host::Cpu;
use crate::model::record::Record;
use crate::model::{Family, Series, Value};
use crate::os::files::{Files, Tree};

const SCOPE: &str = "system.slice/slurmstepd.scope";

#[derive(Default)]
struct Changing(Mutex<Tree>);

impl Files for Changing {
    fn read(&self, path: &str) -> io::Result<String> {
        self.0.lock().read(path)
    }

    fn list(&self, path: &str) -> Vec<String> {
        self.0.lock().list(path)
    }
}

struct Bench {
    files: Arc<Changing>,
    last_id: u64,
    config: Config,
    host: Host,
    accounts: Accounts,
}

fn accounts(files: &Arc<Changing>, config: &Config, boot: &str) -> Accounts {
    Accounts::new(Cgroups(files.clone()), Book::new("node".into(), false, boot.into()), config)
}

impl Bench {
    fn new(hierarchies: &[&str]) -> Bench {
        let files = Arc::<Changing>::default();
        for name in hierarchies {
            files.0.lock().0.insert(format!("/sys/fs/cgroup{name}/cgroup.id"), "1".into());
        }
        let mut config = Config::default();
        config.workloads.kinds =
            vec![crate::config::Follow::Slurm, crate::config::Follow::Kubernetes];
        let mut accounts = accounts(&files, &config, "boot");
        accounts.book.watching = true;
        let cpus = [0, 1].map(|id| Cpu { id, socket: 0, core: id, l3: 0 }).into();
        Bench { files, last_id: 1, config, host: Host { cpus, ..Host::default() }, accounts }
    }

    fn write(&self, path: &str, text: &str) {
        let root = if path.starts_with('/') { "" } else { "/sys/fs/cgroup/" };
        self.files.0.lock().0.insert(format!("{root}{path}"), text.into());
    }

    /// With its parents. Returns the owner that samples give it.
    fn make(&mut self, path: &str) -> Owner {
        for (end, _) in format!("{path}/").match_indices('/') {
            let file = format!("/sys/fs/cgroup/{}/cgroup.id", &path[..end]);
            self.last_id += 1;
            self.files.0.lock().0.entry(file).or_insert(self.last_id.to_string());
        }
        self.accounts.poll();
        Owner::Cgroup(self.last_id)
    }

    fn job(&mut self, id: u32) -> Owner {
        self.make(&format!("{SCOPE}/job_{id}/step_0"))
    }

    fn remove(&mut self, path: &str) {
        self.files.0.lock().0.retain(|file, _| !file.contains(&format!("/{path}/")));
        self.accounts.poll();
    }

    /// CPU 0 is busy with `owner` for a second, at 100 FLOP/s.
    fn refresh(&mut self, owner: Owner) {
        let gain = |family, amount| {
            let series = Series::new(family, &[("precision", "fp64")]);
            Gain { series, socket: 0, cpu: Some(0), amount, by_owner: vec![(owner, amount)] }
        };
        let measurement = "flops".into();
        let gains = Gains {
            gains: vec![gain(Family::Flops, 100.0), gain(Family::ActiveSeconds, 1.0)],
            cpu_times: vec![CpuTime { cpu: 0, seconds: 1.0, by_owner: vec![(owner, 1.0)] }],
            coverage: vec![Covered {
                measurement,
                socket: 0,
                counted: 1.0,
                scaled: 0.0,
                missed: 0.0,
            }],
        };
        self.accounts.account(&self.host, &gains);
    }

    fn hook(&mut self, stage: Stage, variables: &[(&str, &str)]) {
        let variable = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
        self.accounts.book.hear(Notice::new(stage, variable).unwrap());
    }

    fn finished(&mut self) -> Vec<Record> {
        self.refresh(Owner::Agent);
        self.accounts.book.take_finished(Instant::now())
    }

    /// Each series as its `workload` label, or else its `kind`, and its value.
    fn exported(&self, family: Family) -> Vec<String> {
        let mut snapshot = Snapshot::new(SystemTime::now());
        snapshot.push(&Series::new(Family::Flops, &[]), Value::Gauge(0.0));
        self.accounts.board.export(&mut snapshot);
        let show = |sample: &crate::model::Sample| {
            let name = sample.series.label("workload").or(sample.series.label("kind")).unwrap();
            let (Value::Total { value, .. } | Value::Gauge(value)) = sample.value else { panic!() };
            format!("{name}={value}")
        };
        snapshot.samples(family).iter().map(show).collect()
    }
}

fn flops(records: &[Record]) -> Vec<(&str, Option<f64>)> {
    records.iter().map(|record| (record.workload.as_str(), record.totals.flops)).collect()
}

#[test]
fn a_job_that_is_gone_before_its_samples_arrive_is_counted_whole() {
    let mut bench = Bench::new(&[""]);
    let job = bench.job(7);
    bench.remove("job_7");
    bench.refresh(job);
    let [first] = &bench.finished()[..] else { panic!() };
    assert_eq!((first.totals.flops, first.totals.energy_joules), (Some(100.0), None));
    assert_eq!((first.cpus.as_deref(), first.partial), (Some("0"), false));
    assert_eq!(bench.finished(), []);

    // A CPU that was read late revises the record.
    bench.refresh(job);
    let [second] = &bench.finished()[..] else { panic!() };
    assert_eq!((&second.record_id, second.totals.flops), (&first.record_id, Some(200.0)));
    assert!(second.revision > first.revision);
}

#[test]
fn a_cgroup_that_was_never_seen_is_unattributed() {
    let mut bench = Bench::new(&[""]);
    bench.refresh(Owner::Cgroup(999));
    assert_eq!(bench.exported(Family::WorkloadFlops), ["unattributed=100"]);
}

#[test]
fn a_name_under_a_users_folder_bills_nobody_else() {
    let mut bench = Bench::new(&[""]);
    let own = bench.job(1);
    bench.make("user.slice/mine");
    // Delegated after the agent first saw it.
    bench.write("user.slice/mine/cgroup.uid", "1000");
    let forged = bench.make(&format!("user.slice/mine/{SCOPE}/job_2"));
    let nested = bench.make(&format!("{SCOPE}/job_1/step_0/{SCOPE}/job_2"));
    [own, forged, nested].into_iter().for_each(|owner| bench.refresh(owner));
    assert_eq!(bench.exported(Family::WorkloadFlops), ["1=200", "system=100"]);
}

#[test]
fn a_sluid_gets_its_job_id_from_the_step_daemon_or_the_prolog() {
    let mut bench = Bench::new(&[""]);
    let [titled, announced, forged] = ["sEKNKTV3WPV500", "sEKNKTV3WPV501", "sEKNKTV3WPV502"];
    bench.write("/proc/50/cmdline", "slurmstepd: [4711.batch]\0");
    bench.hook(Stage::Prolog, &[("SLURM_JOB_ID", "4712"), ("SLURM_JOB_SLUID", announced)]);
    for sluid in [titled, announced, forged] {
        bench.make(&format!("{SCOPE}/{sluid}/step_batch/slurm"));
    }
    bench.write(&format!("{SCOPE}/{forged}/step_batch/cgroup.uid"), "1000");
    for sluid in [titled, forged] {
        bench.write(&format!("{SCOPE}/{sluid}/step_batch/slurm/cgroup.procs"), "50\n");
    }
    bench.accounts.poll();
    bench.refresh(Owner::Agent);
    assert_eq!(bench.exported(Family::WorkloadInfo), ["4711=1", "4712=1", "sEKNKTV3WPV502=1"]);
}

#[test]
fn steps_of_one_allocation_make_one_record_and_a_requeue_another() {
    let mut bench = Bench::new(&[""]);
    let mut records = Vec::new();
    for (restarts, steps) in [("0", 2), ("1", 1)] {
        let variables = [("SLURM_JOB_ID", "7"), ("SLURM_JOB_RESTART_COUNT", restarts)];
        bench.hook(Stage::Prolog, &variables);
        for _ in 0..steps {
            let job = bench.job(7);
            bench.refresh(job);
            bench.remove("job_7");
            records.extend(bench.finished());
        }
        bench.hook(Stage::Epilog, &variables);
        assert_eq!(bench.finished(), []);
    }
    assert_eq!(flops(&records), [("7", Some(100.0)), ("7", Some(200.0)), ("7", Some(100.0))]);
    assert!(
        records[0].record_id == records[1].record_id
            && records[1].record_id != records[2].record_id
    );
    assert_eq!(records[2].names.restart_count, Some(1));
    assert_eq!(bench.exported(Family::WorkloadFlops)[0], "7=300");
}

#[test]
fn an_epilog_alone_names_the_job() {
    let mut bench = Bench::new(&[""]);
    bench.job(7);
    bench.remove("job_7");
    assert_eq!(bench.finished()[0].names.user, None);
    bench.hook(Stage::Epilog, &[("SLURM_JOB_ID", "7"), ("SLURM_JOB_USER", "ada")]);
    assert_eq!(bench.finished()[0].names.user.as_deref(), Some("ada"));
}

#[test]
fn a_v1_job_gets_its_own_cpus_counts_and_without_any_only_its_cpu_time() {
    let mut bench = Bench::new(&["/unified", "/freezer", "/cpuset", "/cpuacct"]);
    bench.write("cpuset/slurm/uid_5/job_1/cpuset.cpus", "0");
    bench.make("cpuset/slurm/uid_5/job_1");
    bench.make("freezer/slurm/uid_5/job_1");
    bench.make("cpuacct/slurm/uid_5/job_2");
    bench.write("cpuacct/slurm/uid_5/job_2/cpuacct.usage", "250000000");
    // The first refresh closes the time before the job.
    (0..3).for_each(|_| bench.refresh(Owner::Cgroup(1)));
    bench.remove("uid_5");
    let mut records = bench.finished();
    records.sort_by(|a, b| a.workload.cmp(&b.workload));
    assert_eq!(flops(&records), [("1", Some(200.0)), ("2", None)]);
    assert_eq!(records[0].methods.flops, ["cpuset".to_owned()].into());
    assert_eq!((records[1].totals.cpu_seconds, records[1].names.uid), (Some(0.25), Some(5)));
}

#[test]
fn jobs_that_were_given_the_same_cpu_own_none() {
    let mut bench = Bench::new(&["/unified", "/cpuset"]);
    for job in ["cpuset/slurm/uid_5/job_1", "cpuset/slurm/uid_5/job_2"] {
        bench.write(&format!("{job}/cpuset.cpus"), "0");
        bench.make(job);
    }
    (0..2).for_each(|_| bench.refresh(Owner::Cgroup(1)));
    bench.remove("uid_5");
    assert_eq!(flops(&bench.finished()), [("1", None), ("2", None)]);
}

#[test]
fn a_job_that_may_use_an_isolated_cpu_has_no_totals() {
    let mut bench = Bench::new(&[""]);
    bench.host.isolated = "1".parse().unwrap();
    let jobs = [1, 2].map(|id| bench.job(id));
    bench.refresh(Owner::Agent);
    // The moment before it is confined does not count against it.
    bench.write(&format!("{SCOPE}/job_1/cpuset.cpus.effective"), "0");
    bench.accounts.poll();
    let (book, minute) = (&mut bench.accounts.book, Duration::from_secs(60));
    book.counted_until -= minute;
    book.runs.values_mut().for_each(|run| run.seen -= minute);
    jobs.into_iter().for_each(|job| bench.refresh(job));
    bench.remove(SCOPE);
    assert_eq!(flops(&bench.finished()), [("1", Some(100.0)), ("2", None)]);
}

#[test]
fn a_restart_resumes_the_same_cgroup_and_closes_the_rest() {
    let mut bench = Bench::new(&[""]);
    let jobs = [1, 2, 3].map(|id| bench.job(id));
    jobs.into_iter().for_each(|job| bench.refresh(job));
    let after_reboot =
        accounts(&bench.files, &bench.config, "next").book.resume(bench.accounts.book.checkpoint());
    assert_eq!(after_reboot.len(), 3);

    let checkpoint = bench.accounts.book.checkpoint();
    bench.remove("job_2");
    bench.remove("job_3");
    bench.job(3);
    bench.accounts = accounts(&bench.files, &bench.config, "boot");
    let closed = bench.accounts.book.resume(checkpoint);
    bench.accounts.book.watching = true;
    assert_eq!(flops(&closed), [("2", Some(100.0)), ("3", Some(100.0))]);
    assert!(closed.iter().all(|record| record.partial && record.end.is_some()));
    bench.refresh(jobs[0]);
    bench.remove(SCOPE);
    let records = bench.finished();
    assert_eq!(flops(&records), [("1", Some(200.0)), ("3", Some(0.0))]);
    assert_eq!([records[0].partial, records[1].partial], [false, true]);
}

#[test]
fn workloads_beyond_the_cap_are_pooled_but_recorded_each() {
    let mut bench = Bench::new(&[""]);
    bench.accounts.settings.max_workloads = 2;
    let jobs = [1, 2, 3, 4].map(|id| bench.job(id));
    jobs.into_iter().for_each(|job| bench.refresh(job));
    assert_eq!(bench.exported(Family::WorkloadFlops), ["1=100", "2=100", "pooled=200"]);
    assert_eq!(bench.exported(Family::PooledWorkloads), ["slurm=2"]);

    bench.remove("job_1");
    bench.remove("job_4");
    assert_eq!(flops(&bench.finished()), [("1", Some(100.0)), ("4", Some(100.0))]);
    bench.refresh(jobs[2]);
    assert_eq!(
        bench.exported(Family::WorkloadFlops),
        ["2=100", "3=100", "pooled=200", "system=100"]
    );
    assert_eq!(bench.exported(Family::PooledWorkloads), ["slurm=0"]);
}

#[test]
fn a_finished_workload_stays_five_minutes() {
    let mut bench = Bench::new(&[""]);
    bench.job(1);
    bench.remove("job_1");
    bench.finished();
    let ended = bench.accounts.book.counted_until;
    for (seconds, left) in [(295, 1), (305, 0)] {
        let Accounts { book, board, .. } = &mut bench.accounts;
        book.counted_until = ended + Duration::from_secs(seconds);
        board.post(book, &Default::default(), ended, 10);
        book.forget_old(book.counted_until);
        assert_eq!((book.runs.len(), bench.exported(Family::WorkloadInfo).len()), (left, left));
    }
}
