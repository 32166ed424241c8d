//! Pods under kubelet's static CPU manager, which gives cpusets to containers alone.

use super::*;

const POD: &str = "pod0b9c1f6e-52d4-4a7b-8e13-7f20c5d9a641";
const OTHER_POD: &str = "pod1b9c1f6e-52d4-4a7b-8e13-7f20c5d9a641";
const ONE_CPU: &str = "100000 100000";
const HALF_A_CPU: &str = "50000 100000";

/// Starts a container on cgroup v2.
fn start(bench: &mut Bench, folder: &str, cpus: &str, quota: &str) {
    bench.write(&format!("{folder}/cpuset.cpus"), cpus);
    bench.write(&format!("{folder}/cpu.max"), quota);
    bench.make(folder);
}

/// Lets CPU 0 do 100 FLOPs after its last switch, ends all pods, and returns the first one's record.
fn record_after_unswitched_second(mut bench: Bench, top: &str) -> Record {
    bench.run(&[Owner::Agent, Owner::Unflushed]);
    bench.remove(top);
    let mut records = bench.finished();
    records.sort_by(|a, b| a.workload.cmp(&b.workload));
    records.remove(0)
}

#[test]
fn a_pod_owns_the_cpus_that_were_set_aside_for_its_containers() {
    for quota in [ONE_CPU, "max 100000"] {
        let mut bench = Bench::new(&[""]);
        start(&mut bench, &format!("kubepods/{POD}/solver"), "0", quota);
        start(&mut bench, &format!("kubepods/{POD}/sidecar"), "1", HALF_A_CPU);
        start(&mut bench, &format!("kubepods/burstable/{OTHER_POD}/web"), "1", "max 100000");
        let record = record_after_unswitched_second(bench, "kubepods");
        assert_eq!((record.total("flops"), record.total("cpu_seconds")), (Some(100.0), Some(1.0)));
        assert_eq!(record.allocated_cpus, Some(1));
        assert_eq!((record.cpus.as_deref(), record.allocated_cpus), (Some("0"), Some(1)));
    }
}

#[test]
fn so_does_a_pod_whose_containers_are_under_containerds_service() {
    let mut bench = Bench::new(&[""]);
    let slice = format!("kubepods-{}.slice", POD.replace('-', "_"));
    start(&mut bench, &format!("containerd/{slice}:cri-containerd:a"), "1", HALF_A_CPU);
    start(&mut bench, &format!("containerd/{slice}:cri-containerd:b"), "0", ONE_CPU);
    assert_eq!(record_after_unswitched_second(bench, "containerd").total("flops"), Some(100.0));
}

#[test]
fn a_pod_that_is_alone_in_the_shared_pool_does_not_own_it() {
    for (class, quota) in [("", HALF_A_CPU), ("/burstable", ONE_CPU), ("/besteffort", "max 100000")]
    {
        let mut bench = Bench::new(&[""]);
        start(&mut bench, &format!("kubepods{class}/{POD}/web"), "0", quota);
        let record = record_after_unswitched_second(bench, "kubepods");
        assert_eq!((record.total("flops").unwrap_or(0.0), record.allocated_cpus), (0.0, None));
    }
}

#[test]
fn cpus_go_back_to_the_pool_when_their_container_ends() {
    let mut bench = Bench::new(&[""]);
    start(&mut bench, &format!("kubepods/{OTHER_POD}/done"), "0", ONE_CPU);
    bench.remove("done");
    start(&mut bench, &format!("kubepods/{POD}/solver"), "0", ONE_CPU);
    assert_eq!(record_after_unswitched_second(bench, "kubepods").total("flops"), Some(100.0));
}

#[test]
fn without_samples_a_pod_is_counted_only_if_none_of_it_is_in_the_shared_pool() {
    for (has_sidecar, flops) in [(false, Some(100.0)), (true, None)] {
        let mut bench = Bench::new(&["/unified", "/cpuset"]);
        let pod = format!("cpuset/kubepods/{POD}");
        // On cgroup v1 the pod and its sandbox list every CPU.
        bench.write(&format!("{pod}/cpuset.cpus"), "0-1");
        bench.write(&format!("{pod}/sandbox/cpuset.cpus"), "0-1");
        bench.write(&format!("{pod}/solver/cpuset.cpus"), "0");
        if has_sidecar {
            bench.write(&format!("{pod}/sidecar/cpuset.cpus"), "1");
            bench.write(&format!("cpu/kubepods/{POD}/sidecar/cpu.cfs_quota_us"), "50000");
            bench.write(&format!("cpu/kubepods/{POD}/sidecar/cpu.cfs_period_us"), "100000");
        }
        bench.make(&pod);
        assert_eq!(record_after_unswitched_second(bench, "kubepods").total("flops"), flops);
    }
}
