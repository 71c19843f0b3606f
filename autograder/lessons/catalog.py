"""The lessons of the shipped course and of an instructor's course folder, found and imported in the same way."""

import difflib
import hashlib
import tomllib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel, ValidationError

from autograder.course import Course, CourseError, as_course_error, files_in
from autograder.mounting import mount

SHIPPED_PACKAGE = "course"
_PLAIN_WORDS = {  # for pydantic's errors that speak of Python's types
    "extra_forbidden": "there is no such key.",
    "tuple_type": 'write a list in brackets, such as ["a", "b"].',
    "dict_type": "write a table in braces, such as { a = 1, b = 2 }.",
    "model_type": "this should be a table. Put each key under a heading in brackets.",
    "float_type": "write a number, with no quotes.",
}
HANDED_OUT = "own"  # beside the shipped course in a handout's checker: the instructor's own files
_chosen: list[Course] = []


class Manifest(BaseModel, frozen=True, extra="forbid"):
    """A lesson.toml. Course folders keep these, so a new field needs a default."""

    title: str
    goal: str = ""
    time: str = ""  # such as "about 3 hours"
    chapter: int | None = None  # of the book, to read alongside
    card: str | None = None  # the card that the simulator plays, if not the default one
    min_arch: int = 75  # on an older card the whole notebook runs on the simulator
    notebook: str = ""  # its file's name without .ipynb, if that is not the folder's
    key: str = ""  # a short name, with which its quizzes' addresses and its experiments' keys begin
    rungs: dict[str, tuple[str, ...]] = {}  # by exercise: its solutions' names, from the first rung to the last


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise CourseError(f"{path} is not valid TOML in UTF-8: {error}") from None


def invalid(path: Path, error: ValidationError, keys: Collection[str] = ()) -> CourseError:
    """Return an error that names the file and each wrong field. For a key that is unknown, it suggests from `keys`."""
    lines = []
    for each in error.errors():
        place, words = [*map(str, each["loc"])], _PLAIN_WORDS.get(each["type"], each["msg"])
        if each["type"] == "extra_forbidden" and keys:
            words += suggestion(place[-1], keys) or f" There are: {', '.join(keys)}."
        lines.append(f"{path}: {'.'.join(place)}: {words}")
    return CourseError("\n".join(lines))


def suggestion(typed: str, names: Collection[str]) -> str:
    return "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(typed, names, n=1))


def import_file(top: Path, path: Path) -> ModuleType:
    """Import a file or a package that lies under `top`, which is a course's course/ or exercises/."""
    shipped = Course.shipped().lessons
    package = SHIPPED_PACKAGE if top == shipped else f"course_{hashlib.sha256(bytes(top)).hexdigest()[:12]}"
    mount({SHIPPED_PACKAGE: shipped, package: top})
    with as_course_error(path):
        return import_module(".".join([package, *path.relative_to(top).with_suffix("").parts]))


@dataclass(frozen=True)
class Lesson:
    """A folder course/weekN/NAME. A later course's folder of the same name adds to an earlier course's."""

    folders: tuple[Path, ...]  # the shipped one first

    @cached_property
    def manifest(self) -> Manifest:
        paths = self.files("lesson.toml")
        if not paths:
            raise CourseError(f"{self.folders[-1]} has no lesson.toml, and no shipped lesson has that folder's name.")
        try:
            return Manifest.model_validate({key: value for path in paths for key, value in read_toml(path).items()})
        except ValidationError as error:
            raise invalid(paths[-1], error, Manifest.model_fields) from None

    @property
    def week(self) -> str:
        return self.folders[0].parent.name

    @property
    def name(self) -> str:
        return self.manifest.notebook or self.folders[0].name

    @property
    def notebook(self) -> str:
        """As an exercise names it: "weekN/NAME"."""
        return f"{self.week}/{self.name}"

    @property
    def key(self) -> str:
        return self.manifest.key or self.name

    def folder_in(self, course: Course) -> Path:
        return course.lessons / self.week / self.folders[0].name

    def files(self, name: str) -> list[Path]:
        return [folder / name for folder in self.folders if (folder / name).is_file()]

    def module(self, name: str) -> ModuleType:
        """Import NAME.py from the last of its folders that has one."""
        paths = self.files(f"{name}.py")
        if not paths:
            raise CourseError(f"The lesson {self.name} has no {name}.py.")
        return import_file(paths[-1].parents[2], paths[-1])


def use_course(course: Course) -> None:
    """From now on, this process takes the instructor's own lessons from `course`, whatever its working directory."""
    _chosen[:] = [course]


def courses() -> tuple[Course, ...]:
    """Return the places that hold lessons. Each overrides those before it, and the shipped course is the first."""
    shipped = Course.shipped()
    places = (shipped, Course(shipped.root / HANDED_OUT), _chosen[0] if _chosen else Course.find())
    return tuple(place for place in dict.fromkeys(places) if place.root.is_dir())


def lesson_folders(course: Course) -> Iterator[Path]:
    """Yield them, but not a folder in which only caches are left, as after git has removed a lesson."""
    folders = sorted(path for path in course.lessons.glob("week*/[!._]*") if path.is_dir())
    return (folder for folder in folders if (folder / "lesson.toml").exists() or files_in(folder))


def all_lessons() -> list[Lesson]:
    """Return them in the order of the course. This imports none of them."""
    found: dict[tuple[int, str, str], list[Path]] = {}
    for course in courses():
        for folder in lesson_folders(course):
            found.setdefault((len(folder.parent.name), folder.parent.name, folder.name), []).append(folder)
    return [_lesson(tuple(folders)) for _, folders in sorted(found.items())]


_lesson = cache(Lesson)


def lesson_of(notebook: str) -> Lesson | None:
    """Return the lesson of the notebook "weekN/NAME", or None: an instructor's own notebook need not have one."""
    week = notebook.partition("/")[0]
    return next((each for each in all_lessons() if each.week == week and each.notebook == notebook), None)


def find_lesson(name: str) -> Lesson:
    """Return the lesson with this notebook's name, with or without its week, or with this key.

    An instructor's own comes before a shipped one, which a later release may have added.
    """
    lessons = all_lessons()
    found = [each for each in lessons if name in (each.notebook, each.name, each.key)]
    found = [each for each in found if not each.folders[0].is_relative_to(Course.shipped().lessons)] or found
    if len(found) > 1:
        raise CourseError(f"{name!r} names both {found[0].notebook} and {found[1].notebook}. Rename one of them.")
    if not found:
        close = difflib.get_close_matches(name, [text for each in lessons for text in (each.name, each.key)], n=1)
        raise CourseError(f"There is no lesson {name!r}.{f' Did you mean {close[0]}?' if close else ''}")
    return found[0]


def find_files(pattern: str) -> list[Path]:
    """Return the matches under each course's course/. The last overrides the others."""
    return [path for course in courses() for path in sorted(course.lessons.glob(pattern))]


def common_module(name: str) -> ModuleType:
    """Import course/common/NAME.py: the instructor's own, or else the shipped one."""
    paths = find_files(f"common/{name}.py")
    if not paths:
        raise CourseError(f"There is no course/common/{name}.py.")
    return import_file(paths[-1].parents[1], paths[-1])
