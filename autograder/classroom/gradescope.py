"""Grade one submission in Gradescope's container, as `class grade` would on the simulator.

Gradescope counts a test with no score, and a run that meets its time limit, as 0. It takes a run that leaves no
results.json as the autograder's failure. So after a fault of the grader that file is not written. Work that the student
can mend needs the file, which is all that they see: its tests have no score, and it calls the total not final.
"""

import hashlib
import json
import signal
import sys
import time
from pathlib import Path
from typing import Any, Literal

from nbformat import NotebookNode

from autograder.classroom.cells import answers_digest, grade_id, is_answer, is_test
from autograder.classroom.recovery import Recovered
from autograder.classroom.runner import Job, Runner
from autograder.classroom.self_grading import marked, with_hidden_tests
from autograder.classroom.status import Status
from autograder.classroom.verdicts import status_of_test
from autograder.course import Course, CourseError
from autograder.planner.confinement import require_confinement
from autograder.stored import Stored, replacing

Visibility = Literal["visible", "after_due_date", "after_published", "hidden"]
SETTINGS_FILE = "gradescope.json"
MARGIN_SECONDS = 45  # before Gradescope's own time limit
NOT_FINAL = (
    'This score is not final: "reading your notebook" says what could not be graded. '
    "Mend that and submit again, or ask your instructor to look at it."
)


class Settings(Stored):
    assignment: str
    show: Visibility
    minutes: int  # the assignment's timeout in Gradescope
    secret: str  # from which, with the answers, a submission's seed comes
    seed: int | None = None  # ExecuteTests.seed


def results(course: Course, settings: Settings, submission: Path) -> dict[str, Any]:
    """Return what results.json holds. Raise CourseError if answers cannot be confined, or a verdict is not final."""
    began = time.monotonic()
    print(f"Answers are confined by {require_confinement()}.", flush=True)
    recovered = with_hidden_tests(course, submission, settings.assignment)
    tests: list[dict[str, Any]] = []
    is_empty = all(each.status.state == "missing" for each in recovered.values())
    with Runner() as runner:
        for name, each in recovered.items():
            if is_empty or each.status.refused:
                tests += [_held(name, cell) for cell in filter(is_test, each.notebook.cells)]
                continue
            job = Job.of(each.notebook, course, "student", "sim", _seed(settings, each.notebook), confine=True)
            for cell in filter(is_test, runner.run(job).cells):
                tests.append(
                    _held(name, cell) if _is_in_doubt(cell, each.status) else scored(name, cell, settings.show)
                )
    written = [cell for each in recovered.values() for cell in each.notebook.cells if _is_written(cell)]
    by_hand = sum(cell.metadata.nbgrader.get("points", 0) for cell in written)
    notes = [NOT_FINAL] if is_empty or any(each.status.needs_instructor for each in recovered.values()) else []
    notes += [f"Written answers, worth {by_hand:g} more, are marked by hand."] if by_hand else []
    return {
        "score": round(sum(test.get("score", 0) for test in tests), 6),
        "execution_time": round(time.monotonic() - began),
        "output": "\n".join(notes),
        "output_format": "text",
        "test_output_format": "text",
        "test_name_format": "text",
        "tests": [*(_reading(name, each) for name, each in recovered.items()), *tests],
    }


def scored(notebook: str, executed: NotebookNode, show: Visibility) -> dict[str, Any]:
    """Return a test as Gradescope takes it. Raise CourseError if its marks are absent, or only provisional."""
    test, status = marked(executed), status_of_test(executed)
    if status.needs_instructor:
        raise CourseError(f"{status.notes[0]}\n{test.report}")
    scores = {"score": test.marks, "max_score": test.out_of}
    return {"name": f"{notebook}: {test.test}", **scores, "output": test.report, "visibility": show}


def _is_in_doubt(test: NotebookNode, status: Status) -> bool:
    """Return whether the test may have met the wrong answer. Beside a file that cannot be read, any test may."""
    return status.state == "ambiguous" and (not status.doubtful or grade_id(test).rpartition("-")[0] in status.doubtful)


def _held(notebook: str, test: NotebookNode) -> dict[str, Any]:
    """Return a test with no score, for work that `class grade` holds for the instructor."""
    return {
        "name": f"{notebook}: {grade_id(test)} (not graded yet)",
        "max_score": test.metadata.nbgrader.points,
        "status": "failed",
        "output": NOT_FINAL,
        "visibility": "visible",
    }


def _reading(name: str, recovered: Recovered) -> dict[str, str]:
    """Return a test with no score that says at once how a notebook was read, while there is time to mend it."""
    status = recovered.status
    return {
        "name": f"{name}: reading your notebook",
        "status": "passed" if status.state in ("graded", "recovered") else "failed",
        "output": "\n".join(status.notes),
        "visibility": "visible",
    }


def _is_written(cell: NotebookNode) -> bool:
    return is_answer(cell) and cell.cell_type == "markdown"


def _seed(settings: Settings, notebook: NotebookNode) -> int:
    """Return a seed that is the same when the same work is graded again, and cannot be foreseen for other work."""
    digest = hashlib.sha256((settings.secret + answers_digest(notebook)).encode()).digest()
    return int.from_bytes(digest[:4]) if settings.seed is None else settings.seed


def main(root: Path) -> None:
    course, target = Course(root / "source/course"), root / "results/results.json"
    target.unlink(missing_ok=True)

    def stop(*_: object) -> None:
        raise CourseError(f"Grading would pass the limit of {settings.minutes} minutes.")

    try:
        settings = Settings.read(course.root / SETTINGS_FILE)
        signal.signal(signal.SIGALRM, stop)
        signal.alarm(settings.minutes * 60 - MARGIN_SECONDS)
        found = results(course, settings, root / "submission")
    except CourseError as error:
        sys.exit(f"{error}\nThis is not a mark of 0. Mend the cause and regrade, or import it and use `class grade`.")
    signal.alarm(0)
    target.parent.mkdir(exist_ok=True)
    with replacing(target) as draft:
        draft.write_text(json.dumps(found, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
