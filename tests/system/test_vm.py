"""The unmodified binary on a real kernel, whose simulated PMUs count at known rates."""

import json
import re

import pytest

import tools
from vm.guest import Guest
from vm.watch import Watch, seconds, status

# Each with what has to multiplex on it.
MACHINES = {
    "granite-ridge": None,
    "strix-halo": None,
    "sapphire-rapids": None,
    "sapphire-rapids-generic": None,
    "turin-df": "memory_io",
    "milan": "memory_io",
    "genoa": "memory_io",
    "ice-lake": None,
    "granite-rapids": None,
}
# BusyBox has a setpriv of its own, which cannot change users.
AS_NOBODY = "/bin/setpriv --reuid=65534 --regid=65534 --clear-groups"


@pytest.mark.parametrize("name", MACHINES)
def test_known_rates_are_met(name, binary, tmp_path):
    with Guest(name, binary, tmp_path) as guest, guest.start_agent() as agent:
        watch = Watch(agent)
        figures = watch.figures()
        if "msr" not in guest.machine["pmus"]:
            # Then it comes from /proc/stat, and the guest is really idle.
            figures = [figure for figure in figures if figure.measurement != "active_time"]
        first, last = watch.true_rates(figures)

        assert last.sum("hwc_host_info", simulated="false") == 1
        for measurement, expected in guest.machine["expect"].items():
            reason = expected if isinstance(expected, str) else "ok"
            assert status(last, measurement) == {reason}, measurement
        assert seconds(first, last, "cycles", "0", "scaled") == 0
        if shared := MACHINES[name]:
            scaled = seconds(first, last, shared, "0", "scaled") / seconds(first, last, shared, "0")
            assert 0.1 < scaled < 0.9
        if name == "strix-halo":
            assert not last.series("hwc_memory_io_bytes_total")
            assert "modprobe" not in guest.run("hwc-exporter probe")


@pytest.fixture(scope="module")
def desktop(binary, tmp_path_factory):
    tools.apt("libcap2-bin")
    programs = ["setpriv", "/sbin/setcap"]
    folder = tmp_path_factory.mktemp("guest")
    with Guest("granite-ridge", binary, folder, programs=programs) as guest:
        yield guest


@pytest.mark.parametrize(("paranoid", "choice"), [(2, 0), (3, 0), (3, 1)])
def test_without_privileges_it_serves_and_its_remedy_works(desktop, paranoid, choice):
    desktop.run(f"sysctl kernel.perf_event_paranoid={paranoid}")
    # At level 3 even this capability is refused, which is why the remedy differs.
    desktop.run(f"setcap cap_perfmon{'+' if paranoid == 3 else '-'}ep /bin/hwc-exporter")
    with desktop.start_agent(prefix=f"exec {AS_NOBODY}") as agent:
        scrape = agent.scrape()
        assert status(scrape, "cycles") == status(scrape, "package_energy") == {"denied"}
        assert not scrape.series("hwc_cpu_cycles_total")
        [line] = [line for line in agent.log().splitlines() if "denied" in line and "`" in line]
    probe = json.loads(desktop.run(f"{AS_NOBODY} hwc-exporter probe --json"))
    [remedy] = {row["remedy"] for row in probe["measurements"] if row["reason"] == "denied"}
    assert remedy in line

    for command in re.findall(r"`sudo ([^`]+)`", remedy.split(", or ")[choice]):
        desktop.run(command)
    with desktop.start_agent(prefix=f"exec {AS_NOBODY}") as agent:
        Watch(agent).true_rates()
