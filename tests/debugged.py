"""Small kernels in the debugger, and ways to read its view."""

import numpy as np

from autograder.answer import Answer
from autograder.cards import card_named
from autograder.debugger.commands import run
from autograder.debugger.panels import Panels
from autograder.debugger.session import Debugger
from autograder.debugger.subject import Subject
from autograder.exercises.tolerance import Expected
from autograder.planner.direct import plan_launch
from autograder.planner.launches import Geometry

# Each block reverses its 64 elements and doubles the odd threads'.
REVERSE = """\
__device__ float doubled(float value) {
    float twice = 2 * value;
    return twice;
}
__global__ void reverse(const float* x, float* out) {
    __shared__ float tile[2][32];
    int t = threadIdx.x, i = blockIdx.x * 64 + t;
    tile[t / 32][t % 32] = x[i];
    __syncthreads();
    float mine = tile[1 - t / 32][31 - t % 32];
    if (t % 2) {
        mine = doubled(mine);
    }
    out[i] = mine;
}"""
X = np.arange(128, dtype=np.float32)
REVERSED = (X.reshape(2, 64)[:, ::-1] * (1 + np.arange(64) % 2)).ravel()


def debugger_of(source, name, grid, block, args, expected=None, card=None):
    card = card_named(card)
    plan, arrays = plan_launch(source, name, Geometry(grid, block, 0, None), args, card.target)
    oracle = {key: Expected(np.asarray(value, float), 0) for key, value in (expected or {}).items()}
    return Debugger(Subject(name, Answer(cuda=source), card, plan, None, arrays, lambda: oracle))


def reversing(old="", new=""):
    assert old in REVERSE
    return debugger_of(
        REVERSE.replace(old, new), "reverse", 2, 64, (X, np.full(128, np.nan, np.float32)), {"out": REVERSED}
    )


def after(debugger, commands=""):
    run(debugger, commands)
    return Panels(debugger).view()


def variables(view):
    """Return the cells of each variable of the innermost call."""
    return {row.name: row.cells for row in view.frames[0].rows}


def numbers(grid):
    return np.array([[np.nan if cell == "·" else float(cell) for cell in row] for row in grid.cells])


def marked(grid, mark):
    return [(grid.top + row, grid.left + column) for row, column in np.argwhere(np.array(grid.marks) == mark).tolist()]


def details(view):
    return [link.text for link in view.details]


def position(view):
    return view.block, view.threads[view.lane], view.line
