"""A real Slurm runs real jobs with the shipped hooks: on cgroup v2 in the VM, and on v1 here."""

import contextlib
import json
import re
import shlex
import signal

import pytest

import cgroups
import tools
from vm.guest import Guest

HOOKS = tools.ROOT / "deploy/slurm"
CLUSTER = tools.ROOT / "tests/system/slurm/cluster.sh"
NOBODY = 65534


@pytest.fixture(scope="module")
def slurm():
    tools.apt("iproute2", "libhwloc15", "libnuma1", "libdbus-1-3", "libmunge2")
    packages = ["slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "munge"]
    return tools.debian("bookworm", *packages)


def check(report):
    """Returns the working job's record and output."""
    print(report)
    parts = re.split(r"^--- (.*)\n", report, flags=re.M)
    parts = dict(zip(parts[1::2], parts[2::2], strict=True))
    records = sorted(map(json.loads, parts["records"].splitlines()), key=lambda it: it["workload"])
    assert [record["workload"] for record in records] == ["1", "2", "3"]
    names = {"user": "nobody", "uid": NOBODY, "account": "physics", "partition": "batch"}
    assert all(names.items() <= record.items() and not record["partial"] for record in records)
    assert records[0]["cpus"] == re.findall(r"Cpus_allowed_list:\s*(\S+)", parts["output"])[0]
    assert re.findall(r"hwc-exporter: job (\d) on node1", parts["output"]) == ["1", "3"]
    assert (parts["root's file"], parts["node"]) == ("untouched\n", "idle\n")
    return records[0], parts["output"]


def script_seconds(output):
    """What the job's own script used, by the kernel's account."""
    return sum(map(int, re.findall(r"ticks (\d+) (\d+)", output)[0])) / 100


def test_cgroup_v2_in_the_vm(slurm, binary, tmp_path):
    with Guest("granite-ridge", binary, tmp_path, follow_tasks=True, share_host=True) as guest:
        arguments = shlex.join(map(str, [CLUSTER, slurm, binary, HOOKS, "v2"]))
        report = guest.run(
            f"""
            cd /sys/fs/cgroup
            mkdir init.scope system.slice
            echo 1 >init.scope/cgroup.procs
            echo 0 >init.scope/cgroup.procs
            echo +cpu +cpuset +memory >system.slice/cgroup.subtree_control
            for place in dev proc sys; do mount -o rbind /$place /host/$place; done
            chroot /host {arguments}
            """,
            timeout=600,
        )
    record, output = check(report)
    assert "slurmstepd.scope/job_1/" in output and "GFLOP/s" in output
    assert record["cpu_seconds"] > 0.9 * script_seconds(output)
    # The machine's description gives 20 GFLOP/s to whatever runs.
    assert record["flops"] == pytest.approx(20e9 * record["cpu_seconds"], rel=0.05)
    assert record["energy_joules"] > 0 and record["memory_bytes"] > 0


@pytest.mark.skipif(cgroups.UNIFIED == cgroups.MOUNT, reason="this machine has no cgroup v1")
def test_cgroup_v1_on_this_kernel(slurm, binary):
    with contextlib.ExitStack() as stack:
        names = ["unified", "freezer", "cpuset"]
        tops = {name: stack.enter_context(cgroups.private(cgroups.MOUNT / name)) for name in names}
        for file in ("cpuset.cpus", "cpuset.mems"):
            (tops["cpuset"] / file).write_text((tops["cpuset"].parent / file).read_text())
        # Slurm and the agent see only these folders, each as a whole hierarchy.
        binds = (f"mkdir /run/{name}; mount --bind {top} /run/{name}" for name, top in tops.items())
        script = f"""
            hostname node1; ip link set lo up
            mount -t tmpfs -o mode=755 cgroups /run; {"; ".join(binds)}
            mount --rbind /run /sys/fs/cgroup
            exec "$@"
        """
        namespaces = ["unshare", "-Cmnuipf", "--kill-child", "--mount-proc", "sh", "-ec", script]
        command = [*namespaces, "sh", CLUSTER, slurm, binary, HOOKS, "v1"]
        for top in tops.values():
            command = cgroups.command(top, *command)
        record, output = check(tools.run(*command, timeout=600))
    assert "/uid_65534/job_1/" in output
    assert record["methods"]["cpu_seconds"] == ["cpuset"]
    # Whatever else this machine runs on the job's CPUs is counted too.
    assert record["cpu_seconds"] > 0.9 * script_seconds(output)


@pytest.mark.parametrize("hook", ["prolog.sh", "epilog.sh"])
@pytest.mark.parametrize("trouble", ["no program", "no agent", "a stopped agent", "no variables"])
def test_hooks_succeed_whatever_is_wrong(hook, trouble, binary, start_agent, tmp_path):
    variables = {"PATH": str(tmp_path), "HWC_STATE_DIR": str(tmp_path), "SLURM_JOB_ID": "1"}
    if trouble != "no program":
        (tmp_path / "hwc-exporter").symlink_to(binary)
    if trouble == "no variables":
        del variables["SLURM_JOB_ID"]
    with contextlib.ExitStack() as stack:
        if trouble == "a stopped agent":
            agent = start_agent("--workloads", "slurm", "--state-dir", tmp_path)
            agent.process.send_signal(signal.SIGSTOP)
            stack.callback(agent.process.send_signal, signal.SIGCONT)
        tools.run(HOOKS / hook, env=variables, timeout=20)


def test_a_job_can_ask_for_the_counters_until_its_epilog(binary, start_agent, tmp_path):
    agent = start_agent("--simulate", "granite-ridge")
    (tmp_path / "hwc-exporter").symlink_to(binary)
    variables = {"PATH": str(tmp_path), "HWC_STATE_DIR": str(agent.state_dir)}
    variables |= {"HWC_PAUSE_COMMENT": "counters", "SLURM_JOB_ID": "1"}
    for hook, comment, holds in [
        ("prolog.sh", "other", []),
        ("prolog.sh", "counters", ["slurm-1"]),
        ("epilog.sh", "counters", []),
    ]:
        tools.run(HOOKS / hook, env=variables | {"SLURM_JOB_COMMENT": comment})
        assert [hold.name for hold in agent.state_dir.glob("holds/*")] == holds
