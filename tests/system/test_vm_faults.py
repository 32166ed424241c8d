"""Faults in which the kernel matters. `Watch.fault` checks what must hold after every one."""

import os
import re
import time

import pytest

from vm.guest import Guest
from vm.watch import SLACK, Watch, gain, seconds, status

EVERY_SECOND = "sampling: {interval: 1s}\n"
CORE = ["cycles", "instructions", "flops", "branch_misses"]
# A fault lasts at least this many seconds.
WHILE = 2
MLOCK_ALLOWANCE = "/proc/sys/kernel/perf_event_mlock_kb"


@pytest.fixture(scope="module")
def booted(binary, tmp_path_factory):
    """Two sockets. CPUs 0 and 2 own their uncore units; the watchdog leaves five core counters."""
    folder = tmp_path_factory.mktemp("guest")
    with Guest("turin", binary, folder, programs=["chrt", "prlimit", "setpriv"]) as guest:
        # Neither of the kernel's safeguards may take CPU 2 from a real-time task.
        guest.run("""
            mount -t debugfs debug /sys/kernel/debug
            server=/sys/kernel/debug/sched/fair_server/cpu2/runtime
            [ ! -e $server ] || echo 0 >$server
            echo -1 >/proc/sys/kernel/sched_rt_runtime_us
        """)
        yield guest


@pytest.fixture
def guest(booted):
    """Put right after each test, so that one failure does not cause the next."""
    yield booted
    for process in list(booted.spawned):
        booted.end(process)
    set_online(booted, [1, 2, 3], True)
    booted.set_pmu("cpu", silent=False, watchdog=True, filtered=0)
    booted.write(MLOCK_ALLOWANCE, "516")
    booted.write("/proc/sys/kernel/nmi_watchdog", "1")


@pytest.fixture
def watch(guest):
    with guest.start_agent(config=EVERY_SECOND) as agent:
        yield Watch(agent)


def set_online(guest, cpus, online):
    guest.run("; ".join(f"echo {online:d} >/sys/devices/system/cpu/cpu{n}/online" for n in cpus))


def occupy(guest, arguments, wait_for):
    process = guest.spawn(f"exec occupy {arguments}", "/tmp/occupy")
    wait_for("the counters to be taken", lambda: "holding" in guest.run("cat /tmp/occupy"))
    return process


def hold_cpu_2(guest, wait_for):
    process = guest.spawn("exec taskset 4 /bin/chrt --fifo 99 sh -c 'while :; do :; done'")
    wait_for("it to be real-time", lambda: "FIFO" in guest.run(f"/bin/chrt --pid {process}"))
    return process


def reads_in_a_refresh(watch):
    time.sleep(0.2)
    before = watch.guest.statistics()
    watch.scrape()
    after = watch.guest.statistics()
    return [after[name] - before[name] for name in ("reads", "remote_reads")]


def test_a_refresh_reads_each_group_once_from_its_own_cpu(guest):
    # A reader that a busy host holds up is moved off its CPU until the next tick: then start anew.
    for _ in range(3):
        with guest.start_agent(config="sampling: {interval: 1m}") as agent:
            held = guest.statistics()
            rounds = [reads_in_a_refresh(Watch(agent)) for _ in range(3)]
        if not any(remote for _, remote in rounds):
            break
    assert 0 < held["groups"] < held["events"]
    assert rounds == [[held["groups"], 0]] * 3
    with guest.start_agent(config="sampling: {interval: 1m, readers: single}") as agent:
        watch = Watch(agent)
        watch.true_rates()
        reads, remote = reads_in_a_refresh(watch)
        assert reads == held["groups"] and remote > 0


@pytest.mark.parametrize("cpu", [1, 2], ids=["one", "uncore owner"])
def test_a_cpu_goes_offline_and_returns(guest, watch, cpu, wait_for):
    with watch.fault(fewer_cpus=True):
        set_online(guest, [cpu], False)
        wait_for("three CPUs", lambda: watch.scrape().sum("hwc_online_cpus") == 3)
        watch.true_rates(watch.figures(without_cpus=[cpu]))
        set_online(guest, [cpu], True)
        wait_for("four CPUs", lambda: watch.scrape().sum("hwc_online_cpus") == 4)


