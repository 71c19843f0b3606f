"""Which files under course/ and exercises/ a student's checker needs, for the weeks that have been handed out."""

import ast
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from autograder.course import ASSIGNMENTS_FILE, Course, files_in, notebook_name
from autograder.exercises import all_exercises
from autograder.lessons.catalog import HANDED_OUT, all_lessons

_ALWAYS = ("moved.toml", "book/chapters.toml", "common/recorded/**/*")
_NAMED_IN_COMMON = re.compile(r"""\bcommon(?:\.|\(\W*)(\w+)""")  # an import, a driver's name, or common("NAME")
_TEXT = (".py", ".ipynb")


def needed_files(course: Course, weeks: Collection[str]) -> dict[str, Path]:
    """Return them by their paths in the checker, the instructor's own under own/.

    Earlier weeks are kept: a later checker replaces an earlier one, and a lesson may time or call an earlier answer.
    """
    sources = {path: course.source_of(path) for path in course.notebooks("release")}
    given = {source.parent.name for path, source in sources.items() if path.parent.name in weeks} or weeks
    last = max(map(_week_order, given), default=_week_order(""))
    notebooks = [path for path, source in sources.items() if _week_order(source.parent.name) <= last]
    names, shipped = {notebook_name(sources[path]) for path in notebooks}, Course.shipped()
    lessons = [each for each in all_lessons() if _week_order(each.week) <= last]
    files = [path for each in lessons for folder in each.folders for path in files_in(folder)]
    files += [path for path in files_in(course.exercises, "week*/*") if _week_order(path.parent.name) <= last]
    files += course.root.glob(ASSIGNMENTS_FILE)
    for name, exercise in all_exercises().items():
        files += course.exercises.glob(f"recorded/{name}.json") if exercise.notebook in names else []
    asked = "".join(path.read_text(encoding="utf-8-sig") for path in notebooks)
    for each in dict.fromkeys((shipped, course)):
        files += [path for pattern in _ALWAYS for path in files_in(each.lessons, pattern)]
        files += _from_the_book(each.lessons / "book", asked)
    files += _from_common([shipped.lessons / "common", course.lessons / "common"], [*files, *notebooks])
    return {_name_in_checker(course, path): path for path in files}


def _week_order(week: str) -> tuple[int, str]:
    return len(week), week


def _name_in_checker(course: Course, path: Path) -> str:
    shipped = Course.shipped()
    if path.is_relative_to(shipped.lessons):
        return str(path.relative_to(shipped.root))
    return f"{HANDED_OUT}/{path.relative_to(course.root)}"


def _from_the_book(book: Path, notebooks: str) -> Iterator[Path]:
    """Yield the quizzes and interactives that the notebooks name, and the files that all interactives share."""
    yield from (path for path in files_in(book, "quizzes/*") if f"{path.stem}/" in notebooks)
    yield from (path for path in files_in(book, "interactives/*") if "-" not in path.stem or path.stem in notebooks)


def _from_common(folders: list[Path], users: list[Path]) -> list[Path]:
    """Return the modules that `users` need, directly or not, and the data files that those name, with their notices."""
    available = {path: path.relative_to(folder) for folder in folders for path in files_in(folder)}
    found: list[Path] = []
    waiting = [path for path in users if path.suffix in _TEXT]
    while waiting:
        user = waiting.pop()
        text = user.read_text(encoding="utf-8-sig")
        modules = {
            *_NAMED_IN_COMMON.findall(text),
            *(_imported(text, user in available) if user.suffix == ".py" else ()),
        }
        for path, name in available.items():
            is_named = Path(name.parts[0]).stem in modules or (path.suffix != ".py" and path.name in text)
            if is_named and path not in found:
                found.append(path)
                waiting += [path] if path.suffix == ".py" else []
    with_data = {path.parent for path in found if path.suffix != ".py"}
    notices = [path for path in available if path.parent in with_data and path.name.startswith(("NOTICE", "LICENSE"))]
    return found + notices


def _imported(text: str, is_in_common: bool) -> Iterator[str]:
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom):
            module, is_sibling = node.module or "", is_in_common and node.level > 0
            if module.rpartition(".")[2] == "common" or (is_sibling and not module):
                yield from (alias.name for alias in node.names)
            elif is_sibling:
                yield module.partition(".")[0]
