"""What `kernel-course build` records of each exercise, so that checks work without the solutions."""

import re
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from autograder import values
from autograder.answer import Answer
from autograder.course import Course, CourseError
from autograder.lessons.catalog import courses

_PLACEHOLDER = re.compile(r"YOUR \w+ HERE|NotImplementedError")


@dataclass(frozen=True)
class Recording:
    """Course folders keep these, so a new field needs a default."""

    stub: str = ""  # the fingerprint of the untouched answer cells
    examples: list[dict[str, Any]] = field(default_factory=list)  # "arguments" and "expected" of each visible case
    # The reference's estimated "seconds" on each timed shape, with the "model", "solution" and "shapes" they are of.
    estimate: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> str:
        return (
            values.dumps({key: value for key, value in vars(self).items() if value or key != "estimate"}, indent=1)
            + "\n"
        )


def recording_in(course: Course, exercise_id: str) -> Path | None:
    name = f"recorded/{exercise_id}.json"
    return next(chain(course.lessons.glob(f"week*/*/{name}"), course.exercises.glob(name)), None)


def load_recording(exercise_id: str) -> Recording:
    """Load an exercise's recording. A course folder's own comes before the shipped one."""
    path = next(filter(None, (recording_in(course, exercise_id) for course in reversed(courses()))), None)
    return read_recording(path) if path else Recording()


def read_recording(path: Path) -> Recording:
    try:
        return Recording(**values.loads(path.read_text(encoding="utf-8-sig")))
    except (ValueError, TypeError, KeyError):
        raise CourseError(f"{path} is damaged, or from a later release. `kernel-course build` writes it.") from None


def is_untouched(exercise_id: str, answer: Answer) -> bool:
    """Return whether an answer is empty, or still the stub."""
    return answer.fingerprint() in (load_recording(exercise_id).stub, Answer().fingerprint())


def is_unwritten(exercise_id: str, answer: Answer) -> bool:
    """Return whether an answer is untouched and has nothing to run. A stub that is given to be mended is whole code."""
    text = answer.cuda + answer.python
    return is_untouched(exercise_id, answer) and (not text.strip() or bool(_PLACEHOLDER.search(text)))
