"""Jobs, pods, containers and services, each summed over its nodes."""

from grafana import Json, dashboard, graph, linked, stat, table, variable
from promql import Scope

NODES = Scope('instance=~"$node"')
REAL = 'kind!~"system|idle|unattributed"'
CHOSEN = Scope(f'instance=~"$node", kind=~"$kind", {REAL}, workload=~"$workload"')
EACH = "kind, workload"
ON_NODE = f"instance, {EACH}"

CPU = "hwc_workload_cpu_seconds_total"
FLOPS = "hwc_workload_flops_total"
BYTES = "hwc_workload_memory_io_bytes_total"
JOULES = "hwc_workload_energy_joules_total"

NONE = "No workloads: is the agent run with --workloads?"
NO_FLOPS = "No workloads on a node with a FLOP counter"
NO_MEMORY = "No workloads on a node with memory counters"
NO_ENERGY = "No workloads on a node with an energy meter"
SHARE = "An estimate: the socket's measured total, divided by the rule that `method` names."
LEDGER = "Prometheus misses a workload's first moments: bill by `hwc-exporter jobs`."


def totals() -> list[Json]:
    def total(title: str, about: str, absent: str, unit: str, metric: str) -> Json:
        about = f"Of the chosen workloads over the time range. {about} {LEDGER}"
        return stat(title, about, absent, unit, CHOSEN.increase(metric))

    return [
        total("CPU time", "Logical CPUs.", NONE, "s", CPU),
        total("FLOPs", "All precisions.", NO_FLOPS, "si:FLOP", FLOPS),
        total("Memory traffic (estimate)", SHARE, NO_MEMORY, "decbytes", BYTES),
        total("Energy (estimate)", SHARE, NO_ENERGY, "joule", JOULES),
    ]


def listing() -> Json:
    names = "name, user, account, partition, pod_namespace, pod_name"
    info = CHOSEN.select("hwc_workload_info")
    ipc = CHOSEN.ratio(
        "hwc_workload_instructions_total", "hwc_workload_cycles_total", EACH, ON_NODE
    )
    panel = table(
        "Workloads",
        f"Each workload now, summed over its nodes. Bandwidth and power: {SHARE}",
        NONE,
        f"group by ({EACH}, {names}) ({info})",
        {
            "Nodes": ("none", f"count by ({EACH}) ({info})"),
            "Busy CPUs": ("none", CHOSEN.rate(CPU, EACH)),
            "FLOP rate": ("flops", CHOSEN.rate(FLOPS, EACH)),
            "IPC": ("none", ipc),
            "Bandwidth (estimate)": ("Bps", CHOSEN.rate(BYTES, EACH)),
            "Power (estimate)": ("watt", CHOSEN.rate(JOULES, EACH)),
        },
    )
    return linked(panel, "workload", "/d/hwc-workload?var-workload=${__value.raw}")


def top(title: str, about: str, absent: str, unit: str, query: str) -> Json:
    about = f"The 20 highest at each moment. {about}"
    return graph(title, about, absent, unit, {"{{kind}} {{workload}}": f"topk(20, {query})"})


def rates() -> list[Json]:
    return [
        top("FLOP rate", "All precisions.", NO_FLOPS, "flops", CHOSEN.rate(FLOPS, EACH)),
        top("Memory bandwidth (estimate)", SHARE, NO_MEMORY, "Bps", CHOSEN.rate(BYTES, EACH)),
        top("Power (estimate)", SHARE, NO_ENERGY, "watt", CHOSEN.rate(JOULES, EACH)),
    ]


def efficiency() -> list[Json]:
    def flops_per(metric: str) -> str:
        return CHOSEN.ratio(FLOPS, metric, EACH, ON_NODE)

    return [
        top("Busy CPUs", "CPU seconds per second.", NONE, "none", CHOSEN.rate(CPU, EACH)),
        top("FLOPs per byte (estimate)", SHARE, NO_MEMORY, "none", flops_per(BYTES)),
        top("FLOPs per joule (estimate)", SHARE, NO_ENERGY, "si:FLOP/J", flops_per(JOULES)),
    ]


def accounts() -> list[Json]:
    return [
        graph(
            "Where the power goes (estimate)",
            "All workloads of the chosen nodes, by kind. With `system`, `idle` and `unattributed` "
            "they add up to the nodes' measured power.",
            NO_ENERGY,
            "watt",
            {"{{kind}}": NODES.rate(JOULES, "kind")},
            stacked=True,
        ),
        table(
            "Methods",
            "The rules by which energy is divided among the chosen workloads.",
            NO_ENERGY,
            f"group by (domain, method) ({CHOSEN.select(JOULES)})",
            {},
        ),
    ]


def build() -> Json:
    info = "hwc_workload_info"
    of_kind = NODES.select(info, f'kind=~"$kind", {REAL}')
    variables = [
        variable("node", "Node", "hwc_host_info", "instance", many=True),
        variable("kind", "Kind", NODES.select(info, REAL), "kind", many=True),
        variable("workload", "Workload", of_kind, "workload", many=True),
    ]
    lines = [totals(), [listing()], rates(), efficiency(), accounts()]
    return dashboard("workload", variables, lines)
