"""Running the agent and Prometheus, and reading what they say. conftest.py makes fixtures of it."""

import json
import os
import re
import socket
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import yaml
from prometheus_client.parser import text_string_to_metric_families

import tools

T = TypeVar("T")


def wait_for(what: str, check: Callable[[], T | None], timeout: float = 120) -> T:
    """Polls until `check` gives something true. A refused connection counts as "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if answer := check():
                return answer
            last = repr(answer)
        except (urllib.error.URLError, ConnectionError, TimeoutError) as error:
            last = repr(error)
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what} after {timeout} s; last got {last}")
        time.sleep(0.2)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def get(url: str, headers: Mapping[str, str] | None = None) -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, headers=dict(headers or {})), timeout=30) as reply:
        return str(reply.read().decode())


def clean_environment() -> dict[str, str]:
    """This process's variables, less those that would configure the agent."""
    return {name: value for name, value in os.environ.items() if not re.match("HWC_|OTEL_", name)}


class Sample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


class Scrape:
    """The classic text format, read by Prometheus's own Python parser."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.samples = [
            Sample(sample.name, sample.labels, sample.value)
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        ]

    def series(self, name: str, /, **labels: str) -> list[Sample]:
        """The series of that name that have all of these labels."""
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def sum(self, name: str, /, **labels: str) -> float | None:
        """None, not zero, if there is no such series."""
        series = self.series(name, **labels)
        return sum(sample.value for sample in series) if series else None


class Server:
    """A child process with its output in `folder/log`."""

    def __init__(
        self, command: Sequence[str | Path], folder: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.folder = folder
        with open(folder / "log", "w") as log:
            self.process = subprocess.Popen(
                command,
                env=clean_environment() | dict(env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def wait_for(self, what: str, check: Callable[[], T | None], timeout: float = 120) -> T:
        """Like `wait_for`, but fails at once, with the log, if the process exits."""

        def check_alive() -> T | None:
            assert self.process.poll() is None, f"exited before {what}:\n{self.log()[-4000:]}"
            return check()

        return wait_for(what, check_alive, timeout)

    def stop(self) -> int:
        """Sends SIGTERM, and returns the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()


class Agent(Server):
    """The agent on a free loopback port, with a state folder of its own."""

    def __init__(
        self, command: Sequence[str | Path], folder: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.state_dir = folder / "state"
        # Variables, so that a test's own flags win.
        own = {"HWC_WEB_LISTEN_ADDRESS": "127.0.0.1:0", "HWC_STATE_DIR": str(self.state_dir)}
        super().__init__(command, folder, own | dict(env or {}))

    @property
    def address(self) -> str:
        """`127.0.0.1:PORT`, once the agent listens."""
        pattern = r"listening.*?(127\.0\.0\.1:\d+)\D"
        found = re.search(pattern, self.log()) or self.wait_for(
            "listening", lambda: re.search(pattern, self.log())
        )
        return found[1]

    @property
    def url(self) -> str:
        return f"http://{self.address}"

    def scrape(self) -> Scrape:
        return Scrape(get(f"{self.url}/metrics"))


class Prometheus(Server):
    """A real Prometheus that scrapes `targets` as job `hwc-exporter`, every second."""

    def __init__(
        self,
        targets: Sequence[str],
        folder: Path,
        rule_files: Sequence[Path] = (),
        **scrape_config: Any,
    ) -> None:
        job = {"job_name": "hwc-exporter", "static_configs": [{"targets": list(targets)}]}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(file) for file in rule_files],
            "scrape_configs": [job | scrape_config],
        }
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        flags = [
            f"--config.file={folder}/prometheus.yaml",
            f"--storage.tsdb.path={folder}/data",
            f"--web.listen-address={self.address}",
        ]
        super().__init__([tools.prometheus(), *flags], folder)

    def api(self, path: str, parameters: Mapping[str, str] | None = None) -> Any:
        try:
            reply = get(f"{self.url}/api/v1/{path}?{urllib.parse.urlencode(parameters or {})}")
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from None
        return json.loads(reply)["data"]

    def query(self, expression: str) -> list[Sample]:
        """The instant vector that an expression gives now."""
        return [
            Sample(row["metric"].pop("__name__", ""), row["metric"], float(row["value"][1]))
            for row in self.api("query", {"query": expression})["result"]
        ]
