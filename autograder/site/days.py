"""Links to the notebooks, and each day's entry in the plan. Both are read from the lessons, so they cannot drift."""

from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import ReferenceRole, SphinxDirective

from autograder.course import Course, notebook_name
from autograder.exercises import all_exercises
from autograder.lessons.assignments import released_exercises
from autograder.lessons.catalog import Manifest, find_lesson, lesson_of
from autograder.lessons.chapters import find_chapter

_PLANNED = "kc-planned"  # on a page: the notebooks that have an entry


def _lesson(root: str, name: str) -> tuple[str, Manifest]:
    """Return the notebook's full name and its manifest. One with no lesson's folder is known by its name alone."""
    course = Course(Path(root))
    released = map(course.source_of, course.notebooks("release"))
    own = (notebook_name(path) for path in released if name in (path.stem, notebook_name(path)))
    if (notebook := next(own, None)) and not lesson_of(notebook):
        return notebook, Manifest(title=notebook.partition("/")[2])
    lesson = find_lesson(notebook or name)
    return lesson.notebook, lesson.manifest


class NotebookLink(ReferenceRole):
    """{notebook}`NAME`, or {notebook}`words <NAME>`."""

    def run(self) -> tuple[list[nodes.Node], list[nodes.system_message]]:
        notebook, linked = _lesson(self.config.course_root, self.target)
        text = self.title if self.has_explicit_title else linked.title
        if notebook not in self.config.course_notebooks:
            return [nodes.inline("", f"{text} (not in this copy)")], []
        address = f"{'../' * self.env.docname.count('/')}notebooks/{self.config.course_notebooks[notebook]}.ipynb"
        return [nodes.reference("", text, refuri=address, classes=["kc-notebook"])], []


class Day(SphinxDirective):
    """The argument is the notebook. The options say what to read first, and what the learner has at the end."""

    required_arguments = 1
    option_spec = {"read": str, "deliverable": str}  # noqa: RUF012

    def run(self) -> list[nodes.Node]:
        self.state.document.setdefault(_PLANNED, []).append(self.arguments[0])
        return [_entry(self, self.arguments[0])]


class FurtherDays(SphinxDirective):
    """An entry for each notebook in this copy that has none earlier on the page, such as an instructor's own."""

    def run(self) -> list[nodes.Node]:
        planned = {_lesson(self.config.course_root, name)[0] for name in self.state.document.get(_PLANNED, [])}
        entries = [_entry(self, name) for name in self.config.course_notebooks if name not in planned]
        return [nodes.rubric("", "Further lessons"), *entries] if entries else []


def _entry(directive: SphinxDirective, name: str) -> nodes.Node:
    notebook, day = _lesson(directive.config.course_root, name)
    own = [each.id for each in all_exercises().values() if each.notebook == notebook]
    if notebook in directive.config.course_notebooks:
        asked = released_exercises(Course(Path(directive.config.course_root)))
        own = [each for each in own if each in asked]
    exercises = ", ".join(f"`{each}`" for each in own)
    chapter = f"[chapter {day.chapter}](/chapters/{find_chapter(day.chapter).slug}.md)" if day.chapter else ""
    checks = f"Passing checks: {exercises}." if exercises else ""
    rows = {
        "Goal": day.goal[:1].upper() + day.goal[1:],
        "Read": directive.options.get("read", chapter),
        "Notebook": f"{{notebook}}`{name}`",
        "Time": day.time,
        "Deliverable": f"{directive.options.get('deliverable', '')} {checks}".strip(),
    }
    text = "\n\n".join(f"{term}\n: {value}" for term, value in rows.items() if value)
    return nodes.container("", *directive.parse_text_to_nodes(text), classes=["kc-day"])


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_config_value("course_root", "", "env")
    app.add_config_value("course_notebooks", {}, "env")  # by each lesson's notebook, its released name
    app.add_role("notebook", NotebookLink())
    app.add_directive("day", Day)
    app.add_directive("further-days", FurtherDays)
    return {}
