"""Attribution on a real kernel with simulated counters that stop on idle CPUs.

They prove the arithmetic and the use of the kernel, not any processor.
"""

import contextlib
import json

import pytest

import harness
from vm.guest import Guest

JOBS = "/sys/fs/cgroup/system.slice/slurmstepd.scope"
FLOPS = "hwc_workload_flops_total"
JOULES = "hwc_workload_energy_joules_total"
CPU_SECONDS = "hwc_workload_cpu_seconds_total"
NODE_FAMILIES = {
    "hwc_workload_cycles_total": "hwc_cpu_cycles_total",
    "hwc_workload_instructions_total": "hwc_cpu_instructions_total",
    FLOPS: "hwc_cpu_flops_total",
    "hwc_workload_memory_io_bytes_total": "hwc_memory_io_bytes_total",
    JOULES: "hwc_energy_joules_total",
}
# What the machine's description gives to each busy CPU.
FLOPS_PER_SECOND = 20e9
SPIN = "while :; do :; done"


@contextlib.contextmanager
def slurm_node(machine, binary, folder):
    """A guest with the cgroups that systemd and slurmd would have made."""
    with Guest(machine, binary, folder, follow_tasks=True) as guest:
        # As systemd would, leave nothing but kernel threads in the root cgroup.
        guest.run(f"""
            mkdir -p /sys/fs/cgroup/init.scope {JOBS}
            echo 1 >/sys/fs/cgroup/init.scope/cgroup.procs
            for at in {JOBS}/.. {JOBS}; do echo +cpu +cpuset >$at/cgroup.subtree_control; done
        """)
        yield guest


@pytest.fixture(scope="module")
def guest(binary, tmp_path_factory):
    with slurm_node("granite-ridge", binary, tmp_path_factory.mktemp("guest")) as guest:
        yield guest


@contextlib.contextmanager
def job(guest, number, script=SPIN, cpus="1", weight=100, percent=100):
    """`percent` is its share of the full FLOP and fill rates."""
    at = f"{JOBS}/job_{number}"
    guest.run(f"mkdir {at}; echo {cpus} >{at}/cpuset.cpus; echo {weight} >{at}/cpu.weight")
    guest.spawn(f"echo $$ >{at}/cgroup.procs; echo -n work{percent} >/proc/self/comm; {script}")
    harness.wait_for("the job to start", lambda: guest.run(f"cat {at}/cgroup.procs"))
    try:
        yield at
    finally:
        guest.run(f"echo 1 >{at}/cgroup.kill; until rmdir {at}; do sleep 0.1; done")


class Window:
    """What counters gained between two scrapes that are `seconds` apart by the agent's account."""

    def __init__(self, agent, seconds):
        self.before = agent.scrape()

        def long_enough():
            agent.guest.run(f"sleep {seconds}")
            self.after = agent.scrape()
            return self.sum("hwc_coverage_seconds_total", measurement="package_energy") >= seconds

        harness.wait_for(f"{seconds} s of counting", long_enough)

    def sum(self, name, **labels):
        return (self.after.sum(name, **labels) or 0) - (self.before.sum(name, **labels) or 0)

    def check_sums(self):
        for workloads, node in NODE_FAMILIES.items():
            assert self.sum(workloads) == pytest.approx(self.sum(node), rel=0.01), node
            assert self.sum(node) > 0


def record(guest, number):
    line = harness.wait_for("its record", lambda: guest.run(f"hwc-exporter jobs --json {number}"))
    return json.loads(line)


def finished_record(guest, number):
    harness.wait_for("the job to end", lambda: record(guest, number)["end"])
    return record(guest, number)


def kernel_cpu_seconds(guest, cgroup):
    """The kernel's own account of a cgroup's CPU time, which no counter affects."""
    return int(guest.run(f"cat {cgroup}/cpu.stat").split()[1]) / 1e6


