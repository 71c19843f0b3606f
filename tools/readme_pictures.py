"""Draw the README's pictures: a report on a race, the debugger on a wrong value, and a lab's recorded ladder."""

import re
import shutil
from pathlib import Path

from matplotlib import pyplot
from playwright.sync_api import sync_playwright

from autograder.answer import Answer
from autograder.course import Course
from autograder.debugger.session import Debugger
from autograder.debugger.subject import subject_of
from autograder.debugger.widget import DebuggerWidget
from autograder.exercises import find_exercise
from autograder.judge.judge import Judge
from autograder.judge.searching import chosen_points
from autograder.report.content import correctness_report
from autograder.report.html import as_html
from course.week3.day17_dual_gemm import figures as day17

FOLDER = Path(__file__).parent.parent / "docs" / "pictures"
MOUNT = """async ([script, page]) => {
  const module = await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
  module.default.render({ model: { get: () => page, on() {} }, el: document.body });
}"""
# Line 14 reads along a row of b's tile, where it should go down a column.
TILED_GEMM = Answer(
    cuda="""\
constexpr int T = 16;

__global__ void gemm(const float* a, const float* b, float* c,
                     int m, int n, int k) {
    __shared__ float a_tile[T][T], b_tile[T][T];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * T + y, col = blockIdx.x * T + x;
    float sum = 0;
    for (int start = 0; start < k; start += T) {
        a_tile[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
        b_tile[y][x] = col < n && start + y < k ? b[(start + y) * n + col] : 0;
        __syncthreads();
        for (int i = 0; i < T; ++i)
            sum += a_tile[y][i] * b_tile[x][i];
        __syncthreads();
    }
    if (row < m && col < n) c[row * n + col] = sum;
}""",
    python="""\
from autograder import kernels
def gemm_naive(a, b, c):
    (m, k), n = a.shape, b.shape[1]
    kernels.gemm(((n + 15) // 16, (m + 15) // 16), (16, 16), (a, b, c, m, n, k))""",
)


def debugger_widget(judge: Judge) -> DebuggerWidget:
    exercise = find_exercise("gemm_naive")
    points = chosen_points(exercise, "m=16, n=16, k=16", 0, 0)
    subject = subject_of(judge.check(exercise, TILED_GEMM, points), judge.sandbox, points)
    return DebuggerWidget(Debugger(subject), "show c[0, 3]; start; line 14; line 14; line 14; show b_tile")


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    day17.medals("nvfp4_dual_gemm", top="5 cheaper decode")
    pyplot.savefig(FOLDER / "ladder.png", dpi=110, bbox_inches="tight")

    reference = Course.shipped().solution("transpose_tiled")
    answer = reference.model_copy(update={"cuda": re.sub(r"__syncthreads.*", "", reference.cuda)})
    with Judge("sim") as judge:
        report = correctness_report(judge.correctness(find_exercise("transpose_tiled"), answer))
        widget = debugger_widget(judge)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": 600})
        page.set_content(f'<body style="font-size: 14px">{as_html(report)}')
        page.locator(".kc-box").first.screenshot(path=FOLDER / "report.png")
        page = browser.new_page(viewport={"width": 1120, "height": 600}, device_scale_factor=1.5)
        page.set_content(f"<!doctype html><style>{widget._css}</style>")
        page.evaluate(MOUNT, [widget._esm, widget.page])
        page.locator(".kd").screenshot(path=FOLDER / "debugger.png")


if __name__ == "__main__":
    main()
