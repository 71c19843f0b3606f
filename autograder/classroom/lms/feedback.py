"""Feedback pages in one zip, each named so that the LMS hands it to its student."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from nbgrader.converters import GenerateFeedback

from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.store import Receipt
from autograder.course import CourseError


def pack_feedback(classroom: Classroom, assignment: str, students: Sequence[str], target: Path) -> Iterator[str]:
    """Regenerate each student's feedback pages and zip them. Yield a problem, or "", for each student."""
    notebooks = classroom.notebooks(assignment)
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for student in students:
            try:
                classroom.convert(GenerateFeedback, assignment, student)
            except CourseError as error:
                yield f"{student}: {error}"
                continue
            receipt = Receipt.load(classroom.root, assignment, student)
            for notebook in notebooks:
                page = classroom.folder("feedback", student, assignment) / f"{notebook}.html"
                if page.exists():
                    archive.write(page, feedback_prefix(receipt, student, notebook) + page.name)
            yield ""


def feedback_prefix(receipt: Receipt, student: str, notebook: str) -> str:
    if not receipt.lms or not receipt.uploads:
        return f"{student}/"
    if receipt.lms == "moodle":
        return f"{next(iter(receipt.uploads.values())).partition('_assignsubmission_')[0]}_assignsubmission_file_/"
    # Canvas takes a file only under the id of one that the student uploaded.
    return receipt.uploads[max(receipt.uploads, key=lambda name: name.startswith(notebook))]
