"""`nbgrader collect`, which follows no link and loses no earlier work."""

import os
import pwd
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from nbgrader.exchange.default import ExchangeCollect
from nbgrader.utils import ignore_patterns

from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.intake import STAMP, Intake
from autograder.classroom.records.store import Imports, Receipt
from autograder.classroom.records.times import from_gradebook, read_nbgrader_time, read_time
from autograder.course import CourseError


class Collect(ExchangeCollect):
    """Stock collect copies what a link leads to with the instructor's rights, and deletes the work that it updates."""

    def copy_files(self) -> None:
        classroom, week = Classroom(self.config), self.coursedir.assignment_id
        try:
            with classroom.lock():
                intake, now = Intake(classroom, week), datetime.now(UTC)
                self.log.info("Processing %d submissions of %s", len(self.src_records), week)
                for record in self.src_records:
                    self._collect(intake, record)
                if self.src_records and self.coursedir.student_id in ("", "*"):
                    Imports.load(classroom.root, week).changed(last=now).save(classroom.root, week)
        except (CourseError, FileNotFoundError) as error:
            self.fail(str(error))

    def _collect(self, intake: Intake, record: dict[str, Any]) -> None:
        classroom, week, student = intake.classroom, intake.assignment, record["username"]
        source, when = Path(self.inbound_path, record["filename"]), self._time_of(record["filename"])
        receipt = Receipt.load(classroom.root, week, student)
        if record["filename"] == receipt.collected and classroom.folder("submitted", student, week).is_dir():
            return
        if classroom.folder("submitted", student, week).is_dir():
            known = from_gradebook(classroom.timestamp(student, week))
            if self.before_duedate and known and when and when < known:  # none of the later work is wanted
                classroom.archive(student, week, classroom.folder("submitted", student, week))
                receipt = Receipt()
            elif known and when and when <= known:
                return
            elif not (self.update or self.before_duedate):
                self.log.warning("%s has newer work. Give --update to collect it.", student)
                return
        problems = []
        try:
            with intake.staging() as upload:
                problems += self._copy(source, upload)
                change, receipt = intake.take(student, upload, receipt, when)
                self.log.info("%s: %s %s", student, change.kind, ", ".join(change.notebooks))
        except (CourseError, IsADirectoryError, PermissionError) as error:
            problems.append(str(error))
        problems += self._owner_problems(source, student)
        receipt = receipt.changed(collected=record["filename"], refused="")
        if problems:
            self.log.warning("%s: %s", student, problems[0])
            receipt = intake.refuse(student, receipt, problems[0])
        receipt.save(classroom.root, week, student)

    def _time_of(self, name: str) -> datetime | None:
        """Return the time in a submission's name, or None if its zone is not known. Stock collect would take UTC."""
        text = name.rsplit("+", 3)[2]
        with suppress(ValueError):
            return from_gradebook(read_nbgrader_time(text))
        with suppress(CourseError):
            return read_time(text, self.timezone, deadline=False)
        return None

    def _copy(self, source: Path, target: Path) -> list[str]:
        """Copy all but the links, and return a line on each of those."""
        if source.is_symlink() or not source.is_dir():
            raise CourseError("Their submission is a link or a file, where a folder should be.")
        course = self.coursedir
        if self.get_size(str(source)) > 1000 * course.max_dir_size:
            raise CourseError(f"Their submission is over CourseDirectory.max_dir_size, {course.max_dir_size} kB.")
        ignore = ignore_patterns(course.ignore, course.include, course.max_file_size, self.log)
        try:
            shutil.copytree(source, target, symlinks=True, ignore=ignore, dirs_exist_ok=True)
        except OSError as error:
            raise CourseError(f"Their submission cannot be copied: {str(error)[:300]}") from None
        links = sorted(filter(Path.is_symlink, target.rglob("*")))
        for link in links:
            link.unlink()
        (target / STAMP).unlink(missing_ok=True)  # the time in the submission's name counts
        for path in [target, *target.rglob("*")] if course.groupshared else []:
            path.chmod(path.stat().st_mode | (0o2770 if path.is_dir() else 0o660))
        return [f"{link.name} is a link, which is not followed." for link in links]

    def _owner_problems(self, source: Path, student: str) -> list[str]:
        """Return a message if the submission's owner is neither the student nor the instructor."""
        number = source.lstat().st_uid
        owner = f"user {number}"
        with suppress(KeyError):
            owner = pwd.getpwuid(number).pw_name
        is_right = not self.check_owner or owner == student or number == os.getuid()
        return [] if is_right else [f"Their latest submission was made by {owner}."]
