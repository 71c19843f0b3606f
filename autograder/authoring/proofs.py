"""An exercise's proof: answers that its tests must fail, pass, or dock speed marks from."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, get_args

from nbformat import NotebookNode
from pydantic import BaseModel, TypeAdapter, ValidationError

from autograder.answer import Answer
from autograder.authoring.filling import read_source
from autograder.classroom.cells import SETUP
from autograder.classroom.regions import with_stubs
from autograder.course import Course, CourseError
from autograder.exercises.cases import Case, case
from autograder.exercises.model import Exercise
from autograder.judge.judge import Judge
from autograder.lessons.catalog import invalid, read_toml
from autograder.report.content import correctness_report
from autograder.report.speed import speed_report
from autograder.report.text import as_text

Group = Literal["wrong", "right", "slow"]
SEED = 7


class Entry(BaseModel, frozen=True, extra="forbid"):
    """The reference solution, or the solution named by `start`, with parts replaced and then edited."""

    name: str
    start: str = ""
    cuda: str | None = None
    python: str | None = None
    edits: list[tuple[str, str]] = []
    kind: str = ""  # of a wrong answer's finding
    says: str = ""  # words of its report
    cause: str = ""  # what a wrong answer really does wrong, model-labelled from its edit
    named: str = ""  # what its first finding names. Unlabelled, it counts as nothing.
    full_speed: bool = True  # whether a right answer also earns all the speed marks

    def base_in(self, course: Course, exercise_id: str) -> Answer:
        base = course.solution(self.start or exercise_id)
        return Answer(cuda=base.cuda, python=base.python.replace(f"def {self.start}(", f"def {exercise_id}("))

    def answer_in(self, course: Course, exercise_id: str) -> Answer:
        base = self.base_in(course, exercise_id)
        parts = [base.cuda if self.cuda is None else self.cuda, base.python if self.python is None else self.python]
        for old, new in self.edits:
            if not any(old in part for part in parts):
                raise CourseError(f"{exercise_id}.toml, {self.name}: the solution has no {old!r} to replace.")
            parts = [part.replace(old, new) for part in parts]
        return Answer(cuda=parts[0], python=parts[1])


@dataclass(frozen=True)
class Outcome:
    title: str
    problem: str  # empty if the answer fared as the proof says


def read_proof(course: Course, exercise_id: str) -> dict[Group, list[Entry]]:
    """Return the entries in ID.toml beside the reference solution. Without that file there are none."""
    path = course.solution_path(exercise_id).with_suffix(".toml")
    try:
        groups = TypeAdapter(dict[Group, list[Entry]]).validate_python(read_toml(path) if path.exists() else {})
    except ValidationError as error:
        raise invalid(path, error) from None
    return {group: groups.get(group, []) for group in get_args(Group)}


def hidden_cases(notebook: NotebookNode, exercise_id: str) -> list[Case]:
    """Return the cases that the exercise's test cell hands to `grade`."""
    cells = {cell.id: cell.source for cell in notebook.cells}
    if f"{exercise_id}-correct" not in cells:
        raise CourseError(f"Its notebook has no cell {exercise_id}-correct. Run `kernel-course build`.")
    found: list[Case] = []
    names: dict[str, Any] = {
        "case": case,
        "grade": lambda name, *cases: found.extend(cases if name == exercise_id else ()),
    }
    imports = [node for node in ast.parse(cells.get(SETUP, "")).body if isinstance(node, ast.Import | ast.ImportFrom)]
    region = cells[f"{exercise_id}-correct"].partition("BEGIN HIDDEN TESTS")[2]
    hidden = [node for node in ast.parse(region).body if getattr(node, "module", "") != "autograder.notebook.hidden"]
    exec(compile(ast.Module([*imports, *hidden], []), f"{exercise_id}-correct", "exec"), names)
    return found


def prove(judge: Judge, course: Course, exercise: Exercise) -> Iterator[Outcome]:
    """Grade the reference, the stub and each entry of the proof, on the visible and the hidden cases."""
    reference, proof = course.solution(exercise.id), read_proof(course, exercise.id)
    cases = hidden_cases(read_source(course.root / "source" / f"{exercise.notebook}.ipynb"), exercise.id)

    def problem(group: Group, entry: Entry, answer: Answer) -> str:
        verdict = judge.correctness(exercise, answer, cases, SEED, reference)
        report = as_text(correctness_report(verdict))
        if group == "wrong":
            if verdict.failure is None:
                return "It passes every test. Add a case that it fails."
            if entry.kind not in ("", verdict.failure.finding.kind):
                return f"Its finding is {verdict.failure.finding.kind}, and not {entry.kind}.\n{report}"
            return "" if entry.says in report else f"Its report does not say {entry.says!r}.\n{report}"
        if not verdict.passed:
            return report
        if not exercise.speed or not entry.full_speed:
            return "The exercise has no speed marks to miss." if group == "slow" else ""
        speed = judge.speed(verdict, reference)
        is_full = speed.failure is None and speed.marks == speed.max_marks
        return "" if is_full == (group == "right") else as_text(speed_report(speed))

    stub = Answer(cuda=with_stubs(reference.cuda), python=f"{with_stubs(reference.python)}\n# edited")
    yield Outcome("the reference earns full marks", problem("right", Entry(name=""), reference))
    yield Outcome("the stub earns nothing", problem("wrong", Entry(name=""), stub))
    for group, entries in proof.items():
        for entry in entries:
            try:
                found = problem(group, entry, entry.answer_in(course, exercise.id))
            except CourseError as error:
                found = str(error)
            yield Outcome(f"{entry.name} is {group}", found)
