"""`verify` on this machine's kernel, with a profile that takes a wrong event for DRAM traffic."""

import json
import subprocess

import yaml

import harness
import tools


def test_a_wrong_profile_does_not_pass(binary, tmp_path):
    environment = harness.clean_environment()
    cpu = json.loads(tools.run(binary, "probe", "--json", env=environment))["cpu"]
    # The kernel's CPU clock, which needs no hardware counter: 10 kB a second for each CPU.
    term = {"event": "config=0", "times": 1e-5, "labels": {"memory": "dram", "direction": "mixed"}}
    profile = {
        "title": "Wrong",
        "match": [{"vendor": cpu["vendor"], "family": cpu["family"], "models": [cpu["model"]]}],
        "measurements": {"memory_io": [{"pmu": ["software"], "document": "none", "count": [term]}]},
    }
    (tmp_path / "wrong.yaml").write_text(yaml.safe_dump(profile))

    command = [binary, "verify", "--path.profiles", tmp_path, "--state-dir", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    assert done.returncode == 3, done.stdout + done.stderr
    for kernel in ("streaming read", "streaming write"):
        row = next(line for line in done.stdout.splitlines() if kernel in line)
        expected, measured, _, _, result = row.split()[-5:]
        assert int(expected) >= 1 << 30
        assert abs(int(measured)) < int(expected) / 2
        assert result == "FAILED"
