"""Read the answers that prove each exercise's tests, and the hidden cases in the source notebooks."""

import ast
import difflib
import tomllib
from dataclasses import dataclass, field
from functools import cache

import nbformat

from autograder.answer import Answer
from autograder.classroom.cells import answers_in
from autograder.course import Course
from autograder.exercises import all_exercises, find_exercise
from autograder.exercises.cases import case
from autograder.judge.kernel_cases import PROOF_OF_A_BUG

COURSE = Course.shipped()
# The site of such a finding is the access, barrier, loop or launch that faults. The unedited answer has none.
FAULTS = (*PROOF_OF_A_BUG, "assertion", "timeout", "launch_error")


@dataclass(frozen=True)
class Attempt:
    """The reference solution, or the solution named by `start`, with parts replaced and then edited."""

    exercise_id: str
    name: str
    start: str = ""
    cuda: str | None = None
    python: str | None = None
    edits: list[list[str]] = field(default_factory=list)
    kind: str = ""  # of a wrong answer's finding
    says: str = ""  # words of its report
    cause: str = ""  # what a wrong answer really does wrong, model-labelled from its edit
    named: str = ""  # what its first finding names: see named_by. Unlabelled, it counts as nothing.
    full_speed: bool = True  # whether a right answer also earns all the speed marks

    def __str__(self):
        return f"{self.exercise_id}-{self.name}"

    @property
    def base(self):
        base = COURSE.solution(self.start or self.exercise_id)
        return Answer(cuda=base.cuda, python=base.python.replace(f"def {self.start}(", f"def {self.exercise_id}("))

    @property
    def answer(self):
        base = self.base
        parts = [base.cuda if self.cuda is None else self.cuda, base.python if self.python is None else self.python]
        for old, new in self.edits:
            assert any(old in part for part in parts), f"{self}: nothing to replace for {old!r}"
            parts = [part.replace(old, new) for part in parts]
        return Answer(cuda=parts[0], python=parts[1])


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
    paths = [
        COURSE.solution_path(name).with_suffix(".toml") for name in ([exercise_id] if exercise_id else all_exercises())
    ]
    return [
        Attempt(path.stem, **fields)
        for path in paths
        if path.exists()
        for fields in tomllib.loads(path.read_text(encoding="utf-8")).get(group, [])
    ]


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
    [cell] = [cell for cell in notebook("source", exercise_id).cells if cell.id == f"{exercise_id}-correct"]
    call = ast.parse(cell.source).body[-1]
    graded, *cases = eval(ast.unparse(call), {"case": case, "grade": lambda *arguments: arguments})
    assert graded == exercise_id
    return cases