def test_a_socket_goes_offline_and_returns(guest, watch, wait_for):
    with watch.fault() as span:
        set_online(guest, [2, 3], False)
        wait_for("two CPUs", lambda: watch.scrape().sum("hwc_online_cpus") == 2)
        time.sleep(WHILE - 1)
        _, last = watch.true_rates(watch.figures(without_cpus=[2, 3]))
        assert not last.series("hwc_power_watts", socket="1")
        set_online(guest, [2, 3], True)
    for measurement in ("cycles", "memory_io", "package_energy"):
        assert span.seconds("missed", measurement, socket=1) > WHILE - SLACK
        assert span.seconds("missed", measurement, socket=0) == 0


@pytest.mark.parametrize("cpus", [[2], [2, 3]], ids=["uncore owner", "socket"])
def test_cpus_go_off_and_on_between_two_ticks(guest, cpus):
    with guest.start_agent(config="sampling: {interval: 1m}") as agent:
        with Watch(agent).fault() as span:
            set_online(guest, cpus, False)
            set_online(guest, cpus, True)
            time.sleep(WHILE)
        assert span.seconds("missed", "cycles", socket=1) > WHILE * len(cpus) / 2 - SLACK


def test_a_driver_is_loaded_late(binary, tmp_path):
    uncore = ["amd_df", "amd_l3", "amd_umc"]
    with (
        Guest("granite-ridge", binary, tmp_path, late=uncore) as guest,
        guest.start_agent(config=EVERY_SECOND) as agent,
    ):
        watch = Watch(agent)
        _, before = watch.true_rates(watch.figures(["cycles", "flops", "package_energy"]))
        assert status(before, "memory_io") == {"unsupported"}
        assert before.series("hwc_memory_estimated_io_bytes_total")
        guest.add_pmu(*uncore)
        _, after = watch.true_rates()
        assert not after.series("hwc_memory_estimated_io_bytes_total")
        assert seconds(before, after, "package_energy", "0", "missed") == 0


def test_confined_to_one_cpu_by_affinity(guest):
    with guest.start_agent(prefix="exec taskset 2") as agent:
        Watch(agent).true_rates()
        allowed = guest.run(f"cat /proc/{agent.pid}/task/*/status | grep Cpus_allowed_list")
        assert set(re.findall(r":\s*(\S+)", allowed)) == {"1"}


def test_confined_to_one_cpu_by_a_cpuset_while_it_runs(guest, watch):
    cgroup = "/sys/fs/cgroup/confined"
    with watch.fault():
        guest.run(f"mkdir {cgroup}; echo 1 >{cgroup}/cpuset.cpus")
        guest.run(f"echo {watch.agent.pid} >{cgroup}/cgroup.procs")
        time.sleep(WHILE)
        watch.true_rates()
        guest.run(f"echo {watch.agent.pid} >/sys/fs/cgroup/cgroup.procs")


def test_a_real_time_task_holds_a_cpu(guest, watch, wait_for):
    with watch.fault() as span:
        process = hold_cpu_2(guest, wait_for)
        before = guest.statistics()["remote_reads"]
        watch.true_rates()
        assert guest.statistics()["remote_reads"] > before, "its reader must have been moved"
        guest.end(process)
    assert span.seconds("missed", "cycles", socket=1) == 0

    hold_cpu_2(guest, wait_for)
    watch.scrape()
    watch.agent.stop()


