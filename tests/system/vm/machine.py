"""Reads the files in config/machines/, for the kernel module and for the figures to expect."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import yaml

import tools

Description = dict[str, Any]
# Which CPU, core, L3, die and socket a CPU belongs to, by those words in lower case.
Place = Mapping[str, int]


def _merge(base: Description, over: Description) -> Description:
    merged = dict(base)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both else value
    return merged


def _resolve(name: str) -> Description:
    own = yaml.safe_load((tools.ROOT / f"config/machines/{name}.yaml").read_text())
    whole: Description = {}
    for parent in _listed(own.pop("extends", [])):
        whole = _merge(whole, _resolve(parent))
    return _merge(whole, own)


def _without_nulls(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _without_nulls(item) for key, item in value.items() if item is not None}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def load(name: str, changes: Description | None = None) -> Description:
    return dict(_without_nulls(_merge(_resolve(name), changes or {})))


def numbers(text: object) -> list[int]:
    """Those of a list such as `0-3,8`."""
    ranges = re.findall(r"(\d+)(?:-(\d+))?", str(text))
    return [n for first, last in ranges for n in range(int(first), int(last or first) + 1)]


def _mask(pmu: Description, word: str) -> int:
    fields = [text.split(":") for text in pmu.get("format", {}).values()]
    return sum({1 << bit for name, bits in fields if name == word for bit in numbers(bits)})


def _events(pmu: Description, tsc_hz: int) -> Iterator[str]:
    for event in pmu.get("events", {}).values():
        scale = {"joules": 2**32, "tsc": tsc_hz, None: 1}[event.get("unit")]
        rates = [event.get("idle", 0), *(_listed(event["rate"]) * 2)[:2]]
        fields = [
            event.get("config1", 0),
            event.get("generic", -1),
            event.get("counters", 1),
            int(event.get("fixed", False)),
            event.get("among_first", 0),
            pmu["events"][event["leader"]]["config"] if "leader" in event else -1,
            *(round(float(rate) * scale) for rate in rates),
        ]
        for config in _listed(event["config"]):
            yield " ".join(map(str, ["event", config, *fields]))


def module_input(
    machine: Description, key: str, places: Sequence[Place], tsc_hz: int
) -> Iterator[str]:
    """The lines that register one of a machine's PMUs, with all its units, on these CPUs."""
    pmu = machine["pmus"][key]
    scope, counters = pmu.get("scope", "socket"), pmu.get("counters", 0)
    role = 2 if scope != "cpu" else 0 if counters else 1
    limits = f"{_mask(pmu, 'config')} {_mask(pmu, 'config1')}"
    units = numbers(pmu.get("units", 0))
    sockets = len({place["socket"] for place in places})
    for index, number in enumerate(units):
        name = pmu.get("name", key) + (f"_{number}" if "units" in pmu else "")
        yield f"unit {name} {role} {counters} {limits} {pmu.get('opens_oversized_groups', 0):d}"
        for place in places:
            if scope != "one_socket" or place["socket"] == index * sockets // len(units):
                yield f"cpu {place['cpu']} {place[scope.removeprefix('one_')]} {place['socket']}"
        if "alias" in pmu:
            yield f"file 0 alias {pmu['alias']}_{number}"
        for folder, files in enumerate(["format", "aliases"], 1):
            yield from (f"file {folder} {file} {text}" for file, text in pmu.get(files, {}).items())
        yield from _events(pmu, tsc_hz)
        yield "register"
        for fault in ("dead", "silent"):
            if number in numbers(pmu.get(f"{fault}_units")):
                yield f"set {name} {fault} 1"
        if role == 0 and machine.get("nmi_watchdog"):
            yield f"set {name} watchdog 1"


class Figure(NamedTuple):
    """What the matching series of one socket should gain each second."""

    measurement: str
    family: str
    labels: dict[str, str]
    rate: float
    scope: str


def figures(expect: Description, places: Sequence[Place]) -> Iterator[Figure]:
    """The figures of an `expect` block, on a machine with these CPUs."""
    for measurement, series in expect.items():
        for selector, text in series.items() if isinstance(series, dict) else []:
            rates, scope = text.split(" per ")
            for socket in sorted({place["socket"] for place in places}):
                each = float((rates.split(",") * 2)[socket])
                count = len({place[scope] for place in places if place["socket"] == socket})
                labels = dict(re.findall(r'(\w+)="([^"]*)"', selector), socket=str(socket))
                yield Figure(measurement, selector.split("{")[0], labels, each * count, scope)
