"""The files in a zip or a folder, under stated limits. No name from a zip is ever used as a path."""

import io
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from autograder.course import CourseError
from autograder.notebook_file import MAX_NOTEBOOK_BYTES

MAX_FILES = 50_000
MAX_DOWNLOAD_BYTES = 8 << 30  # unpacked
MAX_STUDENT_BYTES = 200 << 20  # of each zip that a student uploads, and of all their notebooks unpacked
MAX_STUDENT_NOTEBOOKS = 100
_CLUTTER = {"__MACOSX", ".ipynb_checkpoints", ".DS_Store", "Thumbs.db"}
_BAD_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)


@dataclass(frozen=True)
class Entry:
    path: PurePosixPath
    size: int
    read: Callable[[], bytes]
    is_link: bool = False  # which is never followed: it may lead to a classmate's work


def folder_entries(folder: Path) -> list[Entry]:
    entries = [
        Entry(PurePosixPath(path.relative_to(folder)), path.lstat().st_size, path.read_bytes, path.is_symlink())
        for path in sorted(folder.rglob("*"))
        if path.is_symlink() or path.is_file()
    ]
    return _within_limits(entries, str(folder))


def zip_entries(source: Path | io.BytesIO, name: str) -> list[Entry]:
    """List a zip's files without unpacking them. The zip stays open while an entry is held."""
    try:
        archive = zipfile.ZipFile(source)
    except _BAD_ZIP as error:
        raise CourseError(f"{name} is not a whole zip file ({error}).") from None
    entries = []
    for member in archive.infolist():
        path = PurePosixPath(member.filename.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts or re.match(r"[A-Za-z]:/", str(path)):
            raise CourseError(f"{name} holds a path that leaves the zip: {member.filename[:200]!r}.")
        if path.name and not member.is_dir():
            is_link = stat.S_ISLNK(member.external_attr >> 16)
            entries.append(Entry(path, member.file_size, partial(_read, archive, member), is_link))
    return _within_limits(entries, name)


def notebooks_in(uploads: Sequence[Entry]) -> dict[str, bytes]:
    """Return one student's notebooks by file name, from their uploads and from any zips among those."""
    notebooks: dict[str, bytes] = {}
    total = 0
    for count, entry in enumerate(filter(_is_notebook, _opened(uploads)), start=1):
        _require(entry, MAX_NOTEBOOK_BYTES, "a notebook")
        total += entry.size
        if count > MAX_STUDENT_NOTEBOOKS or total > MAX_STUDENT_BYTES:
            limit = f"{MAX_STUDENT_NOTEBOOKS} notebooks and {MAX_STUDENT_BYTES >> 20} MiB"
            raise CourseError(f"The upload is over the limit for one student, {limit}.")
        stem = re.sub(r"[^\w .()+-]", "_", re.sub(r"(?i)\.ipynb.*|\.json$", "", entry.path.name)).lstrip(".")[:60]
        name = f"{stem or 'notebook'}.ipynb"
        notebooks[f"{stem} ({count}).ipynb" if name in notebooks else name] = entry.read()
    if not notebooks:
        raise CourseError(f"There is no notebook in {', '.join(entry.path.name for entry in uploads[:5])}.")
    return notebooks


def may_hold_work(entry: Entry) -> bool:
    return entry.is_link or _is_notebook(entry) or entry.path.suffix.lower() == ".zip"


def _opened(uploads: Sequence[Entry]) -> Iterator[Entry]:
    for upload in uploads:
        if upload.path.suffix.lower() == ".zip":
            _require(upload, MAX_STUDENT_BYTES, "a student's zip")
            yield from zip_entries(io.BytesIO(upload.read()), upload.path.name)
        else:
            yield upload


def _is_notebook(entry: Entry) -> bool:
    """Return whether the name is a notebook's, allowing for the .json or .txt that browsers add."""
    return bool(re.search(r"(?i)\.ipynb(\.json|\.txt)?$", entry.path.name))


def _require(entry: Entry, limit: int, kind: str) -> None:
    if entry.size > limit:
        raise CourseError(f"{entry.path.name} is larger than {limit >> 20} MiB, the limit for {kind}.")


def _within_limits(entries: list[Entry], name: str) -> list[Entry]:
    if len(entries) > MAX_FILES or sum(entry.size for entry in entries) > MAX_DOWNLOAD_BYTES:
        raise CourseError(f"{name} is over the limit of {MAX_FILES:,} files and {MAX_DOWNLOAD_BYTES >> 30} GiB.")
    return [each for each in entries if not _CLUTTER & set(each.path.parts) and not each.path.name.startswith("._")]


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Unpack a file, up to its declared size. zipfile can enforce that only for stored and deflated files."""
    try:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise NotImplementedError("it is not compressed with Deflate, the usual method")
        with archive.open(member) as file:
            return file.read(member.file_size + 1)
    except _BAD_ZIP as error:
        reason = "it needs a password" if member.flag_bits & 1 else error
        raise CourseError(f"{member.filename[:200]} cannot be unpacked: {reason}.") from None
