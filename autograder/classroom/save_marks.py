"""nbgrader's SaveAutoGrades, failing closed: marks come only from a test that ends in a number within its points."""

from typing import Any

from nbformat import NotebookNode
from nbgrader.preprocessors import SaveAutoGrades
from nbgrader.utils import is_grade

from autograder.classroom.cells import grade_id, is_test, marks_of
from autograder.classroom.records.folder import Classroom
from autograder.classroom.status import Status, save_status, worst
from autograder.classroom.verdicts import status_of_test


class SaveMarks(SaveAutoGrades):
    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        self._recovery = Status.of(nb)
        nb, resources = super().preprocess(nb, resources)
        status = worst([self._recovery, *(status_of_test(cell) for cell in nb.cells if is_test(cell))])
        status = self._recovery if self._recovery.refused else status
        status = status.model_copy(update={"work": self._recovery.work, "tests": self._recovery.tests})
        save_status(Classroom(self.config).root, self.student_id, self.assignment_id, self.notebook_id, status)
        return nb, resources

    def preprocess_cell(self, cell: NotebookNode, resources: Any, cell_index: int) -> tuple[NotebookNode, Any]:
        name = grade_id(cell)
        if not (is_test(cell) or (is_grade(cell) and self._recovery.refused)):
            return super().preprocess_cell(cell, resources, cell_index)
        grade = self.gradebook.find_grade(name, self.notebook_id, self.assignment_id, self.student_id)
        grade.auto_score = None if self._recovery.refused else marks_of(cell)
        is_unchecked = cell.cell_type == "code" and status_of_test(cell).state == "unchecked"
        doubtful = name.rpartition("-")[0] in self._recovery.doubtful or is_unchecked
        grade.needs_manual_grade = grade.auto_score is None or grade.manual_score is not None or doubtful
        self.gradebook.db.commit()
        if grade.auto_score is None:
            self.log.warning("%s of %s has no marks yet", name, self.student_id)
        return cell, resources
