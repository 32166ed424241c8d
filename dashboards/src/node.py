"""One node: its sockets, its roofline, its GPUs, and what it cannot measure."""

from grafana import Json, dashboard, graph, roofline, stat, table, textbox, variable
from promql import (
    BYTES,
    CYCLES,
    FLOPS,
    JOULES,
    NO_AGENT,
    NO_BOTH,
    NO_CORE,
    NO_ENERGY,
    NO_FLOPS,
    NO_MEMORY,
    Scope,
)

NODE = Scope('instance="$node"')
SOCKET = "socket {{socket}}"
ACTIVE = "hwc_cpu_active_seconds_total"
PEAKS = NODE.select("hwc_cpu_peak_flops_per_cycle")
PEAK = NODE.select("hwc_cpu_peak_flops_per_cycle", 'precision="$precision"')
NO_ROOFLINE = "No roofline: it needs FLOP and memory counters"
NO_PEAK = "No core counters, or no known peak, here"
NO_GPU = "No AMD GPU reports this here"


def now() -> list[Json]:
    per_joule = NODE.ratio(FLOPS, JOULES)
    return [
        stat("FLOP rate", "CPU FLOPs of all precisions.", NO_FLOPS, "flops", NODE.rate(FLOPS)),
        stat("Memory bandwidth", "Measured reads and writes.", NO_MEMORY, "Bps", NODE.rate(BYTES)),
        stat("Power", "Packages, and DRAM where metered.", NO_ENERGY, "watt", NODE.rate(JOULES)),
        stat("FLOPs per joule", "CPU FLOPs over that power.", NO_BOTH, "si:FLOP/J", per_joule),
        stat("IPC", "Instructions per cycle of a logical CPU.", NO_CORE, "none", NODE.ipc()),
        stat("Clock", "Mean clock of CPUs while not idle.", NO_CORE, "hertz", NODE.clock()),
    ]


def main_rates() -> list[Json]:
    estimate = NODE.rate("hwc_memory_estimated_io_bytes_total", "socket, direction")
    return [
        graph(
            "FLOP rate",
            "A fused multiply-add counts two. `mixed` is all precisions, counted together.",
            NO_FLOPS,
            "flops",
            {SOCKET + " {{precision}}": NODE.rate(FLOPS, "socket, precision")},
            stacked=True,
        ),
        graph(
            "Memory bandwidth",
            "Traffic at the memory controllers or the fabric. Where nothing measures it, a dashed "
            "line shows an estimate, which can miss much of the traffic.",
            NO_MEMORY,
            "Bps",
            {
                SOCKET + " {{memory}} {{direction}}": NODE.rate(BYTES, "socket, memory, direction"),
                SOCKET + " {{direction}} (estimate)": estimate,
            },
        ),
        graph(
            "Power",
            "The processor's own RAPL figure for each package and, where metered, its DRAM.",
            NO_ENERGY,
            "watt",
            {SOCKET + " {{domain}}": NODE.rate(JOULES, "socket, domain")},
            stacked=True,
        ),
    ]


def over_range(metric: str) -> str:
    return f"sum(rate({NODE.select(metric)}[$__range] @ end()))"


COMPUTE_ROOF = f"sum({PEAK} @ end()) * {over_range(CYCLES)} / {over_range(ACTIVE)}"
MOST_SEEN = (
    f"max_over_time(sum({NODE.select('hwc_memory_bandwidth_bytes_per_second')})[1d:] @ end())"
)
MEMORY_ROOF = f"(vector($memory_peak * 1e9) > 0 or {MOST_SEEN})"


def roofs() -> list[Json]:
    """These also say why there is no roofline, which its own panel type cannot."""
    return [
        stat(
            "FLOPs per byte",
            "Arithmetic intensity: FLOPs over measured memory traffic.",
            NO_ROOFLINE,
            "none",
            NODE.ratio(FLOPS, BYTES),
        ),
        stat(
            "Compute roof (estimate)",
            "The peak of the chosen precision, at the mean clock of the time range.",
            NO_PEAK,
            "flops",
            COMPUTE_ROOF,
        ),
        stat(
            "Memory roof (estimate)",
            "The memory peak that you enter, or else the highest bandwidth of the last day.",
            NO_MEMORY,
            "Bps",
            MEMORY_ROOF,
        ),
    ]


