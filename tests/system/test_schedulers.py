"""PBS, LSF and Grid Engine, played by making their cgroups and calling the shipped hooks.

No real scheduler runs here. Slurm and Nomad have tests with the real ones.
"""

import json
import os
import sys

import pytest

import cgroups
import tools

NAME = 'a "b" $(c)'
PBS_JOB = ["12[3].head.example.org", "ada", "users"]
PBS_END = [*PBS_JOB, NAME, "555", "ncpus=1", "cput=1", "short"]
LSF_JOB = {"LSB_JOBID": "19", "LSB_JOBNAME": NAME, "LSB_JOB_EXECUSER": "ada"}
LSF_JOB |= {"LSB_QUEUE": "short", "LSB_PROJECT_NAME": "physics"}
GRID_ENGINE_JOBS = "ocs6444.slice/ocs6444-jobs.slice"
GRID_ENGINE_JOB = {"JOB_NAME": NAME, "SGE_ACCOUNT": "physics", "JOB_ID": "666"}
CASES = {
    "pbs killed": {
        "folder": "pbs_jobs.service/jobid/12[3].head.example.org",
        "arguments": [PBS_JOB, [*PBS_END, "physics", "271"]],
        "record": {"workload": "12[3]", "cluster": "head.example.org", "exit_signal": 15},
    },
    "pbs v2 without an account": {
        "folder": "pbs_jobs.service/jobs/12.4",
        "arguments": [PBS_JOB, [*PBS_END, "null", "3"]],
        "record": {"workload": "12[3]", "account": None, "exit_code": 3},
    },
    "lsf failed": {
        "folder": "lsf/cluster1/job.19.2077.1790000000",
        "arguments": [["prolog"], ["epilog"]],
        "variables": LSF_JOB | {"LSB_JOBINDEX": "0", "LSB_JOBEXIT_STAT": "768"},
        "record": {"workload": "19", "exit_code": 3},
    },
    "lsf array": {
        "folder": "lsf/cluster1/job.19[2].2077.1790000000",
        "arguments": [["prolog"], ["epilog"]],
        "variables": LSF_JOB | {"LSB_JOBINDEX": "2", "LSB_JOBEXIT_STAT": "9"},
        "record": {"workload": "19[2]", "exit_signal": 9},
    },
    "gridengine serial": {
        "folder": f"{GRID_ENGINE_JOBS}/ocs6444.1234.scope",
        "arguments": [[stage, "1234", "0", "ada", "short"] for stage in ("prolog", "epilog")],
        "variables": GRID_ENGINE_JOB,
        "record": {"workload": "1234"},
    },
    "gridengine parallel array": {
        "folder": f"{GRID_ENGINE_JOBS}/ocs6444-jobs-1234.5.slice",
        "arguments": [[stage, "1234", "5", "ada", "short"] for stage in ("prolog", "epilog")],
        "variables": GRID_ENGINE_JOB,
        "record": {"workload": "1234.5"},
    },
}
SPIN = "import time\nwhile time.process_time() < 0.3: sum(range(9999))"


def installed_hook(scheduler, folder, binary, state_dir, summary):
    """The shipped script, with its settings changed as a site would change them."""
    os.symlink(binary, folder / "hwc-exporter")
    text = (tools.ROOT / "deploy" / scheduler / "hook.sh").read_text()
    text = text.replace("state_dir=/var/lib/hwc-exporter", f"state_dir={state_dir}")
    text = text.replace("PATH=/usr/local/bin", f"PATH={folder}")
    script = folder / "hook.sh"
    script.write_text(text.replace("summary=no", f"summary={summary}"))
    script.chmod(0o755)
    return script


@pytest.mark.parametrize("name", CASES)
def test_a_job_is_billed_and_its_hooks_name_it(name, binary, start_agent, wait_for, tmp_path):
    scheduler, case = name.split()[0], CASES[name]
    workload = case["record"]["workload"]
    prolog, epilog = case["arguments"]
    # What a job has in its environment must not steer a hook that has that too.
    variables = case.get("variables", {}) | {"HWC_STATE_DIR": "/nonexistent"}
    with cgroups.private() as top:
        agent = start_agent("--workloads", f"{scheduler},systemd", "--path.cgroupfs", top)
        has_summary = "array" in name
        hook = installed_hook(
            scheduler, tmp_path, binary, agent.state_dir, "yes" if has_summary else "no"
        )
        wait_for("sampling", lambda: agent.scrape().sum("hwc_workload_cpu_seconds_total"))
        assert tools.run(hook, *prolog, env=variables) == ""
        job = top / case["folder"]
        with cgroups.running(job / "main", "sleep", "inf"):
            info = {"workload": workload, "user": "ada"}
            wait_for("its user", lambda: agent.scrape().series("hwc_workload_info", **info))
            tools.run(*cgroups.command(job / "main", sys.executable, "-Sc", SPIN))
        seconds = cgroups.cpu_seconds(job)
        output = tools.run(hook, *epilog, env=variables)
        assert f"job {workload} on" in output if has_summary else output == ""
        cgroups.remove(job)
        jobs = [binary, "jobs", "--json", "--state-dir", agent.state_dir, workload]
        record = json.loads(wait_for("its record", lambda: tools.run(*jobs)))

    names = {"name": NAME, "user": "ada", "account": "physics", "partition": "short"}
    expected = {"kind": scheduler} | names | case["record"]
    assert {key: record[key] for key in expected} == expected
    # Unlike the kernel's account, samples include the time that a busy hypervisor took away.
    assert 0.95 * seconds - cgroups.missed_seconds(record) < record["cpu_seconds"] < 1.9 * seconds


@pytest.mark.parametrize("scheduler", ["pbs", "lsf", "gridengine"])
def test_a_hook_fails_no_job_without_an_agent(scheduler, binary, tmp_path):
    hook = installed_hook(scheduler, tmp_path, binary, tmp_path / "none", "no")
    case = next(case for name, case in CASES.items() if name.startswith(scheduler))
    for arguments in [*case["arguments"], []]:
        assert tools.run(hook, *arguments, env=case.get("variables", {})) == ""
