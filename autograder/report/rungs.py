"""What a lab says about one rung: whether an answer has reached it, what to try next, and the ladder so far."""

from collections.abc import Mapping

from autograder.exercises.model import KernelExercise, Speed
from autograder.judge.rung_progress import RungProgress
from autograder.report import plots
from autograder.report.content import Measure, Report
from autograder.report.diagram import label
from autograder.report.numbers import written


def rung_report(exercise: KernelExercise, number: int, progress: RungProgress) -> Report:
    """Return the report on rung `number`, which counts from 1."""
    assert exercise.speed is not None
    rung, title = progress.rung, f"Rung {number}, {progress.rung.title}"
    measures = [
        Measure(count.budget.metric.name, written(count.value), count.budget.wording, count.share == 1)
        for count in progress.counts
    ]
    if progress.speed is not None and rung.speed:
        name, wanted = f"speed beside {exercise.speed.baseline_name}", f"at least {rung.speed:.2f}"
        measures.insert(0, Measure(name, f"{progress.speed:.2f}", wanted, progress.is_fast_enough))
    if progress.is_reached:
        following = [f"Next is rung {number + 1}: {each.title}." for each in exercise.rungs[number:]]
        message = following[0] if following else "That is the top of the ladder."
        return Report("pass", f"{title}: reached", message, measures=tuple(measures))
    missed = dict.fromkeys(count.budget.metric.advice for count in progress.counts if count.share < 1)
    return Report(
        "partial",
        f"{title}: not yet",
        measures=tuple(measures),
        advice=" ".join(missed) or rung.advice,
        footer="a rung carries no marks of its own",
    )


def draw_rungs(shares: Mapping[str, float], speed: Speed, title: str, colour: str) -> None:
    """Plot each rung's share of the baseline's speed, with a line for each tier."""
    axes = plots.canvas(1.4 + 0.36 * len(shares))
    axes.barh(list(shares), [100 * share for share in shares.values()], color=colour, height=0.62)
    plots.value_column(axes, [f"{share:.0%}" for share in shares.values()])
    widest = max(1, *shares.values(), *(share for _, share in speed.tiers))
    axes.set(xlim=(0, 108 * widest), xlabel=f"percentage of the speed of {speed.baseline_name}")
    axes.set_title(title, loc="left", fontsize=11)
    axes.set_ylim(len(shares) - 0.5, -1.1)  # with room for the tiers' names above the first bar
    for name, share in speed.tiers:
        axes.vlines(100 * share, -0.5, len(shares) - 0.5, color=plots.GREY, linestyle=":", zorder=0)
        label(axes, 100 * share, -0.75, name, color=plots.GREY)
