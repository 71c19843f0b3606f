"""Leave a student the reports of the hidden tests, without their code."""

from typing import Any

from nbformat import NotebookNode
from nbformat.v4 import new_output
from nbgrader.preprocessors import ClearHiddenTests

from autograder.classroom.cells import is_answer, is_test, marks_of
from autograder.classroom.sanitize import sanitize
from autograder.classroom.status import Status

NO_VERDICT = "This test reached no verdict, so it has no marks yet. Your instructor will regrade it.\n"


class TidyFeedback(ClearHiddenTests):
    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        self._refused = Status.of(nb).refused  # its reports would call the work "not attempted"
        return super().preprocess(nb, resources)

    def preprocess_cell(self, cell: NotebookNode, resources: Any, cell_index: int) -> tuple[NotebookNode, Any]:
        if is_answer(cell) and cell.cell_type == "markdown":
            cell.source = sanitize(cell.source)  # autograded/ may be an earlier release's
        if is_test(cell):
            note = [new_output("stream", text=NO_VERDICT)] if self._refused or marks_of(cell) is None else []
            # A traceback would quote the hidden test.
            reports = [output for output in cell.outputs if output.output_type == "display_data"]
            cell.outputs = note if self._refused else reports + note
        return super().preprocess_cell(cell, resources, cell_index)