def test_workloads_sum_to_the_node_through_faults(guest, wait_for):
    """The core group then samples cgroup switches, which changes how it opens, reads and dies."""
    with guest.start_agent("--workloads", "systemd", config=EVERY_SECOND) as agent:
        watch = Watch(agent, ["cycles", "flops", "memory_io", "package_energy"])
        with watch.fault(fewer_cpus=True) as span:
            set_online(guest, [2, 3], False)
            time.sleep(WHILE)
            set_online(guest, [2, 3], True)
            process = hold_cpu_2(guest, wait_for)
            watch.true_rates()
            guest.end(process)
        for node, workloads in [
            ("hwc_cpu_flops_total", "hwc_workload_flops_total"),
            ("hwc_energy_joules_total", "hwc_workload_energy_joules_total"),
        ]:
            gains = [gain(span.first, span.last, family) for family in (node, workloads)]
            assert gains[1] == pytest.approx(gains[0], rel=1e-6)


def test_isolated_cpus_get_no_thread_and_no_counter(binary, tmp_path):
    with Guest("turin", binary, tmp_path, kernel_arguments="isolcpus=3") as guest:
        with guest.start_agent("--detail", "cpu") as agent:
            watch = Watch(agent)
            first, last = watch.true_rates(watch.figures(["memory_io", "package_energy"]))
            assert status(last, "cycles") == {"ok", "isolated"}
            cpus = {sample.labels["cpu"] for sample in last.series("hwc_cpu_cycles_total")}
            assert cpus == {"0", "1", "2"}
            missed = seconds(first, last, "cycles", "1", "missed")
            assert missed == pytest.approx(seconds(first, last, "cycles", "1") / 2, abs=SLACK / 2)
            allowed = guest.run(f"cat /proc/{agent.pid}/task/*/status | grep Cpus_allowed_list")
            assert "3" not in allowed
        with guest.start_agent(config="sampling: {read_isolated_cpus: true}") as agent:
            Watch(agent).true_rates()


def test_the_process_is_stopped(watch):
    with watch.fault() as span:
        watch.agent.signal("STOP")
        time.sleep(float(os.environ.get("HWC_TEST_STOP_SECONDS", 2 * WHILE)))
        watch.agent.signal("CONT")
    assert span.seconds("missed", "cycles") == span.seconds("missed", "package_energy") == 0


def test_the_clock_is_stepped(guest, watch):
    with watch.fault() as span:
        for days in (400, -800, 400):
            guest.run(f"date -s @$(($(date +%s) + {days} * 86400))")
            time.sleep(0.5)
            assert watch.scrape().sum("hwc_power_watts", socket="0") == pytest.approx(280, rel=0.03)
    assert span.seconds("missed", "cycles") == 0


def test_a_soft_descriptor_limit_is_raised(guest):
    with guest.start_agent(prefix="ulimit -Sn 12; exec") as agent:
        Watch(agent).true_rates()


def test_under_a_hard_descriptor_limit_it_serves_and_names_the_number_needed(guest):
    with guest.start_agent(prefix="ulimit -n 48; exec", config=EVERY_SECOND) as agent:
        watch = Watch(agent)
        _, last = watch.true_rates(watch.figures(["cycles", "instructions"]))
        assert status(last, "l3_cache") == {"descriptor_limit"}
        assert not last.series("hwc_cache_misses_total")
        [needed] = set(re.findall(r"raise the hard limit to (\d+)", agent.log()))
        guest.run(f"/bin/prlimit --pid {agent.pid} --nofile={needed}")
        watch.true_rates()


def test_another_program_shares_the_counters(guest, watch, wait_for):
    with watch.fault() as span:
        process = occupy(guest, "3", wait_for)
        time.sleep(WHILE - 1)
        watch.true_rates()
        guest.end(process)
    assert span.seconds("scaled", "flops") > WHILE / 4


def test_another_program_takes_some_counters(guest, watch, wait_for):
    with watch.fault() as span:
        # With two left, the group must be split. With one, FLOPs cannot be counted at all.
        three = occupy(guest, "3 pinned", wait_for)
        watch.true_rates(watch.figures(["cycles", "instructions", "flops"]))
        fourth = occupy(guest, "1 pinned", wait_for)
        time.sleep(WHILE)
        assert not watch.until_status("flops", "starved").series("hwc_cpu_flops_total")
        watch.true_rates(watch.figures(["cycles", "instructions"]))
        guest.end(three)
        guest.end(fourth)
    assert span.seconds("missed", "flops") > WHILE - SLACK


