"""`verify` on a real kernel with two NUMA nodes, whose simulated counters follow time and not work.

So energy is right, and must pass. FLOPs and bytes are wrong, and must not pass.
"""

import json

from vm.guest import Guest

ZONE = "/sys/class/powercap/intel-rapl:0"


def test_verify_judges_cgroups_energy_and_each_numa_node(binary, tmp_path):
    with Guest("genoa", binary, tmp_path, follow_tasks=True, numa=True) as guest:
        # The first socket's limit is below what its meter shows under load.
        guest.run(f"""
            mount -t tmpfs none /sys/class && mkdir -p {ZONE} && cd {ZONE}
            echo package-0 >name; echo 0 >energy_uj
            echo long_term >constraint_0_name; echo 100000000 >constraint_0_power_limit_uw
            mkdir /sys/fs/cgroup/hwc-verify-99999-flops.service
        """)
        with guest.start_agent() as agent:
            status, output = guest.attempt("hwc-exporter verify --json 2>/dev/null", timeout=900)
            assert 'paused holds={"verify-' in agent.log()
            assert "resumed" in agent.log()
        print(output)
        assert status == 3
        assert "hwc-verify" not in guest.run("ls /sys/fs/cgroup")

    findings = [json.loads(line) for line in output.splitlines()]
    over, under = (found for found in findings if found["measurement"] == "package_energy")
    assert (over["result"], over["limit_watts"]) == ("failed", 100)
    assert (under["result"], under["limit_watts"]) == ("passed", None)
    assert under["idle_watts"] < under["loaded_watts"] <= 210 * 1.05

    streams = [found for found in findings if found["numa_node"] is not None]
    assert [(found["numa_node"], found["cpu"]) for found in streams] == [(0, 1)] * 2 + [(1, 3)] * 2
    for stream in streams:
        assert stream["result"] != "passed"
        assert stream["measured"] is not None
        assert stream["bytes_per_second"] > 0

    # These counters run far ahead of an emulated CPU, so each cgroup is billed more than it did.
    jobs = [found for found in findings if "cgroup" in found["kernel"]]
    assert [job["measurement"] for job in jobs] == ["flops", "memory_io"]
    for job in jobs:
        assert job["result"] != "passed"
        assert job["measured"] > job["expected"] > 0
