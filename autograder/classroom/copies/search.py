"""Gather an assignment's answers, an earlier term's and the reference solutions, and rank the pairs that are alike."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from autograder.answer import Answer, cell_body
from autograder.classroom.cells import answers_in, grade_id, is_answer
from autograder.classroom.copies.compiled import flows
from autograder.classroom.copies.matching import CLOSEST, MIN_GRAMS, Likeness, Work, alike, likeness
from autograder.classroom.copies.record import Copies, ShownPair, SideBySide
from autograder.classroom.copies.text import Language, grams
from autograder.classroom.records.folder import Classroom
from autograder.classroom.recovery import recover
from autograder.classroom.regions import without_markers
from autograder.classroom.selection import Selection
from autograder.course import Course, CourseError
from autograder.exercises import all_exercises
from autograder.exercises.model import KernelExercise
from autograder.judge.bench import rungs

REFERENCE, EARLIER = "reference:", "earlier:"  # no student's id has a colon
SHOWN_PAIRS, SHOWN_EXERCISES, SHOWN_LINES = 50, 3, 400  # on the staff page
Texts = dict[Language, str]


@dataclass(frozen=True)
class Match:
    exercise: str
    students: tuple[str, str]  # the second may be a reference solution, or a student of an earlier term
    likeness: Likeness  # of their works, in that order
    crowd: int = 2  # how many students have an answer that is like theirs, with them

    @property
    def weight(self) -> float:
        """A long answer says more than a short one, and one that few have says more than a common one."""
        return self.likeness.common / (math.log2(self.crowd) if _is_student(self.students[1]) else 1)


class Search:
    """The answers to one assignment. The same text is kept, compiled and compared once, whoever handed it in."""

    def __init__(self, classroom: Classroom, assignment: str) -> None:
        self._classroom, self._assignment = classroom, assignment
        paths = sorted(classroom.folder("release", ".", assignment).glob("*.ipynb"))
        self._released = {path.stem: nbformat.read(path, as_version=4) for path in paths}
        self._given = {name: given_in(notebook) for name, notebook in self._released.items()}
        self._stubs = {
            exercise: {line.strip() for text in texts.values() for line in text.split("\n")}
            for notebook in self._released.values()
            for exercise, texts in _texts_in(notebook)
        }
        self._works: dict[str, dict[object, Work]] = defaultdict(dict)
        self._add_references()

    def add(self, author: str, folder: Path) -> bool:
        """Add the answers in a folder, found as in grading. Return whether it has any of the notebooks."""
        recovered = {
            name: each for name, each in recover(folder, self._released).items() if each.status.state != "missing"
        }
        for name, each in recovered.items():
            for exercise, texts in _texts_in(each.notebook):
                self._add(name, exercise, author, texts)
        return bool(recovered)

    def add_earlier(self, folder: Path) -> None:
        """Add an earlier term's work: its course folder, or any folder with a folder in it for each student."""
        top = folder / "submitted" if (folder / "submitted").is_dir() else folder
        if top.resolve() == self._classroom.folder("submitted", ".", ".").resolve():
            raise CourseError(f"{folder} is this term's folder.")
        students = sorted(path for path in top.iterdir() if path.is_dir())
        if not sum(self.add(f"{EARLIER}{folder.resolve().name}/{path.name}", path) for path in students):
            raise CourseError(f"{top} has no folder of a student's with a notebook of {self._assignment} in it.")

    @property
    def left_out(self) -> list[str]:
        """The exercises to which no student's answer is long enough to compare."""
        return [name for name in self._works if not self._compared(name)]

    def compile(self, confine: bool, progress: Callable[[Sequence[Work]], Iterable[Work]]) -> None:
        """Add the compiled code of the answers that are long enough to compare."""
        kernels = {name: each for name, each in all_exercises().items() if isinstance(each, KernelExercise)}
        asked = [(kernels[name], work) for name in self._works if name in kernels for work in self._compared(name)]
        cache = self._classroom.root / "class" / self._assignment / "compiled"
        compiled = flows([(exercise, work.answer) for exercise, work in asked], cache, confine)
        for work, flow in zip(progress([work for _, work in asked]), compiled, strict=True):
            work.add(flow)

    def matches(self, least: float) -> list[Match]:
        """Return the matches whose similarity is `least` or more, the most alike first."""
        found: list[Match] = []
        for name in self._works:
            works = self._compared(name)
            pairs, crowds = alike(works, least)
            for work in works:
                same = (
                    (other, one) for at, one in enumerate(work.authors) for other in work.authors[: min(at, CLOSEST)]
                )
                found += _matches(name, same, likeness(work, work), crowds[work])
            for each in pairs:
                found += _matches(
                    name,
                    _across(*(work.authors for work in each.works)),
                    each,
                    max(crowds[work] for work in each.works),
                )
        return sorted(found, key=lambda match: (-match.likeness.similarity, match.exercise, match.students))

    def _compared(self, exercise: str) -> list[Work]:
        works = [work for work in self._works[exercise].values() if len(work.text) >= MIN_GRAMS]
        return works if any(_is_student(author) for work in works for author in work.authors) else []

    def _add(self, notebook: str, exercise: str, author: str, texts: Texts) -> None:
        key = tuple(text.strip() for text in texts.values())
        if key not in self._works[exercise]:
            self._works[exercise][key] = Work.of(texts, self._given[notebook], self._stubs.get(exercise, ()))
        self._works[exercise][key].authors.append(author)
        self._works[exercise][key].is_reference |= author.startswith(REFERENCE)

    def _add_references(self) -> None:
        course = Course(self._classroom.root)
        for path in (path for path in Selection(course).sources(self._assignment) if path.stem in self._released):
            asked = dict(_texts_in(self._released[path.stem]))
            for name, texts in _texts_in(nbformat.read(path, as_version=4)):
                if name in asked and "prose" in texts:
                    self._add(path.stem, name, f"{REFERENCE}{name}", texts)
                elif name in asked:
                    for rung, answer in rungs(course, name).items():
                        python = answer.python.replace(f"def {rung}(", f"def {name}(")
                        bare = Answer(cuda=without_markers(answer.cuda), python=without_markers(python))
                        self._add(path.stem, name, f"{REFERENCE}{rung}", texts_of(bare))


