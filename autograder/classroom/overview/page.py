"""One HTML file with no scripts. Everything is escaped, so names and messages stay text."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from autograder.classroom.overview.summary import summarize
from autograder.classroom.records.folder import Classroom


def write_page(classroom: Classroom, assignment: str, path: Path) -> None:
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.filters["marks"] = lambda value: "" if value is None else f"{round(value, 2):g}"
    page = environment.get_template("page.html").render(assignment=assignment, summary=summarize(classroom, assignment))
    path.write_text(page, encoding="utf-8")
