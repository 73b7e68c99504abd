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
import multiprocessing
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]
QUIET = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE")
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
    with model_server(options.tools.split(",")) as model_port:
        for server in options.servers:
            name, program = server.split("=", 1)
            results[name] = measure(shlex.split(program), model_port, options.sessions, options.steps)

    print(f"{options.sessions} sessions at once, {options.steps} steps each, calling {options.tools}\n")
    print("| server | steps per second | peak memory (PSS), MB | events | sessions with events lost or out of order |")
    print("| --- | --- | --- | --- | --- |")
    for name, result in results.items():
        figures = f"{result.steps_per_second:.1f} | {result.peak_megabytes:.1f} | {result.events}"
        print(f"| {name} | {figures} | {result.faulty_sessions} |")
    return int(any(result.faulty_sessions for result in results.values()))


def measure(program: list[str], model_port: int, sessions: int, steps: int) -> Result:
    # Not in the system's temporary folder, which a sandbox treats differently from a real project.
    scratch = Path.home() / ".cache"
    scratch.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="lanyard-bench-", dir=scratch, ignore_cleanup_errors=True) as folder:
        project, environment = make_world(Path(folder).resolve(), model_port, steps)
        command = [os.path.abspath(shutil.which(program[0]) or program[0]), *program[1:], "serve", "--port=0"]
        with subprocess.Popen(
            command, cwd=project, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
        ) as server:
            try:
                assert server.stdout
                line = next(line for line in server.stdout if "server listening" in line)
                load = run_load(int(line.rsplit(":", 1)[1]), server.pid, sessions, steps)
                return asyncio.run(asyncio.wait_for(load, DEADLINE_SECONDS))
            finally:
                os.killpg(server.pid, signal.SIGTERM)


def make_world(root: Path, model_port: int, steps: int) -> tuple[Path, dict[str, str]]:
    project, config = root / "project", root / "home/.config/opencode"
    for folder in (project, config):
        folder.mkdir(parents=True)
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"http://127.0.0.1:{model_port}/v1", "apiKey": "none"},
        "models": {"m": {"tool_call": True, "limit": {"context": 2_000_000, "output": 1024}}},
    }
    (config / "opencode.json").write_text(json.dumps({"provider": {"bench": provider}, "model": "bench/m"}))
    for step in range(steps):
        (project / f"file{step}.txt").write_text(f"line of file {step}\n" * 40)
    environment = {
        "HOME": str(root / "home"),
        "PATH": os.environ["PATH"],
        "SHELL": "/bin/bash",
        "LANYARD_LOCAL_SERVERS": "",
        **{f"OPENCODE_DISABLE_{name}": "1" for name in QUIET},
    }
    identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
    for arguments in (["init", "-q", "-b", "main"], ["add", "-A"], [*identity, "commit", "-qm", "first"]):
        subprocess.run(["git", *arguments], cwd=project, env=environment, check=True)
    return project, environment


async def run_load(port: int, pid: int, sessions: int, steps: int) -> Result:
    events = follow_events(port)
    await anext(events)
    # One short session first, so that start-up is not counted.
    await run_sessions(port, events, 1, 3)
    peak = 0.0

    async def sample_memory() -> None:
        nonlocal peak
        while True:
            peak = max(peak, tree_megabytes(pid))
            await asyncio.sleep(0.2)

    sampler = asyncio.create_task(sample_memory())
    started = time.monotonic()
    told = await run_sessions(port, events, sessions, steps)
    seconds = time.monotonic() - started
    sampler.cancel()
    faulty = sum(session.story != expected_story(steps) for session in told)
    count = sum(session.events for session in told)
    return Result(sessions * steps / seconds, max(peak, tree_megabytes(pid)), count, faulty)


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


def expected_story(steps: int) -> list[str]:
    story = []
    for step in range(steps):
        story += ["step-start", "".join(step_text(step)), *(["completed"] if step < steps - 1 else []), "step-finish"]
    return story


