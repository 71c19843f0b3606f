"""A model of an inference server. Its clock is computed from bytes and FLOPs: nothing here is a measurement."""

import itertools
import operator
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from autograder.exercises.drivers.fouls import Foul, fouls_fail
from autograder.exercises.drivers.processes import Line, Start

EVICT: Literal["evict"] = "evict"
MAX_STEPS = 20_000

Batch = Mapping[int, int | Literal["evict"]]  # by request: the tokens to process in this step


@dataclass(frozen=True)
class Server:
    """One copy of a language model on one GPU. The defaults are round figures for 8 billion weights on an H100."""

    parameters: float = 8e9
    weight_bytes: float = 16e9
    token_bytes: int = 131_072  # of the KV cache
    memory: float = 72e9  # for the weights and the cache together
    bandwidth: float = 3e12  # bytes a second
    flops: float = 700e12

    def step_seconds(self, tokens: float, cached: float) -> float:
        """A step that processes `tokens`, for requests that have `cached` tokens in the cache between them."""
        linear = max(self.weight_bytes / self.bandwidth, 2 * self.parameters * tokens / self.flops)
        return linear + cached * self.token_bytes / self.bandwidth


SERVER = Server()
SERVERS = {
    "8B": SERVER,
    "8B, FP8 cache": replace(SERVER, token_bytes=65_536),
    "8B, NVFP4 weights": replace(SERVER, weight_bytes=4.5e9),
    "32B": replace(SERVER, parameters=32e9, weight_bytes=64e9, token_bytes=262_144),
    "32B, NVFP4 weights": replace(SERVER, parameters=32e9, weight_bytes=18e9, token_bytes=262_144),
    "70B": replace(SERVER, parameters=70e9, weight_bytes=140e9, token_bytes=327_680),
}


class Arrival(NamedTuple):
    seconds: float
    prompt: int
    limit: int
    output: int  # how many tokens it will really generate, which no scheduler is told


class Request(NamedTuple):
    """What a scheduler knows of an unfinished request."""

    id: int
    prompt: int  # tokens
    limit: int  # the most tokens that it may generate
    generated: int = 0
    cached: int = 0  # its tokens in the KV cache

    @property
    def pending(self) -> int:
        """The tokens to process before the next one comes out: the rest of the prompt, or else 1."""
        return self.prompt + self.generated - self.cached


Scheduler = Callable[[list[Request], int], Batch]


class Figures(NamedTuple):
    throughput: float  # tokens generated a second, from the first arrival to the last token
    first_token: float  # seconds, at the 99th percentile of the requests
    gap: float  # seconds between a request's tokens, at the 99th percentile of all the gaps


