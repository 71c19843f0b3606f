"""Class lists: a plain table, Canvas's gradebook export, or Moodle's participants or grading worksheet."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nbgrader.api import Gradebook, Student
from rapidfuzz import fuzz, process
from sqlalchemy.exc import IntegrityError

from autograder.classroom.lms.tables import Row, read_rows, read_table, rows_for
from autograder.classroom.records.canvas_grades import CanvasGrades, grades_in
from autograder.classroom.records.folder import Classroom, folded
from autograder.classroom.records.store import Term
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
    "group": ("section name", "groups", "group"),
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
    grades: dict[str, str] = dataclasses.field(default_factory=dict, compare=False)  # in Canvas's gradebook, by heading
    section: str = dataclasses.field(default="", compare=False)

    @property
    def details(self) -> dict[str, str]:
        return {name: getattr(self, name) for name in ("first_name", "last_name", "email", "lms_user_id")}


def read_roster(path: Path, encoding: str | None = None) -> list[Person]:
    people: dict[str, tuple[Person, Row]] = {}
    owners: dict[str, str] = {}
    spellings: dict[tuple[str, ...], str] = {}

    def take(row: Row) -> None:
        if _is_no_student(row):
            return
        person = row.read(_person, row)
        spelling = spellings.setdefault((_number_key(person.id) or person.id, *_folded_details(person)), person.id)
        if spelling != person.id and not any(person.details.values()):
            raise CourseError(f"{row.place}: is {person.id} the same as {spelling}? Give names or email addresses.")
        person = dataclasses.replace(person, id=spelling)
        first, first_row = people.setdefault(person.id, (person, row))
        if first is not person and _folded_details(first) != _folded_details(person):
            raise CourseError(f"{row.place}: {person.id} is also at {first_row.place}, with other details.")
        if person.lms_user_id and owners.setdefault(person.lms_user_id, person.id) != person.id:
            raise CourseError(f"{row.place}: {owners[person.lms_user_id]} has the LMS id {person.lms_user_id} too.")

    read_rows(read_table(path, encoding, _HEADINGS, ("login", "id", "email")), take)
    if not people:
        raise CourseError(f"{path} lists no students.")
    return [person for person, _ in people.values()]


@dataclass(frozen=True)
class Enrolled:
    added: int
    absent: list[str]  # those of the class whom the file leaves out
    returned: list[str]  # those in the file who had dropped


def enrol(classroom: Classroom, people: Sequence[Person], drop_absent: bool = False) -> Enrolled:
    """Add or update students. Nobody is removed, and an empty cell erases nothing."""
    term, found = Term.load(classroom.root), {}
    with classroom.gradebook() as gradebook:
        lookup, students = StudentLookup(gradebook), {student.id: student for student in gradebook.students}
        listed, before = {lookup.by_id(person.id) for person in people}, set(students)
        for person in people:
            known = lookup.by_id(person.id) or lookup.by_lms_id(person.lms_user_id)
            for alike in filter(None, map(lookup.find, (person.id, person.email))):
                if not known and alike not in listed and _may_be(person, students[alike]):
                    known = alike
            listed.add(known)
            if known is None:  # nbgrader's own `add_student` commits each one
                gradebook.db.add(students.setdefault(person.id, Student(id=person.id)))
            for name, value in person.details.items():
                setattr(students[known or person.id], name, value or getattr(students[known or person.id], name))
            found[known or person.id] = person
        try:
            gradebook.db.commit()
        except IntegrityError:
            raise CourseError("The roster gives a student an LMS id that another has in the gradebook.") from None
    CanvasGrades.update(classroom.root, {student: person.grades for student, person in found.items()})
    sections = term.sections | {student: person.section for student, person in found.items() if person.section}
    dropped = sorted(before - found.keys()) if drop_absent else term.dropped
    if (sections, dropped) != (term.sections, term.dropped):
        term.changed(sections=sections, dropped=dropped).save(classroom.root)
    absent, returned = before - found.keys() - {*term.dropped}, found.keys() & {*term.dropped}
    return Enrolled(len(found.keys() - before), sorted(absent), sorted(returned))


def read_students(classroom: Classroom, path: Path, encoding: str | None, assignment: str | None) -> list[str]:
    """Return the students that a table lists. With an `assignment`, its rows for other assignments are passed over."""
    rows = read_table(path, encoding, WHO | {"assignment": ("assignment",)}, tuple(WHO))
    with classroom.gradebook() as gradebook:
        lookup, known = StudentLookup(gradebook), [each.name for each in gradebook.assignments]
    if students := read_rows(rows_for(assignment, rows, known) if assignment else rows, lookup.required):
        return students
    raise CourseError(f"{path} lists no students{f' for {assignment}' if assignment else ''}.")


def _may_be(person: Person, student: Student) -> bool:
    """Return whether a student who has the person's address, or their id but for zeros, is that person."""
    if folded(student.id) in (person.id, folded(person.email)) or folded(student.email or "") == person.id:
        return True
    names = (_name_key(f"{each.first_name or ''} {each.last_name or ''}") for each in (person, student))
    emails = (folded(each.email or "") for each in (person, student))
    matches = [ours == theirs for ours, theirs in (tuple(names), tuple(emails)) if ours and theirs]
    if _number_key(person.id) and _number_key(person.id) == _number_key(student.id):
        return any(matches) or not matches
    return all(matches)


