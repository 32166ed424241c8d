//! The layouts of real schedulers and runtimes, as paths.

use clap::ValueEnum;
use proptest::prelude::*;

use super::*;
use crate::config::Follow::*;

const ALL: &[Follow] = &[Slurm, Kubernetes, Containers, Systemd, Pbs, Lsf, GridEngine, Nomad];
const UID: &str = "0b9c1f6e-52d4-4a7b-8e13-7f20c5d9a641";

/// Paths and answers have `UID`, `UID_` and `CID` for the long identifiers.
fn check(kinds: &[Follow], cases: &[(&str, &str)]) {
    let expand = |text: &str| {
        let text = text.replace("UID_", &UID.replace('-', "_")).replace("UID", UID);
        text.replace("CID", &"5e".repeat(32)).replace("HASH", &"a1".repeat(16))
    };
    for (path, expected) in cases {
        let path = expand(path);
        let found = owner(&path.split('/').collect::<Vec<_>>(), kinds);
        let found = found.map(|PathOwner { name, .. }| format!("{} {}", name.kind.label, name.id));
        assert_eq!(found.unwrap_or_default(), expand(expected), "{path}");
    }
}

#[test]
#[rustfmt::skip]
fn every_slurm_layout() {
    check(ALL, &[
        ("slurm/uid_1000/job_42/step_0/task_3", "slurm 42"),
        ("slurm_node1/uid_0/job_1/step_batch", "slurm 1"),
        ("system.slice/slurmstepd.scope/job_42/step_0+1/user/task_special", "slurm 42"),
        ("system.slice/node1_slurmstepd.scope/job_42/step_extern/slurm", "slurm 42"),
        ("hpc.slice/slurmstepd.scope/job_42", "slurm 42"),
        ("system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0", "slurm sEKNKTV3WPV500"),
        ("system.slice/slurmstepd.scope/system", ""),
        ("system.slice/slurmstepd.scope/job_", ""),
        ("system.slice/slurmstepd.scope/job_4x", ""),
        ("slurm/uid_1000", ""),
        ("elsewhere/job_42", ""),
    ]);
    check(&[Slurm], &[("system.slice/docker-CID.scope/system.slice/slurmstepd.scope/job_7", "slurm 7")]);
    assert_eq!(slurm::uid_in("/sys/fs/cgroup/freezer/slurm/uid_1000/job_42"), Some(1000));
}

