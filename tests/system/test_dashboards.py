"""The dashboards: against Grafana's schema, and every query against a real Prometheus."""

import json
import math
import re
import sys
import time

import pytest

import harness
import tools

FOLDER = tools.ROOT / "dashboards"
DASHBOARDS = {file.stem: json.loads(file.read_text()) for file in sorted(FOLDER.glob("*.json"))}
WINDOW = 8
# What no real or simulated node falls outside of, by Grafana's name for the unit.
PLAUSIBLE = {
    "flops": (1e6, 1e14),
    "Bps": (1e6, 5e12),
    "watt": (0.01, 3000),
    "hertz": (1e9, 6e9),
    "percentunit": (0.01, 1.001),
    "si:FLOP/J": (1e6, 1e11),
    "si:FLOP": (1e6, 1e15),
    "decbytes": (1e6, 1e14),
    "joule": (1, 1e5),
    "kwatth": (1e-4, 0.1),
    "s": (1, 1e4),
    "cps": (0, 1e8),
    "none": (1e-3, 1e3),
}
# The panels of the node dashboard that each machine has no source for, by its description.
NO_GPU = {"GPU power", "GPU activity", "GPUs"}
NO_LOCALITY = {"Local and remote memory traffic"}
NO_TRAFFIC = {
    "Roofline",
    "stat FLOPs per byte",
    "stat Memory bandwidth",
    "stat Memory roof (estimate)",
}
EMPTY = {
    "turin": NO_GPU | NO_LOCALITY,
    "sapphire-rapids": NO_GPU,
    "strix-halo": NO_LOCALITY | NO_TRAFFIC | {"Cache miss ratio"},
}


def test_the_json_is_what_the_generator_writes(tmp_path):
    tools.run(sys.executable, FOLDER / "src/generate.py", tmp_path)
    written = {file.stem: json.loads(file.read_text()) for file in tmp_path.iterdir()}
    assert written == DASHBOARDS, "run python3 dashboards/src/generate.py"


def test_every_panel_explains_itself():
    for dashboard in DASHBOARDS.values():
        for panel in dashboard["panels"]:
            assert panel["description"] and panel["fieldConfig"]["defaults"]["noValue"]
            for target in panel["targets"]:
                assert target["datasource"]["uid"] == "${datasource}"
                if re.search(r"estimated|hwc_workload_(energy|memory)", target["expr"]):
                    words = panel["title"] + target["legendFormat"]
                    assert "estimate" in words or panel["title"] == "Methods", panel["title"]


def test_they_fit_grafanas_schema(tmp_path):
    packages = tools.npm("@grafana/schema@13.2.3", "typescript@5.9") / "node_modules"
    (tmp_path / "node_modules").symlink_to(packages)
    kinds = {"stat": "Stat", "table": "Table", "timeseries": "TimeSeries", "xychart": "XYChart"}
    lines = [
        'import type { Dashboard } from "@grafana/schema";',
        # JSON has an enum's string in place of its member, and Grafana fills in missing options.
        "type Json<T> = T extends string ? `${T}` : { [K in keyof T]: Json<T[K]> };",
        "type Some<T> = T extends string ? `${T}` : { [K in keyof T]?: Some<T[K]> };",
    ]
    for kind, name in kinds.items():
        module = (
            f"@grafana/schema/dist/esm/raw/composable/{kind}/panelcfg/x/{name}PanelCfg_types.gen"
        )
        lines.append(f'import type * as {kind} from "{module}";')
    for dashboard in DASHBOARDS.values():
        lines.append(f"({json.dumps(dashboard)}) satisfies Json<Dashboard>;")
        for panel in dashboard["panels"]:
            kind, custom = panel["type"], panel["fieldConfig"]["defaults"].get("custom")
            lines.append(f"({json.dumps(panel['options'])}) satisfies Some<{kind}.Options>;")
            if custom:
                lines.append(f"({json.dumps(custom)}) satisfies Some<{kind}.FieldConfig>;")
    # Shows that the check can fail.
    lines += [
        "// @ts-expect-error",
        '({"legend": {"placement": "x"}}) satisfies Some<xychart.Options>;',
    ]
    (tmp_path / "check.ts").write_text("\n".join(lines))
    flags = ["--strict", "--noEmit", "--skipLibCheck", "--module", "preserve"]
    tools.run(packages / ".bin/tsc", *flags, "check.ts", cwd=tmp_path)