def test_another_program_takes_all_counters(guest, watch, wait_for):
    with watch.fault() as span:
        process = occupy(guest, "5 pinned", wait_for)
        time.sleep(WHILE)
        assert not watch.until_status("cycles", "starved").series("hwc_cpu_cycles_total")
        watch.true_rates(watch.figures(["memory_io", "package_energy"]))
        guest.end(process)
    assert span.seconds("missed", "cycles") > WHILE - SLACK


def test_the_watchdog_takes_its_counter(guest):
    """Without it, the agent fills all six counters. The sysctl does not always tell of it."""
    guest.write("/proc/sys/kernel/nmi_watchdog", "0")
    guest.set_pmu("cpu", watchdog=False)
    with guest.start_agent(config=EVERY_SECOND + "events: ['cpu/event=0xc2/']") as agent:
        watch = Watch(agent)
        first, last = watch.true_rates()
        assert seconds(first, last, "flops", "0", "scaled") == 0
    guest.set_pmu("cpu", watchdog=True)
    with guest.start_agent(config=EVERY_SECOND + "events: ['cpu/event=0xc2/']") as agent:
        watch = Watch(agent)
        watch.true_rates(watch.figures(["cycles", "instructions", "flops"]))
        assert watch.scrape().sum("hwc_events_total", pmu="cpu") > 0
    assert guest.run("cat /proc/sys/kernel/nmi_watchdog") == "0"


def test_a_pmu_runs_and_counts_nothing_from_the_start(guest):
    guest.set_pmu("cpu", silent=True)
    with guest.start_agent(config=EVERY_SECOND) as agent:
        watch = Watch(agent)
        _, last = watch.true_rates(watch.figures(["memory_io", "package_energy"]))
        assert all(status(last, measurement) == {"not_counting"} for measurement in CORE)
        assert not last.series("hwc_cpu_cycles_total") and not last.series("hwc_cpu_flops_total")
        guest.set_pmu("cpu", silent=False)
        watch.true_rates()


def test_a_pmu_stops_counting_later(guest, watch):
    """As after a guest has migrated to another host."""
    with watch.fault() as span:
        guest.set_pmu("cpu", silent=True)
        # Nothing could show that the refresh in which it stops has counted too little.
        watch.scrape()
        time.sleep(WHILE)
        assert not watch.until_status("flops", "not_counting").series("hwc_cpu_flops_total")
        guest.set_pmu("cpu", silent=False)
    assert span.seconds("missed", "cycles") > WHILE - SLACK


def test_a_hypervisor_filters_the_flop_events(guest):
    guest.set_pmu("cpu", filtered=0x03)
    with guest.start_agent("--workloads", "systemd", config=EVERY_SECOND) as agent:
        watch = Watch(agent)
        _, last = watch.true_rates(watch.figures(["cycles", "instructions"]))
        assert status(last, "flops") == {"not_counting"}
        assert not last.series("hwc_cpu_flops_total")
        assert not last.series("hwc_workload_flops_total")


def test_counters_leap(guest, watch):
    with watch.fault() as span:
        for pmu in ("cpu", "amd_umc_0", "power"):
            guest.set_pmu(pmu, leap=True)
        for measurement in ("memory_io", "package_energy"):
            watch.until_status(measurement, "ok", "implausible")
    assert span.seconds("missed", "memory_io") > 0
    assert span.last.series("hwc_measurement_status", source="cpu", reason="implausible")


def test_a_memory_channel_is_silent(guest):
    guest.set_pmu("amd_umc_0", silent=True)
    try:
        with guest.start_agent(config=EVERY_SECOND) as agent:
            watch = Watch(agent)
            _, last = watch.true_rates(watch.figures(["package_energy"]))
    finally:
        guest.set_pmu("amd_umc_0", silent=False)
    assert last.sum("hwc_memory_channels", state="active", socket="0") == 11
    assert last.sum("hwc_memory_channels", state="silent") == 1


