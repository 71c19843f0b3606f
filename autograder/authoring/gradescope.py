"""An assignment's autograder zip for Gradescope. It holds the solutions and the hidden tests."""

import secrets
import shutil
import tempfile
from pathlib import Path

import nbformat

from autograder.authoring.checker import checker_files, write_installer
from autograder.authoring.filling import read_source
from autograder.authoring.handout import require_built
from autograder.classroom.execute_tests import ExecuteTests
from autograder.classroom.gradescope import SETTINGS_FILE, Settings, Visibility
from autograder.classroom.records.folder import Classroom
from autograder.classroom.selection import Selection
from autograder.course import Course, files_in

SCRIPTS = Path(__file__).with_name("gradescope_scripts")


def write_autograder(classroom: Classroom, assignment: str, target: Path, show: Visibility, minutes: int) -> None:
    """Write the zip: Gradescope's two scripts, the checker with what installs it, and a course of one assignment."""
    course, tests = Course(classroom.root), ExecuteTests(config=classroom.config)
    require_built(course, [assignment])
    selection = Selection(course)
    sources = selection.sources(assignment)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "autograder")
        shutil.copytree(SCRIPTS, folder)
        for script in folder.iterdir():
            script.chmod(0o755)
        write_installer(checker_files(course, [assignment]), folder)
        files = [course.root / "release" / assignment / path.name for path in sources]
        files += [each for week in {path.parent.name for path in sources} for each in files_in(course.solutions / week)]
        for path in files:
            shutil.copyfile(path, _made_room_for(folder / "course" / path.relative_to(course.root)))
        for path in sources:
            notebook = selection.applied(assignment, read_source(path))
            nbformat.write(notebook, _made_room_for(folder / "course/source" / assignment / path.name))
        settings = Settings(
            assignment=assignment, show=show, minutes=minutes, secret=secrets.token_hex(16), seed=tests.seed
        )
        settings.write(folder / "course" / SETTINGS_FILE)
        shutil.move(shutil.make_archive(str(folder), "zip", folder), target)


def _made_room_for(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
