"""Stock `nbgrader export` and `generate_feedback`, with this course's statuses and late penalties."""

import sys
from pathlib import Path
from typing import Any

from nbformat import NotebookNode
from nbgrader.api import Gradebook
from nbgrader.plugins import ExportPlugin
from nbgrader.preprocessors import NbGraderPreprocessor

from autograder.classroom.lms.sheets import plain_sheet
from autograder.classroom.lms.tables import write_table
from autograder.classroom.records.lateness import settle
from autograder.classroom.records.office import Office
from autograder.classroom.records.standing import standings
from autograder.classroom.records.store import Terms
from autograder.course import CourseError
from autograder.stored import Outputs


def configure_records(c: Any) -> None:
    """Call this once the feedback preprocessors are set."""
    c.ExportApp.plugin_class = ExportGrades
    c.GenerateFeedback.preprocessors = [SettleLateness, *c.GenerateFeedback.preprocessors]


class ExportGrades(ExportPlugin):
    def export(self, gradebook: Gradebook) -> None:
        assignments, students = [*map(str, self.assignment)], [*map(str, self.student)]
        rows = [
            row
            for name in [each.name for each in gradebook.assignments if not assignments or each.name in assignments]
            for row in standings(Office(self.config), gradebook, name)
            if not students or row.student in students
        ]
        path = Path(self.to or "grades.csv")
        self.log.info("Exporting grades to %s", path)
        try:
            with Outputs(Office(self.config).root, "export").writing(path) as draft:
                write_table(draft, plain_sheet(rows))
        except CourseError as error:
            self.log.error("%s", error)
            sys.exit(2)


class SettleLateness(NbGraderPreprocessor):
    """nbgrader fixes a penalty at autograde time, before the written answers are marked or an extension is granted."""

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        names, office = resources["nbgrader"], Office(self.config)
        with office.gradebook() as gradebook:
            submission = gradebook.find_submission(names["assignment"], names["student"])
            settle(submission, Terms.load(office.root, names["assignment"]))
            gradebook.db.commit()
        return nb, resources
