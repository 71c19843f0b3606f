"""Gradescope's Export Submissions: a folder for each submission, and one file that says whose each is."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import PurePosixPath

import yaml
from pydantic import BaseModel, Field, TypeAdapter

from autograder.classroom.lms.archives import Entry
from autograder.classroom.lms.roster import StudentLookup
from autograder.course import CourseError

METADATA = "submission_metadata.yml"
MAX_METADATA_BYTES = 200 << 20  # it holds every report of every attempt


class _Submitter(BaseModel, coerce_numbers_to_str=True):
    name: str | None = Field(None, alias=":name")
    sid: str | None = Field(None, alias=":sid")
    email: str | None = Field(None, alias=":email")


class _Submission(BaseModel):
    submitters: list[_Submitter] = Field(alias=":submitters")
    created: datetime = Field(alias=":created_at")


def by_student(entries: Sequence[Entry], lookup: StudentLookup) -> tuple[list[Entry], dict[str, datetime]] | None:
    """Return the files in a folder for each student, and when each submitted. For any other download, return None.

    Each member of a group gets its files. A submitter who is not on the roster gets a folder of their email address.
    """
    listed = [entry for entry in entries if entry.path.name == METADATA and len(entry.path.parts) <= 2]
    tops = {entry.path.parts[: len(listed[0].path.parts) - 1] for entry in entries} if listed else set()
    if len(tops) != 1:  # a student's own file of that name has other students' folders beside it
        return None
    top, submissions = listed[0].path.parent, _submissions(listed[0])
    files, times = [], {}
    for entry in (entry for entry in entries if entry is not listed[0]):
        folder, *rest = entry.path.relative_to(top).parts
        if folder not in submissions or not rest:
            files.append(entry)
            continue
        created = submissions[folder].created
        for person in submissions[folder].submitters:
            names = [name for name in (person.email, person.sid) if name]
            student = next(filter(None, map(lookup.find, names)), None) or lookup.by_name(person.name or "")
            name = student or next(iter(names), folder).replace("/", "_")
            files.append(replace(entry, path=PurePosixPath(name, rest[-1])))
            times[name] = created if created.tzinfo else created.replace(tzinfo=UTC)
    return files, times


def _submissions(entry: Entry) -> dict[str, _Submission]:
    if entry.size > MAX_METADATA_BYTES:
        raise CourseError(f"{entry.path} is over the limit of {MAX_METADATA_BYTES >> 20} MiB.")
    try:
        return TypeAdapter(dict[str, _Submission]).validate_python(yaml.load(entry.read(), yaml.CSafeLoader))
    except (yaml.YAMLError, ValueError) as error:
        raise CourseError(f"{entry.path} is not as Gradescope writes it: {str(error)[:300]}") from None
