"""A source notebook as an assignment has it: without what is withdrawn, with its marks, and with links that work."""

import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from autograder.classroom.cells import grade_id, is_answer, is_test
from autograder.course import ASSIGNMENTS_FILE, Course, CourseError
from autograder.lessons.assignments import Assignment, assigned_notebooks, read_assignments
from autograder.lessons.catalog import suggestion

SPEED, _CORRECT = "-speed", "-correct"
_PARTS = ("-terms", "-cuda", "-python", _CORRECT, SPEED, "-try", "-try-it")  # the cells that go with an exercise
_LAST_SECTION = re.compile(r"^#{2,} [^\n]*\n(?!.*^#{2,} )", re.MULTILINE | re.DOTALL)
_LINK = re.compile(r"\[([^][]*)\]\((?:\.\./[\w-]+/)?([\w.-]+)\.ipynb(#[^)]*)?\)")
_PATH = re.compile(r"(?<![\w/])(\.\./|work/)week\d+/([\w.-]+)\.ipynb")
_WAITS_FOR_AN_ANSWER = re.compile(r"\b(solved|passed)\(|^def ", re.MULTILINE)
_STATED_MARKS = re.compile(r"(?<=\*\*Marks:\*\* )\d+(\.\d+)?")
_ONE_MARK_EACH = re.compile(r"(?<=\d, )one for each|\b(a|one) mark for each")


class Selection:
    """What a course folder's assignments.toml assigns. It is false where there is no such file."""

    def __init__(self, course: Course) -> None:
        self.course, self.assignments, self.notebooks = course, read_assignments(course), assigned_notebooks(course)
        self._stems = {path.stem for path in course.notebooks("source")}

    @classmethod
    def at(cls, root: Path) -> Self:
        return cls(Course(root))

    def __bool__(self) -> bool:
        return bool(self.assignments)

    def sources(self, name: str) -> list[Path]:
        """Return the source notebooks of an assignment, or of a week that is assigned whole."""
        return self.notebooks.get(name) or sorted((self.course.root / "source" / name).glob("*.ipynb"))

    def applied(self, name: str, source: NotebookNode) -> NotebookNode:
        """Return one of the assignment's source notebooks as it is assigned."""
        if name not in self.assignments:
            return source
        assignment, notebook = self.assignments[name], copy.deepcopy(source)
        for question in (each for each in questions(source) if not assignment.keeps(each)):
            _withdraw(notebook, question)
        for at, cell in enumerate(notebook.cells):
            if _has_marks(cell):
                _set_marks(cell, notebook.cells[max(at - 1, 0)], assignment)
        for cell in (cell for cell in notebook.cells if not is_test(cell) and not is_answer(cell)):
            cell.source = self._relinked(name, cell.source)
        return notebook

    def require_valid(self, sources: Mapping[Path, NotebookNode]) -> None:
        """Raise CourseError if the file names something that an assignment's notebooks lack."""
        worth: dict[str, float | None] = {}
        for name, assignment in self.assignments.items():
            place = f"{self.course.root / ASSIGNMENTS_FILE}: {name}"
            cells = [cell for path in self.notebooks[name] for cell in filter(_has_marks, sources[path].cells)]
            known = [each for path in self.notebooks[name] for each in questions(sources[path])]
            _require_among((*(assignment.exercises or ()), *assignment.withdraw), known, place)
            _require_among(assignment.marks, [*map(_marks_key, cells)], f"{place}.marks")
            for cell in (cell for cell in cells if assignment.keeps(_marks_key(cell).removesuffix(SPEED))):
                key, marks = _marks_key(cell), assignment.marks.get(_marks_key(cell))
                if marks == 0 and not is_test(cell):
                    raise CourseError(f"{place}: {key} is marked by hand, so it cannot be worth 0. Withdraw it.")
                if is_test(cell) and worth.setdefault(key, marks) != marks:
                    raise CourseError(f"{place}: {key} is in another assignment too. Give it the same marks in both.")
        for name, assignment in self.assignments.items():
            if clash := [key for key, marks in assignment.marks.items() if worth.get(key, marks) != marks]:
                raise CourseError(
                    f"{ASSIGNMENTS_FILE}: {name} gives marks to {clash[0]}, and another assignment asks it."
                )

    def _relinked(self, name: str, text: str) -> str:
        def home(stem: str) -> str | None:
            homes = [each for each, paths in self.notebooks.items() if any(path.stem == stem for path in paths)]
            return name if name in homes else next(iter(homes), None)

        def link(match: re.Match[str]) -> str:
            words, stem, anchor = match.groups("")
            if stem not in self._stems:
                return match[0]
            if (found := home(stem)) is None:
                return f"{words} (not assigned)"
            return f"[{words}]({'' if found == name else f'../{found}/'}{stem}.ipynb{anchor})"

        def path(match: re.Match[str]) -> str:
            return f"{match[1]}{found}/{match[2]}.ipynb" if (found := home(match[2])) else match[0]

        return _PATH.sub(path, _LINK.sub(link, text))


