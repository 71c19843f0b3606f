"""Read the answers that prove each exercise's tests, and the hidden cases in the source notebooks."""

import difflib
from dataclasses import dataclass
from functools import cache

import nbformat

from autograder.authoring import proofs
from autograder.authoring.proofs import Entry, read_proof
from autograder.classroom.cells import answers_in
from autograder.course import Course
from autograder.exercises import all_exercises, find_exercise
from autograder.judge.kernel_cases import PROOF_OF_A_BUG

COURSE = Course.shipped()
# The site of such a finding is the access, barrier, loop or launch that faults. The unedited answer has none.
FAULTS = (*PROOF_OF_A_BUG, "assertion", "timeout", "launch_error")


class Attempt(Entry):
    exercise_id: str

    def __init__(self, exercise_id, name, start="", **fields):
        super().__init__(exercise_id=exercise_id, name=name, start=start, **fields)

    def __str__(self):
        return f"{self.exercise_id}-{self.name}"

    @property
    def base(self):
        return self.base_in(COURSE, self.exercise_id)

    @property
    def answer(self):
        return self.answer_in(COURSE, self.exercise_id)


def named_by(attempt, finding):
    """What a finding names of a wrong answer: "cause", "line", "nothing", or a "wrong cause", whatever its line."""
    if finding.cause:
        return "cause" if finding.cause == attempt.cause else "wrong cause"
    if not finding.sites:
        return "nothing"
    site = finding.sites[0]
    before, after = (getattr(answer, site.part).split("\n") for answer in (attempt.base, attempt.answer))
    kept = difflib.SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks()
    edited = not any(start < site.line <= start + length for _, start, length in kept)
    return "line" if edited or finding.kind in FAULTS else "nothing"


def attempts(group, exercise_id=None):
    """`group` is "wrong", "right" or "slow"."""
    names = [exercise_id] if exercise_id else all_exercises()
    return [Attempt(name, **dict(entry)) for name in names for entry in read_proof(COURSE, name)[group]]


@dataclass(frozen=True)
class Figure:
    answers: int
    by_cause: int
    by_line: int
    wrong_cause: int

    @property
    def named(self):
        return self.by_cause + self.by_line


def diagnosis_figures():
    """What the labels say of the wrong kernels, of the wrong Python answers, and of both."""
    labels = {"kernels": [], "Python": []}
    for attempt in attempts("wrong"):
        labels["Python" if find_exercise(attempt.exercise_id).language == "python" else "kernels"].append(attempt.named)
    labels["all"] = labels["kernels"] + labels["Python"]
    return {
        group: Figure(len(named), *map(named.count, ("cause", "line", "wrong cause")))
        for group, named in labels.items()
    }


@cache
def notebook(stage, exercise_id):
    return nbformat.read(COURSE.root / stage / f"{find_exercise(exercise_id).notebook}.ipynb", as_version=4)


def stub(exercise_id):
    return answers_in(notebook("release", exercise_id))[exercise_id]


def hidden_cases(exercise_id):
    return proofs.hidden_cases(notebook("source", exercise_id), exercise_id)
