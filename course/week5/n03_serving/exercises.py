from collections.abc import Sequence
from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.mistakes import Explained
from autograder.exercises.model import PythonExercise
from autograder.exercises.results import difference

from . import engine
from .engine import SERVER, Arrival, Engine, Figures

NOTEBOOK = "week5/03_serving"
GAP_SECONDS = 0.025
THROUGHPUT_SHARE = 0.85  # of the reference's, on the same trace
FIRST_TOKEN_FACTOR, FIRST_TOKEN_SLACK = 1.5, 0.05  # times the reference's, plus seconds
DOCUMENT_TOKENS = (5900, 6000)


def request_trace(
    rng: np.random.Generator, requests: int, rate: float, documents: int = 0, longest: int = 256
) -> list[Arrival]:
    """Chats that arrive at random, `rate` a second. Every `documents`-th request has a long prompt, from the 10th."""
    seconds = np.cumsum(rng.exponential(1 / rate, requests)).round(4)
    prompts = rng.integers(30, 500, requests)
    if documents:
        prompts[9::documents] = rng.integers(*DOCUMENT_TOKENS, len(prompts[9::documents]))
    limits = rng.choice([32, 64, longest], requests, p=[0.5, 0.3, 0.2])
    outputs = np.minimum(limits, rng.uniform(0.3, 1.3, requests) * limits).astype(int)
    return [Arrival(*row) for row in zip(*(each.tolist() for each in (seconds, prompts, limits, outputs)), strict=True)]


def trace_arguments(draw: Draw, capacity: int, **traffic: Any) -> dict[str, Any]:
    return {"trace": request_trace(draw.rng, **traffic), "capacity": capacity}


def compare_schedules(run: Engine, expected: Sequence[float], **_: Any) -> str | None:
    got, reference = run.figures(), Figures(*expected)
    target = Figures(
        THROUGHPUT_SHARE * reference.throughput,
        FIRST_TOKEN_FACTOR * reference.first_token + FIRST_TOKEN_SLACK,
        GAP_SECONDS,
    )
    if got.throughput < target.throughput or got.first_token > target.first_token or got.gap > target.gap:
        cause, advice = _why_missed(run, got, target)
        return Explained(
            cause,
            f"The schedule is legal, but misses a target. {advice}\nIn the model: "
            f"{got.throughput:,.0f} tokens a second (at least {target.throughput:,.0f}); "
            f"p99 first token {got.first_token * 1e3:,.0f} ms (at most {target.first_token * 1e3:,.0f}); "
            f"p99 gap {got.gap * 1e3:,.1f} ms (at most {target.gap * 1e3:g}).",
        )
    return None


def _why_missed(run: Engine, got: Figures, target: Figures) -> tuple[str, str]:
    largest = max(run.step_tokens)
    if got.gap > target.gap:
        if SERVER.step_seconds(largest, max(run.cache_use.values())) > target.gap:
            return "steps_too_long", f"A step of {largest:,} tokens holds up every request that is decoding."
        return "decodes_skipped", "Requests that are decoding are left out of steps. Give them their token first."
    starts = np.array([times[0] for times in run.token_times])
    waits = starts - [arrival.seconds for arrival in run.trace]
    worst = int(np.argmax(waits))
    waited = f"Request {worst} waited {waits[worst] * 1e3:,.0f} ms for its first token"
    if (overtakers := int((starts[worst + 1 :] < starts[worst]).sum())) > 2 and got.first_token > target.first_token:
        return "starvation", f"{waited}, while {overtakers} later ones overtook it."
    if SERVER.step_seconds(largest, 0) == SERVER.step_seconds(1, 0):
        return "steps_too_small", f"No step has more than {largest:,} tokens, and more would take no longer."
    fullest = max(run.cache_use.values()) / run.capacity
    return "late_admission", f"{waited}, with the cache at most {fullest:.0%} full. Start a request as soon as it fits."


def compare_plans(got: Any, expected: dict[str, Any], **_: Any) -> str | None:
    problem = difference(got, expected)
    if not problem or not isinstance(got, dict) or got.keys() != expected.keys() or not isinstance(got["batch"], int):
        return problem
    if got["batch"] > expected["batch"] and expected["limit"] == "memory":
        advice = "That many do not fit beside the weights, once each has generated its whole output."
        return Explained("batch_overflows_memory", f"{problem} {advice}")
    if got["batch"] > expected["batch"]:
        advice = "A step with that batch takes longer than `gap`. It has prompts to process, and a cache to read."
        return Explained("batch_misses_the_gap", f"{problem} {advice}")
    if got["batch"] < expected["batch"]:
        advice = "A larger batch would fit and be in time. The average request is halfway through its output."
        return Explained("batch_too_small", f"{problem} {advice}")
    if got["limit"] == expected["limit"]:
        advice = "The batch is right. Use that batch's own step time, leave 20% spare, and round up."
        return Explained("gpus_miscounted", f"{problem} {advice}")
    return problem


EXERCISES = (
    PythonExercise(
        id="continuous_batching",
        notebook=NOTEBOOK,
        marks=8,
        imports=("numpy",),
        arguments=trace_arguments,
        driver=f"{engine.__name__}:drive",
        referee=f"{engine.__name__}:referee",
        digest=lambda run, **_: [round(figure, 6) for figure in run.figures()],
        compare=compare_schedules,
        cases=(
            case(requests=1, rate=1, capacity=100_000),
            case(requests=20, rate=20, capacity=100_000),
            case(requests=30, rate=1000, capacity=3000),
            case(requests=30, rate=20, capacity=100_000, documents=4),
            case(requests=100, rate=35, capacity=6100, documents=100, longest=64),
        ),
        hints=(
            "Make three passes over the requests, with one budget of tokens for the step: those that are decoding, "
            "those that are partway through a prompt, and those that have not started.",
            "Choose the budget from the cost model: a step of that many tokens, with a full cache to read, must be "
            "well within the gap. Far fewer than 230 wastes the GPU.",
            "A request has started if `cached` is above 0. Add up `prompt + limit` over those, and keep adding as you "
            "admit more. When the oldest waiting request does not fit, `break`: a `continue` would starve it.",
        ),
    ),
    PythonExercise(
        id="capacity_plan",
        notebook=NOTEBOOK,
        marks=4,
        imports=("numpy",),
        driver=f"{engine.__name__}:with_server",
        compare=compare_plans,
        may_raise=True,
        cases=(
            case(server="8B", rate=1, prompt=30_000, output=10_000, gap=1.0),
            case(server="8B", rate=100, prompt=1000, output=250, gap=0.02),
            case(server="8B", rate=40, prompt=200, output=4000, gap=0.015),
            case(server="32B", rate=25, prompt=1000, output=250, gap=0.05),
            case(server="32B, NVFP4 weights", rate=25, prompt=1000, output=250, gap=0.05),
            case(server="8B", rate=10, prompt=100, output=100, gap=0.005),
            case(server="70B", rate=10, prompt=100, output=100, gap=0.1),
        ),
        hints=(
            "Write a small function first: the seconds of a step, given the batch. The rest is a search and a ratio.",
            "Find the largest batch that fits in memory. A larger batch never makes a step shorter, so you can count "
            "down from there until the step is in time.",
            "A request stays for `output` steps, so one GPU finishes batch / (output × step) requests a second. Use "
            "the step that the batch really takes, which can be well under `gap`.",
        ),
    ),
)
