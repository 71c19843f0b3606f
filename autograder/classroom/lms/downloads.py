"""Put an LMS's download of submissions into submitted/STUDENT/ASSIGNMENT/."""

import re
import shutil
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Literal

from autograder.classroom.lms.archives import Entry, folder_entries, notebooks_in, zip_entries
from autograder.classroom.lms.roster import WHO, Directory, stranger
from autograder.classroom.lms.tables import read_table
from autograder.classroom.records.office import Office
from autograder.classroom.records.standing import hold
from autograder.classroom.records.store import Receipt, Terms
from autograder.classroom.records.times import for_gradebook, read_time
from autograder.course import CourseError

# lastfirst_LATE_USERID_FILEID_name.ipynb; a text entry or a link has no file id.
_CANVAS = re.compile(
    r"(?P<prefix>(?P<name>.*?)_(?P<late>LATE_|late_)?(?P<id>\d+)_(?:\d+_|(?=(?:text|link)\.html$)))(?P<rest>.+)"
)
# Full Name_PARTICIPANT_assignsubmission_file, as a folder or before the file's name.
_MOODLE = re.compile(r"(?P<prefix>(?P<name>.*?)_(?P<id>\d+)_assignsubmission_[a-z]+_?)(?P<rest>.*)")
_TIMES = WHO | {
    "participant": ("Identifier",),
    "time": ("submitted", "submitted at", "Last modified (submission)", "submission time", "timestamp", "time"),
}


@dataclass(frozen=True)
class Sender:
    lms: Literal["canvas", "moodle"] | None
    lms_id: str
    name: str


@dataclass(frozen=True)
class Upload:
    sender: Sender
    file: Entry  # under the name that the student gave it
    prefix: str = ""  # what the LMS put before that
    late: bool = False


@dataclass
class Imported:
    new: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@dataclass
class Times:
    submitted: dict[str, datetime] = field(default_factory=dict)
    participants: dict[str, str] = field(default_factory=dict)  # students, by Moodle's number
    strangers: list[str] = field(default_factory=list)


def read_times(office: Office, assignment: str, path: Path, zone: str | None, encoding: str | None) -> Times:
    """Moodle's grading worksheet, or any table of students and the times at which they submitted."""
    with office.gradebook() as gradebook:
        directory = Directory(gradebook)
    times, zone = Times(), zone or Terms.load(office.root, assignment).zone
    for row in read_table(path, encoding, _TIMES, tuple(WHO), ("time",)):
        student = directory.in_row(row)
        if student is None:
            times.strangers.append(stranger(row))
            continue
        if number := re.search(r"\d+$", row.get("participant")):
            times.participants[number[0]] = student
        if row.get("time") not in ("", "-"):
            moment = row.read(read_time, row.get("time"), zone, deadline=False)
            if times.submitted.setdefault(student, moment) != moment:
                raise CourseError(f"{row.place}: {student} already has another time in this file.")
    if times == Times():
        raise CourseError(f"{path} holds no submission times.")
    return times


def import_download(office: Office, assignment: str, download: Path, times: Times) -> Imported:
    """One student's bad upload is reported and stops nobody else's. Work that is replaced is kept under class/."""
    notebooks = office.notebooks(assignment)
    entries = folder_entries(download) if download.is_dir() else zip_entries(download, str(download))
    if not entries:
        raise CourseError(f"{download} holds no files.")
    with office.gradebook() as gradebook:
        directory = Directory(gradebook)
    uploads: dict[Sender, list[Upload]] = defaultdict(list)
    for entry in entries:
        upload = _upload_of(entry, directory)
        uploads[upload.sender].append(upload)
    result = Imported(problems=list(times.strangers))
    senders: dict[str, list[Sender]] = defaultdict(list)
    for sender in uploads:
        senders[_student_of(sender, directory, times) or ""].append(sender)
    result.problems += [_unmatched(sender) for sender in senders.pop("", [])]
    for number, student in times.participants.items():
        receipt = Receipt.load(office.root, assignment, student)
        receipt.model_copy(update={"lms": "moodle", "lms_id": number}).save(office.root, assignment, student)
    for student, (sender, *others) in senders.items():
        theirs = uploads[sender]
        prefixes = {upload.file.path.name: upload.prefix for upload in theirs}
        receipt = Receipt(lms=sender.lms, lms_id=sender.lms_id, uploads=prefixes, late=any(u.late for u in theirs))
        try:
            if others:
                raise CourseError(f"Two people in the download match them: {sender.name} and {others[0].name}.")
            files = notebooks_in([upload.file for upload in theirs])
        except CourseError as error:
            held = office.work_digest(student, assignment)
            receipt = receipt.model_copy(update={"refused": str(error), "refused_over": held})
            result.problems.append(f"{student}: {error}")
        else:
            outcome = _place(office, assignment, student, notebooks, files, times.submitted.get(student))
            getattr(result, outcome).append(student)
        receipt.save(office.root, assignment, student)
    return result


