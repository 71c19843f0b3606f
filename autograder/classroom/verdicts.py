"""Whether the marks that an executed test gave can stand."""

from nbformat import NotebookNode

from autograder.classroom.cells import grade_id, marks_of
from autograder.classroom.status import Status, noted
from autograder.notebook.showing import records_in


def status_of_test(test: NotebookNode) -> Status:
    """Return `graded` for marks that stand, `unchecked` for provisional ones, and `regrade` if there are none."""
    if marks_of(test) is not None:
        note = f"{grade_id(test)} passed on the GPU, but needs a reading for races and stray reads."
        reason = next((record["unchecked"] for record in records_in(test) if "unchecked" in record), "")
        return noted("unchecked", f"{note} {reason}") if reason else Status()
    reasons = (f"{output.ename}: {output.evalue[:300]}" for output in test.outputs if output.output_type == "error")
    return noted("regrade", f"{grade_id(test)} reached no verdict ({next(reasons, 'it did not end in its marks')}).")