class StudentLookup:
    """Finds the gradebook's students by what other files call them. A name that two of them share finds neither."""

    def __init__(self, gradebook: Gradebook) -> None:
        self._index: dict[tuple[str, str], set[str]] = defaultdict(set)
        for student in gradebook.students:
            name = _name_key(f"{student.first_name or ''} {student.last_name or ''}")
            keys = {"exact": student.id, "id": folded(student.id), "email": folded(student.email or ""), "name": name}
            for key in (keys | {"lms": student.lms_user_id, "number": _number_key(student.id)}).items():
                self._index[key].add(student.id)

    def find(self, text: str) -> str | None:
        """Find a student by id or email address, in any case, and with or without leading zeros."""
        return self.by_id(text) or self._one("email", folded(text)) or self._one("number", _number_key(text))

    def by_id(self, text: str) -> str | None:
        return self._one("exact", text) or self._one("id", folded(text))

    def by_lms_id(self, number: str) -> str | None:
        return self._one("lms", number)

    def by_name(self, name: str) -> str | None:
        return self._one("name", _name_key(name))

    def in_row(self, row: Row) -> str | None:
        """Find the student that a table's row is about. A name is used only if the row has no login, email or id."""
        keys = [row.get(field) for field in ("login", "email", "id") if row.get(field)]
        if not keys:
            return self.find(row.get("name")) or self.by_name(row.get("name"))
        return next(filter(None, map(self.find, keys)), None) or self.by_lms_id(row.get("id"))

    def required(self, row: Row) -> str:
        """Find the student that a table's row is about, or raise CourseError."""
        if student := self.in_row(row):
            return student
        raise CourseError(self.unmatched(row))

    def unmatched(self, row: Row) -> str:
        """Return the message for a row that matches no student."""
        name = _named_in(row)
        return f"{row.place}: {self.why_not_found(name)}" if name else f"{row.place} names no student."

    def why_not_found(self, text: str) -> str:
        """Return a message that names the students whom the text could mean, or else the nearest."""
        keys = {"id": folded(text), "email": folded(text), "name": _name_key(text), "number": _number_key(text)}
        found = sorted({student for key in keys.items() if key[1] for student in self._index.get(key, ())})
        if len(found) > 1:
            return f"{text!r} could be {' or '.join(found[:5])}. Give the id."
        if not found and (
            near := process.extractOne(folded(text), self._spellings, scorer=fuzz.ratio, score_cutoff=75)
        ):
            found = sorted(self._index[near[2]])
        return f"{text!r} is not on the roster.{f' Did you mean {found[0]}?' if found else ''}"

    @cached_property
    def _spellings(self) -> dict[tuple[str, str], str]:
        return {key: key[1] for key in self._index if key[0] in ("id", "email", "name")}

    def _one(self, kind: str, key: str) -> str | None:
        found = self._index.get((kind, key), set()) if key else set()
        return next(iter(found)) if len(found) == 1 else None


def _named_in(row: Row) -> str:
    return next((row.get(field) for field in WHO if row.get(field)), "")


def _number_key(text: str) -> str:
    """Return a numeric id without its leading zeros, which spreadsheets drop, or "" for any other id."""
    return text.lstrip("0") if text.isdecimal() else ""


def _folded_details(person: Person) -> list[str]:
    return [*map(folded, person.details.values())]


def _name_key(name: str) -> str:
    """Return a key for a name that ignores word order, and the punctuation that an LMS drops from a file name."""
    return " ".join(sorted(re.sub(r"[^\w\s]", "", folded(re.sub("[,_]", " ", name))).split()))


def _is_no_student(row: Row) -> bool:
    """Return whether the row is one that Canvas adds: posting policies, points, or the Student View account."""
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
    return Person(
        student,
        " ".join(first.split()),
        " ".join(last.split()),
        row.get("email"),
        lms_user_id,
        grades_in(row.by_heading),
        " ".join((row.get("section") or row.get("group")).split()),
    )
