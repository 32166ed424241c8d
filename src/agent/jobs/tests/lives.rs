//! When a job's record begins and ends: through stalls, restarts, requeues and abandoned cgroups.

use super::*;

const JOB: &str = "system.slice/slurmstepd.scope/job_7";
const V1: [&str; 3] = ["/unified", "/freezer", "/cpuacct"];

impl Bench {
    /// Runs a hook of job 7, with Slurm's restart count and exit code.
    fn hook_of_attempt(&mut self, stage: Stage, restarts: &str, exit: &str) {
        let variables = [
            ("SLURM_JOB_ID", "7"),
            ("SLURM_JOB_USER", "ada"),
            ("SLURM_JOB_RESTART_COUNT", restarts),
            ("SLURM_JOB_EXIT_CODE2", exit),
        ];
        self.hook(stage, &variables);
    }

    fn set_populated(&mut self, job: &str, is_populated: bool) {
        let events = format!("populated {}\nfrozen 0\n", u8::from(is_populated));
        self.write(&format!("{job}/cgroup.events"), &events);
        self.state.poll();
    }

    /// Stops the agent, does something while it is down, and starts the next from what was stored.
    fn restart(&mut self, meanwhile: impl FnOnce(&mut Bench)) -> Vec<Record> {
        let folder = tempfile::tempdir().unwrap();
        let mut file = PrologFile::new(folder.path(), "boot");
        file.store(self.state.registry.take_changed_prologs());
        let checkpoint = serde_json::to_string(&self.state.checkpoint()).unwrap();
        meanwhile(self);
        self.state = self.restarted("boot");
        self.state.registry.restore_prologs(file.load());
        self.state.resume(serde_json::from_str(&checkpoint).unwrap())
    }

    fn only_record(&mut self) -> Record {
        let [record] = self.finished().try_into().unwrap();
        record
    }
}

fn assert_lasted(record: &Record, seconds: f64) {
    let by_times = record.end.unwrap().duration_since(record.start).as_secs_f64();
    assert!((record.elapsed_seconds - seconds).abs() < 0.01, "{record:?}");
    assert!((by_times - seconds).abs() < 0.01, "{record:?}");
}

#[test]
fn what_begins_or_ends_in_a_stall_is_partial_and_what_runs_through_it_is_not() {
    let mut bench = Bench::new(&[""]);
    let jobs = [1, 2].map(|id| bench.job(id));
    bench.run(&jobs);
    bench.clock.sleep(Duration::from_secs(8));
    bench.job(3);
    bench.clock.sleep(Duration::from_secs(8));
    bench.remove("job_2");
    bench.job(4);
    bench.refresh(Owner::Agent);
    bench.remove(SCOPE);
    let partial: Vec<bool> = bench.finished().iter().map(|record| record.partial).collect();
    assert_eq!(partial, [false, true, true, false]);
}

#[test]
fn a_job_that_only_hooks_tell_of_has_a_record_if_the_agent_may_have_missed_it() {
    for trouble in ["none", "stall", "restart"] {
        let mut bench = Bench::new(&[""]);
        bench.hook_of_attempt(Stage::Prolog, "0", "");
        if trouble == "stall" {
            bench.clock.sleep(Duration::from_secs(8));
            bench.state.poll();
        } else if trouble == "restart" {
            bench.restart(|_| {});
        }
        bench.hook_of_attempt(Stage::Epilog, "0", "0:0");
        let records = bench.finished();
        assert_eq!(records.len(), usize::from(trouble != "none"), "{trouble}");
        for record in records {
            assert!(record.partial && record.total("cpu_seconds").is_none(), "{record:?}");
            assert_eq!(record.names.user.as_deref(), Some("ada"));
        }
    }
}

#[test]
fn a_step_of_the_clock_before_a_restart_changes_no_length() {
    for step in [3600, -3600] {
        let mut bench = Bench::new(&[""]);
        let job = bench.job(7);
        bench.run(&[job; 2]);
        let mut checkpoint = bench.state.checkpoint();
        // This is how the start looks to a clock that has stepped.
        checkpoint[0].record.start -= jiff::SignedDuration::from_secs(step);
        bench.clock.sleep(Duration::from_secs(1));
        bench.state = bench.restarted("boot");
        bench.state.resume(checkpoint);
        bench.refresh(job);
        bench.remove("job_7");
        let record = bench.only_record();
        assert_lasted(&record, 4.0);
        assert_eq!((record.partial, record.measured_fraction["flops"]), (false, 0.75));
    }
}

