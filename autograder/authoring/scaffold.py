"""Write a new lesson, or a new exercise in a lesson: a small working example, for its author to change."""

import ast
import keyword
import re
from pathlib import Path
from typing import Literal

import nbformat
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from autograder.answer import MAGICS
from autograder.authoring.filling import GOAL, read_source
from autograder.classroom.cells import SETUP
from autograder.course import Course, CourseError
from autograder.exercises import all_exercises
from autograder.lessons.catalog import all_lessons, find_files, find_lesson

Language = Literal["cuda", "triton", "python"]
TEMPLATES = Path(__file__).with_name("templates")
_NAME = re.compile(r"[a-z0-9][a-z0-9_]{0,49}")  # with a suffix, it must still fit in a cell's id
_USED_BY_ANSWERS = {"kernels", "triton", "tl", "np", "min", "max", "check", "lesson", "quiz", "setup", "figures"}
_CLOSING = re.compile(r'\s*(## What was measured|## Review|quiz\("\w+/review"\))')


def new_lesson(course: Course, week: str, name: str, title: str, exercise_id: str, language: Language) -> list[Path]:
    """Write a lesson with a quiz, a figure and one exercise, and return its files."""
    _require_instructors(course)
    if not re.fullmatch(r"week\d+", week):
        raise CourseError(f"A week is named like week6, and not {week!r}.")
    if not _NAME.fullmatch(name):
        raise CourseError(f"A lesson's name is up to 50 small letters, digits and underscores, and not {name!r}.")
    taken = {text for each in all_lessons() for text in (each.name, each.key)}
    if name in taken | {path.stem for path in (*course.notebooks("source"), *find_files("book/quizzes/*.toml"))}:
        raise CourseError(f"The course already has a {name}. Choose another name.")
    folder = course.lessons / week / (f"n{name}" if name[0].isdigit() else name)  # so that it can be imported
    fields = {"name": name, "folder": folder.name, "title": title or name.replace("_", " ").capitalize()}
    files = {folder / file: _rendered(file, fields) for file in ("lesson.toml", "quiz.toml", "figures.py")}
    exercise_id = exercise_id or re.sub(r"^(day)?\d+[a-z]?_", "", name)
    files |= _exercise_files(course, f"{week}/{name}", folder / "exercises.py", exercise_id, language)
    cells = _lesson_cells(name, fields["title"], _exercise_cells(exercise_id, language))
    files[course.root / "source" / week / f"{name}.ipynb"] = nbformat.writes(new_notebook(cells=cells)) + "\n"
    return _write(files, {})


def new_exercise(course: Course, lesson_name: str, exercise_id: str, language: Language) -> list[Path]:
    """Add an exercise to a lesson, shipped or the instructor's own, and return the files written or changed."""
    _require_instructors(course)
    lesson = find_lesson(lesson_name.removesuffix(".ipynb"))
    listing, source = lesson.folder_in(course) / "exercises.py", course.root / "source" / f"{lesson.notebook}.ipynb"
    if not source.exists():
        raise CourseError(f"This course has no {source}.")
    module = listing.with_name(f"{exercise_id}_exercise.py") if listing.exists() else listing
    files = _exercise_files(course, lesson.notebook, module, exercise_id, language)
    notebook = read_source(source)
    end = next((index for index, cell in enumerate(notebook.cells) if _CLOSING.match(cell.source)), len(notebook.cells))
    notebook.cells[end:end] = _exercise_cells(exercise_id, language)
    changed = {source: nbformat.writes(notebook) + "\n"}
    if module != listing:
        changed[listing] = _also_listing(listing.read_text(encoding="utf-8-sig"), module.stem)
    return _write(files, changed)


def _require_instructors(course: Course) -> None:
    if course.is_inside_wheel or not (course.root / "source").is_dir():
        raise CourseError("This is not an instructor's course folder. `kernel-course init DIR` makes one.")