def _upload_of(entry: Entry, directory: Directory) -> Upload:
    for part in entry.path.parts:  # the outermost name decides, since students choose those inside it
        moodle, canvas = _MOODLE.fullmatch(part), _CANVAS.fullmatch(part)
        if canvas and part == entry.path.name and not (moodle and moodle.end("id") <= canvas.end("id")):
            own = replace(entry, path=PurePosixPath(canvas["rest"]))
            return Upload(Sender("canvas", canvas["id"], canvas["name"]), own, canvas["prefix"], bool(canvas["late"]))
        if moodle:
            own = replace(entry, path=PurePosixPath(moodle["rest"])) if moodle["rest"] else entry
            return Upload(Sender("moodle", moodle["id"], moodle["name"]), own, moodle["prefix"])
        if part != entry.path.name and directory.find(part):
            return Upload(Sender(None, "", part), entry)
    return Upload(Sender(None, "", str(entry.path.parent if len(entry.path.parts) > 1 else entry.path)), entry)


def _student_of(sender: Sender, directory: Directory, times: Times) -> str | None:
    if sender.lms == "canvas":
        return directory.by_lms_id(sender.lms_id)
    if sender.lms == "moodle":
        return times.participants.get(sender.lms_id) if times.participants else directory.by_name(sender.name)
    return directory.find(sender.name)


def _unmatched(sender: Sender) -> str:
    advice = {
        "canvas": f"nobody on the roster has the Canvas id {sender.lms_id}. Use Canvas's gradebook as the roster.",
        "moodle": f"participant {sender.lms_id} is not one student on the roster. Give the worksheet with --times.",
        None: "this is not named as Canvas or Moodle would name it, nor in a folder named for a student.",
    }
    return f"{sender.name}: {advice[sender.lms]}"


def _place(
    office: Office, assignment: str, student: str, notebooks: list[str], files: dict[str, bytes], when: datetime | None
) -> str:
    folder = office.folder("submitted", student, assignment)
    stamp = f"{for_gradebook(when):%Y-%m-%d %H:%M:%S.%f} UTC" if when else ""
    if {path.name: path.read_bytes() for path in folder.glob("*.ipynb")} == files:
        if when:
            (folder / "timestamp.txt").write_text(stamp, encoding="utf-8")
            _record_time(office, assignment, student, when)
        return "unchanged"
    own = {"timestamp.txt": stamp.encode()} if when else {}
    replacing = folder.exists()
    with tempfile.TemporaryDirectory(prefix=".import-", dir=office.root) as scratch:
        draft = Path(scratch, assignment)
        draft.mkdir()
        for name, data in (files | own).items():
            (draft / name).write_bytes(data)
        if replacing:
            hold(office, assignment, student, notebooks, "A newer submission has not been graded.")
            _record_time(office, assignment, student, when)
            office.shelve(student, assignment, folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(draft, folder)
    return "replaced" if replacing else "new"


def _record_time(office: Office, assignment: str, student: str, when: datetime | None) -> None:
    with office.gradebook() as gradebook:
        for submission in gradebook.find_student(student).submissions:
            if submission.assignment.name == assignment:
                submission.timestamp = when and for_gradebook(when)
        gradebook.db.commit()
