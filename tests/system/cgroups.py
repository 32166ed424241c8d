"""Real cgroups for tests, all below one folder of their own."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import harness

MOUNT = Path("/sys/fs/cgroup")
UNIFIED = MOUNT / "unified" if (MOUNT / "unified").is_dir() else MOUNT
SLURM = "system.slice/slurmstepd.scope"


def remove(cgroup: Path) -> None:
    """Removes a tree, deepest first. Its processes must have been told to end."""

    def gone() -> bool:
        with contextlib.suppress(OSError):
            for folder, _, _ in os.walk(cgroup, topdown=False):
                os.rmdir(folder)
        return not cgroup.exists()

    harness.wait_for(f"the removal of {cgroup}", gone)


@contextlib.contextmanager
def private(hierarchy: Path = UNIFIED) -> Iterator[Path]:
    top = Path(tempfile.mkdtemp(prefix="hwc-test-", dir=hierarchy))
    top.chmod(0o755)
    try:
        yield top
    finally:
        remove(top)


def command(cgroup: Path, *words: str | Path) -> list[str | Path]:
    """Makes the cgroup, and returns a command that runs the words in it."""
    cgroup.mkdir(parents=True, exist_ok=True)
    return ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup, *words]


@contextlib.contextmanager
def running(cgroup: Path, *words: str | Path) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(command(cgroup, *words)) as process:
        try:
            yield process
        finally:
            process.kill()


def cpu_seconds(cgroup: Path) -> float:
    """The scheduler's own account."""
    return int((cgroup / "cpu.stat").read_text().split()[1]) / 1e6


def missed_seconds(record: dict[str, Any]) -> float:
    """The time for which a record says that it followed its workload but lost the samples."""
    return float(record["measurements"].get("cpu_time", {}).get("missed_seconds", 0))
