"""The grades and excusals that Canvas held when its gradebook was last given as the roster."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Self

from autograder.classroom.records.folder import folded
from autograder.stored import Stored

EXCUSED = "EX"
_PLACE = "class/canvas.json"
_ID = re.compile(r"\s*\(\d+\)$")  # Canvas heads a column with the assignment's title and its id


def grades_in(row: Mapping[str, str]) -> dict[str, str]:
    """Return the cells of a roster's row that are under an assignment."""
    cells = {heading: text for heading, text in row.items() if _ID.search(heading) or _title(heading)[:4] == "week"}
    return {heading: EXCUSED if folded(text) in ("ex", "excused") else text for heading, text in cells.items()}


class CanvasGrades(Stored):
    students: dict[str, dict[str, str]] = {}  # each one's cells, by heading

    @classmethod
    def load(cls, root: Path) -> Self:
        return cls.read(root / _PLACE) if (root / _PLACE).exists() else cls()

    @classmethod
    def update(cls, root: Path, students: Mapping[str, dict[str, str]]) -> None:
        """Store these students' Canvas grades. A roster with no assignments in it changes nothing."""
        if news := {student: cells for student, cells in students.items() if cells}:
            old = cls.load(root)
            old.model_copy(update={"students": old.students | news}).write(root / _PLACE)

    def grade(self, student: str, column: str) -> str | None:
        """Return what the student has under `column`, a heading or a title, or None if there is no such column."""
        cells = self.students.get(student, {})
        if number := _ID.search(column):
            found = [text for heading, text in cells.items() if heading.endswith(number[0].strip())]
        else:
            found = [text for heading, text in cells.items() if _title(heading) == _title(column)]
        return EXCUSED if EXCUSED in found else max(found, default=None)

    def possible_excusals(self, student: str, week: str, others: Iterable[str] = ()) -> list[str]:
        """Return the headings under which the student is excused, but for those of `others` or of another week."""
        cells, taken = self.students.get(student, {}), set(map(_title, others))
        headings = [heading for heading, text in cells.items() if text == EXCUSED and _title(heading) not in taken]
        named = {heading: re.search(r"week\W*0*(\d+)", folded(heading)) for heading in headings}
        return [heading for heading, number in named.items() if not number or f"week{number[1]}" == week]


@lru_cache(maxsize=4096)
def _title(heading: str) -> str:
    return re.sub(r"[\W_]", "", folded(_ID.sub("", heading)))