def questions(notebook: NotebookNode) -> list[str]:
    """Return the ids of a notebook's exercises and written answers."""
    return [*dict.fromkeys(_marks_key(cell).removesuffix(SPEED) for cell in filter(_has_marks, notebook.cells))]


def marks_in(notebook: NotebookNode) -> Iterator[tuple[str, float]]:
    """Yield what each graded cell is worth, under the name that assignments.toml gives it."""
    return ((_marks_key(cell), cell.metadata.nbgrader.points) for cell in filter(_has_marks, notebook.cells))


def _has_marks(cell: NotebookNode) -> bool:
    role = cell.metadata.get("nbgrader", {})
    return bool(role.get("grade") or role.get("task"))


def _marks_key(cell: NotebookNode) -> str:
    return grade_id(cell).removesuffix(_CORRECT)


def _require_among(names: Sequence[str] | Mapping[str, float], known: Sequence[str], place: str) -> None:
    for name in (name for name in names if name not in known):
        advice = suggestion(name, known) or f" They have: {', '.join(known)}."
        raise CourseError(f"{place}: its notebooks have no {name!r}.{advice}")


def _set_marks(cell: NotebookNode, above: NotebookNode, assignment: Assignment) -> None:
    marks = assignment.marks.get(_marks_key(cell))
    if marks == 0 and grade_id(cell).endswith(SPEED):  # it is still timed, for the record
        cell.source = cell.source.partition("### BEGIN HIDDEN TESTS")[0].rstrip()
        del cell.metadata["nbgrader"]
    elif marks not in (None, cell.metadata.nbgrader.points):
        cell.metadata.nbgrader.points = marks
        statement = above if is_answer(cell) else cell
        if not is_test(cell) and statement.cell_type == "markdown" and not is_answer(statement):
            text, stated = _STATED_MARKS.subn(
                f"{marks:g}", _ONE_MARK_EACH.sub("an equal share for each", statement.source)
            )
            statement.source = text if stated else f"{text}\n\n**Marks:** {marks:g}."


def _needs_an_answer(code: str) -> bool:
    """Return whether code that calls an answer would fail without its cell. Code that expects its stub would."""
    return "except NotImplementedError" in code or not _WAITS_FOR_AN_ANSWER.search(code)


def _withdraw(notebook: NotebookNode, question: str) -> None:
    """Remove a question's cells, and those that call its answer. The lesson around it stays."""
    own = {question, *(question + part for part in _PARTS)}
    name = re.escape(question)
    calls = re.compile(rf"""(?<![\w."]){name}(\.\w+)?\(|\b(check|check_speed|debug)\(\s*["']{name}["']""")

    def goes(cell: NotebookNode) -> bool:
        if grade_id(cell):
            return grade_id(cell) in own
        is_call = cell.cell_type == "code" and calls.search(cell.source) and _needs_an_answer(cell.source)
        return bool(is_call) or cell.get("id") in own - {question}

    starts = (at for at, cell in enumerate(notebook.cells) if goes(cell) and (grade_id(cell) or cell.get("id")) in own)
    statement = notebook.cells[max(next(starts) - 1, 0)]
    if statement.cell_type == "markdown" and not is_answer(statement):
        # The cell stays, since its id tells where the written answer above it ends in work that was handed in.
        section = _LAST_SECTION.search(statement.source)
        lesson = statement.source[: section.start()] if section else f"{statement.source}\n\n"
        statement.source = f"{lesson}*`{question}` is not part of this assignment.*"
    kept = []
    for above, cell in zip([statement, *notebook.cells], notebook.cells, strict=False):
        if not goes(cell):
            kept.append(cell)
        elif above is not statement and above.cell_type == "markdown" and not goes(above):  # which introduces the cell
            note = f"*The cell here is left out with `{question}`, which is not part of this assignment.*"
            kept.append(new_markdown_cell(note, id=f"without-{len(kept)}-{question}"[:64]))
    notebook.cells = kept