def stop_processes(guest, cgroup):
    """Ends a job's work but keeps its cgroup, and returns the CPU seconds that it used."""
    guest.run(f"""
        echo 1 >{cgroup}/cgroup.kill
        while grep -q . {cgroup}/cgroup.procs; do sleep 0.1; done
    """)
    return kernel_cpu_seconds(guest, cgroup)


def one_cpu_of_each_core(guest):
    return sorted({place["core"] for place in guest.places})


def test_two_jobs_share_one_cpu_three_to_one(guest):
    with guest.start_agent("--workloads", "slurm") as agent:
        with job(guest, 1, weight=300), job(guest, 2, weight=100):
            window = Window(agent, 8)
        flops = [window.sum(FLOPS, workload=number) for number in ("1", "2")]
        seconds = window.sum("hwc_coverage_seconds_total", measurement="flops", state="counted")
        truth = [FLOPS_PER_SECOND * seconds * share for share in (0.75, 0.25)]
        print(f"FLOPs over the truth: {flops[0] / truth[0]:.4f} and {flops[1] / truth[1]:.4f}")
        assert flops == pytest.approx(truth, rel=0.05)
        assert window.sum("hwc_coverage_seconds_total", measurement="flops", state="scaled") == 0
        window.check_sums()


def test_flops_and_bytes_follow_the_work_and_not_the_time(guest):
    with guest.start_agent("--workloads", "slurm") as agent:
        with job(guest, 3, percent=75), job(guest, 4, percent=25):
            window = Window(agent, 3)
        for family, method in ((FLOPS, "sampled"), ("hwc_workload_memory_io_bytes_total", "fills")):
            busy, lazy = (
                window.sum(family, workload=n, method=method) / window.sum(CPU_SECONDS, workload=n)
                for n in ("3", "4")
            )
            # Going by time would give 1.
            assert busy / lazy == pytest.approx(3, rel=0.05), family


@pytest.mark.parametrize("method", ["core_energy", "cycles"])
def test_a_lone_job_does_not_pay_for_the_idle_machine(guest, method):
    config = "measurements: {disable: [core_energy]}" if method == "cycles" else None
    with guest.start_agent("--workloads", "slurm", config=config) as agent:
        with job(guest, 5):
            window = Window(agent, 4)
        joules = window.sum("hwc_energy_joules_total")
        share, idle = (
            window.sum(JOULES, kind=k, method=method) / joules for k in ("slurm", "idle")
        )
        print(f"one core of two pays {share:.3f}, and idle {idle:.3f}")
        # The rest is the scrapes' own work, which emulation makes slow.
        assert 0.4 < share < 0.6 and 0.25 < idle < 0.51
        window.check_sums()


def test_cpus_read_remotely_go_to_the_job_that_owns_them(guest):
    config = "sampling: {readers: single}"
    with guest.start_agent("--workloads", "slurm", config=config, prefix="exec taskset 1") as agent:
        with job(guest, 6, cpus="3"):
            window = Window(agent, 3)
        seconds = window.sum("hwc_coverage_seconds_total", measurement="flops")
        assert window.sum(FLOPS, workload="6", method="cpuset") > 0
        assert window.sum(FLOPS, workload="6") == pytest.approx(FLOPS_PER_SECOND * seconds, rel=0.1)
        window.check_sums()


def test_pause_releases_every_programmable_counter_and_energy_continues(guest):
    count = "grep programmable_events /proc/simpmu"
    with job(guest, 7):
        with guest.start_agent("--workloads", "slurm") as agent:
            Window(agent, 1)
            assert guest.statistics()["programmable_events"] > 0
            assert guest.run(f"hwc-exporter pause mine; {count}").split()[-1] == "0"
            agent.signal("KILL")
        with guest.start_agent("--workloads", "slurm") as agent:
            paused = Window(agent, 2)
            assert guest.statistics()["programmable_events"] == 0
            assert paused.after.sum(FLOPS) is None
            assert paused.sum(JOULES, workload="7", method="core_energy") > 0
            guest.run("hwc-exporter resume mine")
            harness.wait_for("FLOPs", lambda: agent.scrape().sum(FLOPS, workload="7"))
    with guest.start_agent("--workloads", "slurm"):
        measured = record(guest, 7)["measured_fraction"]
        assert 0 < measured["flops"] < measured["energy_joules"] < 1


