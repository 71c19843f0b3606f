"""Estimate folders of answers, and compare that with their times on an H100 from time_answers.py.

python benchmarks/estimate_answers.py TIMES.jsonl FOLDER ... [--plot FILE.png] [--save FILE.csv]

Use the version of Triton that they were timed with, since another makes other code. The shares of the marks are those
for time alone. An answer that cannot be estimated counts as a miss in every figure.
"""

import argparse
import csv
import json
import math
import time
from dataclasses import asdict, dataclass
from importlib.metadata import version
from itertools import permutations
from pathlib import Path
from statistics import fmean, median
from typing import Any

from matplotlib import pyplot
from time_answers import answers_in, timed_exercise

from autograder.answer import Answer
from autograder.findings import AnswerError
from autograder.judge.estimating import TimedPlans, beside_target, reference_seconds
from autograder.planner.sandbox import Sandbox
from autograder.report import plots
from autograder.time_model.plans import MODELLED_CARD

FACTOR, APART, NEAR_SHARE, FAR_TOO_SLOW = 1.5, 1.2, 0.15, 3


@dataclass(frozen=True)
class Row:
    name: str
    measured: float  # seconds
    estimated: float
    limited_by: str
    attainment: float  # of its target, on the card. 0 if its speed is not marked.
    measured_share: float
    estimated_share: float
    cost: float  # the seconds that estimating took, once its plans were made

    @property
    def factor(self) -> float:
        return max(self.estimated / self.measured, self.measured / self.estimated)


def compare(sandbox: Sandbox, name: str, path: Path, timed: dict[str, Any]) -> Row:
    exercise, speed = timed_exercise(name)
    attainment = timed["speed"] / timed["target"] if speed.marks else 0
    try:
        plans = TimedPlans(sandbox, MODELLED_CARD, exercise, Answer.from_file(path))
        began = time.monotonic()
        estimates, _ = plans.estimates(MODELLED_CARD)
    except AnswerError as error:
        return Row(name, timed["seconds"], math.inf, str(error), attainment, timed["share"], 0, 0)
    timing = beside_target(exercise, estimates, plans.nbytes, reference_seconds(sandbox, exercise, None))
    shares, cost = (round(timed["share"], 3), round(timing.share, 3)), round(time.monotonic() - began, 2)
    seconds = float(f"{timed['seconds']:.4g}")
    return Row(name, seconds, timing.seconds, timing.estimate.limited_by, round(attainment, 3), *shares, cost)


def figures(rows: list[Row]) -> dict[str, str]:
    def part(flags: list[bool]) -> str:
        return f"{sum(flags)} of {len(flags)} ({fmean(flags or [0]):.1%})"

    exercises = {row: row.name.partition("__")[0] for row in rows}
    marked, costs = [row for row in rows if row.attainment], [row.cost for row in rows]
    ranked = [
        fast.estimated < slow.estimated < math.inf
        for fast, slow in permutations(rows, 2)
        if exercises[fast] == exercises[slow] and fast.measured * APART < slow.measured
    ]
    return {
        "Answers": f"{len(rows)}, to {len(set(exercises.values()))} exercises",
        "Median error": f"{median(abs(row.estimated / row.measured - 1) for row in rows):.1%}",
        f"Within a factor of {FACTOR}": part([row.factor <= FACTOR for row in rows]),
        "The faster of two that differ by over 20% is ranked first": part(ranked),
        f"Share of the marks within {NEAR_SHARE} of the card's": part(
            [abs(row.estimated_share - row.measured_share) <= NEAR_SHARE for row in marked]
        ),
        "Three times slower than the target, and given marks": part(
            [row.estimated_share > 0 for row in marked if row.attainment <= 1 / FAR_TOO_SLOW]
        ),
        "Seconds for an estimate": f"median {median(costs):.1f}, most {max(costs):.1f}",
    }


def draw(rows: list[Row], card: str, path: Path) -> None:
    measured, estimated = ([1e6 * getattr(row, key) for row in rows] for key in ("measured", "estimated"))
    ends = [min(measured) / 2, max(measured) * 2]
    figure, axes = pyplot.subplots(figsize=(5.5, 5.5), layout="constrained")
    band = [[end * factor for end in ends] for factor in (1 / FACTOR, FACTOR)]
    axes.fill_between(ends, *band, color=plots.GREY, alpha=0.2, linewidth=0, label=f"within a factor of {FACTOR}")
    axes.loglog(ends, ends, color=plots.GREY, linewidth=0.8)
    axes.scatter(measured, estimated, s=14, color=plots.BLUE, label=f"{len(rows)} answers", zorder=3)
    axes.set(xlabel=f"measured on an {card} (µs)", ylabel="estimated (µs)", xlim=ends, ylim=ends)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("times", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--plot", type=Path, help="draw estimated against measured")
    parser.add_argument("--save", type=Path, help="write each answer's figures")
    options = parser.parse_args()
    first, *lines = map(json.loads, options.times.read_text(encoding="utf-8").splitlines())
    times, sandbox, rows = {line["name"]: line for line in lines if "seconds" in line}, Sandbox(), []
    for name, path in answers_in(options.folders).items():
        if name not in times:
            print(f"{name}: not timed")
            continue
        rows.append(row := compare(sandbox, name, path, times[name]))
        shares = f"share {row.estimated_share:.2f} for {row.measured_share:.2f}"
        print(f"{name}: {row.estimated / row.measured:.2f} of {1e6 * row.measured:,.1f} µs, {shares}, {row.limited_by}")
    sandbox.close()
    print(f"\nMeasured on {first['measured_on']}. Estimated with Triton {version('triton')}.\n")
    print("| | |", "|---|---|", *(f"| {name} | {value} |" for name, value in figures(rows).items()), sep="\n")
    if options.plot:
        draw(rows, first["measured_on"]["card"], options.plot)
    if options.save:
        with options.save.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(asdict(rows[0])), lineterminator="\n")
            writer.writeheader()
            writer.writerows(map(asdict, rows))


if __name__ == "__main__":
    main()
