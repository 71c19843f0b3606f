"""The students' wheel: the engine, and the lessons that have been handed out."""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping
from importlib import metadata
from pathlib import Path

from autograder.authoring.needed import needed_files
from autograder.authoring.scaffold import TEMPLATES
from autograder.course import ASSIGNMENTS_FILE, PACKAGE, Course, CourseError, files_in
from autograder.lab import DATA
from autograder.lessons.assignments import read_assignments
from autograder.lessons.catalog import HANDED_OUT

_KEPT_FIELDS = ("Summary", "Requires-Python", "Requires-Dist", "Provides-Extra")
_WHEEL = b"Wheel-Version: 1.0\nGenerator: kernel-course\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def checker_files(course: Course, weeks: Collection[str] = ()) -> dict[str, bytes]:
    """Return the wheel's files by name: the engine, and the lessons for these weeks. With no `weeks`, for them all."""
    left_out = (PACKAGE / "course_files", TEMPLATES)  # a template is the solution of a newly made exercise
    engine = (path for path in files_in(PACKAGE) if not any(map(path.is_relative_to, left_out)))
    files = {f"autograder/{path.relative_to(PACKAGE)}": path.read_bytes() for path in engine}
    needed = needed_files(course, weeks or course.weeks("release"))
    given = {name: path.read_bytes() for name, path in needed.items()}
    if f"{HANDED_OUT}/{ASSIGNMENTS_FILE}" in given:
        given[f"{HANDED_OUT}/{ASSIGNMENTS_FILE}"] = _marks_only(course)
    return files | {f"autograder/course_files/{name}": data for name, data in given.items()}


def _marks_only(course: Course) -> bytes:
    """Return all that a checker reads of assignments.toml. Its comments and what later assignments ask are private."""
    marks = {name: worth for each in read_assignments(course).values() for name, worth in each.marks.items()}
    lines = (f"{json.dumps(name, ensure_ascii=False)} = {worth}\n" for name, worth in sorted(marks.items()))
    return f"[assigned.marks]\n{''.join(lines)}".encode()


def write_installer(files: Mapping[str, bytes], folder: Path) -> Path:
    """Write the checker's wheel, with `run` and the pins that install it, and return the wheel."""
    shutil.copytree(Course.shipped().root / "pins", folder / "pins")
    shutil.copyfile(Course.shipped().root / "run", folder / "run")
    (folder / "run").chmod(0o755)
    return write_wheel(files, folder)


def write_wheel(files: Mapping[str, bytes], folder: Path) -> Path:
    """Write the students' wheel. Its version ends in a digest of the files, so that pip replaces an earlier one."""
    try:
        installed = metadata.distribution("kernel-course")
    except metadata.PackageNotFoundError:
        raise CourseError("The checker's requirements come from the installed package. Install it first.") from None
    digest = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()
    version = f"{installed.version.partition('+')[0]}+handout{digest[:8]}"
    fields = [("Metadata-Version", "2.1"), ("Name", "kernel-course"), ("Version", version)]
    fields += [(name, value) for name in _KEPT_FIELDS for value in installed.metadata.get_all(name) or ()]
    info = f"kernel_course-{version}.dist-info"
    contents = {
        **files,
        **{f"kernel_course-{version}.data/data/{path.relative_to(DATA)}": path.read_bytes() for path in files_in(DATA)},
        f"{info}/METADATA": "".join(f"{name}: {value}\n" for name, value in fields).encode(),
        f"{info}/WHEEL": _WHEEL,
        f"{info}/entry_points.txt": (installed.read_text("entry_points.txt") or "").encode(),
    }
    with tempfile.TemporaryDirectory() as unpacked:
        for name, data in contents.items():
            Path(unpacked, name).parent.mkdir(parents=True, exist_ok=True)
            Path(unpacked, name).write_bytes(data)
        pack = [sys.executable, "-P", "-m", "wheel", "pack", "--dest-dir", str(folder), unpacked]
        subprocess.run(pack, stdout=subprocess.DEVNULL, check=True)
    return folder / f"kernel_course-{version}-py3-none-any.whl"
