//! Which cgroup paths name a workload. Pure: whether a path deserves trust is the tracker's job.

use crate::config::Follow;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Slurm,
    Pod,
    Container,
    Service,
}

impl Kind {
    pub fn label(self) -> &'static str {
        match self {
            Kind::Slurm => "slurm",
            Kind::Pod => "pod",
            Kind::Container => "container",
            Kind::Service => "service",
        }
    }
}

impl From<Follow> for Kind {
    fn from(follow: Follow) -> Kind {
        match follow {
            Follow::Slurm => Kind::Slurm,
            Follow::Kubernetes => Kind::Pod,
            Follow::Containers => Kind::Container,
            Follow::Systemd => Kind::Service,
        }
    }
}

/// A workload as its cgroup names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub kind: Kind,
    /// For Slurm this is a job id or a SLUID.
    pub id: String,
}

/// The workload that a path, relative to its hierarchy, belongs to, and how many of the path's
/// parts name that workload's own folder.
pub fn owner(parts: &[&str], kinds: &[Kind]) -> Option<(Name, usize)> {
    let mut winner: Option<(Name, usize)> = None;
    let mut nested = false;
    for depth in 1..=parts.len() {
        let Some(name) = named(&parts[..depth]) else { continue };
        // The init system of a container or a user has units named like the host's.
        let foreign_unit = nested && name.kind == Kind::Service;
        nested = true;
        let wins = winner.as_ref().is_none_or(|(outer, outer_depth)| {
            name.kind == Kind::Pod && hosts_pods(outer, &parts[*outer_depth..depth])
        });
        if wins && !foreign_unit && kinds.contains(&name.kind) {
            winner = Some((name, depth));
        }
    }
    winner
}

/// The outermost workload wins, unless it is only the place where a kubelet's pods are kept.
fn hosts_pods(outer: &Name, below: &[&str]) -> bool {
    match outer.kind {
        Kind::Container => below.iter().any(|part| matches!(*part, "kubelet" | "kubelet.slice")),
        Kind::Service => matches!(below, [only] if only.contains(CONTAINERD_COLON)),
        Kind::Slurm | Kind::Pod => false,
    }
}

const CONTAINERD_COLON: &str = ".slice:cri-containerd:";

fn named(parts: &[&str]) -> Option<Name> {
    let (last, above) = parts.split_last()?;
    let name = |kind, id: &str| Name { kind, id: id.to_owned() };
    None.or_else(|| slurm(above, last).map(|id| name(Kind::Slurm, id)))
        .or_else(|| pod(above, last).map(|uid| name(Kind::Pod, &uid.replace('_', "-"))))
        .or_else(|| container(above, last).map(|id| name(Kind::Container, id)))
        .or_else(|| is_unit(above, last).then(|| name(Kind::Service, last)))
}

fn slurm<'a>(above: &[&str], last: &'a str) -> Option<&'a str> {
    let job_id = last.strip_prefix("job_").filter(|id| is_number(id));
    match above {
        [.., scope] if *scope == "slurmstepd.scope" || scope.ends_with("_slurmstepd.scope") => {
            job_id.or(is_sluid(last).then_some(last))
        }
        [.., top, user] if *top == "slurm" || top.starts_with("slurm_") => {
            job_id.filter(|_| user.strip_prefix("uid_").is_some_and(is_number))
        }
        _ => None,
    }
}

/// Only Slurm on cgroup v1 puts the job's user in its path.
pub fn slurm_uid(job_path: &str) -> Option<u32> {
    job_path.rsplit('/').nth(1)?.strip_prefix("uid_")?.parse().ok()
}

pub fn is_sluid(text: &str) -> bool {
    let digit = |c| "0123456789ABCDEFGHJKMNPQRSTVWXYZ".contains(c);
    text.strip_prefix('s').is_some_and(|rest| rest.len() == 13 && rest.chars().all(digit))
}

