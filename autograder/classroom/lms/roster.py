"""Class lists: a plain table, Canvas's gradebook export, or Moodle's participants or grading worksheet."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from nbgrader.api import Gradebook

from autograder.classroom.lms.tables import Row, read_table
from autograder.classroom.records.office import Office, folded
from autograder.course import CourseError

# The columns that say who a row is about.
WHO = {
    "login": ("username", "user name", "SIS Login ID", "login id", "login", "netid"),
    "id": ("id", "student_id", "user id", "student number"),
    "email": ("email", "email address", "mail"),
    "name": ("student", "full name", "name", "student name"),
}
_HEADINGS = WHO | {
    "first": ("first_name", "given name", "forename", "first"),
    "last": ("last_name", "surname", "family name", "last"),
    "lms_user_id": ("lms_user_id", "canvas id"),
    "section": ("section",),
    "sis": ("SIS User ID", "SIS Login ID"),
}
FOLDER_NAME = re.compile(r"\w[\w.@+'-]{0,99}")  # nbgrader puts ids in paths and globs
FOLDER_NAME_ADVICE = "an id is up to 100 letters, digits and _ . @ + ' - with no spaces."
_ROUNDED = re.compile(r"\d[.,]\d+e\+\d+")


@dataclass(frozen=True)
class Person:
    id: str
    first_name: str = ""
    last_name: str = ""
    email: str = ""
    lms_user_id: str = ""


def read_roster(path: Path, encoding: str | None = None) -> list[Person]:
    people: dict[str, tuple[Person, Row]] = {}
    owners: dict[str, str] = {}
    for row in read_table(path, encoding, _HEADINGS, ("login", "id", "email")):
        if _is_no_student(row):
            continue
        person = row.read(_person, row)
        first, first_row = people.setdefault(person.id, (person, row))
        if [*map(folded, vars(first).values())] != [*map(folded, vars(person).values())]:
            raise CourseError(f"{row.place}: {person.id} is also at {first_row.place}, with other details.")
        if person.lms_user_id and owners.setdefault(person.lms_user_id, person.id) != person.id:
            raise CourseError(f"{row.place}: {owners[person.lms_user_id]} has the LMS id {person.lms_user_id} too.")
    if not people:
        raise CourseError(f"{path} lists no students.")
    return [person for person, _ in people.values()]


def enrol(office: Office, people: Iterable[Person]) -> int:
    """Add or update students, and return how many are new. Nobody is removed, and an empty cell erases nothing."""
    with office.gradebook() as gradebook:
        directory, added = Directory(gradebook), 0
        for person in people:
            known = directory.find(person.id) or directory.by_lms_id(person.lms_user_id)
            if not known and directory.find(person.email) == folded(person.email):
                known = folded(person.email)  # an earlier roster had only their address
            details = {name: value for name, value in vars(person).items() if value and name != "id"}
            gradebook.update_or_create_student(known or person.id, **details)
            added += known is None
        return added


class Directory:
    """Finds the gradebook's students by what other files call them. A name that two of them share finds neither."""

    def __init__(self, gradebook: Gradebook) -> None:
        self._index: dict[tuple[str, str], set[str]] = defaultdict(set)
        for student in gradebook.students:
            name = _name_key(f"{student.first_name or ''} {student.last_name or ''}")
            keys = {"exact": student.id, "id": folded(student.id), "email": folded(student.email or ""), "name": name}
            for key in (keys | {"lms": student.lms_user_id}).items():
                self._index[key].add(student.id)

    def find(self, text: str) -> str | None:
        """By id or email address, in any case."""
        return self._one("exact", text) or self._one("id", folded(text)) or self._one("email", folded(text))

    def by_lms_id(self, number: str) -> str | None:
        return self._one("lms", number)

    def by_name(self, name: str) -> str | None:
        return self._one("name", _name_key(name))

    def in_row(self, row: Row) -> str | None:
        """A name counts only in a row that gives nothing better."""
        keys = [row.get(field) for field in ("login", "email", "id") if row.get(field)]
        if not keys:
            return self.find(row.get("name")) or self.by_name(row.get("name"))
        return next(filter(None, map(self.find, keys)), None) or self.by_lms_id(row.get("id"))

    def _one(self, kind: str, key: str) -> str | None:
        found = self._index.get((kind, key), set()) if key else set()
        return next(iter(found)) if len(found) == 1 else None


def stranger(row: Row) -> str:
    """The complaint about a row that `Directory.in_row` could not place."""
    name = _named_in(row)
    return f"{row.place}: {name!r} is not one student on the roster." if name else f"{row.place} names no student."


def _named_in(row: Row) -> str:
    return next((row.get(field) for field in WHO if row.get(field)), "")


def _name_key(name: str) -> str:
    """In any order, and without the punctuation that an LMS drops from a file name."""
    return " ".join(sorted(re.sub(r"[^\w\s]", "", folded(re.sub("[,_]", " ", name))).split()))


def _is_no_student(row: Row) -> bool:
    """Canvas adds rows for posting policies and points, and its Student View's account."""
    named = folded(" ".join(row.get(field) for field in ("name", "first", "last")))
    if _is_canvas(row) and _name_key(named) == "student test":
        return True
    return named in ("", "points possible") and not any(row.get(field) for field in ("login", "id", "email"))


def _is_canvas(row: Row) -> bool:
    return "id" in row.cells and ("sis" in row.cells or row.cells.keys() == {"name", "id", "section"})


def _person(row: Row) -> Person:
    fields = [field for field in ("login", "id", "email") if field in row.cells]
    # One column names everyone, except in Canvas, where a student who has not yet signed in has no login.
    student = folded(row.get(fields[0]) or (row.get("id") if _is_canvas(row) else ""))
    lms_user_id = row.get("id") if _is_canvas(row) else row.get("lms_user_id")
    if not student:
        name = _named_in(row) or row.get("last")
        raise CourseError(f"{repr(name) if name else 'this row'} has no {_HEADINGS[fields[0]][0]}.")
    if rounded := next(filter(_ROUNDED.fullmatch, (student, folded(lms_user_id))), None):
        raise CourseError(f"a spreadsheet has rounded the id {rounded}. Format that column as text, or export afresh.")
    if not FOLDER_NAME.fullmatch(student):
        raise CourseError(f"{student!r} cannot be an id: {FOLDER_NAME_ADVICE}")
    first, last = row.get("first"), row.get("last")
    if not first and not last:
        last, comma, first = row.get("name").partition(",")
        if not comma:
            first, _, last = " ".join(last.split()).rpartition(" ")
    return Person(student, " ".join(first.split()), " ".join(last.split()), row.get("email"), lms_user_id)