#[test]
#[rustfmt::skip]
fn every_kubernetes_layout() {
    let kind = "kubelet.slice/kubelet-kubepods.slice";
    check(ALL, &[
        ("kubepods/podUID/CID", "pod UID"),
        ("kubepods/burstable/podUID/crio-CID/container", "pod UID"),
        ("kubepods/besteffort/podHASH/CID", "pod HASH"),
        ("custom/kubepods/kubepods/burstable/podUID", "pod UID"),
        ("kubepods.slice/kubepods-podUID_.slice/cri-containerd-CID.scope", "pod UID"),
        ("kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podUID_.slice/docker-CID.scope", "pod UID"),
        ("kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-podHASH.slice/crio-conmon-CID.scope", "pod HASH"),
        (&format!("{kind}/kubelet-kubepods-podUID_.slice"), "pod UID"),
        (&format!("{kind}/kubelet-kubepods-burstable.slice/kubelet-kubepods-burstable-podUID_.slice/crio-CID.scope"), "pod UID"),
        (&format!("docker/CID/{kind}/kubelet-kubepods-podUID_.slice"), "pod UID"),
        (&format!("machine.slice/libpod-CID.scope/container/{kind}/kubelet-kubepods-podUID_.slice"), "pod UID"),
        ("docker/CID/kubelet/kubepods/podUID", "pod UID"),
        (&format!("docker/CID/{kind}"), "container CID"),
        ("system.slice/containerd.service/kubepods-podUID_.slice:cri-containerd:CID", "pod UID"),
        ("system.slice/containerd.service/kubepods-besteffort-podUID_.slice:cri-containerd:CID", "pod UID"),
        ("kubepods.slice/kubepods-burstable.slice", ""),
        ("kubepods/podnonsense", ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn every_container_and_systemd_layout() {
    check(&[Containers], &[
        ("docker/CID", "container CID"),
        ("system.slice/docker-CID.scope", "container CID"),
        ("machine.slice/libpod-CID.scope/container", "container CID"),
        ("libpod_parent/libpod-CID", "container CID"),
        ("user.slice/user-1000.slice/user@1000.service/user.slice/libpod-CID.scope", "container CID"),
        ("system.slice/web.service/libpod-payload-CID", "container CID"),
        ("machine.slice/libpod-conmon-CID.scope", ""),
        ("ci/runners/CID/inner", "container CID"),
        ("CID", "container CID"),
        ("ci.slice/docker-CID.scope", "container CID"),
        ("ecs/HASH/CID", "container CID"),
        ("ecs/HASH", ""),
        ("ecstasks.slice/ecstasks-HASH.slice/docker-CID.scope", "container CID"),
        ("kubepods/burstable/podUID/CID", ""),
        ("docker/buildkit/CID", ""),
        ("system.slice/sshd.service", ""),
    ]);
    check(&[Systemd], &[
        ("system.slice/sshd.service", "service sshd.service"),
        ("system.slice/system-getty.slice/getty@tty1.service", "service getty@tty1.service"),
        ("user.slice/user-1000.slice/session-3.scope", "service session-3.scope"),
        (r"machine.slice/machine-qemu\x2d1\x2dvm.scope/libvirt/vcpu0", r"service machine-qemu\x2d1\x2dvm.scope"),
        ("system.slice/docker-CID.scope/system.slice/sshd.service", ""),
        ("lxc.payload.shop/system.slice/sshd.service", ""),
        ("lxc/101/ns/system.slice/sshd.service", ""),
        ("some-other-runtime/box/user.slice/user-0.slice/session-3.scope", ""),
        ("user.slice/user-5.slice/user@5.service/app.slice/sshd.service", "service user@5.service"),
        ("system.slice/slurmstepd.scope", ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn every_lxc_layout() {
    check(ALL, &[
        ("lxc.payload.shop/system.slice/nginx.service", "container shop"),
        ("lxc.payload.sales_shop.eu/.lxc", "container sales_shop.eu"),
        ("lxc.payload.shop/system.slice/docker-CID.scope", "container shop"),
        ("lxc.payload.shop/lxc.payload.inner", "container shop"),
        ("lxc.payload/shop/init.scope", "container shop"),
        ("lxc/101/ns/system.slice/nginx.service", "container 101"),
        ("lxc.monitor.shop", ""),
        ("lxc.monitor/101", ""),
        ("lxc.pivot", ""),
        ("lxc.payload.", ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn every_pbs_layout() {
    check(ALL, &[
        ("pbs_jobs.service/jobid/12.server", "pbs 12"),
        ("pbs_jobs.service/jobid/12[3].head.example.org/inner", "pbs 12[3]"),
        ("pbs_jobs.service/jobid/12.server/pbs_jobs.service/jobid/13.server", "pbs 12"),
        ("pbs_jobs.service/jobs/12", "pbs 12"),
        ("pbs_jobs.service/jobs/12.server", "pbs 12"),
        ("pbs_jobs.service/jobs/12.1/1", "pbs 12"),
        ("pbs_jobs.service/jobs/12.4/1", "pbs 12[3]"),
        ("pbspro.service/jobid/12.server", "pbs 12"),
        ("pbspro/12.server", "pbs 12"),
        ("system.slice/web.service/pbs_jobs.service/jobid/12.server", "service web.service"),
    ]);
    check(&[Pbs], &[
        ("pbs_jobs.service/jobid", ""),
        ("pbs_jobs.service/jobid/12.server.orphan", ""),
        ("pbs_jobs.service/jobid/12[].server", ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn every_lsf_layout() {
    check(ALL, &[
        ("lsf/cluster1/job.19.2077.1790000000", "lsf 19"),
        ("lsf/cluster1/job.19[1].2077.1790000000/inner", "lsf 19[1]"),
        ("lsf/cluster1", ""),
        ("lsf/cluster1/job.x.1.2", ""),
        ("lsf/job.19.2077.1790000000", ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn every_grid_engine_layout() {
    let jobs = "ocs8012.slice/ocs8012-jobs.slice";
    check(ALL, &[
        (&format!("{jobs}/ocs8012.1234.scope"), "gridengine 1234"),
        (&format!("{jobs}/ocs8012.1234.5.scope"), "gridengine 1234.5"),
        (&format!("{jobs}/ocs8012-jobs-1234.slice/ocs8012.1234.master.scope"), "gridengine 1234"),
        (&format!("{jobs}/ocs8012-jobs-1234.5.slice/ocs8012.1234.5.1.node2.scope"), "gridengine 1234.5"),
        (&format!("{jobs}/other.1234.scope"), ""),
        ("ocs8012.slice/ocs8012-execd.service", "service ocs8012-execd.service"),
        ("system.slice/ocs8012.1234.scope", ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn every_nomad_layout() {
    check(ALL, &[
        ("nomad.slice/share.slice/UID.web.scope", "nomad UID.web"),
        ("nomad.slice/reserve.slice/UID.db.v2.scope/inner", "nomad UID.db.v2"),
        ("nomad.slice/UID.web.scope", "nomad UID.web"),
        ("nomad/UID.web", "nomad UID.web"),
        ("nomad/reserve/UID.web", "nomad UID.web"),
        ("nomad/share", ""),
        ("nomad.slice/share.slice/UID.scope", ""),
    ]);
}

#[test]
fn every_kind_has_an_example_that_it_finds() {
    assert_eq!(ALL, Follow::value_variants());
    for follow in ALL {
        assert!(example_path(*follow, 7).is_some(), "{follow:?}");
    }
    for scheduler in SCHEDULERS {
        let path = (scheduler.example_path)(7);
        let parts: Vec<&str> = path.split('/').collect();
        let found = owner(&parts, ALL).map(|found| (found.name.kind, found.depth));
        assert_eq!(found, Some((scheduler.kind, parts.len())), "{path}");
    }
}

#[test]
#[rustfmt::skip]
fn the_outermost_workload_wins() {
    check(ALL, &[
        ("system.slice/slurmstepd.scope/job_1/step_0/user/slurmstepd.scope/job_2", "slurm 1"),
        ("system.slice/slurmstepd.scope/job_1/kubelet.slice/kubelet-kubepods-podUID_.slice", "slurm 1"),
        ("kubepods/podUID/CID/kubepods/podHASH", "pod UID"),
        ("docker/CID/kubepods/podUID", "container CID"),
        ("docker/CID/system.slice/slurmstepd.scope/job_7", "container CID"),
        ("system.slice/web.service/libpod-payload-CID", "service web.service"),
    ]);
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn any_path_is_safe_and_only_a_pod_is_taken_from_its_parent(parts in prop::collection::vec(
        "(slurm|uid_1|job_[0-9é]|slurmstepd\\.scope|kubepods|docker|kubelet|a\\.slice|a\\.service|\
         (docker-)?[0-9a-f]{64}|(kubepods-)?pod[0-9a-f]{31}[0é_](\\.slice)?(:cri-containerd:)?|\\PC{0,9})",
        1..8,
    )) {
        let parts: Vec<&str> = parts.iter().map(String::as_str).collect();
        let (inner, outer) = (owner(&parts, ALL), owner(&parts[..parts.len() - 1], ALL));
        prop_assert!(outer.is_none() || inner == outer || inner.unwrap().name.kind.label == "pod");
    }
}
