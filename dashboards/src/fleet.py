"""The fleet: totals, the busiest nodes, and the health of the measurements."""

from grafana import Json, dashboard, graph, linked, stat, table, variable
from promql import BYTES, FLOPS, JOULES, NO_AGENT, NO_BOTH, NO_ENERGY, NO_FLOPS, NO_MEMORY, Scope

NODES = Scope('instance=~"$node"')
HOSTS = NODES.select("hwc_host_info")
ESTIMATE = "hwc_memory_estimated_io_bytes_total"
NOT_WHOLE = "Not whole-machine power: fans, disks, network and discrete GPUs are outside it."
FAULTS = 'reason!~"ok|unsupported|opt_in|disabled|not_needed|suspended"'


def totals() -> list[Json]:
    simulated = NODES.select("hwc_host_info", 'simulated="true"')
    return [
        stat("Nodes", "Nodes whose agent reports now.", NO_AGENT, "none", f"count({HOSTS})"),
        stat(
            "Simulated nodes",
            "Nodes that run with --simulate. Their made-up figures are in every total here.",
            NO_AGENT,
            "none",
            f"count({simulated}) or 0 * count({HOSTS})",
        ),
        stat("FLOP rate", "CPU FLOPs of all precisions.", NO_FLOPS, "flops", NODES.rate(FLOPS)),
        stat("Memory bandwidth", "Measured traffic only.", NO_MEMORY, "Bps", NODES.rate(BYTES)),
        stat("Power", f"Packages and DRAM. {NOT_WHOLE}", NO_ENERGY, "watt", NODES.rate(JOULES)),
        stat(
            "Energy",
            f"Packages and DRAM, over the time range. {NOT_WHOLE}",
            NO_ENERGY,
            "kwatth",
            f"{NODES.increase(JOULES)} / 3.6e6",
        ),
    ]


def history() -> list[Json]:
    return [
        graph(
            "FLOP rate",
            "CPU FLOPs of the nodes that count them. `mixed` is from CPUs that count all "
            "precisions together.",
            NO_FLOPS,
            "flops",
            {"{{precision}}": NODES.rate(FLOPS, "precision")},
            stacked=True,
        ),
        graph(
            "Memory bandwidth",
            "Measured traffic. The dashed estimate is of other nodes, where nothing measures it.",
            NO_MEMORY,
            "Bps",
            {"measured": NODES.rate(BYTES), "estimate": NODES.rate(ESTIMATE)},
        ),
        graph(
            "Power",
            f"By metered domain. {NOT_WHOLE}",
            NO_ENERGY,
            "watt",
            {"{{domain}}": NODES.rate(JOULES, "domain")},
            stacked=True,
        ),
    ]


def busiest() -> list[Json]:
    def top(title: str, absent: str, unit: str, query: str) -> Json:
        about = "The ten highest nodes at each moment."
        return graph(title, about, absent, unit, {"{{instance}}": f"topk(10, {query})"})

    return [
        top("Top FLOP rate", NO_FLOPS, "flops", NODES.rate(FLOPS, "instance")),
        top("Top memory bandwidth", NO_MEMORY, "Bps", NODES.rate(BYTES, "instance")),
        top("Top FLOPs per joule", NO_BOTH, "si:FLOP/J", NODES.ratio(FLOPS, JOULES, "instance")),
    ]


def nodes() -> Json:
    panel = table(
        "Nodes",
        "Each node now. A dash means that the node has no source for that figure.",
        NO_AGENT,
        f"group by (instance, profile, simulated) ({HOSTS})",
        {
            "FLOP rate": ("flops", NODES.rate(FLOPS, "instance")),
            "Bandwidth": ("Bps", NODES.rate(BYTES, "instance")),
            "Bandwidth (estimate)": ("Bps", NODES.rate(ESTIMATE, "instance")),
            "Power": ("watt", NODES.rate(JOULES, "instance")),
            "IPC": ("none", NODES.ipc("instance")),
            "Clock": ("hertz", NODES.clock("instance")),
            "FLOPs per byte": ("none", NODES.ratio(FLOPS, BYTES, "instance")),
        },
    )
    return linked(panel, "instance", "/d/hwc-node?var-node=${__value.raw}")


def faults() -> Json:
    status = NODES.select("hwc_measurement_status", FAULTS)
    return table(
        "Interrupted measurements",
        "What the hardware has but the agent cannot count now. `hwc-exporter probe` on the node "
        "gives the remedy.",
        "No measurement is interrupted",
        f"group by (instance, measurement, reason) ({status})",
        {},
    )


def build() -> Json:
    node = variable("node", "Node", "hwc_host_info", "instance", many=True)
    return dashboard("fleet", [node], [totals(), history(), busiest(), [nodes()], [faults()]])
