"""Put an LMS's download of submissions into submitted/STUDENT/ASSIGNMENT/."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Literal

from autograder.classroom.lms.archives import Entry, folder_entries, may_hold_work, notebooks_in, zip_entries
from autograder.classroom.lms.gradescope_export import by_student
from autograder.classroom.lms.roster import StudentLookup
from autograder.classroom.lms.worksheets import Times
from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.intake import Change, Intake
from autograder.classroom.records.store import Imports, Receipt, UnmatchedUpload
from autograder.classroom.records.times import for_gradebook
from autograder.course import CourseError

# lastfirst_LATE_USERID_FILEID_name.ipynb; a text entry or a link has no file id.
_CANVAS = re.compile(
    r"(?P<prefix>(?P<name>.*?)_(?P<late>LATE_|late_)?(?P<id>\d+)_(?:\d+_|(?=(?:text|link)\.html$)))(?P<rest>.+)"
)
# Full Name_PARTICIPANT_assignsubmission_file, as a folder or before the file's name.
_MOODLE = re.compile(r"(?P<prefix>(?P<name>.*?)_(?P<id>\d+)_assignsubmission_[a-z]+_?)(?P<rest>.*)")
_DRAFT = "Their upload is a draft that they did not hand in. Import with --drafts to take it."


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
    changes: dict[str, Change] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def import_download(
    classroom: Classroom, assignment: str, download: Path, times: Times, drafts: bool = False
) -> Imported:
    """Import every student's upload, and report those that were not taken.

    One bad upload stops no other. Work that is replaced is archived under class/.
    """
    entries = folder_entries(download) if download.is_dir() else zip_entries(download, str(download))
    if not entries:
        raise CourseError(f"{download} holds no files.")
    with classroom.gradebook() as gradebook:
        lookup = StudentLookup(gradebook)
    if from_gradescope := by_student(entries, lookup):
        entries, times = from_gradescope[0], replace(times, submitted=from_gradescope[1] | times.submitted)
    uploads: dict[Sender, list[Upload]] = defaultdict(list)
    for entry in entries:
        upload = _upload_of(entry, lookup)
        uploads[upload.sender].append(upload)
    senders: dict[str, list[Sender]] = defaultdict(list)
    for sender in uploads:
        senders[_student_of(sender, lookup, times) or ""].append(sender)
    unknown, intake, now = senders.pop("", []), Intake(classroom, assignment), datetime.now(UTC)
    result = Imported(problems=[*times.unmatched, *(_unknown_sender_message(sender) for sender in unknown)])
    for number, student in times.participants.items():
        receipt = Receipt.load(classroom.root, assignment, student)
        receipt = receipt.changed(lms="moodle", lms_id=number, lms_grade=times.grades[student])
        receipt.save(classroom.root, assignment, student)
    for student, theirs in senders.items():
        receipt = Receipt.load(classroom.root, assignment, student)
        receipt = receipt.changed(draft=times.is_draft.get(student, receipt.draft), checked=now)
        files = [upload for sender in theirs for upload in uploads[sender]]
        change, receipt = _import_student(intake, student, files, receipt, times.submitted.get(student), drafts)
        receipt.save(classroom.root, assignment, student)
        if change:
            result.changes[student] = change
        if receipt.refused and receipt.refused_over == classroom.work_digest(student, assignment):
            result.problems.append(f"{student}: {receipt.refused}")
        if change and change.kind == "older":
            result.problems.append(f"{student}: this upload is older than the one in submitted/, which stays.")
    with_work = [each for each in unknown if each.lms or any(may_hold_work(u.file) for u in uploads[each])]
    _record(classroom, assignment, download, now, with_work, set(uploads), times)
    return result


def _import_student(
    intake: Intake, student: str, uploads: list[Upload], old: Receipt, when: datetime | None, drafts: bool
) -> tuple[Change | None, Receipt]:
    """Take what can be taken of one student's files, and put in the receipt why the rest was not."""
    sender, size = uploads[0].sender, sum(upload.file.size for upload in uploads)
    prefixes = {upload.file.path.name: upload.prefix for upload in uploads}
    receipt = old.changed(uploads=prefixes, late=any(upload.late for upload in uploads))
    receipt = receipt.changed(lms=sender.lms, lms_id=sender.lms_id) if sender.lms else receipt
    if sender.lms is None and old.lms:  # work that came by hand keeps the LMS's names, by which grades go back
        receipt = receipt.changed(uploads=old.uploads, late=True)
    links = [upload.file.path.name for upload in uploads if upload.file.is_link]
    change, refusal = None, f"{links[0]} is a link, which is not followed." if links else ""
    try:
        if other := next((upload.sender for upload in uploads if upload.sender != sender), None):
            raise CourseError(f"Two people in the download match them: {sender.name} and {other.name}.")
        if old.draft and sender.lms == "moodle" and not drafts:
            raise CourseError(_DRAFT)
        if files := [upload.file for upload in uploads if not upload.file.is_link]:
            change, receipt = _take(intake, student, notebooks_in(files), old, receipt, when, bool(sender.lms))
    except CourseError as error:
        refusal = str(error)
    if change and change.kind == "older":
        return change, old
    if not refusal:
        waived = _DRAFT if old.draft else ""  # so that the next import need not be told again
        return change, receipt.changed(refused=waived, refused_over="", refused_bytes=size)
    if (refusal, receipt.uploads) != (old.refused, old.uploads) or old.refused_bytes not in (0, size):
        return change, intake.refuse(student, receipt.changed(refused_bytes=size), refusal)
    # The same refusal as before: if the instructor has dealt with it, it stays dealt with.
    is_mended = old.refused_over and old.refused_over != intake.classroom.work_digest(student, intake.assignment)
    return change, intake.retime(student, receipt, when) if is_mended else receipt


