"""Draw the README's pictures: the report on a transpose with no barrier, and a lab's recorded ladder."""

import re
import shutil
from pathlib import Path

from matplotlib import pyplot
from playwright.sync_api import sync_playwright

from autograder.course import Course
from autograder.exercises import find_exercise
from autograder.judge.judge import Judge
from autograder.report.content import correctness_report
from autograder.report.html import as_html
from course.week3.day17_dual_gemm import figures as day17

FOLDER = Path(__file__).parent.parent / "docs" / "pictures"


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    day17.medals("nvfp4_dual_gemm", top="5 cheaper decode")
    pyplot.savefig(FOLDER / "ladder.png", dpi=110, bbox_inches="tight")

    reference = Course.shipped().solution("transpose_tiled")
    answer = reference.model_copy(update={"cuda": re.sub(r"__syncthreads.*", "", reference.cuda)})
    with Judge("sim") as judge:
        report = correctness_report(judge.correctness(find_exercise("transpose_tiled"), answer))
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": 600})
        page.set_content(f'<body style="font-size: 14px">{as_html(report)}')
        page.locator(".kc-box").first.screenshot(path=FOLDER / "report.png")


if __name__ == "__main__":
    main()
