"""Find the students to whom an unmatched upload may belong. Until it is matched, their scores are not final."""

from collections.abc import Iterable
from difflib import SequenceMatcher

from nbgrader.api import Student

from autograder.classroom.records.folder import folded
from autograder.classroom.records.store import Receipt, UnmatchedUpload

SIMILARITY = 0.85  # of two names that differ by a slip


def possible_uploads(
    unmatched: Iterable[UnmatchedUpload], student: Student, receipt: Receipt, has_work: bool
) -> list[str]:
    """Return the names on the unmatched uploads that may be the student's.

    For a student who already has work, that takes a similar name or the same LMS id.
    """
    own_ids = {"canvas": student.lms_user_id, "moodle": receipt.lms == "moodle" and receipt.lms_id, None: ""}
    names = []
    for upload in unmatched:
        own_id = own_ids[upload.lms]
        is_theirs = own_id == upload.lms_id if own_id else not has_work
        is_open = receipt.checked is None or receipt.checked < upload.found
        if is_open and (is_theirs or _is_similar(upload.name, student)):
            names.append(upload.name)
    return names


def is_described(student: Student) -> bool:
    """Return whether a roster gave more than the id. Grading enters anyone with a folder, by their id alone."""
    return any((student.first_name, student.last_name, student.email, student.lms_user_id))


def _is_similar(name: str, student: Student) -> bool:
    first, last = student.first_name or "", student.last_name or ""
    own = filter(None, map(_bare, (student.id, student.email or "", first + last, last + first)))
    return any(SequenceMatcher(None, _bare(name), each).ratio() >= SIMILARITY for each in own)


def _bare(name: str) -> str:
    return "".join(filter(str.isalnum, folded(name)))
