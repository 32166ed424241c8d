"""Our config bits equal those that perf encodes from its own tables, for every profile.

perf needs no hardware to encode an event: it takes the CPU from PERF_CPUID, and the PMUs' formats
from SYSFS_PATH. perf_names.yaml names the events, and gives the reason for each difference.
"""

import json
import os
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
import yaml

import harness
import tools

NAMES = yaml.safe_load((Path(__file__).parent / "perf_names.yaml").read_text())
PROFILES = {
    path.stem: yaml.safe_load(path.read_text())
    for path in (tools.ROOT / "config/profiles").glob("*.yaml")
}
OPT_INS = {
    source.get("opt_in", measurement)
    for profile in PROFILES.values()
    for measurement, sources in profile.get("measurements", {}).items()
    for source in sources
}
DEVICES = "/sys/bus/event_source/devices/"
# These have no tables: the kernel describes their events itself.
SELF_DESCRIBING = {"software", "msr", "power", "power_core", "cstate_core", "cstate_pkg"}
# Far above any real PMU's, so that the kernel refuses whatever perf tries to open.
FIRST_FAKE_TYPE = 10_000


def expand(pattern):
    """The shell's brace expansion: `a{0..1}{x,y}`."""
    innermost = re.search(r"\{([^{}]*)\}", pattern)
    if not innermost:
        return {pattern}
    first, dots, last = innermost[1].partition("..")
    choices = range(int(first), int(last) + 1) if dots else innermost[1].split(",")
    before, after = pattern[: innermost.start()], pattern[innermost.end() :]
    return set().union(*(expand(f"{before}{choice}{after}") for choice in choices))


def kind(pmu):
    return re.sub(r"_\d+$", "", pmu)


@pytest.fixture(scope="module")
def perf():
    # Debian 12's own perf is older than Zen 4's tables, but brings most libraries of a newer one.
    tools.apt("linux-perf", "libtraceevent1", "libdebuginfod1")
    return tools.debian("bookworm-backports", "linux-perf") / "usr/bin/perf"


