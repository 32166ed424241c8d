"""The unit and the Debian package, under a real systemd and dpkg in a sandbox."""

import os
import re
from pathlib import Path

import pytest

import tools
from harness import Scrape, get, wait_for
from sandbox import sandbox

CONFIG = "/etc/hwc-exporter/hwc-exporter.yaml"
DROP_INS = "/etc/systemd/system/hwc-exporter.service.d"
DAC_READ_SEARCH, SYS_ADMIN, PERFMON = 1 << 2, 1 << 21, 1 << 38
# None of this machine's units or generators: only empty targets, and a journal.
BOOT = """
rm -rf /etc/systemd/system/* /lib/systemd/system-generators /usr/sbin/policy-rc.d
rm -f /etc/dpkg/dpkg.cfg.d/*
cd /lib/systemd/system
find . -mindepth 1 -maxdepth 1 ! -name 'systemd-journald.s*' -exec rm -r {} +
sed -i s/systemd-journald-audit.socket// systemd-journald.service
for name in sysinit basic multi-user; do echo '[Unit]' >$name.target; done
echo Wants=systemd-journald.service >>sysinit.target
echo Wants=sysinit.target >>multi-user.target
container=test exec /lib/systemd/systemd --unit=multi-user.target
"""


@pytest.fixture(scope="module")
def package(binary, tmp_path_factory):
    tools.apt("dpkg-dev", "systemd")
    folder = tmp_path_factory.mktemp("package")
    return Path(tools.run(tools.ROOT / "deploy/debian/build", binary, folder).strip())


@pytest.fixture
def machine(package, tmp_path):
    """A sandbox that has booted, and has then installed the package."""
    # The lock keeps other tests from changing dpkg's database below the overlay.
    with sandbox(tmp_path, "sh", "-ec", BOOT, shared=(package.parent,)) as box, tools.locked("apt"):
        wait_for("the journal", (box.root / "run/systemd/journal/stdout").exists)
        box.run("dpkg", "--install", "--no-triggers", package)
        yield box
        print(box.run("journalctl", "--lines=20"))


def scrape(machine):
    def metrics():
        assert show(machine, "ActiveState") == "active"
        with machine.network():
            return get("http://127.0.0.1:10917/metrics")

    return Scrape(wait_for("a scrape", metrics))


def assert_counts(machine):
    def switches():
        return scrape(machine).sum("hwc_events_total", event="context-switches")

    first = wait_for("context switches", switches, timeout=30)
    wait_for("more of them", lambda: switches() > first)


def show(machine, setting):
    return machine.run("systemctl", "show", "--value", "-p", setting, "hwc-exporter").strip()


def credentials(machine):
    status = machine.run("cat", f"/proc/{show(machine, 'MainPID')}/status")
    uid, capabilities = re.search(r"Uid:\t(\d+).*CapEff:\t(\w+)", status, re.S).groups()
    return int(uid), int(capabilities, 16)


def test_the_installed_service_counts_while_confined(machine):
    assert_counts(machine)
    assert show(machine, "UnitFileState") == "enabled"
    uid, capabilities = credentials(machine)
    assert uid != 0
    assert capabilities == PERFMON | DAC_READ_SEARCH

    assert machine.run("hwc-exporter", "pause").startswith("paused")
    assert machine.run("hwc-exporter", "resume") == "counting\n"

    unit = "hwc-exporter.service"
    machine.run("systemd-analyze", "verify", "--recursive-errors=no", "--man=no", unit)
    machine.run("systemd-analyze", "security", "--threshold=20", unit)

    machine.run("install", "-D", "-t", DROP_INS, "/usr/share/hwc-exporter/paranoid.conf")
    machine.run("systemctl", "daemon-reload")
    machine.run("systemctl", "restart", "hwc-exporter")
    assert_counts(machine)
    assert credentials(machine)[1] == PERFMON | DAC_READ_SEARCH | SYS_ADMIN


def test_the_service_reads_root_only_energy_and_follows_workloads(machine):
    """Only the powercap zone is made up. Its file has the kernel's owner and mode."""
    for name in ("bus", "devices", "fs"):
        machine.run("sh", "-c", f"mkdir -p /srv/sys && ln -s /sys/{name} /srv/sys")
    zone = "/srv/sys/class/powercap/intel-rapl:0"
    machine.write(f"{zone}/name", "package-0\n")
    machine.write(f"{zone}/max_energy_range_uj", "262143328850\n")
    machine.write(f"{zone}/energy_uj", "1000000\n", 0o400)
    machine.run("rm", "/srv/sys/bus")
    machine.run("mkdir", "-p", "/srv/sys/bus/event_source/devices")
    software = "bus/event_source/devices/software"
    machine.run("ln", "-s", f"/sys/{software}", f"/srv/sys/{software}")
    machine.write("/etc/default/hwc-exporter", "HWC_PATH_SYSFS=/srv/sys\nHWC_WORKLOADS=systemd\n")
    machine.run("systemctl", "restart", "hwc-exporter")

    def energy_moves():
        meter = machine.root / zone.lstrip("/") / "energy_uj"
        with open(meter, "r+") as file:
            value = int(file.read()) + 1000000
            os.pwrite(file.fileno(), f"{value}\n".encode(), 0)
        return scrape(machine).sum("hwc_energy_joules_total", domain="package")

    wait_for("energy from powercap", energy_moves, timeout=60)

    machine.run("systemd-run", "--unit=spin", "timeout", "2", "sh", "-c", "while :; do :; done")
    family = "hwc_workload_cpu_seconds_total"
    wait_for("its CPU time", lambda: scrape(machine).sum(family, workload="spin.service"), 60)


def test_reload_upgrade_and_purge(machine, package):
    assert_counts(machine)
    pid = show(machine, "MainPID")
    machine.write(CONFIG, "detial: cpu\n")
    with pytest.raises(RuntimeError, match="failed"):
        machine.run("systemctl", "reload", "hwc-exporter")
    machine.write(CONFIG, "detail: cpu\n")
    machine.run("systemctl", "reload", "hwc-exporter")
    wait_for("the new config", lambda: scrape(machine).series("hwc_events_total", cpu="0"))
    assert show(machine, "MainPID") == pid

    machine.run("dpkg", "--install", "--no-triggers", package)
    assert show(machine, "MainPID") not in ("0", pid)
    assert scrape(machine).series("hwc_events_total", cpu="0"), "the edited config was replaced"

    files = machine.run("dpkg", "--listfiles", "hwc-exporter").split()
    assert "/usr/share/man/man1/hwc-exporter.1.gz" in files
    machine.run("dpkg", "--purge", "--no-triggers", "hwc-exporter")
    assert show(machine, "MainPID") == "0"
    assert machine.run("find", "/etc", "/usr/bin", "-name", "hwc-exporter*") == ""
    machine.run("test", "-d", "/var/lib/hwc-exporter/")