def test_lost_samples_are_unattributed_and_never_the_next_jobs(guest):
    guest.run("mkfifo /tmp/ping /tmp/pong")
    # Two switches a round, and several times what a ring holds.
    ping = "exec 3>/tmp/ping 4</tmp/pong; for n in $(seq 8000); do echo >&3; read x <&4; done"
    pong = "exec 3</tmp/ping 4>/tmp/pong; while read x <&3; do echo >&4; done"
    with guest.start_agent("--workloads", "slurm") as agent:
        with job(guest, 8, "sleep 999"), job(guest, 9, "sleep 999"), job(guest, 10, "sleep 999"):
            before = agent.scrape()
            agent.signal("STOP")
            guest.spawn(f"echo $$ >{JOBS}/job_8/cgroup.procs; {pong}")
            guest.run(f"echo 0 >{JOBS}/job_9/cgroup.procs; {ping}")
            agent.signal("CONT")
            guest.run(f"echo 0 >{JOBS}/job_10/cgroup.procs; sleep 0.1")
            after = agent.scrape()
            used = {n: kernel_cpu_seconds(guest, f"{JOBS}/job_{n}") for n in ("8", "9", "10")}
        lost = after.sum(FLOPS, kind="unattributed") - (before.sum(FLOPS, kind="unattributed") or 0)
        assert lost > after.sum(FLOPS, workload="9")
        for number, seconds in used.items():
            most = seconds * 1.05 + 0.1
            assert after.sum(FLOPS, workload=number) < FLOPS_PER_SECOND * most
        assert record(guest, 9)["measured_fraction"]["flops"] < 0.95


def test_multiplexing_by_another_program_shows_in_coverage_and_the_record(guest):
    with guest.start_agent("--workloads", "slurm") as agent:
        rival = guest.spawn("exec occupy 5")
        with job(guest, 11):
            window = Window(agent, 3)
        guest.end(rival)
        assert window.sum("hwc_coverage_seconds_total", measurement="flops", state="scaled") > 0.5
        window.check_sums()
        assert record(guest, 11)["measured_fraction"]["flops"] < 0.8


@pytest.mark.parametrize(("number", "method"), [(12, "core_energy"), (13, "cycles")])
def test_one_thread_on_every_core_pays_for_the_package(guest, number, method):
    cpus = one_cpu_of_each_core(guest)
    assert 2 * len(cpus) == len(guest.places)
    threads = "".join(f"taskset -c {cpu} sh -c '{SPIN}' & " for cpu in cpus) + "wait"
    config = "measurements: {disable: [core_energy]}" if method == "cycles" else None
    with guest.start_agent("--workloads", "slurm", config=config) as agent:
        with job(guest, number, threads, cpus=",".join(map(str, cpus))):
            window = Window(agent, 10)
        bill = finished_record(guest, number)
    joules = window.sum("hwc_energy_joules_total")
    watts = joules / window.sum("hwc_coverage_seconds_total", measurement="package_energy")
    in_series = window.sum(JOULES, workload=str(number), method=method) / joules
    in_ledger = bill["energy_joules"] / (watts * bill["cpu_seconds"] / len(cpus))
    print(f"it pays {in_series:.3f} of the package in the series, {in_ledger:.3f} in the ledger")
    # The rest is the scrapes' own work, which emulation makes slow.
    assert 0.9 < in_series <= 1
    assert 0.9 < in_ledger < 1.05