@pytest.mark.parametrize(("kib", "sampling"), [(64, "ok"), (0, "denied")])
def test_locked_memory_is_short(guest, kib, sampling):
    """As in a container, when other processes of the same user have used the allowance up."""
    guest.write(MLOCK_ALLOWANCE, str(kib))
    prefix = "ulimit -l 64; exec /bin/setpriv --bounding-set -ipc_lock"
    with guest.start_agent("--workloads", "systemd", prefix=prefix, config=EVERY_SECOND) as agent:
        _, last = Watch(agent, ["cycles", "flops"]).true_rates()
        assert status(last, "flops") == {"ok"}
        assert status(last, "cgroup_sampling") == {sampling}
        assert "grant CAP_IPC_LOCK" in agent.log()


def test_reads_of_topology_and_cgroups_block(guest, wait_for):
    """Opening a FIFO that nobody writes to blocks, as a hung driver does."""
    service = "/sys/fs/cgroup/system.slice/blocked.service"
    online = "/sys/devices/system/cpu/online"
    files = f"{service}/cpu.stat {service}/cpuset.cpus.effective"
    guest.run(f"mkdir -p {service}; echo +cpuset >{service}/../cgroup.subtree_control")
    guest.run("mkfifo /tmp/fifo")
    sleeper = guest.spawn(f"echo $$ >{service}/cgroup.procs; exec sleep 600")
    try:
        guest.run(f"for file in {files}; do mount --bind /tmp/fifo $file; done")
        with guest.start_agent("--workloads", "systemd", config=EVERY_SECOND) as agent:
            guest.run(f"mount --bind /tmp/fifo {online}")
            for name in ("cpu/online", "blocked.service"):
                wait_for("a read to block", lambda name=name: name in agent.log())
            agent.signal("HUP")
            wait_for("the reload", lambda: "reloaded" in agent.log())
            Watch(agent, ["cycles", "flops", "memory_io", "package_energy"]).true_rates()
    finally:
        guest.end(sleeper)
        guest.attempt(f"umount -l {files} {online}; rmdir {service} /sys/fs/cgroup/system.slice")


@pytest.mark.parametrize(
    ("name", "memory"), [("turin", {"ok", "isolated"}), ("cascade-lake", {"ok"})]
)
def test_nohz_full_on_a_sockets_first_cpu(binary, tmp_path, name, memory):
    """The kernel reads energy and Intel's uncore on any CPU of the package, but not AMD's."""
    with (
        Guest(name, binary, tmp_path, kernel_arguments="nohz_full=2") as guest,
        guest.start_agent(config="sampling: {interval: 1m}") as agent,
    ):
        assert guest.run("cat /sys/devices/system/cpu/nohz_full").strip() == "2"
        watch = Watch(agent, ["package_energy", *(["memory_io"] if memory == {"ok"} else [])])
        _, last = watch.true_rates()
        assert status(last, "memory_io") == memory
        assert ("reads amd_umc only on a CPU" in agent.log()) == ("isolated" in memory)
        # A reader that a busy host holds up reads from afar until the next tick.
        assert any(reads_in_a_refresh(watch)[1] == 0 for _ in range(150))


def test_reloading_loses_nothing(guest, watch, wait_for):
    def reload(text, done):
        guest.write(watch.agent.CONFIG, text)
        watch.agent.signal("HUP")
        wait_for("the reload", done)

    with watch.fault() as span:
        reload(
            EVERY_SECOND + "measurements: {enable: [l2_cache]}",
            lambda: status(watch.scrape(), "l2_cache") == {"ok"},
        )
        watch.true_rates()
        reload("samplnig: {}", lambda: "samplnig" in watch.agent.log())
        assert status(watch.scrape(), "l2_cache") == {"ok"}
        reload(EVERY_SECOND, lambda: status(watch.scrape(), "l2_cache") == {"opt_in"})
    assert span.seconds("missed", "memory_io") == span.seconds("missed", "package_energy") == 0
