"""Build the static site. It needs no network, to build or to read."""

import hashlib
import io
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from autograder import results
from autograder.course import PACKAGE, Course, CourseError, notebook_name
from autograder.install.extras import require

EXTENSIONS = ("blocks", "days", "figures", "maths", "search")
SETTINGS: dict[str, Any] = {
    "project": "Kernel Course",
    "extensions": ["myst_parser", *(f"autograder.site.{name}" for name in EXTENSIONS)],
    "myst_enable_extensions": ["colon_fence", "deflist", "dollarmath"],
    "myst_heading_anchors": 3,
    "nitpicky": True,
    "html_theme": "furo",
    "html_title": "Kernel Course",
    "html_static_path": ["_static"],
    "html_css_files": ["course.css"],
    "html_copy_source": False,
    "html_show_copyright": False,
}
_MARK = ".buildinfo"  # Sphinx writes it
_BUILT_FROM = ".built-from"


def refresh_site(course: Course, folder: Path) -> None:
    """Build the site unless `folder` has it already. A handout has no pages to build, and its site is copied."""
    pages, stamp = _pages(course), folder / _BUILT_FROM
    if pages is None and (course.root / "site" / _MARK).exists():
        shutil.copytree(course.root / "site", folder, dirs_exist_ok=True)
        return
    folders = (course.lessons, course.root / "release", course.exercises, results.chosen_folder())
    digest = _digest(*filter(None, folders), Course.shipped().lessons, PACKAGE)
    if not stamp.exists() or stamp.read_text() != digest:
        print("Building the chapters.", flush=True)
        build_site(course, folder)
        stamp.write_text(digest)


def build_site(course: Course, folder: Path, weeks: Collection[str] = ()) -> None:
    """Build the site in `folder`, which is new, empty or an earlier build.

    With `weeks`, the other notebooks are named but not linked.
    """
    pages = _pages(course)
    if pages is None:
        raise CourseError(
            "This copy of the course has no pages in course/book/. A class's handout has the site in site/."
        )
    if folder.exists() and not (folder / _MARK).exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CourseError(f"{folder} exists, and is neither empty nor an earlier build of the site. Name a new folder.")
    require("site")
    from sphinx.application import Sphinx
    from sphinx.util.docutils import docutils_namespace, patch_docutils

    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()
    (folder / _BUILT_FROM).unlink(missing_ok=True)
    released = [path for path in course.notebooks("release") if not weeks or path.parent.name in weeks]
    notebooks = {notebook_name(path): path for path in released}
    assigned = {notebook_name(course.source_of(path)): notebook_name(path) for path in released}
    warnings, trees = io.StringIO(), folder / ".doctrees"
    settings = SETTINGS | {"course_root": str(course.root), "course_notebooks": assigned}
    scripts = sorted((pages / "_static").glob("*.js"))
    settings["html_js_files"] = [(script.name, {"defer": "defer"}) for script in scripts]
    with patch_docutils(pages), docutils_namespace():
        Sphinx(pages, None, folder, trees, "html", settings, status=None, warning=warnings, freshenv=True).build(True)
    shutil.rmtree(trees)
    for name, notebook in notebooks.items():
        copy = folder / "notebooks" / f"{name}.ipynb"
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(notebook, copy)
    if warnings.getvalue():
        raise CourseError(f"The site's pages have faults:\n{warnings.getvalue()}")


def _pages(course: Course) -> Path | None:
    """Return the folder of the site's pages: the course's own, or else the shipped ones."""
    books = (each.lessons / "book" for each in (course, Course.shipped()))
    return next((book for book in books if (book / "index.md").exists()), None)


def _digest(*folders: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for folder in folders for path in folder.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(bytes(path) + path.read_bytes())
    return digest.hexdigest()