async def run_sessions(port: int, events: AsyncIterator[Json], sessions: int, steps: int) -> list[Told]:
    # With a title, neither server asks the model for one.
    ids = [(await post(port, "/session", {"title": "bench"}))["id"] for _ in range(sessions)]
    told: dict[str, Told] = defaultdict(Told)

    async def listen() -> None:
        busy = set(ids)
        while busy:
            event = await anext(events)
            session = event["properties"].get("sessionID")
            told[session].hear(event["type"], event["properties"])
            if event["type"] == "session.idle":
                busy.discard(session)

    def prompt(session: str) -> Json:
        return {"parts": [{"type": "text", "text": f"bench {session} of {steps} steps"}]}

    await asyncio.gather(listen(), *(post(port, f"/session/{each}/prompt_async", prompt(each)) for each in ids))
    return [told[session] for session in ids]


async def open_request(port: int, line: str, body: bytes) -> tuple[asyncio.StreamReader, asyncio.StreamWriter, bytes]:
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 24)
    head = f"{line} HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\ncontent-type: application/json\r\n"
    writer.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
    answer = await reader.readuntil(b"\r\n\r\n")
    if answer[9:10] != b"2":
        raise RuntimeError(f"{line}: {answer.decode()}")
    return reader, writer, answer


def content_length(head: bytes) -> int:
    found = re.search(rb"content-length: *(\d+)", head.lower())
    return int(found[1]) if found else 0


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


def tree_megabytes(root: int) -> float:
    children: dict[int, list[int]] = defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        # A process can end while it is being looked at.
        with contextlib.suppress(OSError, IndexError):
            children[int(Path(f"/proc/{pid}/stat").read_bytes().rsplit(b")", 1)[1].split()[1])].append(int(pid))
    tree, kilobytes = [root], 0
    for member in tree:
        tree += children[member]
        with contextlib.suppress(OSError):
            rollup = Path(f"/proc/{member}/smaps_rollup").read_text()
            kilobytes += sum(map(int, re.findall(r"^Pss: +(\d+)", rollup, re.MULTILINE)))
    return kilobytes / 1024


def step_text(step: int) -> list[str]:
    return [f"Step {step}", " looks", " at", " the", " next", " part", " of", " it."]


def model_reply(request: bytes, tools: list[str]) -> bytes:
    """A Chat Completions stream. The step is known from the number of results, so this keeps no state."""
    job = re.search(rb"bench (\w+) of (\d+) steps", request)
    step = len(re.findall(rb'"role": ?"tool"', request))
    deltas: list[Json] = [{"role": "assistant"}, *({"content": piece} for piece in step_text(step))]
    calls_tool = job is not None and step < int(job[2]) - 1
    if job and calls_tool:
        tool = tools[step % len(tools)]
        arguments = {
            "read": {"filePath": f"file{step}.txt"},
            "bash": {"command": f"echo {step}", "description": "bench"},
            "write": {"filePath": f"{job[1].decode()}-{step}.txt", "content": "new\n"},
        }[tool]
        function = {"name": tool, "arguments": json.dumps(arguments)}
        deltas.append({"tool_calls": [{"index": 0, "id": f"call_{step}", "type": "function", "function": function}]})
    chunks: list[Json] = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    finish = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls_tool else "stop"}
    chunks.append({"choices": [finish], "usage": {"prompt_tokens": len(request) // 4, "completion_tokens": 20}})
    body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    return f"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()


def serve_model(listener: socket.socket, tools: list[str]) -> None:
    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                writer.write(model_reply(await reader.readexactly(content_length(head)), tools))

    async def serve() -> None:
        await (await asyncio.start_server(converse, sock=listener, backlog=1024)).serve_forever()

    asyncio.run(serve())


@contextlib.contextmanager
def model_server(tools: list[str]) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        process = multiprocessing.Process(target=serve_model, args=(listener, tools), daemon=True)
        process.start()
        try:
            yield listener.getsockname()[1]
        finally:
            process.terminate()


if __name__ == "__main__":
    sys.exit(main())
