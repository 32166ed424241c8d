"""Queries and messages that the dashboards share. They need no recording rules."""

from dataclasses import dataclass

NO_AGENT = "No agent reports to this data source"
NO_CORE = "No core counters here"
NO_FLOPS = "No FLOP counter here"
NO_MEMORY = "No memory counters here"
NO_ENERGY = "No energy meter here"
NO_BOTH = "Needs both counters, and one is missing here"

BYTES = "hwc_memory_io_bytes_total"
CYCLES = "hwc_cpu_cycles_total"
FLOPS = "hwc_cpu_flops_total"
JOULES = "hwc_energy_joules_total"


@dataclass(frozen=True)
class Scope:
    """The series that a dashboard's variables select."""

    matchers: str

    def select(self, metric: str, also: str = "") -> str:
        return f"{metric}{{{self.matchers}{also and ', ' + also}}}"

    def rate(self, metric: str, by: str = "", also: str = "") -> str:
        return f"sum by ({by}) (rate({self.select(metric, also)}[$__rate_interval]))"

    def increase(self, metric: str, by: str = "") -> str:
        return f"sum by ({by}) (increase({self.select(metric)}[$__range]))"

    def ratio(self, top: str, bottom: str, by: str = "", within: str = "instance, socket") -> str:
        """One rate over another, leaving out each `within` that measures only one of them."""
        above, below = self.rate(top, within), self.rate(bottom, within)
        return f"(sum by ({by}) ({above} and {below}) / (sum by ({by}) ({below} and {above}) > 0))"

    def ipc(self, by: str = "") -> str:
        return self.ratio("hwc_cpu_instructions_total", CYCLES, by)

    def clock(self, by: str = "") -> str:
        return self.ratio(CYCLES, "hwc_cpu_active_seconds_total", by)
