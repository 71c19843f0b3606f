"""Figures that a page takes from the recorded benchmark and the data sheets, and never types in."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective, SphinxRole

from autograder.course import CourseError
from autograder.lessons.interactives import cards
from autograder.report.ladder import recorded_rungs
from autograder.report.speed import rate
from autograder.results import recorded_bench
from autograder.site.blocks import raw

HARDWARE = {
    "arch": "Architecture, sm_",
    "sms": "SMs",
    "warps": "Warps an SM",
    "blocks": "Blocks an SM",
    "shared_kb": "Shared memory an SM, KB",
    "l2_mb": "L2 cache, MiB",
    "memory_gb": "Global memory, GiB",
    "gb_per_s": "Bandwidth, GB/s",
    "fp32_tflops": "FP32, TFLOP/s",
    "fp16_tflops": "FP16 tensor cores, TFLOP/s",
}


def figure(request: str) -> str:
    """Return a recorded figure as text.

    `request` is `card`, `time SOLUTION`, `rate SOLUTION`, or `percent` or `times` with `SOLUTION /
    BASELINE_OR_SOLUTION`.
    """
    bench = recorded_bench()
    if request == "card":
        return bench.measured_on.card
    kind, _, subject = request.partition(" ")
    name, _, beside = subject.partition(" / ")
    solutions = {key: (result, each) for result in bench.exercises.values() for key, each in result.solutions.items()}
    try:
        result, timing = solutions[name]
        if kind in ("time", "rate"):
            time = f"{timing.seconds * 1e6:,.{0 if timing.seconds >= 1e-4 else 1}f} µs"
            return time if kind == "time" else rate(timing.seconds, result.nbytes, result.flops)
        ratio = timing.speed.get(beside) or solutions[beside][1].seconds / timing.seconds
        return {"percent": f"{ratio:.0%}", "times": f"{ratio:,.{0 if ratio >= 10 else 1}f} times"}[kind]
    except KeyError as error:
        raise CourseError(f"The site asks for `{request}`, and the recorded benchmark has no {error}.") from None


class Measured(SphinxRole):
    def run(self) -> tuple[list[nodes.Node], list[nodes.system_message]]:
        return [nodes.Text(figure(self.text))], []


class Ladder(SphinxDirective):
    """The recorded solutions of the exercises named, beside the baselines of the last."""

    required_arguments = 1
    final_argument_whitespace = True

    def run(self) -> list[nodes.Node]:
        bench, names = recorded_bench(), self.arguments[0].split()
        rungs = recorded_rungs(bench, names)
        fastest = min(rung.seconds for rung in rungs)
        bars = "".join(
            f'<span>{escape(rung.name)}</span><span><i class="kci-{"b" if rung.yardstick else "a"}" '
            f'style="width: {fastest / rung.seconds:.1%}"></i></span><span>{rung.seconds * 1e6:,.1f} µs</span>'
            for rung in rungs
        )
        caption = f"Measured on an {bench.measured_on.card}, at {bench.exercises[names[-1]].case}. Longer is faster."
        return [raw(f'<div class="kci"><div class="kci-bars">{bars}</div><div class="kci-note">{caption}</div></div>')]


class Hardware(SphinxDirective):
    def run(self) -> list[nodes.Node]:
        rows = [(label, *(f"{card[key]:,}" for card in cards().values())) for key, label in HARDWARE.items()]
        return self.parse_text_to_nodes(_table([("", *cards()), ("---", *["--:"] * len(cards())), *rows]))


def _table(rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_role("measured", Measured())
    app.add_directive("ladder", Ladder)
    app.add_directive("hardware", Hardware)
    return {}