def against_peak() -> list[Json]:
    # PromQL has no axis but time, so the roof's x sweeps from 0.01 to 100 over the time range.
    sweep = "vector(10 ^ (4 * (time() - ${__from:date:seconds}) / $__range_s - 2))"
    roof = f"clamp_max({sweep} * {MEMORY_ROOF}, scalar({COMPUTE_ROOF}))"

    split = NODE.rate(FLOPS, "socket, precision", 'precision!="mixed"')
    mixed = NODE.rate(FLOPS, "socket", 'precision="mixed"')
    cycles_at_peak = f"{split} / on (socket, precision) {PEAKS} or {mixed} / on (socket) {PEAK}"
    return [
        roofline(
            "Roofline",
            "Each point is a moment of the time range: FLOP/s against FLOPs per byte of measured "
            "traffic, under the two estimated roofs shown above. Points near the slope wait for "
            "memory, and points near the flat part for arithmetic.",
            NO_ROOFLINE,
            points=(f"{NODE.ratio(FLOPS, BYTES)} > 0", f"{NODE.rate(FLOPS)} > 0"),
            roof=(f"{sweep} and {MEMORY_ROOF}", roof),
        ),
        graph(
            "Share of peak FLOP rate",
            "Against all cores of the socket at the current clock. Each precision is set against "
            "its own peak, and `mixed` against that of the chosen precision.",
            NO_PEAK,
            "percentunit",
            {SOCKET: f"sum by (socket) ({cycles_at_peak}) / {NODE.clock('socket')}"},
        ),
    ]


def cores() -> list[Json]:
    online = NODE.select("hwc_online_cpus")
    return [
        graph(
            "Active time",
            "Share of time that the socket's logical CPUs were not idle.",
            "No source of active time here",
            "percentunit",
            {SOCKET: f"{NODE.rate(ACTIVE, 'socket')} / on (socket) {online}"},
        ),
        graph(
            "Instructions per cycle",
            "Of a logical CPU. Two busy threads of a core each count its cycles.",
            NO_CORE,
            "none",
            {SOCKET: NODE.ipc("socket")},
        ),
        graph(
            "Clock",
            "Cycles over active time: the mean clock of CPUs while not idle.",
            NO_CORE,
            "hertz",
            {SOCKET: NODE.clock("socket")},
        ),
    ]


def beyond_cores() -> list[Json]:
    level = "socket, level"
    misses = NODE.ratio("hwc_cache_misses_total", "hwc_cache_requests_total", level, level)
    numa = NODE.rate("hwc_memory_numa_io_bytes_total", "socket, locality")
    events = NODE.rate("hwc_events_total", "pmu, event")
    return [
        graph(
            "Cache miss ratio",
            "Misses over requests, by cache level.",
            "No cache counters here",
            "percentunit",
            {SOCKET + " {{level}}": misses},
        ),
        graph(
            "Local and remote memory traffic",
            "Traffic to a socket's memory, by whether that socket or another asked for it.",
            "No locality counters here",
            "Bps",
            {SOCKET + " {{locality}}": numa},
        ),
        graph(
            "Events",
            "The kernel's software events, and those named in the config, per second.",
            "No events are counted here",
            "cps",
            {"{{pmu}} {{event}}": events},
        ),
    ]


def gpus() -> list[Json]:
    return [
        graph(
            "GPU power",
            "Scope `socket` is a whole APU, which includes package power: never add the two.",
            NO_GPU,
            "watt",
            {"{{pci_address}} {{scope}}": NODE.select("hwc_gpu_power_watts")},
        ),
        graph(
            "GPU activity",
            "Share of time that the graphics and memory engines are busy.",
            NO_GPU,
            "percentunit",
            {"{{pci_address}} {{engine}}": NODE.select("hwc_gpu_activity_ratio")},
        ),
        table(
            "GPUs",
            "Each AMD GPU, with its energy over the time range.",
            "No AMD GPU here",
            f"group by (pci_address, gfx_target, compute_units) ({NODE.select('hwc_gpu_info')})",
            {"Energy": ("joule", NODE.increase("hwc_gpu_energy_joules_total", "pci_address"))},
        ),
    ]


def trust() -> list[Json]:
    coverage = "hwc_coverage_seconds_total"
    counted = NODE.rate(coverage, "measurement", 'state="counted"')
    status, host = NODE.select("hwc_measurement_status"), NODE.select("hwc_host_info")
    return [
        graph(
            "Coverage",
            "Share of time that each measurement was really counted. The rest was scaled up from "
            "multiplexing, or missed.",
            "Nothing is counted here",
            "percentunit",
            {"{{measurement}}": f"{counted} / ({NODE.rate(coverage, 'measurement')} > 0)"},
        ),
        table(
            "Measurements",
            "Why a panel is empty. `hwc-exporter probe` on the node gives the remedy.",
            NO_AGENT,
            f"group by (measurement, source, reason) ({status})",
            {},
        ),
        table(
            "Machine",
            "If `simulated` is true, every figure on this page is made up.",
            NO_AGENT,
            f"group by (vendor, profile, isa_level, simulated) ({host})",
            {},
        ),
    ]


def build() -> Json:
    fp64 = {"current": {"text": "fp64", "value": "fp64"}}
    variables = [
        variable("node", "Node", "hwc_host_info", "instance"),
        variable("precision", "Precision of peak", PEAKS, "precision") | fp64,
        textbox("memory_peak", "Memory peak, GB/s", "0: the highest of the last day.", "0"),
    ]
    lines = [now(), main_rates(), roofs(), against_peak(), cores(), beyond_cores(), gpus(), trust()]
    return dashboard("node", variables, lines)