#[test]
fn a_long_gap_after_a_checkpoint_without_monotonic_time_is_partial() {
    for (step, is_partial) in [(0, false), (3600, true)] {
        let mut bench = Bench::new(&[""]);
        bench.job(7);
        let mut checkpoint = bench.state.checkpoint();
        checkpoint[0].uptime_seconds = None;
        checkpoint[0].record.start -= jiff::SignedDuration::from_secs(step);
        bench.state = bench.restarted("boot");
        bench.state.resume(checkpoint);
        bench.remove("job_7");
        assert_eq!(bench.only_record().partial, is_partial);
    }
}

#[test]
fn the_time_after_the_last_read_of_a_cgroup_is_missed() {
    let path = "cpuacct/slurm/uid_5/job_7";
    for (read_seconds, total, fraction) in [(0, None, 0.0), (1, Some(1.0), 0.625)] {
        let mut bench = Bench::new(&V1);
        bench.write(&format!("{path}/cpuacct.usage"), "0");
        bench.make(path);
        bench.write(&format!("{path}/cpuacct.usage"), "1000000000");
        bench.run(&vec![Owner::Cgroup(1); read_seconds]);
        bench.clock.sleep(Duration::from_millis(600));
        bench.remove("uid_5");
        let record = bench.only_record();
        assert_eq!(record.total("cpu_seconds"), total);
        assert_eq!(record.measured_fraction["cpu_seconds"], fraction);
    }
}

#[test]
fn a_prolog_and_the_earlier_steps_outlast_a_restart_between_steps() {
    let mut bench = Bench::new(&[""]);
    bench.hook_of_attempt(Stage::Prolog, "2", "");
    let step = bench.job(7);
    bench.refresh(step);
    bench.remove("job_7");
    let first = bench.only_record();
    bench.restart(|bench| bench.clock.sleep(Duration::from_secs(5)));
    let step = bench.job(7);
    bench.refresh(step);
    bench.remove("job_7");
    let second = bench.only_record();
    assert_eq!((&second.record_id, &second.names), (&first.record_id, &first.names));
    assert_eq!((second.total("flops"), second.names.restart_count), (Some(200.0), Some(2)));
    assert_lasted(&second, 8.0);
}

#[test]
fn a_prolog_outlasts_a_restart_before_the_first_step_but_not_a_reboot() {
    let mut bench = Bench::new(&[""]);
    bench.hook_of_attempt(Stage::Prolog, "0", "");
    bench.restart(|_| {});
    bench.job(7);
    bench.remove("job_7");
    assert_eq!(bench.only_record().names.user.as_deref(), Some("ada"));

    let folder = tempfile::tempdir().unwrap();
    PrologFile::new(folder.path(), "boot").store(bench.state.registry.take_changed_prologs());
    assert_eq!(PrologFile::new(folder.path(), "boot").load().len(), 1);
    assert_eq!(PrologFile::new(folder.path(), "next").load().len(), 0);
}

#[test]
fn a_job_that_ends_without_an_agent_still_gets_its_epilog() {
    let mut bench = Bench::new(&[""]);
    bench.hook_of_attempt(Stage::Prolog, "0", "");
    let job = bench.job(7);
    bench.run(&[job; 2]);
    let closed = bench.restart(|bench| {
        bench.clock.sleep(Duration::from_secs(50));
        bench.remove("job_7");
    });
    bench.hook_of_attempt(Stage::Epilog, "0", "3:0");
    let record = bench.only_record();
    assert!(record.record_id == closed[0].record_id && record.revision > closed[0].revision);
    assert_eq!((record.partial, record.total("flops")), (true, Some(200.0)));
    assert_eq!(record.exit.exit_code, Some(3));
    assert_lasted(&record, 2.0);
}

