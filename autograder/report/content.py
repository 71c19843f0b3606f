"""What a report says, apart from how it looks."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from autograder.answer import Answer
from autograder.judge.verdict import Failure, Verdict
from autograder.planner.headers import in_wrappers_terms
from autograder.report.lines import Excerpt
from autograder.report.profile import ProfileReport
from autograder.report.stray import StrayPicture, stray_picture

Status = Literal["pass", "partial", "fail", "waiting"]
MAP_SHAPE = (16, 64)
PRINTED_LINES = 20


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
    stray: StrayPicture | None = None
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
        advice=in_wrappers_terms(finding.advice, answer.cuda),
        output_map=_shrink(failure.output_map),
        stray=stray_picture(finding.stray) if finding.stray else None,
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
        parts += [f"these kernels are not for your {verdict.idle_gpu}"] * bool(verdict.idle_gpu)
    parts += [f"seed {verdict.seed}"] if graded or verdict.seed else []
    return replace(report, footer=" · ".join(parts + ([f"inputs saved in {saved}"] if saved else [])))


def _abridged(printed: str) -> str:
    """Keep the first lines and the last, which are those nearest to a fault."""
    lines, half = printed.splitlines(), PRINTED_LINES // 2
    if len(lines) > PRINTED_LINES + 1:
        lines[half:-half] = [f"[{len(lines) - PRINTED_LINES:,} lines are left out]"]
    return "\n".join(lines)


def _shrink(output_map: np.ndarray | None) -> np.ndarray | None:
    """Reduce a map to at most MAP_SHAPE, keeping the worst element of each cell. Return None if that is uniform."""
    if output_map is None:
        return None
    cells = output_map.reshape(-1, output_map.shape[-1])
    for axis, limit in enumerate(MAP_SHAPE):
        starts = np.linspace(0, cells.shape[axis], min(limit, cells.shape[axis]), endpoint=False).astype(int)
        cells = np.maximum.reduceat(cells, starts, axis=axis)
    return cells if cells.min() < cells.max() else None
