"""Each student's total for the term, over the assignments and their weights."""

from dataclasses import dataclass, replace

from nbgrader.api import Gradebook

from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.lateness import in_term_order
from autograder.classroom.records.standing import FINAL, Standing, standings
from autograder.classroom.records.store import Term
from autograder.course import Course, CourseError
from autograder.lessons.assignments import read_assignments


@dataclass(frozen=True)
class Total:
    standings: tuple[Standing, ...]  # one for each assignment
    weights: tuple[float, ...]
    slip_days_left: int

    @property
    def who(self) -> Standing:
        return self.standings[0]

    @property
    def waiting(self) -> list[Standing]:
        """The standings that count, and are not final."""
        return [row for row, weight in self._counted if row.state not in FINAL]

    @property
    def state(self) -> str:
        if self.who.state == "dropped":
            return "dropped"
        return "pending" if self.waiting else "final" if self._counted else "excused"

    @property
    def percent_so_far(self) -> float | None:
        """The weighted mean of the final scores, in percent. An excused assignment's weight goes to the others."""
        scored = [(row.score / row.max_score, weight) for row, weight in self._counted if row.score is not None]
        return 100 * sum(share * weight for share, weight in scored) / sum(w for _, w in scored) if scored else None

    @property
    def percent(self) -> float | None:
        """The total, once every score in it is final."""
        return None if self.waiting else self.percent_so_far

    @property
    def _counted(self) -> list[tuple[Standing, float]]:
        pairs = zip(self.standings, self.weights, strict=True)
        return [(row, weight) for row, weight in pairs if weight and row.max_score and row.state != "excused"]


def totals(classroom: Classroom, gradebook: Gradebook) -> list[Total]:
    """Return each student's total over the assignments in assignments.toml or, with no such file, the weeks begun."""
    listed, entries = read_assignments(Course(classroom.root)), in_term_order(gradebook.assignments)
    if differing := listed and listed.keys() ^ {each.name for each in entries}:
        raise CourseError(f"The gradebook is out of date for {min(differing)}. Run `kernel-course class assign`.")
    entries = [each for each in entries if listed or each.duedate or classroom.submitters(each.name)]
    if not entries:
        raise CourseError("No assignment has a due date or any work yet.")
    given = [listed[each.name].weight if listed else None for each in entries]
    weights = tuple(each.max_score if weight is None else weight for each, weight in zip(entries, given, strict=True))
    names = [each.name for each in entries]
    everyone = {student for name in names for student in classroom.submitters(name)}
    columns = [map(_awaited, standings(classroom, gradebook, name, also=everyone)) for name in names]
    term = Term.load(classroom.root)
    return [
        Total(rows, weights, term.slip_days_of(rows[0].student) - sum(row.slip_days for row in rows))
        for rows in zip(*columns, strict=True)
    ]


def _awaited(row: Standing) -> Standing:
    """Return missing work with no due date as not due, since whoever has handed it in may only be early."""
    if row.state != "missing" or row.due:
        return row
    note = f"It has no due date. Set one with `kernel-course class due {row.assignment} DATE`."
    return replace(row, state="not due", raw_score=None, notes=(note,))