class Machine:
    """A test machine, as the agent and as perf see it."""

    def __init__(self, name, binary, perf, folder):
        self.binary, self.perf, self.folder = binary, perf, folder
        self.capture = self.run("capture", "--simulate", name)
        report = self.probe(self.capture)
        self.profile = report["profile"]
        self.cpuid = "{vendor}-{family}-{model:X}-{stepping:X}".format(**report["cpu"])
        self.kinds = {}
        # One unit of each kind is enough.
        sysfs = re.sub(rf"^{DEVICES}\w+_[1-9]\d*/.*\n", "", self.capture, flags=re.M)
        for change in NAMES["sysfs_for_perf"]:
            sysfs = re.sub(change["find"], change["put"], sysfs)
        for path, text in re.findall(r"^(/sys/\S+) ?(.*)$", sysfs, re.M):
            if pmu := re.fullmatch(DEVICES + r"(\w+)/type", path):
                text = FIRST_FAKE_TYPE + len(self.kinds)
                self.kinds[text] = kind(pmu[1]).replace("mchbm", "hbm")
            file = folder / path.lstrip("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"{text}\n")

    def run(self, *arguments):
        return tools.run(self.binary, *arguments, env=harness.clean_environment())

    def probe(self, capture, enable=()):
        (self.folder / "capture").write_text(capture)
        config = {"measurements": {"enable": sorted(enable)}, "workloads": {"kinds": ["slurm"]}}
        (self.folder / "config").write_text(json.dumps(config))
        files = ["--from", self.folder / "capture", "--config", self.folder / "config"]
        return json.loads(self.run("probe", "--json", "--path.profiles", self.folder, *files))

    def our_events(self):
        """By measurement: those planned by default, when opted into, and as each fallback."""
        found = defaultdict(set)
        capture = re.sub(r"nmi_watchdog 0", "nmi_watchdog 1", self.capture)
        while True:
            events = self.probe(capture)["events"]
            events += self.probe(capture.replace("watchdog 1", "watchdog 0"), OPT_INS)["events"]
            without_msr = re.sub(rf"^{DEVICES}msr/.*\n", "", capture, flags=re.M)
            events += self.probe(without_msr)["events"]
            for event in events:
                bits = (kind(event["pmu"]), int(event["config"], 16), int(event["config1"], 16))
                if bits[0] not in SELF_DESCRIBING:
                    found[event["measurement"]].add(bits)
            for_memory = [e for e in events if e["measurement"] in ("memory_io", "memory_estimate")]
            used = {event["pmu"] for event in for_memory if not event["pmu"].startswith("cpu")}
            if not used:
                return found
            capture = re.sub(rf"^{DEVICES}({'|'.join(used)})/.*\n", "", capture, flags=re.M)

    def perf_events(self, name):
        """What perf makes of a name, on each kind of PMU that has it."""
        fake = {"SYSFS_PATH": str(self.folder / "sys"), "PERF_CPUID": self.cpuid}
        command = [self.perf, "stat", "-vv", "-e", name, "true"]
        log = subprocess.run(command, env=os.environ | fake, capture_output=True, text=True).stderr
        events = set()
        for attributes in log.split("perf_event_attr:")[1:]:
            pairs = re.findall(r"^  (?:\{ bp_addr, )?(\w+)(?: \})? +(\w+)", attributes, re.M)
            fields = dict(pairs)
            bits = (int(fields.get(word, "0"), 0) for word in ("config", "config1"))
            events.add((self.kinds[int(fields["type"])], *bits))
        assert events, f"perf does not know {name} on {self.cpuid}:\n{log}"
        return events

    def together(self, names):
        """One event with the bits of all these."""
        parts = set().union(*map(self.perf_events, names))
        (pmu,) = {part[0] for part in parts}
        config = config1 = 0
        for _, more, more1 in parts:
            config, config1 = config | more, config1 | more1
        return pmu, config, config1


def shown(events):
    return sorted(f"{pmu} {config:#x} {config1:#x}" for pmu, config, config1 in events)


def both_sides(machine):
    """Our events and perf's, each by measurement."""
    ours, theirs = machine.our_events(), defaultdict(set)
    for measurement, entries in NAMES["profiles"][machine.profile]["events"].items():
        for entry in entries:
            if isinstance(entry, str):
                theirs[measurement].update(*map(machine.perf_events, expand(entry)))
                continue
            assert entry["why"] in NAMES["reasons"]
            if "unnamed" in entry:
                unnamed = {event for event in ours[measurement] if event[0] == entry["unnamed"]}
                assert unnamed, f"{measurement} no longer uses {entry['unnamed']}"
                ours[measurement] -= unnamed
                continue
            for each in expand(entry.get("each", "")):
                parts = expand(entry["or"].replace("{each}", each))
                theirs[measurement].add(machine.together(parts))
    return [
        {name: shown(found) for name, found in side.items() if found} for side in (ours, theirs)
    ]


@pytest.mark.parametrize("profile", NAMES["profiles"])
def test_config_bits_equal_perfs(profile, binary, perf, tmp_path):
    machine = Machine(NAMES["profiles"][profile]["machine"], binary, perf, tmp_path)
    assert machine.profile == profile
    ours, theirs = both_sides(machine)
    assert ours == theirs


def test_zen_3s_flop_mask_on_zen_4_is_caught(binary, perf, tmp_path):
    right = (tools.ROOT / "config/profiles/amd-zen4.yaml").read_text()
    (tmp_path / "amd-zen4.yaml").write_text(right.replace("0x03,umask=0x1f", "0x03,umask=0x0f"))
    ours, theirs = both_sides(Machine("raphael", binary, perf, tmp_path))
    assert [name for name in theirs if ours[name] != theirs[name]] == ["flops"]


def test_every_profile_is_compared_or_has_no_tables():
    matching = {name for name, profile in PROFILES.items() if "match" in profile}
    assert matching == {*NAMES["profiles"], *NAMES["without_tables"]}
