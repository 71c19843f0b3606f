"""Stock `nbgrader export` and `generate_feedback`, with this course's statuses and late penalties."""

import math
import sys
from pathlib import Path
from typing import Any

from nbconvert.exporters import HTMLExporter
from nbformat import NotebookNode
from nbgrader.api import Gradebook
from nbgrader.plugins import ExportPlugin
from nbgrader.preprocessors import NbGraderPreprocessor

from autograder.classroom.cells import grade_id
from autograder.classroom.lms.exports import held_back
from autograder.classroom.lms.sheets import plain_sheet
from autograder.classroom.lms.tables import write_table
from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.lateness import Lateness
from autograder.classroom.records.lock import lock_for
from autograder.classroom.records.standing import FINAL, standings
from autograder.course import CourseError
from autograder.stored import Outputs


def configure_records(c: Any) -> None:
    """Call this once the feedback preprocessors are set."""
    c.ExportApp.plugin_class = ExportGrades
    c.GenerateFeedback.preprocessors = [SettleLateness, *c.GenerateFeedback.preprocessors, WithholdScores]
    c.GenerateFeedback.exporter_class = FeedbackPage
    c.GenerateFeedback.force = True  # or a page would keep the marks that it was first written with


class ExportGrades(ExportPlugin):
    def export(self, gradebook: Gradebook) -> None:
        assignments, students = [*map(str, self.assignment)], [*map(str, self.student)]
        rows = [
            row
            for name in [each.name for each in gradebook.assignments if not assignments or each.name in assignments]
            for row in standings(Classroom(self.config), gradebook, name)
            if not students or row.student in students
        ]
        path = Path(self.to or "grades.csv")
        self.log.info("Exporting grades to %s", path)
        try:
            with Outputs(Classroom(self.config).root, "export").writing(path) as draft:
                write_table(draft, plain_sheet(rows))
        except CourseError as error:
            self.log.error("%s", error)
            sys.exit(2)
        # Unless weeks are named, those for which no work has come in are not missed.
        begun = {
            row.assignment
            for row in rows
            if assignments or row.state not in ("not due", "not imported", "excused", "dropped")
        }
        if problems := held_back(row for row in rows if row.assignment in begun):
            self.log.error("%s", "\n".join(problems))
            sys.exit(1)


class SettleLateness(NbGraderPreprocessor):
    """nbgrader fixes a penalty at autograde time, before the written answers are marked or an extension is granted."""

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        names, classroom = resources["nbgrader"], Classroom(self.config)
        with classroom.gradebook() as gradebook:
            submission = gradebook.find_submission(names["assignment"], names["student"])
            Lateness(classroom, gradebook).apply_penalty(submission)
            gradebook.db.commit()
        return nb, resources


class WithholdScores(NbGraderPreprocessor):
    """Take from a feedback page the total that is not final, and the 0 that nbgrader shows for an unmarked cell."""

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        names, classroom = resources["nbgrader"], Classroom(self.config)
        with classroom.gradebook() as gradebook:
            [row] = standings(classroom, gradebook, names["assignment"], names["student"])
            marked = gradebook.find_submission_notebook(names["notebook"], names["assignment"], names["student"])
            waiting = {grade.name for grade in marked.grades if grade.needs_manual_grade}
        if row.state not in FINAL:
            names["score"] = math.nan
        for cell in nb.cells:
            if grade_id(cell) in waiting:
                cell.metadata.nbgrader["score"] = math.nan
        return nb, resources


class FeedbackPage(HTMLExporter):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        converter = options["parent"]
        converter.convert_notebooks = lock_for(converter, shared=True)(converter.convert_notebooks)

    def from_notebook_node(self, nb: NotebookNode, resources: Any = None, **options: Any) -> tuple[Any, Any]:
        page, resources = super().from_notebook_node(nb, resources, **options)
        return page.replace("Score: nan /", "Score: pending /"), resources  # nbgrader's template takes only numbers
