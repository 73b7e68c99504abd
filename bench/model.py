"""A model on loopback that answers at once, in a process of its own.

A job is a list of tool calls. The model makes one in each step, after some streamed text, and ends with a step
that has only text. It finds its place from the last prompt or call in the request, so compaction does not upset it.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import multiprocessing
import re
import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from processes import Holdings, holdings

Json = dict[str, Any]
# The last words of every job, and those of one whose call did not give what was expected.
ENDING = re.compile(r"Ended-(\d+)-(well|badly)")


@dataclass
class Call:
    tool: str
    arguments: Json
    # Plain words that the result must hold, so that a quick failure is not taken for a quick success.
    expected: str = ""
    # Whether to note what the watched process holds, while it waits for this call.
    probe: bool = False


@dataclass
class Job:
    number: int
    calls: Sequence[Call]

    @property
    def prompt(self) -> str:
        return f"bench job {self.number}"

    @property
    def last_words(self) -> str:
        return f"Ended-{self.number}-well"

    def text(self, step: int) -> list[str]:
        """The pieces that are streamed in a step."""
        last = f" {self.last_words}" if step == len(self.calls) else " it."
        return [f"Step {step}", " looks", " at", " the", " next", " part", " of", last]

    def check(self, answer: str) -> None:
        if self.last_words not in answer:
            raise RuntimeError(f"{self.prompt} did not end well: {answer[-2000:]}")


class Model:
    def __init__(self, listener: socket.socket) -> None:
        self.port: int = listener.getsockname()[1]
        self.watched = multiprocessing.Value("i")
        self.probes: multiprocessing.Queue[Holdings] = multiprocessing.Queue()
        self._listener = listener
        self._numbers = itertools.count()
        self._announced: multiprocessing.Queue[Job] = multiprocessing.Queue()
        self._jobs: list[Job] = []

    def job(self, calls: Sequence[Call] = ()) -> Job:
        job = Job(next(self._numbers), calls)
        self._announced.put(job)
        return job

    def serve(self) -> None:
        async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
                while head := await reader.readuntil(b"\r\n\r\n"):
                    request = await reader.readexactly(content_length(head))
                    writer.write(response(*self._step(request), prompt_tokens=len(request) // 4))

        async def listen() -> None:
            await (await asyncio.start_server(converse, sock=self._listener, backlog=1024)).serve_forever()

        asyncio.run(listen())

    def _step(self, request: bytes) -> tuple[list[str], Json | None]:
        latest = request[max(request.rfind(b"bench job "), request.rfind(b'"call_')) :]
        place = re.match(rb'bench job (\d+)|"call_(\d+)_(\d+)', latest)
        if not place or b'"tools":' not in request:
            return ["A title or a summary."], None
        number, step = (int(place[1]), 0) if place[1] else (int(place[2]), int(place[3]) + 1)
        while len(self._jobs) <= number:
            self._jobs.append(self._announced.get())
        job = self._jobs[number]
        if step and job.calls[step - 1].expected.encode() not in latest:
            return [f"{latest[:400]!r} Ended-{number}-badly"], None
        if step == len(job.calls):
            return job.text(step), None
        call = job.calls[step]
        if call.probe:
            self.probes.put(holdings(self.watched.value))
        function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
        return job.text(step), {"index": 0, "id": f"call_{number}_{step}", "type": "function", "function": function}


@contextlib.contextmanager
def model_server() -> Iterator[Model]:
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        model = Model(listener)
        process = multiprocessing.get_context("fork").Process(target=model.serve, daemon=True)
        process.start()
        try:
            yield model
        finally:
            process.terminate()


def response(text: list[str], call: Json | None, prompt_tokens: int) -> bytes:
    """A Chat Completions stream."""
    deltas: list[Json] = [{"role": "assistant"}, *({"content": piece} for piece in text)]
    if call:
        deltas.append({"tool_calls": [call]})
    chunks: list[Json] = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    finish = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}
    chunks.append({"choices": [finish], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 20}})
    body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    return f"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()


def content_length(head: bytes) -> int:
    found = re.search(rb"content-length: *(\d+)", head.lower())
    return int(found[1]) if found else 0
