"""Checks an agent in a guest against the figures of its machine."""

import contextlib
import time
from collections.abc import Collection, Iterable, Iterator, Sequence

import harness
from vm import machine
from vm.guest import Agent

TOLERANCE = 0.03
COVERAGE = "hwc_coverage_seconds_total"
STATES = ("counted", "scaled", "missed")
# Seconds. On a busy host the whole guest can stall between a read and its timestamp. That error
# does not add up, so a window is widened until it is small.
SHORTEST_WINDOW, LONGEST_WINDOW = 1.0, 20.0
# Seconds, for that same error and for a reused snapshot. Every fault lasts several times as long.
SLACK = 0.4


class Watch:
    """Scrapes an agent, and fails if any total is ever lower than it once was."""

    def __init__(self, agent: Agent, only: Collection[str] = ()) -> None:
        """It checks the figures of the measurements in `only`, or else all."""
        self._only = only
        self.agent = agent
        self.guest = agent.guest
        self._highest: dict[str, float] = {}

    def scrape(self) -> harness.Scrape:
        scrape = self.agent.scrape()
        for name, labels, value in scrape.samples:
            if name.endswith("_total"):
                series = f"{name}{labels}"
                assert value >= self._highest.get(series, 0), f"{series} fell to {value}"
                self._highest[series] = value
        return scrape

    def until_status(self, measurement: str, *reasons: str) -> harness.Scrape:
        """The first scrape in which a measurement has exactly these reasons."""
        latest = self.scrape()
        deadline = time.monotonic() + 60
        while (found := status(latest, measurement)) != set(reasons):
            assert time.monotonic() < deadline, f"{measurement} stays {found}, not {reasons}"
            time.sleep(0.3)
            latest = self.scrape()
        return latest

    def figures(
        self, only: Collection[str] = (), without_cpus: Collection[int] = ()
    ) -> list[machine.Figure]:
        expect = self.guest.machine["expect"]
        places = [place for place in self.guest.places if place["cpu"] not in without_cpus]
        names = only or self._only or expect
        return list(machine.figures({name: expect[name] for name in names}, places))

    def true_rates(
        self, figures: Sequence[machine.Figure] | None = None
    ) -> tuple[harness.Scrape, harness.Scrape]:
        """Waits for a window in which no time is missed; in that, every figure must be met."""
        figures = self.figures() if figures is None else figures
        assert figures
        first = self.scrape()
        began = opened = time.monotonic()
        while True:
            time.sleep(SHORTEST_WINDOW)
            last = self.scrape()
            if gaps := [figure for figure in figures if not _is_whole(first, last, figure)]:
                assert time.monotonic() < began + 60, f"not counted all the time: {gaps}"
                first, opened = last, time.monotonic()
                continue
            off = [(figure, error(first, last, figure)) for figure in figures]
            largest = max(abs(share) for _, share in off)
            if largest <= TOLERANCE:
                print(f"largest error: {largest:.2%} of {len(off)} figures")
                return first, last
            assert time.monotonic() < opened + LONGEST_WINDOW, describe(off)

    @contextlib.contextmanager
    def fault(self, fewer_cpus: bool = False) -> Iterator["Span"]:
        """Rates must be true before and after the block. Over all of it, coverage must account for
        the time that passed, and each total must match the time that it claims to have counted.

        With `fewer_cpus`, totals that scale with the online CPUs may be lower than that. The
        agent's interval must then be a second.
        """
        self.true_rates()
        began = self.guest.uptime()
        span = Span(self.scrape())
        inside = self.guest.uptime()
        yield span
        self.true_rates()
        inside = self.guest.uptime() - inside
        span.last = self.scrape()
        outside = self.guest.uptime() - began
        for figure in self.figures():
            place = (span.first, span.last, figure.measurement, figure.labels["socket"])
            covered = {state: seconds(*place, state) for state in STATES}
            passed = f"{inside:.2f} to {outside:.2f} s passed, but {figure} has {covered}"
            assert sum(covered.values()) > inside - SLACK, passed
            # Nothing tells when a CPU came back, so a whole interval before may be called missed.
            unsure = min(covered["missed"], 1) if fewer_cpus else 0
            assert sum(covered.values()) - unsure < outside + SLACK, passed
            worth = gain(span.first, span.last, figure.family, **figure.labels) / figure.rate
            surplus = worth - seconds(*place, "counted", "scaled")
            assert surplus < SLACK, f"{surplus:.2f} s too much of {figure}"
            if not (fewer_cpus and figure.scope in ("cpu", "core")):
                assert surplus > -SLACK, f"{-surplus:.2f} s lost, and not shown, of {figure}"


class Span:
    """The scrapes before and after a fault."""

    def __init__(self, first: harness.Scrape) -> None:
        self.first = self.last = first

    def seconds(self, state: str, measurement: str, socket: int = 0) -> float:
        return seconds(self.first, self.last, measurement, str(socket), state)


def status(scrape: harness.Scrape, measurement: str) -> set[str]:
    series = scrape.series("hwc_measurement_status", measurement=measurement)
    return {sample.labels["reason"] for sample in series}


def gain(first: harness.Scrape, last: harness.Scrape, family: str, **labels: str) -> float:
    before, after = first.sum(family, **labels), last.sum(family, **labels)
    assert before is not None and after is not None, f"no {family}{labels}"
    return after - before


def seconds(
    first: harness.Scrape, last: harness.Scrape, measurement: str, socket: str, *states: str
) -> float:
    labels = {"measurement": measurement, "socket": socket}
    return sum(gain(first, last, COVERAGE, state=state, **labels) for state in states or STATES)


def error(first: harness.Scrape, last: harness.Scrape, figure: machine.Figure) -> float:
    """By what share a total gained more than its true rate gives over the time it claims."""
    claimed = seconds(first, last, figure.measurement, figure.labels["socket"], "counted", "scaled")
    return gain(first, last, figure.family, **figure.labels) / (figure.rate * claimed) - 1


def describe(errors: Iterable[tuple[machine.Figure, float]]) -> str:
    wrong = [(figure, off) for figure, off in errors if abs(off) > TOLERANCE]
    return "\n".join(f"{figure.family}{figure.labels} is {off:+.1%} off" for figure, off in wrong)


def _is_whole(first: harness.Scrape, last: harness.Scrape, figure: machine.Figure) -> bool:
    if any(scrape.sum(figure.family, **figure.labels) is None for scrape in (first, last)):
        return False
    place = (first, last, figure.measurement, figure.labels["socket"])
    return seconds(*place, "missed") == 0 and seconds(*place) > 0