class Fleet:
    """Prometheus, which has scraped simulated nodes for a while, queried as Grafana would."""

    def __init__(self, prometheus, nodes):
        self.prometheus, self.nodes = prometheus, nodes
        self.now = int(time.time()) - 1

    def expand(self, text, dashboard, node):
        values = {
            "__rate_interval": f"{WINDOW}s",
            "__range": f"{WINDOW}s",
            "__range_s": str(WINDOW),
            "__from:date:seconds": str(self.now - WINDOW),
        }
        for variable in DASHBOARDS[dashboard]["templating"]["list"]:
            default = variable.get("allValue") or variable.get("current", {}).get("value")
            values[variable["name"]] = default
        if node:
            values["node"] = self.nodes[node]
        return re.sub(r"\$\{(.+?)\}|\$(\w+)", lambda m: values[m[1] or m[2]], text)

    def series(self, target, dashboard, node=None):
        """Labels and values."""
        query = {"query": self.expand(target["expr"], dashboard, node)}
        if target["instant"]:
            rows = self.prometheus.api("query", query | {"time": self.now})["result"]
            return [(row["metric"], [float(row["value"][1])]) for row in rows]
        span = {"start": self.now - 2, "end": self.now, "step": 1}
        rows = self.prometheus.api("query_range", query | span)["result"]
        return [(row["metric"], [float(value) for _, value in row["values"]]) for row in rows]

    def total(self, dashboard, kind, title, node=None, legend=None):
        panels = DASHBOARDS[dashboard]["panels"]
        [panel] = [each for each in panels if (each["type"], each["title"]) == (kind, title)]
        target = next(t for t in panel["targets"] if legend in (None, t["legendFormat"]))
        return sum(values[-1] for _, values in self.series(target, dashboard, node))


@pytest.fixture(scope="module")
def fleet(binary, tmp_path_factory):
    servers = {}
    try:
        for machine in EMPTY:
            command = [binary, "--simulate", machine, "--workloads", "slurm,kubernetes"]
            servers[machine] = harness.Agent(command, tmp_path_factory.mktemp(machine))
        nodes = {machine: agent.address for machine, agent in servers.items()}
        rules = [tools.ROOT / "deploy/prometheus/rules.yaml"]
        prometheus = harness.Prometheus(nodes.values(), tmp_path_factory.mktemp("tsdb"), rules)
        servers["prometheus"] = prometheus
        prometheus.wait_for("being ready", lambda: harness.get(f"{prometheus.url}/-/ready"))
        # Each of several scrapes in a row worked, so that a slow moment leaves no window empty.
        steady = f"count(sum_over_time(up[{WINDOW + 6}s]) >= {WINDOW + 4}) == {len(nodes)}"
        prometheus.wait_for("enough scrapes", lambda: prometheus.query(steady), timeout=300)
        yield Fleet(prometheus, nodes)
    finally:
        for server in servers.values():
            server.stop()


def unit_of(panel, target):
    """The panel's, unless an override names this target's field."""
    unit = panel["fieldConfig"]["defaults"]["unit"]
    for override in panel["fieldConfig"]["overrides"]:
        if re.match(override["matcher"]["options"].strip("/"), target["legendFormat"]):
            unit = {each["id"]: each["value"] for each in override["properties"]}.get("unit", unit)
    return unit