/// Slurm has counted the restart by the time that it runs the requeued attempt's epilog.
#[test]
fn each_attempt_keeps_its_prologs_restart_count_even_in_the_same_cgroup() {
    for is_left_behind in [false, true] {
        let mut bench = Bench::new(&[""]);
        let mut records = Vec::new();
        for (at_prolog, exit, seconds) in [("0", "0:0", 2), ("1", "0:9", 1)] {
            bench.hook_of_attempt(Stage::Prolog, at_prolog, "");
            let job = bench.make(&format!("{JOB}/step_{at_prolog}"));
            bench.set_populated(JOB, true);
            bench.run(&vec![job; seconds]);
            bench.set_populated(JOB, false);
            if !is_left_behind {
                bench.remove("job_7");
            }
            bench.hook_of_attempt(Stage::Epilog, "1", exit);
            records.push(bench.only_record());
        }
        assert_eq!(flops(&records), [("7", Some(200.0)), ("7", Some(100.0))]);
        assert_eq!([0, 1].map(|it| records[it].names.restart_count), [Some(0), Some(1)]);
        let exits = [0, 1].map(|it| serde_json::to_string(&records[it].exit).unwrap());
        assert_eq!(exits[0], r#"{"exit_state":"requeued","exit_code":null,"exit_signal":null}"#);
        assert_eq!(exits[1], r#"{"exit_state":"killed","exit_code":null,"exit_signal":9}"#);
    }
}

#[test]
fn an_epilog_alone_gives_only_a_restart_count_that_is_certain() {
    for (told, recorded) in [("0", Some(0)), ("1", None)] {
        let mut bench = Bench::new(&[""]);
        bench.job(7);
        bench.remove("job_7");
        bench.hook_of_attempt(Stage::Epilog, told, "0:0");
        assert_eq!(bench.only_record().names.restart_count, recorded);
    }
}

#[test]
fn a_job_whose_cgroup_is_left_behind_ends_once_and_a_sleeping_one_goes_on() {
    let mut bench = Bench::new(&[""]);
    let job = bench.job(7);
    bench.job(8);
    bench.set_populated(&format!("{SCOPE}/job_8"), true);
    bench.set_populated(JOB, true);
    bench.run(&[job; 3]);
    bench.set_populated(JOB, false);
    bench.run(&[Owner::Agent; 25]);
    assert_eq!(bench.finished(), []);
    bench.run(&[Owner::Agent; 10]);
    let record = bench.only_record();
    assert_eq!((record.workload.as_str(), record.partial), ("7", false));
    // Its processes are looked for every two seconds.
    assert_lasted(&record, 4.0);

    assert_eq!(bench.restart(|_| {}), []);
    bench.run(&[Owner::Agent; 40]);
    assert_eq!(bench.finished(), []);
    let running: Vec<_> = bench.state.checkpoint().into_iter().map(|it| it.record).collect();
    assert_eq!(flops(&running), [("8", Some(0.0))]);

    // Whatever runs there next is another job, with none of the first one's counts.
    bench.set_populated(JOB, true);
    bench.refresh(job);
    bench.remove("job_7");
    let next = bench.only_record();
    assert_eq!((next.total("flops"), next.partial), (Some(100.0), false));
    assert_lasted(&next, 1.0);
}

#[test]
fn a_job_that_left_its_cgroup_without_an_agent_is_closed_at_its_checkpoint() {
    let mut bench = Bench::new(&[""]);
    let job = bench.job(7);
    bench.run(&[job; 2]);
    bench.restart(|bench| {
        bench.clock.sleep(Duration::from_secs(500));
        bench.write(&format!("{JOB}/cgroup.events"), "populated 0\n");
    });
    bench.run(&[Owner::Agent; 35]);
    let record = bench.only_record();
    assert!(record.partial);
    assert_lasted(&record, 2.0);
}

#[test]
fn ram_is_read_before_the_cgroup_goes_on_either_version() {
    let v1 = "memory/slurm/uid_5/job_7/memory";
    for (hierarchies, job, peak_file, limit_file, no_limit) in [
        (&[""][..], JOB, format!("{JOB}/memory.peak"), format!("{JOB}/memory.max"), "max"),
        (
            &V1,
            "freezer/slurm/uid_5/job_7",
            format!("{v1}.max_usage_in_bytes"),
            format!("{v1}.limit_in_bytes"),
            "9223372036854771712",
        ),
    ] {
        for (limit, requested) in [("8192", Some(8192)), (no_limit, None)] {
            let mut bench = Bench::new(hierarchies);
            bench.make(job);
            bench.write(&limit_file, limit);
            bench.write(&peak_file, "4096\n");
            bench.refresh(Owner::Agent);
            bench.remove("job_7");
            let record = bench.only_record();
            assert_eq!(
                (record.peak_ram_bytes, record.requested_ram_bytes),
                (Some(4096), requested)
            );
        }
    }
}

#[test]
fn a_hook_of_the_first_release_is_understood() {
    let mut bench = Bench::new(&[""]);
    bench.job(7);
    bench.remove("job_7");
    let message = r#"{"stage":"epilog","job_id":"7","sluid":null,"node":"n","names":{"name":null,
        "user":"ada","uid":5,"account":"x","partition":null,"cluster":null,"restart_count":0,
        "pod_name":null,"pod_namespace":null}}"#;
    bench.state.apply_hook(serde_json::from_str(message).unwrap());
    let record = bench.only_record();
    assert_eq!((record.names.user.as_deref(), record.exit.exit_state), (Some("ada"), None));
}