pub fn is_number(text: &str) -> bool {
    (1..=20).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn pod<'a>(above: &[&str], last: &'a str) -> Option<&'a str> {
    let uid = if let [.., "kubepods"] | [.., "kubepods", "burstable" | "besteffort"] = above {
        last.strip_prefix("pod")?
    } else {
        let slice = match last.split_once(CONTAINERD_COLON) {
            Some((slice, _)) => slice,
            None => last.strip_suffix(".slice")?,
        };
        let (class, uid) = slice.rsplit_once("-pod")?;
        let classes = ["kubepods", "kubepods-burstable", "kubepods-besteffort"];
        classes.iter().any(|known| class.ends_with(known)).then_some(uid)?
    };
    // A static pod's has no separators.
    let digits = uid.replace(['-', '_'], "");
    (matches!(uid.len(), 32 | 36) && is_hex(&digits, 32)).then_some(uid)
}

fn container<'a>(above: &[&str], last: &'a str) -> Option<&'a str> {
    let unit = last.strip_suffix(".scope").unwrap_or(last);
    let prefixed = ["docker-", "libpod-payload-", "libpod-"].map(|start| unit.strip_prefix(start));
    let bare = above.ends_with(&["docker"]).then_some(last);
    prefixed.into_iter().chain([bare]).flatten().find(|id| is_hex(id, 64))
}

fn is_unit(above: &[&str], last: &str) -> bool {
    let is_scope = |start| last.starts_with(start) && last.ends_with(".scope");
    above.last().is_none_or(|parent| parent.ends_with(".slice"))
        && (last.ends_with(".service") || is_scope("session-") || is_scope("machine-"))
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Kind::*;
    use super::*;

    const ALL: &[Kind] = &[Slurm, Pod, Container, Service];
    const UID: &str = "0b9c1f6e-52d4-4a7b-8e13-7f20c5d9a641";

    /// Paths and answers have `UID`, `UID_` and `CID` for the long identifiers.
    fn check(kinds: &[Kind], cases: &[(&str, &str)]) {
        let expand = |text: &str| {
            let text = text.replace("UID_", &UID.replace('-', "_")).replace("UID", UID);
            text.replace("CID", &"5e".repeat(32)).replace("HASH", &"a1".repeat(16))
        };
        for (path, expected) in cases {
            let path = expand(path);
            let found = owner(&path.split('/').collect::<Vec<_>>(), kinds);
            let found = found.map(|(name, _)| format!("{} {}", name.kind.label(), name.id));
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
        assert_eq!(slurm_uid("/sys/fs/cgroup/freezer/slurm/uid_1000/job_42"), Some(1000));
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
        check(&[Container], &[
            ("docker/CID", "container CID"),
            ("system.slice/docker-CID.scope", "container CID"),
            ("machine.slice/libpod-CID.scope/container", "container CID"),
            ("libpod_parent/libpod-CID", "container CID"),
            ("user.slice/user-1000.slice/user@1000.service/user.slice/libpod-CID.scope", "container CID"),
            ("system.slice/web.service/libpod-payload-CID", "container CID"),
            ("machine.slice/libpod-conmon-CID.scope", ""),
            ("docker/buildkit/CID", ""),
            ("system.slice/sshd.service", ""),
        ]);
        check(&[Service], &[
            ("system.slice/sshd.service", "service sshd.service"),
            ("system.slice/system-getty.slice/getty@tty1.service", "service getty@tty1.service"),
            ("user.slice/user-1000.slice/session-3.scope", "service session-3.scope"),
            (r"machine.slice/machine-qemu\x2d1\x2dvm.scope/libvirt/vcpu0", r"service machine-qemu\x2d1\x2dvm.scope"),
            ("system.slice/docker-CID.scope/system.slice/sshd.service", ""),
            ("system.slice/slurmstepd.scope", ""),
        ]);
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
            prop_assert!(outer.is_none() || inner == outer || inner.unwrap().0.kind == Pod);
        }
    }
}
