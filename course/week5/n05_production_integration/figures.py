"""Production integration: a layer's two paths, the recorded scores, and what its later cells wait for."""

from typing import Any

from autograder import results
from autograder.notebook import session
from autograder.notebook.solved import solved
from autograder.report import plots
from autograder.report.diagram import TINT, arrow, box, label

_PATHS = {
    "Prefill: several tokens": (
        ("x, as it is", "weights in NVFP4", "", "dequantize\nthem", "torch's\nmatrix product"),
        plots.SKY,
    ),
    "Decoding: one token": (("x", "weights in NVFP4", "quantize it", "", "your\nNVFP4 GEMV"), plots.GREEN),
}


def on_gpu() -> bool:
    return session.gpu_name() is not None


def passed(exercise_id: str) -> bool:
    """Whether the answer in this notebook passes its check. If not, it says what to do."""
    return solved(exercise_id)


def paths() -> None:
    axes = plots.canvas(3.3, bare=True)

    for top, (title, (labels, colour)) in zip((0, -2.9), _PATHS.items(), strict=True):
        axes.text(0, top + 0.6, title, fontsize=10, weight="bold")
        for y, source, step in zip((top, top - 0.9), labels[:2], labels[2:4], strict=True):
            box(axes, (0, y - 0.35, 2.8, 0.7), plots.GREY, source, alpha=TINT)
            arrow(axes, (2.8, y), (3.8 if step else 7.6, y))
            if step:
                box(axes, (3.8, y - 0.35, 2.8, 0.7), plots.ORANGE, step, alpha=TINT)
                arrow(axes, (6.6, y), (7.6, y))
        box(axes, (7.6, top - 1.25, 2.8, 1.6), colour, labels[4], alpha=TINT)
        arrow(axes, (10.4, top - 0.45), (11.2, top - 0.45))
        label(axes, 11.3, top - 0.45, "y", ha="left", fontsize=10)
    axes.set(xlim=(-0.2, 12), ylim=(-4.4, 1.1))


def quality() -> None:
    """From tools/record_model_quality.py."""
    values = results.recorded_experiment("model_quality").values
    left, right = plots.canvas(2.2, cols=2)
    plots.bars(values["megabytes"], "MB", "Size", muted=["as published"], axes=left)
    unit = f"on {values['tokens']} tokens (lower is better)"
    plots.bars(values["perplexity"], unit, "Perplexity", muted=["as published"], axes=right)
    left.figure.suptitle("SmolLM2-135M-Instruct with the reference layer, on a CPU (recorded)", fontsize=11)


def in_graphs(timed: Any) -> None:
    """Plot what `measure` returned: for each model, the milliseconds for a token in each format."""
    panels = plots.canvas(2.0, cols=len(timed.values))
    for axes, (model, times) in zip(panels, timed.values.items(), strict=True):
        title = f"{model}: NVFP4 has {times['16 bits'] / times['NVFP4']:.2f} times the speed"
        plots.bars(times, "ms for each token", title, muted=["16 bits"], axes=axes)
    panels[0].figure.suptitle(f"Decoding in a CUDA graph on an {timed.card}", fontsize=11)
