#!/usr/bin/env python3
"""Measures what the sandbox and undo add to real builds and installs, and prints a Markdown table.

    bench/overhead.py target/release/lanyard

Each workload has two equal projects, each with a throw-away home folder. In one the command is run by `bash -c`. In
the other the scripted model has Lanyard run it, with every default on. Lanyard's time is from the end of the model's
reply to its next request, so it holds the sandbox, the watcher and the snapshot for undo, and not Lanyard's start.
CPU time is that of all processes, until Lanyard is idle again.

The two take turns, and swap places in each round. The first round warms the caches and is not counted. What the
command made is deleted before each run, and must be there after it. A ratio is Lanyard's time over the plain time of
the same round. The table has the median ratio, with the lowest and the highest: a difference that is smaller than
that range is noise.

c              `make -j2` of 40 generated files, whose objects git ignores
cargo          A debug build of a program with regex, serde_json and clap
npm            `npm ci` of Vite, TypeScript, React and ESLint, from the registry and with an empty cache
pip            A new virtual environment, and `pip install` of pandas and Flask from the registry with no cache
cargo-small    A debug build with four small dependencies, one of which has a build script
npm-offline    `npm ci --offline` of ESLint and its dependencies
pip-offline    `pip install --no-index` of Rich and its dependencies

The last three take about a second and do little but make files, which is the sandbox's worst case. Their packages are
fetched once, before any timing. This needs Linux, git, make, a C compiler, cargo, npm and pip.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import processes
from cases import opened_editor, shell
from interfaces import Editor
from model import Model, model_server
from tables import print_table
from world import World, make_world


@dataclass
class Workload:
    title: str
    prepare: Callable[[World], None]
    command: str
    # A file that only a successful run leaves. The top folder of its path is what the command makes.
    proof: str
    # A folder in the home folder that is deleted before each run.
    cache: str | None = None

    @property
    def made(self) -> str:
        return Path(self.proof).parts[0]


@dataclass
class Cost:
    wall: float
    cpu: float


def prepare_c(world: World) -> None:
    headers = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string", "math", "unistd"))
    for number in range(40):
        body = '{ int sum = 0; while (*text) sum = sum * 31 + *text++; return printf("%d", sum); }'
        functions = "".join(f"int hash_{number}_{index}(const char *text) {body}\n" for index in range(15))
        world.write(f"src/part{number}.c", headers + functions)
    world.write("src/main.c", "int main(void) { return 0; }\n")
    rules = [
        "build/program: $(patsubst src/%.c,build/%.o,$(wildcard src/*.c))\n\tcc -o $@ $^",
        "build/%.o: src/%.c\n\t@mkdir -p build\n\tcc -O2 -c -o $@ $<",
    ]
    world.write("Makefile", "\n".join(rules) + "\n")


def prepare_cargo(crates: dict[str, str], world: World) -> None:
    package = '[package]\nname = "sample"\nedition = "2021"\n[workspace]\n[dependencies]\n'
    world.write("Cargo.toml", package + "".join(f'{name} = "={version}"\n' for name, version in crates.items()))
    world.write("src/main.rs", "fn main() {}\n")
    world.write(".cargo/config.toml", fetch(world, "cargo", "vendor"))


def prepare_npm(packages: dict[str, str], world: World) -> None:
    world.write("package.json", json.dumps({"private": True, "dependencies": packages}))
    # Offline, npm finds a package in its cache only if the lock file has its address.
    settings = ["omit-lockfile-registry-resolved", "audit", "update-notifier"]
    world.write(".npmrc", "".join(f"{setting}=false\n" for setting in settings))
    fetch(world, "npm", "install", f"--cache={world.home / '.npm'}")


def prepare_pip(world: World) -> None:
    world.write("requirements.txt", "pandas==2.2.3\nflask==3.1.0\n")


def prepare_pip_offline(world: World) -> None:
    fetch(world, sys.executable, "-m", "pip", "download", "--dest=wheels", "rich==13.9.4")


PYTHON = sys.executable
CRATES = {"regex": "1.11.1", "serde_json": "1.0.135", "clap": "4.5.26"}
SMALL_CRATES = {"anyhow": "1.0.95", "itoa": "1.0.14", "log": "0.4.22", "semver": "1.0.24"}
ESLINT = {"eslint": "9.17.0"}
WEB_PACKAGES = {"vite": "6.0.7", "typescript": "5.7.3", "react": "19.0.0", "react-dom": "19.0.0", **ESLINT}
# The variables that say how to reach a registry from this machine.
REGISTRY_SETTINGS = re.compile(r"^(pip|npm_config)_|_proxy$|cert|ca_bundle", re.IGNORECASE)
WORKLOADS = {
    "c": Workload("A C build", prepare_c, "make -j2", "build/program"),
    "cargo": Workload("`cargo build`", partial(prepare_cargo, CRATES), "cargo build --offline", "target/debug/sample"),
    "npm": Workload(
        "`npm ci`", partial(prepare_npm, WEB_PACKAGES), "npm ci", "node_modules/.bin/vite", cache=".npm/_cacache"
    ),
    "pip": Workload(
        "`pip install`",
        prepare_pip,
        f"{PYTHON} -m venv .venv && .venv/bin/pip install --no-cache-dir -r requirements.txt",
        ".venv/bin/flask",
    ),
    "cargo-small": Workload(
        "A small `cargo build`", partial(prepare_cargo, SMALL_CRATES), "cargo build --offline", "target/debug/sample"
    ),
    "npm-offline": Workload(
        "`npm ci --offline`", partial(prepare_npm, ESLINT), "npm ci --offline", "node_modules/.bin/eslint"
    ),
    "pip-offline": Workload(
        "`pip install --no-index`",
        prepare_pip_offline,
        f"{PYTHON} -m venv --without-pip .venv && {PYTHON} -m pip --python .venv install --no-index wheels/*",
        ".venv/bin/pygmentize",
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program")
    parser.add_argument("--only", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("give at least one round")
    with model_server() as model:
        rows = [measure(options.program, model, WORKLOADS[name], options.rounds) for name in options.only]
    print_table(["", "Plain, ms", "In Lanyard, ms", "Ratio (range)", "Ratio of CPU time (range)"], rows)


def measure(program: str, model: Model, workload: Workload, rounds: int) -> list[str]:
    with make_world(program, model) as bare, make_world(program, model) as world:
        workload.prepare(bare)
        shutil.rmtree(bare.project / workload.made, ignore_errors=True)
        bare.write(".gitignore", f"/{workload.made}\n")
        shutil.copytree(bare.project, world.project, symlinks=True, dirs_exist_ok=True)
        shutil.copytree(bare.home, world.home, dirs_exist_ok=True)
        for each in (bare, world):
            each.commit()
            # Without this, rustup would look for its toolchains in the throw-away home folder.
            each.environment["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
            each.environment |= {name: value for name, value in os.environ.items() if REGISTRY_SETTINGS.search(name)}
        plain: list[Cost] = []
        fenced: list[Cost] = []
        with opened_editor(world) as editor:
            turns = [
                (plain, bare, partial(run_plainly, bare, workload)),
                (fenced, world, partial(run_in, editor, workload)),
            ]
            for _ in range(rounds + 1):
                for costs, place, run in turns:
                    shutil.rmtree(place.project / workload.made, ignore_errors=True)
                    if workload.cache:
                        shutil.rmtree(place.home / workload.cache, ignore_errors=True)
                    processes.settle(editor.pid)
                    costs.append(run())
                    if not (place.project / workload.proof).exists():
                        raise RuntimeError(f"`{workload.command}` did not make {workload.proof}")
                turns.reverse()
    pairs = list(zip(plain[1:], fenced[1:], strict=True))
    return [
        workload.title,
        *(f"{statistics.median(cost.wall for cost in costs[1:]) * 1000:,.0f}" for costs in (plain, fenced)),
        spread([inside.wall / outside.wall for outside, inside in pairs]),
        spread([inside.cpu / outside.cpu for outside, inside in pairs]),
    ]


def run_plainly(world: World, workload: Workload) -> Cost:
    cpu, started = sum(os.times()[2:4]), time.monotonic()
    output_of(["bash", "-c", workload.command], world, world.environment)
    return Cost(time.monotonic() - started, sum(os.times()[2:4]) - cpu)


def run_in(editor: Editor, workload: Workload) -> Cost:
    model, cpu = editor.world.model, processes.tree_cpu_seconds(editor.pid)
    job = model.job([shell(f"{workload.command} && echo succeeded", "succeeded")])
    editor.prompt(job)
    processes.settle(editor.pid)
    return Cost(model.waits(job)[0], processes.tree_cpu_seconds(editor.pid) - cpu)


def fetch(world: World, *command: str) -> str:
    return output_of(list(command), world, dict(os.environ))


def output_of(command: list[str], world: World, environment: dict[str, str]) -> str:
    done = subprocess.run(
        command,
        cwd=world.project,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
        # Linux shares the processor out by session, and Lanyard's commands have one of their own.
        start_new_session=True,
    )
    if done.returncode:
        raise RuntimeError(f"{command} failed: {done.stderr[-2000:]}")
    return done.stdout


def spread(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


if __name__ == "__main__":
    main()
