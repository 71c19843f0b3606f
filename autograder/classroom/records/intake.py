"""Merge an upload into submitted/: the latest of each notebook, with the instructor's repairs to the others."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Literal

import nbformat
from nbformat import NotebookNode
from nbgrader.api import MissingEntry

from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.standing import withhold_marks
from autograder.classroom.records.store import Receipt
from autograder.classroom.records.times import for_gradebook, from_gradebook
from autograder.classroom.recovery import notebook_files, which_notebook
from autograder.course import CourseError
from autograder.stored import file_digest

STAMP, SECRET = "timestamp.txt", "submission_secret.txt"
OTHER = ""  # the notebook of a file that is none of the week's


@dataclass(frozen=True)
class Change:
    kind: Literal["new", "replaced", "unchanged", "older"]
    notebooks: tuple[str, ...] = ()  # those that the upload brought
    kept: tuple[str, ...] = ()  # and those that stay as they were


@dataclass
class Intake:
    classroom: Classroom
    assignment: str

    @cached_property
    def _released(self) -> dict[str, NotebookNode]:
        paths = sorted(self.classroom.folder("release", ".", self.assignment).glob("*.ipynb"))
        if not paths:
            raise FileNotFoundError(f"There is no released {self.assignment}. Run `nbgrader generate_assignment`.")
        return {path.stem: nbformat.read(path, as_version=4) for path in paths}

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield an empty folder in which to put an upload."""
        with tempfile.TemporaryDirectory(prefix=".import-", dir=self.classroom.root) as scratch:
            Path(scratch, self.assignment).mkdir()
            yield Path(scratch, self.assignment)

    def take(
        self, student: str, upload: Path, receipt: Receipt, when: datetime | None, *, later: bool = False
    ) -> tuple[Change, Receipt]:
        """Move what is new in `upload` to the student's folder. `later`: the LMS says that it follows the last one."""
        home = self.classroom.folder("submitted", student, self.assignment)
        files = self.identified(upload, receipt)
        if not home.is_dir():
            self._install(student, upload, home, when)
            return Change("new", _names(files)), receipt.changed(taken=dict(files.values()), time=when)
        stamp = from_gradebook(self.classroom.timestamp(student, self.assignment))
        known = receipt.time or stamp
        taken = receipt.taken or dict(self.identified(home, receipt).values())
        fresh = _new_notebooks(dict(files.values()), taken)
        if when and known and when != known:
            is_older = when < known
        else:
            digests = {digest for digest, notebook in files.values() if notebook in fresh} - taken.keys()
            is_older = not later and bool(digests) and digests <= set(receipt.superseded)
        if fresh and is_older:
            return Change("older"), receipt
        if not fresh:
            if (upload / SECRET).exists() and not is_older:
                shutil.copyfile(upload / SECRET, home / SECRET)  # the exchange delivers feedback by the latest
            return Change("unchanged"), self.retime(student, receipt.changed(taken=taken), when)
        present = self.identified(home, receipt)
        if fresh == {OTHER} and any(notebook for _, notebook in present.values()):
            raise CourseError(f"The new upload, {min(files).name}, is none of the notebooks of {self.assignment}.")
        for path, (_, notebook) in files.items():
            if notebook not in fresh:
                (upload / path).unlink()
        kept = _carry_over(home, upload, present, fresh)
        self._install(student, upload, home, when or stamp)
        replaced = {digest for digest, notebook in taken.items() if notebook in fresh}
        now_taken = {digest: notebook for digest, notebook in taken.items() if digest not in replaced}
        return Change("replaced", _names({path: file for path, file in files.items() if file[1] in fresh}), kept), (
            receipt.changed(
                taken=now_taken | dict(files.values()),
                superseded=sorted({*receipt.superseded, *replaced}),
                time=when or known,
                outdated_times=sorted({*receipt.outdated_times, *filter(None, (known, stamp))}),
            )
        )

    def retime(self, student: str, receipt: Receipt, when: datetime | None) -> Receipt:
        """Set the submission time of the work in submitted/. A time that an earlier import gave changes nothing."""
        home = self.classroom.folder("submitted", student, self.assignment)
        if when is None or when in (receipt.time, *receipt.outdated_times) or not home.is_dir():
            return receipt
        self._stamp(student, home, when)
        return receipt.changed(time=when)

    def refuse(self, student: str, receipt: Receipt, reason: str) -> Receipt:
        """Hold the student's score until their folder changes, or `class accept` names them."""
        return receipt.changed(refused=reason, refused_over=self.classroom.work_digest(student, self.assignment))

    def identified(self, folder: Path, receipt: Receipt) -> dict[Path, tuple[str, str]]:
        """Return each file's digest, and the notebook that it is."""
        files = {}
        for path in filter(Path.is_file, sorted(notebook_files(folder))):
            digest = file_digest(path)
            notebook = receipt.taken.get(digest) or which_notebook(path, self._released) or OTHER
            files[path.relative_to(folder)] = (digest, notebook)
        return files

    def _install(self, student: str, upload: Path, home: Path, when: datetime | None) -> None:
        if home.exists():
            notebooks = self.classroom.notebooks(self.assignment)
            withhold_marks(
                self.classroom, self.assignment, student, notebooks, "A newer submission has not been graded."
            )
        self._stamp(student, upload, when)
        if home.exists():
            self.classroom.archive(student, self.assignment, home)
        home.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(upload, home)

    def _stamp(self, student: str, folder: Path, when: datetime | None) -> None:
        if when is None:
            return
        (folder / STAMP).write_text(f"{for_gradebook(when):%Y-%m-%d %H:%M:%S.%f} UTC", encoding="utf-8")
        with self.classroom.gradebook() as gradebook, suppress(MissingEntry):
            gradebook.find_submission(self.assignment, student).timestamp = for_gradebook(when)
            gradebook.db.commit()


def accept(classroom: Classroom, assignment: str, student: str) -> None:
    """Accept the work in submitted/, overruling a refused or unmatched upload or an unknown time."""
    receipt, work = Receipt.load(classroom.root, assignment, student), classroom.work_digest(student, assignment)
    receipt.changed(refused_over="", accepted=work, checked=datetime.now(UTC)).save(classroom.root, assignment, student)


def _new_notebooks(uploaded: dict[str, str], taken: dict[str, str]) -> set[str]:
    """Return the notebooks whose files in this upload are not the ones that were last taken."""
    return {name for _, name in uploaded.items() ^ taken.items() if name in uploaded.values()}


def _carry_over(home: Path, upload: Path, present: dict[Path, tuple[str, str]], fresh: set[str]) -> tuple[str, ...]:
    """Copy to `upload` the files that it does not replace, and return the names of the notebooks among them."""
    kept: dict[Path, tuple[str, str]] = {}
    for path in sorted(path.relative_to(home) for path in home.rglob("*") if path.is_file()):
        digest, notebook = present.get(path, ("", OTHER))
        target = upload / path
        if (path in present and notebook in fresh) or (target.exists() and notebook == OTHER):
            continue
        if target.exists():  # two notebooks that were uploaded under one name
            target = upload / f"{notebook} ({digest[:8]}).ipynb"
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(home / path, target, follow_symlinks=False)
        kept |= {path: present[path]} if path in present else {}
    return _names(kept)


def _names(files: dict[Path, tuple[str, str]]) -> tuple[str, ...]:
    return tuple(sorted({notebook or path.name for path, (_, notebook) in files.items()}))