def empty_panels(fleet, dashboard, node=None):
    """Checks every series of every panel, and returns the titles of those without any."""
    empty = set()
    for panel in DASHBOARDS[dashboard]["panels"]:
        found = False
        for target in panel["targets"]:
            series = fleet.series(target, dashboard, node)
            where = f"{panel['title']}, {target['legendFormat']}: {series}"
            # Only a node can lack a source that another query of the same panel has.
            assert series or node or not found, where
            if not series:
                continue
            found = found or target["legendFormat"] != "Achieved"
            values = [value for _, values in series for value in values]
            low, high = PLAUSIBLE[unit_of(panel, target)]
            assert all(math.isfinite(value) and value >= 0 for value in values), where
            assert low <= max(values) <= high, where
            named = set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]))
            assert all(named <= labels.keys() for labels, _ in series), where
        if not found:
            empty.add(("stat " if panel["type"] == "stat" else "") + panel["title"])
    return empty


@pytest.mark.parametrize("machine", EMPTY)
def test_node_panels_have_data_wherever_the_machine_has_a_source(fleet, machine):
    assert empty_panels(fleet, "node", machine) == EMPTY[machine]


def test_fleet_and_workload_panels_have_data(fleet):
    assert empty_panels(fleet, "fleet") == {"Interrupted measurements"}
    assert empty_panels(fleet, "workload") == set()


def test_variables_offer_choices(fleet):
    for name, dashboard in DASHBOARDS.items():
        for variable in dashboard["templating"]["list"]:
            if variable["type"] == "query":
                series, label = re.fullmatch(
                    r"label_values\((.*), (\w+)\)", variable["query"]
                ).groups()
                match = {"match[]": fleet.expand(series, name, "turin")}
                choices = fleet.prometheus.api(f"label/{label}/values", match)
                default = variable.get("current", {}).get("value", "$__all")
                assert choices and default in [*choices, "$__all"], variable


def test_the_three_dashboards_agree(fleet):
    assert fleet.total("fleet", "stat", "Simulated nodes") == len(EMPTY)
    watts = fleet.total("fleet", "stat", "Power")
    assert sum(fleet.total("node", "stat", "Power", node) for node in EMPTY) == pytest.approx(watts)
    shares = fleet.total("workload", "timeseries", "Where the power goes (estimate)")
    assert shares == pytest.approx(watts, rel=0.05)


@pytest.mark.parametrize("machine", ["turin", "sapphire-rapids"])
def test_the_roofline_is_flops_over_bytes_and_stays_below_its_roof(fleet, machine):
    def roofline(legend):
        return fleet.total("node", "xychart", "Roofline", machine, legend)

    bandwidth = fleet.total("node", "stat", "Memory bandwidth", machine)
    assert roofline("Achieved") / roofline("FLOPs per byte") == pytest.approx(bandwidth)
    assert roofline("Roof FLOPs per byte") == pytest.approx(100)
    assert roofline("Achieved") < roofline("Roof")


def test_the_compute_roof_is_the_data_sheets(fleet):
    """64 Zen 5 cores, each with two 512-bit FMA pipes: 32 double-precision FLOPs a cycle."""
    peak = 64 * 32 * fleet.total("node", "stat", "Clock", "turin")
    assert fleet.total("node", "xychart", "Roofline", "turin", "Roof") == pytest.approx(peak)
    share = fleet.total("node", "timeseries", "Share of peak FLOP rate", "turin") / 2
    assert share == pytest.approx(
        fleet.total("node", "stat", "FLOP rate", "turin") / peak, rel=0.02
    )


def test_every_recording_rule_records_real_series_and_nothing_alerts(fleet):
    for group in fleet.prometheus.api("rules")["groups"]:
        for rule in group["rules"]:
            assert rule["health"] == "ok", rule
            if rule["type"] == "recording":
                assert fleet.prometheus.query(f"{rule['name']} > 0"), rule["name"]
            else:
                assert rule["alerts"] == []