def _exercise_files(course: Course, notebook: str, module: Path, name: str, language: Language) -> dict[Path, str]:
    if not (_NAME.fullmatch(name) and name.isidentifier()) or keyword.iskeyword(name) or name in _USED_BY_ANSWERS:
        raise CourseError(f"{name!r} cannot be an exercise's id, which names a function, as `row_sums` does.")
    if name in all_exercises() or any(course.solutions.glob(f"week*/{name}.py")):
        raise CourseError(f"The course already has an exercise or a solution {name}. Choose another id.")
    fields = {"id": name, "notebook": notebook, "language": language}
    solution = course.solutions / notebook.partition("/")[0] / name
    templates = {".py": "solution.py", ".md": "solution.md", ".toml": "proof.toml"}
    templates |= {".cu": "solution.cu"} if language == "cuda" else {}
    files = {solution.with_suffix(suffix): _rendered(template, fields) for suffix, template in templates.items()}
    return {module: _rendered("exercises.py", fields)} | files


def _also_listing(text: str, module: str) -> str:
    """Return an exercises.py that also lists the exercises of a module beside it."""
    body, lines = ast.parse(text).body, text.rstrip().split("\n")
    imports = [node.end_lineno or 0 for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
    lines.insert(max(imports, default=0), f"\nfrom . import {module}")
    is_listed = re.search(r"^EXERCISES\b", text, re.MULTILINE)
    return "\n".join([*lines, f"EXERCISES = [{'*EXERCISES, ' if is_listed else ''}*{module}.EXERCISES]", ""])


def _lesson_cells(name: str, title: str, exercise: list[NotebookNode]) -> list[NotebookNode]:
    setup = f'from autograder.notebook import check, debug, lesson, quiz, setup\n\nsetup("{name}")'
    picture = f'figures = lesson("{name}").figures\nfigures.elements([-2.5, -0.5, 0, 0.75, 3])'
    return [
        new_markdown_cell(f"# {title}\n\n**Builds on:** nothing.", id="title"),
        new_markdown_cell(id=GOAL),
        new_code_cell(setup, id=SETUP),
        new_markdown_cell("## The idea\n\nClamping moves a value outside a range to its nearer end.", id="idea"),
        new_code_cell(picture, id="idea-picture"),
        *exercise,
        new_markdown_cell("## Review", id="review-heading"),
        new_code_cell(f'quiz("{name}/review")', id="review"),
    ]


def _exercise_cells(name: str, language: Language) -> list[NotebookNode]:
    """Return the cells of a new exercise. `build` fills the cells that are empty."""
    if language == "python":
        task, hidden = f"`{name}(numbers)` returns a list of the `numbers`", "case(numbers=[1.0, -1.0, 1e9, -1e9])"
    else:
        task, hidden = f"`{name}(x, out)` fills `out` with the n FP32 values of `x`", "case(n=257), case(n=4099)"
    test = f"""from autograder.notebook import check

check("{name}")
### BEGIN HIDDEN TESTS
from autograder.notebook.hidden import case, grade

grade("{name}", {hidden})
### END HIDDEN TESTS"""
    return [
        new_markdown_cell(f"## Exercise: `{name}`\n\n{task}, each clamped to [-1, 1].", id=f"{name}-statement"),
        new_markdown_cell(id=f"{name}-terms"),
        *(new_code_cell(id=f"{name}-{part}") for part in MAGICS[language]),
        new_code_cell(test, id=f"{name}-correct"),
    ]


def _rendered(template: str, fields: dict[str, str]) -> str:
    environment = Environment(loader=FileSystemLoader(TEMPLATES), undefined=StrictUndefined, keep_trailing_newline=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False}  # TOML has no surrogate pairs
    return environment.get_template(f"{template}.jinja").render(fields)


def _write(new: dict[Path, str], changed: dict[Path, str]) -> list[Path]:
    if existing := [path for path in new if path.exists()]:
        raise CourseError(f"{existing[0]} exists already, so nothing was written.")
    for path, text in (new | changed).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return [*new, *changed]