class Engine:
    """Runs the batches that a scheduler chooses, and keeps the time of every token."""

    def __init__(self, trace: Sequence[Sequence[Any]], capacity: int, server: Server = SERVER) -> None:
        self.trace = [Arrival._make(arrival) for arrival in trace]
        self.capacity, self.server = capacity, server
        self.now = 0.0
        self.requests: dict[int, Request] = {}  # oldest first
        self.token_times: list[list[float]] = []  # of each request that has arrived
        self.step_tokens: list[int] = []
        self.cache_use: dict[float, int] = {}  # tokens, at the end of each step
        self.evictions = 0
        self._admit()

    def step(self, batch: Batch) -> None:
        self._check(batch)
        work = {number: tokens for number, tokens in batch.items() if isinstance(tokens, int) and tokens}
        for number in [number for number in batch if batch[number] == EVICT]:
            self.evictions += self.requests[number].cached > 0
            self.requests[number] = self.requests[number]._replace(cached=0)
        held, tokens = sum(request.cached for request in self.requests.values()), sum(work.values())
        self._check_room(held, tokens)
        self.now += self.server.step_seconds(tokens, sum(self.requests[number].cached for number in work))
        self.step_tokens.append(tokens)
        self.cache_use[self.now] = held + tokens
        for number, count in work.items():
            self._advance(self.requests[number], count)
        self._admit()

    def figures(self) -> Figures:
        times = self.token_times
        waits = [each[0] - arrival.seconds for each, arrival in zip(times, self.trace, strict=True)]
        gaps = [later - earlier for each in times for earlier, later in zip(each, each[1:], strict=False)]
        throughput = sum(map(len, times)) / (self.now - self.trace[0].seconds)
        return Figures(throughput, _p99(waits), _p99(gaps or [0]))

    def _admit(self) -> None:
        """With nothing to do, the server sleeps until the next arrival."""
        while (number := len(self.token_times)) < len(self.trace):
            arrival = self.trace[number]
            if self.requests and arrival.seconds > self.now:
                return
            self.now = max(self.now, arrival.seconds)
            self.requests[number] = Request(number, arrival.prompt, arrival.limit)
            self.token_times.append([])

    def _advance(self, request: Request, tokens: int) -> None:
        number, prompt, limit, generated, cached = request
        if tokens == request.pending:
            generated += 1
            self.token_times[number].append(self.now)
        self.requests[number] = Request(number, prompt, limit, generated, cached + tokens)
        if generated == self.trace[number].output:
            del self.requests[number]

    def _check(self, batch: Batch) -> None:
        if len(self.step_tokens) == MAX_STEPS:
            raise self._foul("steps_too_small", "the trace is still not finished. Put more work in each step.")
        for number, tokens in batch.items():
            if number not in self.requests:
                text = f"the batch names request {number}, which is not among the unfinished ones. Use `request.id`."
                raise self._foul("no_such_request", text)
            if isinstance(tokens, int) and not 0 <= tokens <= (request := self.requests[number]).pending:
                text = f"{request} is given {tokens} tokens, and can take 0 to {request.pending}, its `pending`."
                raise self._foul("more_than_pending", text)

    def _check_room(self, held: int, tokens: int) -> None:
        started = [request for request in self.requests.values() if request.cached]
        promised = sum(request.prompt + request.limit for request in started)
        growth = f"The {len(started)} requests that have started can grow to {promised:,}."
        advice = "Before you start a request, leave room for what it and all of those may yet generate."
        if held + tokens > self.capacity:
            text = f"the cache holds {held:,} tokens, and the batch adds {tokens:,}, past its {self.capacity:,}."
            raise self._foul("cache_overflow", f"{text} {growth} {advice}")
        if tokens == 0 and promised > self.capacity:
            text = f"the batch is empty, with {held:,} of the cache's {self.capacity:,} tokens held: a deadlock."
            raise self._foul("deadlock", f"{text} {growth} {advice} Or else evict one.")
        if tokens == 0:
            oldest = next(iter(self.requests.values()))
            raise self._foul("idle", f"the batch is empty, though there is work to do, such as {oldest}.")

    def _foul(self, cause: str, text: str) -> Foul:
        return Foul(cause, f"At step {len(self.step_tokens) + 1:,}, {text}")


def simulate(scheduler: Scheduler, trace: Sequence[Sequence[Any]], capacity: int, server: Server = SERVER) -> Engine:
    """Serve a whole trace, with a cache of `capacity` tokens."""
    engine = Engine(trace, capacity, server)
    while engine.requests:
        engine.step(_batch(scheduler(list(engine.requests.values()), capacity)))
    return engine


@fouls_fail()
def referee(start: Start, trace: Sequence[Sequence[Any]], capacity: int) -> Engine:
    """Serve a whole trace. The answer learns of each request only once it has arrived, and never its true length."""
    [process] = start(1)

    def scheduler(requests: list[Request], capacity: int) -> Batch:
        process.send([requests, capacity])
        return dict(process.receive(list[tuple[int, int | Literal["evict"]]]))

    return simulate(scheduler, trace, capacity)


def drive(scheduler: Scheduler, line: Line) -> None:
    for step in itertools.count(1):
        rows, capacity = line.receive()
        requests = [Request._make(row) for row in rows]
        try:
            batch = _batch(scheduler(requests, capacity))
        except Exception as error:
            error.add_note(f"That was at step {step:,}, with the requests {reprlib.repr(requests)}.")
            raise
        line.send([*batch.items()])


def with_server(function: Callable[..., Any], server: str, *arguments: Any) -> Any:
    """A driver that turns a server's name into the server."""
    return function(SERVERS[server], *arguments)


def _p99(seconds: Sequence[float]) -> float:
    """One of the values themselves: of 100 or fewer, the worst."""
    return float(np.percentile(seconds, 99, method="higher"))


def _batch(returned: Any) -> Batch:
    try:
        return {operator.index(key): n if n == EVICT else operator.index(n) for key, n in returned.items()}
    except (AttributeError, TypeError):
        wanted = "a dict from each chosen `request.id` to a whole number of tokens"
        raise TypeError(f"the scheduler returned {reprlib.repr(returned)}, and should return {wanted}") from None
