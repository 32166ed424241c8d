"""A task counts its own cycles and instructions beside the agent, on a real kernel."""

import json

import pytest

import harness
from vm.guest import Guest
from vm.watch import Watch, seconds, status

SCOPE = "/sys/fs/cgroup/system.slice/slurmstepd.scope"


def running_shares(guest):
    """The part of its time for which each of a task's two events was on a counter."""
    rows = [list(map(int, line.split())) for line in guest.run("count_self").splitlines()]
    assert all((count > 0) == (running > 0) for count, _, running in rows)
    return [running / enabled for _, enabled, running in rows]


def test_aperf_and_irperf_leave_two_counters_and_jobs_are_still_sampled(binary, tmp_path):
    with Guest("granite-ridge", binary, tmp_path, bare_metal=True) as guest:
        # As systemd would, leave nothing but kernel threads in the root cgroup.
        guest.run(f"mkdir -p {SCOPE} /sys/fs/cgroup/init.scope")
        guest.run("echo 1 >/sys/fs/cgroup/init.scope/cgroup.procs")
        probe = json.loads(guest.run("hwc-exporter probe --json --workloads slurm"))
        assert probe["free_counters"] == 2
        with guest.start_agent("--workloads", "slurm") as agent:
            guest.run(f"mkdir {SCOPE}/job_1")
            guest.spawn(f"echo $$ >{SCOPE}/job_1/cgroup.procs; while :; do :; done")
            watch = Watch(agent)
            watch.true_rates(watch.figures(["cycles", "instructions", "flops"]))
            first = watch.scrape()
            assert running_shares(guest) == pytest.approx([1, 1], abs=0.01)
            assert seconds(first, watch.scrape(), "flops", "0", "scaled") == 0

            def billed():
                scrape = agent.scrape()
                families = ["hwc_workload_cycles_total", "hwc_workload_instructions_total"]
                totals = [scrape.sum(name, workload="1", method="sampled") for name in families]
                return all(totals) and totals

            cycles, instructions = harness.wait_for("the job's sampled counts", billed)
            assert instructions / cycles == pytest.approx(6e9 / 4e9, rel=0.05)

            # APERF goes on when the counters stop, which must not pass their zeros off as FLOPs.
            guest.set_pmu("cpu", silent=True)
            assert not watch.until_status("flops", "not_counting").series("hwc_cpu_flops_total")


def test_spare_counters_make_room_where_the_agent_fills_them_all(binary, tmp_path):
    with Guest("ice-lake", binary, tmp_path) as guest:
        with guest.start_agent():
            assert running_shares(guest) == [0, 0]
        with guest.start_agent(config="measurements: {spare_counters: 2}") as agent:
            assert running_shares(guest) == pytest.approx([1, 1], abs=0.01)
            watch = Watch(agent)
            first, last = watch.true_rates(watch.figures(["cycles", "instructions", "flops"]))
            assert seconds(first, last, "flops", "0", "scaled") == 0
            assert status(last, "l3_cache") == {"disabled"}
