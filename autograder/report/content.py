"""What a report says, apart from how it looks."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from autograder.answer import Answer
from autograder.judge.verdict import Failure, SpeedVerdict, Timing, Verdict
from autograder.report.lines import Excerpt
from autograder.report.numbers import written
from autograder.report.profile import ProfileReport, profile_report

Status = Literal["pass", "partial", "fail", "waiting"]
MAP_SHAPE = (16, 64)
PRINTED_LINES = 20
ARITHMETIC_INTENSITY = 20  # FLOP per byte: about where an FP32 roofline turns


@dataclass(frozen=True)
class Measure:
    name: str
    value: str
    wanted: str
    met: bool


@dataclass(frozen=True)
class Report:
    status: Status
    title: str
    message: str = ""
    excerpts: tuple[Excerpt, ...] = ()
    measures: tuple[Measure, ...] = ()
    advice: str = ""
    output_map: np.ndarray | None = None  # at most MAP_SHAPE
    printed: str = ""
    footer: str = ""
    profile: ProfileReport | None = None


def failure_report(name: str, answer: Answer, failure: Failure, cases_passed: int = 0) -> Report:
    finding = failure.finding
    title = f"{name}: {finding.kind.replace('_', ' ')}" + (f" on {failure.case}" if failure.case else "")
    if cases_passed:
        title += " (1 smaller case passes)" if cases_passed == 1 else f" (the {cases_passed} smaller cases pass)"
    excerpts = tuple(
        Excerpt(
            f"{'launcher ' if site.part == 'python' and answer.cuda else ''}line {site.line}",
            answer.line(site.part, site.line),
            site.note,
        )
        for site in finding.sites
    )
    return Report(
        status="waiting" if finding.kind == "not_attempted" else "fail",
        title=title,
        message=finding.message,
        excerpts=excerpts,
        advice=finding.advice,
        output_map=_shrink(failure.output_map),
        printed=_abridged(failure.printed),
    )


def correctness_report(verdict: Verdict, graded: bool = False, saved: Path | None = None) -> Report:
    """Return the report on a verdict.

    `graded` adds the marks, and the seed that repeats the hidden cases. `saved` holds the failing case's inputs.
    """
    name, count = verdict.exercise.id, verdict.cases_passed
    if verdict.failure:
        report = failure_report(name, verdict.answer, verdict.failure, count)
    else:
        title = f"{name}: passed {'its case' if count == 1 else f'all {count} cases'}"
        large = f", and {verdict.large_shapes} large shape{'s' * (verdict.large_shapes > 1)}"
        report = Report("pass", title + large * bool(verdict.large_shapes), verdict.note)
    parts = [f"{verdict.marks:g} of {verdict.exercise.marks} marks"] if graded else []
    if verdict.exercise.language != "python" and report.status != "waiting":
        parts.append(f"run on the {verdict.device_name}" + f" ({verdict.card.name})" * (verdict.device == "sim"))
    parts += [f"seed {verdict.seed}"] if graded or verdict.seed else []
    return replace(report, footer=" · ".join(parts + ([f"inputs saved in {saved}"] if saved else [])))


def speed_report(verdict: SpeedVerdict) -> Report:
    correctness = verdict.correctness
    name = correctness.exercise.id
    marks = f"{verdict.marks:g} of {verdict.max_marks} speed marks" if verdict.max_marks else "measured, not marked"
    if correctness.failure and correctness.failure.finding.kind == "not_attempted":
        return Report("waiting", f"{name}: not attempted")
    if correctness.failure:
        return Report("waiting", f"{name}: {marks}", "Speed counts once the answer is correct.")
    if verdict.failure:
        return replace(failure_report(name, correctness.answer, verdict.failure), footer=marks)
    speed = correctness.exercise.speed
    assert speed is not None
    measures = [
        Measure(count.budget.metric.name, written(count.value), count.budget.wording, count.share == 1)
        for count in verdict.counts
    ]
    counted = (speed.counted or speed.case).shape
    if timing := verdict.timing:
        wanted = f"at least {timing.target:.2f}" if verdict.max_marks else ""
        measures.insert(
            0, Measure(f"speed beside {speed.baseline.name}", f"{timing.speed:.2f}", wanted, timing.share == 1)
        )
        message = _timing_sentence(timing, speed.baseline.name, speed.flops)
        if reached := [tier for tier, share in speed.tiers if timing.speed >= share]:
            message += f" That is {reached[-1]}."
        footer = f"timed on the {correctness.device_name}, at {speed.shape}"
    else:
        message = ""
        footer = f"counted on the simulator ({correctness.card.name}), in place of a timing, at {counted}"
    advice = dict.fromkeys(count.budget.metric.advice for count in verdict.counts if count.share < 1)
    return Report(
        status="pass" if verdict.share == 1 else "partial",
        title=f"{name}: {marks}",
        message=message,
        measures=tuple(measures),
        advice=" ".join([*advice, verdict.note]).strip(),
        footer=footer,
        profile=profile_report(verdict.profile, correctness.answer, counted) if verdict.profile else None,
    )


def is_arithmetic(nbytes: int, flops: int) -> bool:
    """Return whether work is better described by its FLOP/s than by its bytes a second."""
    return flops > ARITHMETIC_INTENSITY * nbytes


def rate(seconds: float, nbytes: int, flops: int) -> str:
    if is_arithmetic(nbytes, flops):
        return f"{flops / seconds / 1e12:,.1f} TFLOP/s"
    return f"{nbytes / seconds / 1e9:,.0f} GB/s"


def _timing_sentence(timing: Timing, baseline: str, flops: int) -> str:
    sentence = (
        f"One call takes {timing.seconds * 1e6:,.1f} µs ({rate(timing.seconds, timing.nbytes, flops)}); "
        f"{baseline} takes {timing.baseline_seconds * 1e6:,.1f} µs."
    )
    if timing.reference_speed:
        sentence += f" The reference solution reaches {timing.reference_speed:.2f} of that speed."
    return sentence


def _abridged(printed: str) -> str:
    """Keep the first lines and the last, which are those nearest to a fault."""
    lines, half = printed.splitlines(), PRINTED_LINES // 2
    if len(lines) > PRINTED_LINES + 1:
        lines[half:-half] = [f"[{len(lines) - PRINTED_LINES:,} lines are left out]"]
    return "\n".join(lines)


def _shrink(output_map: np.ndarray | None) -> np.ndarray | None:
    """Reduce a map to at most MAP_SHAPE, keeping the worst element of each cell. Return None for a uniform map."""
    if output_map is None or output_map.min() == output_map.max():
        return None
    cells = output_map.reshape(-1, output_map.shape[-1])
    for axis, limit in enumerate(MAP_SHAPE):
        starts = np.linspace(0, cells.shape[axis], min(limit, cells.shape[axis]), endpoint=False).astype(int)
        cells = np.maximum.reduceat(cells, starts, axis=axis)
    return cells