def given_in(released: NotebookNode) -> set[int]:
    """Return the n-grams of all that a notebook gives: its stubs, its examples, its prose and the code in that."""
    given: set[int] = set()
    for cell in released.cells:
        pieces = cell.source.split("`") if cell.cell_type == "markdown" else ["", cell_body(cell.source)]
        for code in filter(None, pieces[1::2]):
            given.update(grams(code, "cuda"), grams(code, "python"))
        given.update(grams(cell.source, "prose") if cell.cell_type == "markdown" else ())
    return given


def texts_of(answer: Answer) -> Texts:
    return {"cuda": answer.cuda, "python": answer.python} if answer.cuda.strip() else {"python": answer.python}


def by_pair(matches: Iterable[Match]) -> list[list[Match]]:
    """Group the matches by their pair of students. The weightiest pair comes first."""
    pairs: dict[tuple[str, str], list[Match]] = defaultdict(list)
    for match in matches:
        pairs[match.students].append(match)
    return sorted(pairs.values(), key=lambda own: (-sum(match.weight for match in own), own[0].students))


def record_of(pairs: Sequence[Sequence[Match]]) -> Copies:
    shown = []
    for own in pairs[:SHOWN_PAIRS]:
        longest = sorted(own, key=lambda match: -match.weight)[:SHOWN_EXERCISES]
        exercises = [match.exercise for match in own]
        shown.append(ShownPair(students=own[0].students, exercises=exercises, shown=[*map(_side_by_side, longest)]))
    return Copies(compared=datetime.now(UTC), pairs=shown)


def _side_by_side(match: Match) -> SideBySide:
    found, (first, second) = match.likeness, match.likeness.works
    listings = first.listing(second)[:SHOWN_LINES], second.listing(first)[:SHOWN_LINES]
    return SideBySide(exercise=match.exercise, text=found.text, compiled=found.compiled, listings=listings)


def _across(first: Sequence[str], second: Sequence[str]) -> set[tuple[str, str]]:
    """Pair each author of one text with the first few of another's, so that two crowds do not multiply."""
    return {*product(first[:CLOSEST], second), *product(first, second[:CLOSEST])}


def _matches(exercise: str, pairs: Iterable[tuple[str, str]], found: Likeness, crowd: int) -> Iterator[Match]:
    """Yield a match for each pair with a student of this term in it, who comes first."""
    turned = replace(found, works=found.works[::-1])
    for first, second in pairs:
        if (not _is_student(first), first) < (not _is_student(second), second):
            yield from [Match(exercise, (first, second), found, crowd)] if _is_student(first) else []
        elif _is_student(second):
            yield Match(exercise, (second, first), turned, crowd)


def _is_student(author: str) -> bool:
    return not author.startswith((REFERENCE, EARLIER))


def _texts_in(notebook: NotebookNode) -> Iterator[tuple[str, Texts]]:
    yield from ((name, texts_of(answer)) for name, answer in answers_in(notebook).items())
    for cell in (cell for cell in notebook.cells if is_answer(cell) and cell.cell_type == "markdown"):
        yield grade_id(cell), {"prose": cell.source}