def _take(
    intake: Intake,
    student: str,
    files: dict[str, bytes],
    old: Receipt,
    receipt: Receipt,
    when: datetime | None,
    from_lms: bool,
) -> tuple[Change, Receipt]:
    with intake.staging() as upload:
        for name, data in files.items():
            (upload / name).write_bytes(data)
        if from_lms and not old.taken and not old.refused and old.uploads == receipt.uploads:
            # A receipt of 0.1.0 has no digests. Canvas's file ids, or Moodle's time, show that it is the same upload.
            stamp = intake.classroom.timestamp(student, intake.assignment)
            if old.lms == "canvas" or (when and for_gradebook(when) == stamp):
                receipt = receipt.changed(taken=dict(intake.identified(upload, old).values()))
        return intake.take(student, upload, receipt, when, later=_last_file_id(receipt) > _last_file_id(old))


def _last_file_id(receipt: Receipt) -> int:
    """Return the highest Canvas file id in the receipt. Canvas numbers files in the order of their upload."""
    numbers = (re.search(r"_\d+_(\d+)_$", prefix) for prefix in receipt.uploads.values())
    return max((int(number[1]) for number in numbers if number), default=0)


def _record(
    classroom: Classroom,
    assignment: str,
    download: Path,
    now: datetime,
    unknown: list[Sender],
    seen: set[Sender],
    times: Times,
) -> None:
    """Record the import. An unmatched upload stays listed until it is matched, or is gone from that download."""
    imports, source = Imports.load(classroom.root, assignment), str(download.resolve())
    earlier = {Sender(each.lms, each.lms_id, each.name): each for each in imports.unmatched}
    unmatched = [each for key, each in earlier.items() if key not in seen and (each.lms or each.download != source)]
    unmatched += [earlier.get(each) or UnmatchedUpload(**vars(each), download=source, found=now) for each in unknown]
    maximum = times.maximum or imports.moodle_maximum
    imports.changed(last=now, unmatched=unmatched, moodle_maximum=maximum).save(classroom.root, assignment)


def _upload_of(entry: Entry, lookup: StudentLookup) -> Upload:
    for part in entry.path.parts:  # the outermost name decides, since students choose those inside it
        moodle, canvas = _MOODLE.fullmatch(part), _CANVAS.fullmatch(part)
        if canvas and part == entry.path.name and not (moodle and moodle.end("id") <= canvas.end("id")):
            own = replace(entry, path=PurePosixPath(canvas["rest"]))
            return Upload(Sender("canvas", canvas["id"], canvas["name"]), own, canvas["prefix"], bool(canvas["late"]))
        if moodle:
            own = replace(entry, path=PurePosixPath(moodle["rest"])) if moodle["rest"] else entry
            return Upload(Sender("moodle", moodle["id"], moodle["name"]), own, moodle["prefix"])
        if (part != entry.path.name or entry.is_link) and lookup.find(part):
            return Upload(Sender(None, "", part), entry)
    return Upload(Sender(None, "", str(entry.path.parent if len(entry.path.parts) > 1 else entry.path)), entry)


def _student_of(sender: Sender, lookup: StudentLookup, times: Times) -> str | None:
    if sender.lms == "canvas":
        return lookup.by_lms_id(sender.lms_id)
    if sender.lms == "moodle":
        return times.participants.get(sender.lms_id) if times.participants else lookup.by_name(sender.name)
    return lookup.find(sender.name)


def _unknown_sender_message(sender: Sender) -> str:
    advice = {
        "canvas": f"nobody on the roster has the Canvas id {sender.lms_id}. Use Canvas's gradebook as the roster.",
        "moodle": f"participant {sender.lms_id} matches no single student. Give the worksheet with --times.",
        None: "this is not named as Canvas or Moodle would name it, nor in a folder named for a student.",
    }
    return f"{sender.name}: {advice[sender.lms]}"
