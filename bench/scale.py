#!/usr/bin/env python3
"""Times Lanyard's features through each interface on small and large inputs, then soaks each, and prints Markdown.

    bench/scale.py target/release/lanyard --tree ~/src/linux

docs/performance.md describes the method. The exit code is 1 if the soak finds a leak. This needs Linux.
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import cases
from cases import GROWTH, Case, Feature
from interfaces import INTERFACES, Interface, Unsupported
from model import Model, model_server
from processes import Holdings
from world import make_world

PARTS = ["repository", "file", "session", "sessions", "agents", "soak"]
# One run of each is timed, so growth counts as too steep only beyond this factor and this margin.
NOISE_FACTOR, NOISE_SECONDS = 2, 0.02
SOAK_PROBES = (500, 1000, 1500, 2000)
# The window fills and is compacted again and again, so memory swings by a little.
SOAK_SLACK = Holdings(megabytes=3, descriptors=4, children=1)


@dataclass
class Cost:
    wall: float
    cpu: float


@dataclass
class Sheet:
    """The costs of one input, by the names of the feature and the interface."""

    size: int
    costs: dict[str, dict[str, Cost]] = field(default_factory=lambda: defaultdict(dict))
    peaks: dict[str, float] = field(default_factory=dict)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program")
    parser.add_argument("--tree", type=Path, help="a large git repository, which is cloned and never changed")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    chosen = {
        "file": cases.large_file(),
        "session": cases.long_session(),
        "sessions": cases.many_sessions(),
        "agents": cases.many_agents(),
    }
    if "repository" in options.only:
        if not options.tree or not (options.tree / ".git").exists():
            parser.error("give --tree the top folder of a git repository, or leave that part out with --only")
        chosen = {"repository": cases.repository(options.tree.resolve()), **chosen}

    with model_server() as model:
        for case in (case for name, case in chosen.items() if name in options.only):
            small, large = (measure(options.program, model, case, divisor) for divisor in (GROWTH, 1))
            print_case(case, small, large)
        return int("soak" in options.only and not soak(options.program, model))


def measure(program: str, model: Model, case: Case, divisor: int) -> Sheet:
    with make_world(program, model) as world:
        sheet = Sheet(case.fill(world, divisor))
        for kind in INTERFACES:
            with contextlib.ExitStack() as stack:
                interface = kind(world, stack)
                for feature in case.features:
                    with contextlib.suppress(Unsupported):
                        sheet.costs[feature.name][kind.name] = cost_of(feature, interface)
                sheet.peaks[kind.name] = interface.peak_megabytes()
        return sheet


def cost_of(feature: Feature, interface: Interface) -> Cost:
    cpu, started = interface.cpu_seconds(), time.monotonic()
    feature.act(interface)
    wall = time.monotonic() - started
    interface.tidy()
    return Cost(wall, interface.cpu_seconds() - cpu)


def print_case(case: Case, small: Sheet, large: Sheet) -> None:
    def cell(feature: Feature, interface: str) -> str:
        if interface not in small.costs[feature.name]:
            return "–"
        before, after = (sheet.costs[feature.name][interface] for sheet in (small, large))
        cpu = f"{before.cpu * 1000:.0f} → {after.cpu * 1000:.0f}"
        if after.cpu > before.cpu * (GROWTH if feature.grows else 1) * NOISE_FACTOR + NOISE_SECONDS:
            cpu = f"**{cpu}**"
        return f"{before.wall * 1000:.0f} → {after.wall * 1000:.0f} ({cpu})"

    names = [kind.name for kind in INTERFACES]
    rows = [
        [feature.name, f"×{GROWTH}" if feature.grows else "same", *(cell(feature, name) for name in names)]
        for feature in case.features
    ]
    rows.append(["Peak memory, MB", "", *(f"{small.peaks[name]:.0f} → {large.peaks[name]:.0f}" for name in names)])
    print_table([f"{small.size:,} → {large.size:,} {case.unit}: ms (CPU ms)", "Job", *names], rows)


def soak(program: str, model: Model) -> bool:
    """Whether every interface stays flat through one long turn."""
    calls = cases.ordinary_work(SOAK_PROBES[-1])
    for step in SOAK_PROBES:
        calls[step - 1] = dataclasses.replace(calls[step - 1], probe=True)
    rows, all_flat = [], True
    for kind in INTERFACES:
        with make_world(program, model, context_tokens=32_000) as world, contextlib.ExitStack() as stack:
            cases.add_notes(world)
            interface = kind(world, stack)
            interface.open(resume=False)
            cost = cost_of(Feature("soak", cases.prompt(*calls)), interface)
        series = list(zip(*(dataclasses.astuple(model.probes.get()) for _ in SOAK_PROBES), strict=True))
        slacks = dataclasses.astuple(SOAK_SLACK)
        is_flat = all(values[-1] <= values[0] + slack for values, slack in zip(series, slacks, strict=True))
        all_flat &= is_flat
        held = [", ".join(f"{round(value, 1):g}" for value in values) for values in series]
        step_cost = f"{cost.wall * 1000 / len(calls):.1f} ({cost.cpu * 1000 / len(calls):.1f})"
        rows.append([kind.name, *held, step_cost, "yes" if is_flat else "**no**"])
    title = f"Soak, at steps {', '.join(map(str, SOAK_PROBES))}"
    print_table([title, "Memory, MB", "Descriptors", "Child processes", "ms a step (CPU ms)", "Flat"], rows)
    return all_flat


def print_table(head: list[str], rows: list[list[str]]) -> None:
    for row in [head, ["---"] * len(head), *rows]:
        print(f"| {' | '.join(row)} |")
    print(flush=True)


if __name__ == "__main__":
    sys.exit(main())
