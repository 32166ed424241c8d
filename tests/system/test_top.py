"""`top` in a real terminal, and the completions and manual page in their real readers."""

import re
import shlex

import pytest

import harness
import tools


@pytest.fixture
def tmux(tmp_path):
    tools.apt("tmux")

    def run(*args):
        own = ["-u", "-f", "/dev/null", "-S", tmp_path / "tmux"]
        return tools.run("tmux", *own, *args, env=harness.clean_environment() | {"LANG": "C.UTF-8"})

    yield run
    run("kill-server")


def test_the_live_view_follows_an_agent_and_restores_the_terminal(
    tmux, binary, start_agent, wait_for
):
    agent = start_agent("--simulate", "turin-768", "--workloads", "slurm,kubernetes")
    top = shlex.join([str(binary), "top", "--interval", "300ms", "--url", agent.address])
    script = f"{top}; echo status $?; stty -a; exec sleep 600"
    tmux("new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", script)

    def shows(pattern):
        return wait_for(pattern, lambda: re.search(pattern, tmux("capture-pane", "-p"), re.S), 60)

    shows(r"SIMULATED.*768 CPUs.*MEMORY GB/s.*CLOCK GHz.*\n0 +\d.*[▁-█]{3}.*\n1 +\d.*WORKLOAD")
    tmux("resize-window", "-x", "80", "-y", "10")
    shows(r"SOCKET +MEM_GB/s.*\n0 +\d.*\n1 +\d")
    agent.stop()
    shows("trying again")
    tmux("resize-window", "-x", "80", "-y", "24")
    tmux("send-keys", "q")
    shows(r"status 0.* icanon .* echo ")


def test_bash_completes_commands_and_their_flags(binary):
    script = f"""
        source <({shlex.quote(str(binary))} completions bash)
        read -r -a registered < <(complete -p hwc-exporter)
        try() {{
            COMP_WORDS=(hwc-exporter "$@") COMP_CWORD=$#
            "${{registered[-2]}}" hwc-exporter "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
            echo "${{COMPREPLY[@]}}"
        }}
        try gpu; try --web.l; try top --on; try --detail s
    """
    completed = tools.run("bash", "-c", script).splitlines()
    assert completed == ["gpu-kernels", "--web.listen-address", "--once", "socket"]


def test_the_manual_page_renders_without_warnings(binary):
    tools.apt("groff-base")
    render = "groff -k -man -Tutf8 -P-cbou -ww 2>&1"
    page = tools.run("sh", "-c", render, input=tools.run(binary, "man"))
    assert "warning" not in page
    assert re.search(r"NAME.*OPTIONS.*HWC_CONFIG.*COMMANDS.*probe.*--cpuid-dump", page, re.S)