def test_a_job_that_pins_every_counter_pays_its_time_and_energy(guest):
    pinner_cpu, neighbour_cpu = one_cpu_of_each_core(guest)
    with guest.start_agent("--workloads", "slurm") as agent:
        # It joins its job with the counters in hand and leaves with them, so that no part of the
        # job can be counted. The watchdog has the sixth counter.
        pinner_cgroup = f"{JOBS}/job_14"
        process = guest.spawn(f"exec taskset -c {pinner_cpu} occupy 5 self", "/tmp/occupy")
        harness.wait_for("its counters", lambda: "holding" in guest.run("cat /tmp/occupy"))
        with job(guest, 15, cpus=neighbour_cpu) as neighbour_cgroup:
            guest.run(f"""
                kill -STOP {process}; mkdir {pinner_cgroup}
                echo {process} >{pinner_cgroup}/cgroup.procs; kill -CONT {process}
            """)
            window = Window(agent, 8)
            guest.run(f"""
                kill -STOP {process}; sleep 0.1; cat {pinner_cgroup}/cpu.stat >/tmp/cpu.stat
                echo {process} >/sys/fs/cgroup/init.scope/cgroup.procs; rmdir {pinner_cgroup}
            """)
            guest.end(process)
            pinner_seconds = kernel_cpu_seconds(guest, "/tmp")
            neighbour_seconds = stop_processes(guest, neighbour_cgroup)
        pinner, neighbour = finished_record(guest, 14), finished_record(guest, 15)
    print(f"the kernel gives {pinner_seconds} s to {pinner}, {neighbour_seconds} s to {neighbour}")

    assert pinner["cpu_seconds"] == pytest.approx(pinner_seconds, rel=0.03)
    assert pinner["flops"] is None
    assert window.after.sum(FLOPS, workload="14") is None
    assert neighbour["cpu_seconds"] == pytest.approx(neighbour_seconds, rel=0.03)
    assert neighbour["flops"] == pytest.approx(FLOPS_PER_SECOND * neighbour_seconds, rel=0.03)

    # Both cores are always busy, and a simulated core's energy follows its threads' busy time. So
    # the two jobs and the agent itself owe the package in proportion to their time.
    joules = window.sum("hwc_energy_joules_total")
    busy_seconds = window.sum("hwc_cpu_active_seconds_total")
    for number in ("14", "15"):
        paid = window.sum(JOULES, workload=number) / joules
        owed = window.sum(CPU_SECONDS, workload=number) / busy_seconds
        print(f"job {number} pays {paid:.3f} of the package for {owed:.3f} of the busy time")
        assert paid == pytest.approx(owed, rel=0.05), number
    pinner_watts = pinner["energy_joules"] / pinner_seconds
    assert pinner_watts == pytest.approx(neighbour["energy_joules"] / neighbour_seconds, rel=0.1)


def test_where_the_core_groups_rotate_a_job_gets_its_time_and_flops(binary, tmp_path):
    flops_per_second = 15.9e9  # of a busy CPU, by the machine's description
    with slurm_node("cascade-lake", binary, tmp_path) as guest:
        with guest.start_agent("--workloads", "slurm") as agent:
            with job(guest, 16) as cgroup:
                window = Window(agent, 6)
                seconds = stop_processes(guest, cgroup)
            bill = finished_record(guest, 16)
    print(f"the kernel gives {seconds} s to {bill}")
    assert window.sum("hwc_coverage_seconds_total", measurement="flops", state="scaled") > 1
    assert bill["cpu_seconds"] == pytest.approx(seconds, rel=0.03)
    assert bill["flops"] == pytest.approx(flops_per_second * seconds, rel=0.05)
    assert bill["methods"]["flops"] == ["time_share"]
    flops = window.sum(FLOPS, workload="16", method="time_share")
    assert flops / window.sum(CPU_SECONDS, workload="16") == pytest.approx(
        flops_per_second, rel=0.05
    )
