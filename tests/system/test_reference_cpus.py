"""CPUID dumps and sysfs topologies of real machines, from the folder of --reference-data."""

import csv
import json
import re

import pytest

import harness
import tools

CPUS = "/sys/devices/system/cpu"

PROFILES = {
    "intel-haswell-ep": "intel-haswell-server",
    "intel-broadwell-ep": "intel-broadwell-server",
    "intel-skylake-client": "intel-skylake",
    "intel-skylake-sp": "intel-skylake-server",
    "intel-cascadelake-sp": "intel-skylake-server",
    "intel-icelake-sp": "intel-ice-lake-server",
    "intel-sapphirerapids-max": "intel-sapphire-rapids",
    "intel-emeraldrapids": "intel-sapphire-rapids",
    "intel-graniterapids": "intel-granite-rapids",
    "intel-alderlake": "intel-alder-lake",
    "intel-alderlake-avx512": "intel-alder-lake",
    "intel-alderlake-n": "intel-alder-lake",
    "intel-arrowlake": "intel-arrow-lake",
    "amd-zen1-naples": "amd-zen1-server",
    "amd-zen2-rome": "amd-zen2-server",
    "amd-zen3-milan": "amd-zen3-server",
    "amd-zen4-genoa": "amd-zen4-server",
    "amd-zen5-graniteridge": "amd-zen5",
    "amd-zen5-strixhalo": "amd-zen5",
    "amd-zen5-turin": "amd-zen5-server",
    "hygon-dhyana": "hygon-dhyana",
}


@pytest.fixture
def run(binary):
    return lambda *arguments: tools.run(binary, *arguments, env=harness.clean_environment())


def test_every_dump_gives_its_identity_level_and_profile(reference_data, run):
    folder = reference_data / "cpuid"
    rows = list(csv.DictReader((folder / "expected.tsv").read_text().splitlines(), delimiter="\t"))
    assert len(rows) == 28
    for row in rows:
        report = json.loads(run("probe", "--json", "--cpuid-dump", folder / row["file"]))
        expected = row | {key: int(row[key], 16) for key in ("family", "model")}
        for key in ("vendor", "family", "model", "isa_level"):
            assert report["cpu"][key] == expected[key], row["file"]
        assert report["profile"] == PROFILES.get(row["file"].removesuffix(".txt"), "generic")


@pytest.mark.parametrize(
    ("dump", "core", "fabric", "controllers", "each", "fpu_bits"),
    [
        ("amd-zen1-naples", 6, 4, None, None, None),  # this dump lacks the leaf
        ("amd-zen3-milan", 6, 4, None, None, 256),
        ("amd-zen4-genoa", 6, 16, 12, 4, 256),
        ("amd-zen5-graniteridge", 6, 16, 2, 4, 512),
        ("amd-zen5-strixhalo", 6, 8, 16, 4, 512),
        ("intel-skylake-sp", 4, None, None, None, None),
        ("intel-graniterapids", 8, None, None, None, None),
    ],
)
def test_counter_inventory(reference_data, run, dump, core, fabric, controllers, each, fpu_bits):
    report = run("probe", "--json", "--cpuid-dump", reference_data / f"cpuid/{dump}.txt")
    counters = json.loads(report)["counters"]
    keys = ["core", "fabric", "memory_controllers", "counters_per_memory_controller", "fpu_bits"]
    assert [counters[key] for key in keys] == [core, fabric, controllers, each, fpu_bits]


# No capture of a real machine's PMUs is public, so each topology takes a test machine's, with the
# CPU lists that its kernel would show. Sockets, cores and CPUs follow from each processor's model.
TOPOLOGIES = {
    "cascadelake-2s-snc2": ("cascade-lake", {"cpumask": "0-1"}, (2, 40, 80)),
    "skylake-sp-2s": ("cascade-lake", {"cpumask": "0,8"}, (2, 16, 32)),
    "haswell-2s-cpu0-offline": ("sapphire-rapids", {"cpumask": "4-5"}, (2, 17, 17)),
    "raptorlake-hybrid": ("raptor-lake", {"cpumask": "0"}, (1, 14, 20)),
    "arm-gb10": ("graviton2", {"cpus": "0-19"}, (1, 20, 20)),
}


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_real_topologies_are_planned_and_captured(reference_data, run, tmp_path, topology):
    machine, lists, (sockets, cores, cpus) = TOPOLOGIES[topology]
    borrowed = re.sub(rf"^({CPUS}|end$).*\n", "", run("capture", "--simulate", machine), flags=re.M)
    for file, listed in lists.items():
        borrowed = re.sub(rf"/{file} .*", f"/{file} {listed}", borrowed)
    lines = (reference_data / f"topology/topology-{topology}.txt").read_text().splitlines()
    real = "".join(f"/{line.replace(':', ' ', 1)}\n" for line in lines)
    (tmp_path / "capture").write_text(f"{borrowed}{real}end\n")

    report = json.loads(run("probe", "--json", "--from", tmp_path / "capture"))
    found = report["topology"]
    assert (found["sockets"], found["cores"], found["cpus"]) == (sockets, cores, cpus)
    assert report["problems"] == []
    wanted = ["cycles", "instructions"]
    wanted += [] if machine == "graviton2" else ["flops", "memory_io", "package_energy"]
    for name in wanted:
        rows = [row for row in report["measurements"] if row["name"] == name]
        assert [len(row["sockets"]) for row in rows if row["reason"] == "ok"] == [sockets], name

    # The same files as a real tree, through `capture`.
    for line in lines:
        path, content = line.split(":", 1)
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(content + "\n")
    run("capture", "--path.sysfs", tmp_path / "sys", tmp_path / "again")
    assert json.loads(run("probe", "--json", "--from", tmp_path / "again"))["topology"] == found
