#!/usr/bin/env python3
"""Runs many sessions at once against servers with OpenCode's HTTP API, and compares them.

    bench/server_load.py lanyard=target/release/lanyard opencode=opencode

Each server gets a throw-away home folder and project, and a model on loopback that answers at once.
A step is one model request: some streamed text, then a tool call, or at the end none. One client
follows `/event` and checks that it is told every step of every session, whole and in order.
Memory is the peak of the proportional set size of the server's process tree, so this needs Linux.
"""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import json
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

from model import Call, Job, Json, Model, content_length, model_server
from processes import tree_megabytes
from world import make_world

DEADLINE_SECONDS = 3600


@dataclass
class Result:
    steps_per_second: float
    peak_megabytes: float
    events: int
    faulty_sessions: int


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("servers", nargs="+", metavar="NAME=PROGRAM")
    parser.add_argument("--sessions", type=int, default=100)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--tools", default="read,bash", help="the tools that steps call in turn: read, bash, write")
    options = parser.parse_args()

    results: dict[str, Result] = {}
    with model_server() as model:
        for server in options.servers:
            name, program = server.split("=", 1)
            results[name] = measure(program, model, options.sessions, options.steps, options.tools.split(","))

    print(f"{options.sessions} sessions at once, {options.steps} steps each, calling {options.tools}\n")
    print("| server | steps per second | peak memory (PSS), MB | events | sessions with events lost or out of order |")
    print("| --- | --- | --- | --- | --- |")
    for name, result in results.items():
        figures = f"{result.steps_per_second:.1f} | {result.peak_megabytes:.1f} | {result.events}"
        print(f"| {name} | {figures} | {result.faulty_sessions} |")
    return int(any(result.faulty_sessions for result in results.values()))


def measure(program: str, model: Model, sessions: int, steps: int, tools: list[str]) -> Result:
    def job(session: int, length: int) -> Job:
        return model.job([call(tools[step % len(tools)], session, step) for step in range(length - 1)])

    with make_world(program, model, context_tokens=2_000_000) as world:
        for step in range(steps):
            world.write(f"file{step}.txt", f"line of file {step}\n" * 40)
        world.commit()
        warm_up, jobs = job(sessions, 3), [job(session, steps) for session in range(sessions)]
        with world.serve() as (pid, port):
            return asyncio.run(asyncio.wait_for(run_load(port, pid, warm_up, jobs), DEADLINE_SECONDS))


def call(tool: str, session: int, step: int) -> Call:
    arguments: dict[str, Json] = {
        "read": {"filePath": f"file{step}.txt"},
        "bash": {"command": f"echo {step}", "description": "bench"},
        "write": {"filePath": f"{session}-{step}.txt", "content": "new\n"},
    }
    return Call(tool, arguments[tool])


async def run_load(port: int, pid: int, warm_up: Job, jobs: list[Job]) -> Result:
    events = follow_events(port)
    await anext(events)
    # One short session first, so that start-up is not counted.
    await run_sessions(port, events, [warm_up])
    peak = 0.0

    async def sample_memory() -> None:
        nonlocal peak
        while True:
            peak = max(peak, tree_megabytes(pid))
            await asyncio.sleep(0.2)

    sampler = asyncio.create_task(sample_memory())
    started = time.monotonic()
    told = await run_sessions(port, events, jobs)
    seconds = time.monotonic() - started
    sampler.cancel()
    faulty = sum(session.story != expected_story(job) for session, job in zip(told, jobs, strict=True))
    count = sum(session.events for session in told)
    steps = sum(len(job.calls) + 1 for job in jobs)
    return Result(steps / seconds, max(peak, tree_megabytes(pid)), count, faulty)


@dataclass
class Told:
    """What the event stream has said about one session."""

    events: int = 0
    story: list[str] = field(default_factory=list)
    streamed: dict[str, str] = field(default_factory=dict)

    def hear(self, kind: str, properties: Json) -> None:
        self.events += 1
        if kind == "message.part.delta":
            self.streamed[properties["partID"]] = self.streamed.get(properties["partID"], "?") + properties["delta"]
        elif kind == "message.part.updated":
            self.hear_part(properties["part"])

    def hear_part(self, part: Json) -> None:
        if part["type"] in ("step-start", "step-finish"):
            self.story.append(part["type"])
        elif part["type"] == "tool" and part["state"]["status"] in ("completed", "error"):
            self.story.append(part["state"]["status"])
        elif part["type"] == "text" and "end" not in part.get("time", {}):
            self.streamed[part["id"]] = part["text"]
        elif part["type"] == "text":
            # Text and a call may finish in either order, so the text is filed behind its step's start.
            position = len(self.story) - (self.story[-1:] == ["completed"])
            self.story.insert(position, self.streamed.pop(part["id"], "?"))


def expected_story(job: Job) -> list[str]:
    story = []
    for step in range(len(job.calls) + 1):
        story += ["step-start", "".join(job.text(step)), *["completed"] * (step < len(job.calls)), "step-finish"]
    return story


async def run_sessions(port: int, events: AsyncIterator[Json], jobs: list[Job]) -> list[Told]:
    # With a title, neither server asks the model for one.
    ids = [(await post(port, "/session", {"title": "bench"}))["id"] for _ in jobs]
    told: dict[str, Told] = defaultdict(Told)

    async def listen() -> None:
        busy = set(ids)
        while busy:
            event = await anext(events)
            session = event["properties"].get("sessionID")
            told[session].hear(event["type"], event["properties"])
            if event["type"] == "session.idle":
                busy.discard(session)

    async def prompt(session: str, job: Job) -> None:
        await post(port, f"/session/{session}/prompt_async", {"parts": [{"type": "text", "text": job.prompt}]})

    await asyncio.gather(listen(), *map(prompt, ids, jobs))
    return [told[session] for session in ids]


async def open_request(port: int, line: str, body: bytes) -> tuple[asyncio.StreamReader, asyncio.StreamWriter, bytes]:
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 24)
    head = f"{line} HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\ncontent-type: application/json\r\n"
    writer.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
    answer = await reader.readuntil(b"\r\n\r\n")
    if answer[9:10] != b"2":
        raise RuntimeError(f"{line}: {answer.decode()}")
    return reader, writer, answer


async def post(port: int, path: str, body: Json) -> Any:
    reader, writer, head = await open_request(port, f"POST {path}", json.dumps(body).encode())
    with contextlib.closing(writer):
        return json.loads(await reader.readexactly(content_length(head)) or b"null")


async def follow_events(port: int) -> AsyncIterator[Json]:
    reader, writer, _ = await open_request(port, "GET /event", b"")
    with contextlib.closing(writer):
        pending = b""
        while size := int(await reader.readline(), 16):
            *frames, pending = (pending + (await reader.readexactly(size + 2))[:-2]).split(b"\n\n")
            for frame in frames:
                yield json.loads(frame.removeprefix(b"data: "))
    raise RuntimeError("the server ended the event stream")


if __name__ == "__main__":
    sys.exit(main())
