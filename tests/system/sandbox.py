"""A throw-away machine for kubelet, systemd and dpkg, which would otherwise change this one.

It has namespaces and a cgroup of its own, a copy-on-write root, a read-only /proc/sys and no
network beyond itself.
"""

import contextlib
import ctypes
import http.server
import os
import queue
import re
import ssl
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tools
from harness import Server, wait_for

# Nothing inside can load a module, set the clock, reach a device's ports or turn on auditing.
CONFINE = ["setpriv", "--bounding-set=-sys_module,-sys_time,-sys_boot,-sys_rawio,-audit_control"]
NAMESPACES = ["--cgroup", "--ipc", "--mount", "--net", "--pid", "--uts"]


def _joining(cgroup: Path) -> list[str | Path]:
    return ["sh", "-c", 'mkdir -p "$0" && echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup]


class Sandbox:
    def __init__(self, folder: Path, pid: int, cgroup: Path) -> None:
        self.folder = folder
        self.pid = pid
        self.cgroup = cgroup
        # Its file system, as seen from outside.
        self.root = Path(f"/proc/{pid}/root")
        self.servers: list[Server] = []

    def command(self, *command: str | Path) -> list[str | Path]:
        enter = ["nsenter", f"--target={self.pid}", *NAMESPACES]
        return [*_joining(self.cgroup / "tests"), *enter, *CONFINE, *command]

    def run(self, *command: str | Path, **options: Any) -> str:
        return tools.run(*self.command(*command), **options)

    def start(self, *command: str | Path) -> Server:
        """Starts a daemon, which ends with the sandbox."""
        folder = Path(tempfile.mkdtemp(prefix=f"{Path(command[0]).name}-", dir=self.folder))
        self.servers.append(Server(self.command(*command), folder))
        return self.servers[-1]

    def write(self, path: str, text: str, mode: int = 0o644) -> None:
        # From inside: through `root`, an absolute link would lead out of the sandbox.
        self.run("install", "-D", f"--mode={mode:o}", "/dev/stdin", path, input=text)

    @contextlib.contextmanager
    def network(self) -> Iterator[None]:
        """Sockets that this thread opens meanwhile are inside the sandbox."""

        def enter(namespace: int) -> None:
            if ctypes.CDLL(None, use_errno=True).setns(namespace, 0) != 0:
                raise OSError(ctypes.get_errno(), "setns")

        with open("/proc/thread-self/ns/net") as outside, open(f"/proc/{self.pid}/ns/net") as ours:
            enter(ours.fileno())
            try:
                yield
            finally:
                enter(outside.fileno())

    @contextlib.contextmanager
    def collector(
        self, address: str, tls: ssl.SSLContext | None = None
    ) -> Iterator[queue.Queue[tuple[Any, bytes]]]:
        """Takes OTLP/HTTP on port 4318 inside. Yields the headers and body of each push."""
        pushes: queue.Queue[tuple[Any, bytes]] = queue.Queue()

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                pushes.put((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(200)
                self.end_headers()

        with self.network():
            server = http.server.HTTPServer((address, 4318), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield pushes
        finally:
            server.shutdown()
            server.server_close()


@contextlib.contextmanager
def sandbox(folder: Path, *init: str, shared: tuple[Path, ...] = ()) -> Iterator[Sandbox]:
    """Runs `init` as PID 1. The cache, the checkout and `shared` are the same inside as outside.

    Install packages first: an overlay need not show later changes below it.
    """
    tools.apt("iproute2", "procps")
    cgroups = re.findall(r"^\S+ (\S+) cgroup2 ", Path("/proc/mounts").read_text(), re.M)[0]
    cgroup = Path(tempfile.mkdtemp(prefix="hwc-test-", dir=cgroups))
    cgroup.chmod(0o755)
    (folder / "shared").write_text("".join(f"{p}\n" for p in (tools.CACHE, tools.ROOT, *shared)))
    # The shell only waits, and reaps orphans.
    init = init or ("bash", "-c", "sleep infinity & wait")
    unshare = ["unshare", *NAMESPACES, "--fork", "--kill-child", *CONFINE]
    script = Path(__file__).with_suffix(".sh")
    outer = Server([*_joining(cgroup), *unshare, script, folder, *init], folder)
    servers = [outer]
    try:
        outer.wait_for("the sandbox was made", lambda: "sandbox ready" in outer.log())
        pid = int(tools.run("pgrep", "--parent", str(outer.process.pid)))
        box = Sandbox(folder, pid, cgroup)
        servers = box.servers
        servers.append(outer)
        yield box
    finally:
        (cgroup / "cgroup.kill").write_text("1")
        for server in servers:
            server.process.wait()
        events = cgroup / "cgroup.events"
        wait_for("the sandbox to end", lambda: "populated 0" in events.read_text())
        for below, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(below)
