"""What `class copies` last found, for the staff page."""

from collections.abc import Collection
from typing import Self

from pydantic import AwareDatetime, BaseModel

from autograder.classroom.records.store import ClassRecord

Listing = list[tuple[str, bool]]  # an answer's lines, and whether the other answer shares each


class SideBySide(BaseModel, frozen=True):
    exercise: str
    text: float
    compiled: float | None
    listings: tuple[Listing, Listing]


class ShownPair(BaseModel, frozen=True):
    students: tuple[str, str]
    exercises: list[str]
    shown: list[SideBySide]


class Copies(ClassRecord):
    place = "copies.json"
    compared: AwareDatetime | None = None
    pairs: list[ShownPair] = []  # the most alike first

    def among(self, students: Collection[str]) -> Self:
        """Return the record with only the pairs that one of these students is in."""
        return self.changed(pairs=[pair for pair in self.pairs if any(each in students for each in pair.students)])
