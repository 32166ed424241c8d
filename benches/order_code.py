"""Writes src/code_order.ld: the functions that the agent runs, for the linker to keep together.

As root, with a release build that has its symbols:

    CARGO_PROFILE_RELEASE_STRIP=false cargo build --release
    tests/system/python benches/order_code.py
"""

import argparse
import re
import tempfile
import time
from pathlib import Path

import harness
import tools

HEAD = """\
/* Written by benches/order_code.py; docs/performance.md says why. A name that no longer exists
   does no harm. First come the functions of a scrape, then those of start-up. */
SECTIONS {
  .text.agent : {
"""
TAIL = "  }\n} INSERT BEFORE .text;\n"
# Valgrind's CPU lacks the instructions that some of these choose on a real one.
UNSEEN = ["_ZN9crc32fast*", "_ZN7zlib_rs5crc32*", "_ZN7zlib_rs7deflate*", "_ZN6rustix*"]
PROMETHEUS = {"Accept": "application/openmetrics-text", "Accept-Encoding": "gzip"}


def patterns(dump: Path) -> set[str]:
    """The Rust functions in a callgrind dump, less the hashes that change with every build."""
    names = re.findall(r"^fn=(_ZN[\w$.]+?)17h[0-9a-f]{16}E|^fn=(_R\w+)", dump.read_text(), re.M)
    return {f"{old}17h*" if old else re.sub(r"Cs[0-9a-zA-Z]+_", "Cs*_", new) for old, new in names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--binary", type=Path, default=tools.ROOT / "target/release/hwc-exporter")
    binary = parser.parse_args().binary
    tools.apt("valgrind", "curl")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "config.yaml").write_text("detail: cpu\nsampling: {interval: 1s}\n")
        callgrind = ["valgrind", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
        command = [*callgrind, f"--callgrind-out-file={folder}/calls", str(binary)]
        agent = harness.Agent([*command, "--config", folder / "config.yaml"], folder)
        try:
            agent.scrape()
            tools.run("callgrind_control", "--dump", str(agent.process.pid))
            for headers in [PROMETHEUS, {}] * 3:
                options = [f"-H{name}: {value}" for name, value in headers.items()]
                tools.run("curl", "--compressed", *options, *[f"{agent.url}/metrics"] * 2)
                time.sleep(2)
            tools.run("callgrind_control", "--dump", str(agent.process.pid))
        finally:
            agent.stop()
        start_up, steady = patterns(folder / "calls.1"), patterns(folder / "calls.2")
    assert steady, "the binary has no symbols"
    ordered = [*sorted(steady), *UNSEEN, *sorted(start_up - steady)]
    lines = "".join(f"    *(.text*.{pattern})\n" for pattern in ordered)
    (tools.ROOT / "src/code_order.ld").write_text(HEAD + lines + TAIL)


if __name__ == "__main__":
    main()
