"""Autograde's exporter. It hands nbgrader each released notebook with the student's answers, never the student's file.

A preprocessor would come too late: by then nbgrader has chosen the files by name, and failed on a damaged one.
"""

from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import nbformat
from nbconvert.exporters import NotebookExporter
from nbgrader.api import Gradebook, MissingEntry
from nbgrader.converters import NbGraderException

from autograder.classroom.execute_tests import ExecuteTests
from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.lock import lock_for
from autograder.classroom.records.versions import tests_version
from autograder.classroom.recovery import Recovered, recover
from autograder.classroom.runner import Runner
from autograder.classroom.status import noted, save_status
from autograder.planner.confinement import ConfinementError, require_confinement

_UNFINISHED = noted("unfinished", "Grading began and did not finish. nbgrader's log has the cause.")
_KEPT_ENDINGS = (".ipynb", ".png", ".jpg", ".jpeg", ".gif")  # our notebooks, and what a written answer may show
_KEPT_NAMES = ("timestamp.txt", "submission_secret.txt")


class TakeAnswers(NotebookExporter):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.runner = Runner()
        self._converter = options["parent"]
        self._course = self._converter.coursedir
        self._recovered: dict[Path, Recovered] = {}
        self._last: Path | None = None
        self._instructors_hook = self._converter.pre_convert_hook
        self._converter.pre_convert_hook = self._begin
        self._converter.convert_notebooks = lock_for(self._converter, shared=True)(self._converter.convert_notebooks)
        tests = ExecuteTests(parent=self)
        if tests.enabled and tests.confine and ExecuteTests in self._converter.autograde_preprocessors:
            try:
                require_confinement()
            except ConfinementError as error:
                self.log.error("%s", error)
                raise NbGraderException(str(error)) from None

    def from_filename(self, filename: str, resources: Any = None, **options: Any) -> tuple[Any, Any]:
        names, path = resources["nbgrader"], Path(filename)
        autograded = self._folder("autograded", names["student"], names["assignment"])
        if path.parent == autograded:
            graded = super().from_filename(filename, resources, **options)  # the second pass, over our own file
            if path == self._last:
                self.runner.close()  # under Formgrader, this process lives on
            return graded
        if path not in self._recovered:
            raise NbGraderException(f"{filename} was not recovered; the lines above say why.")
        _drop_side_files(autograded)
        self._correct_timestamp(names["student"], names["assignment"])
        recovered = self._recovered[path]
        for note in recovered.status.notes:
            self.log.warning("%s, %s: %s", names["student"], names["notebook"], note)
        return self.from_notebook_node(recovered.notebook, resources, **options)

    def _begin(self, notebooks: list[str], **names: str) -> None:
        """Recover a submission's notebooks, and put their released names in place of nbgrader's list of its files."""
        folder = Path(notebooks[0]).parent
        found = self._converter.init_single_notebook_resources(notebooks[0])["nbgrader"]
        student, assignment = found["student"], found["assignment"]
        released = sorted(self._folder("release", ".", assignment).glob("*.ipynb"))
        # Whatever --notebook says, nbgrader gives 0 to a notebook that has no file of its own name.
        wanted = [
            folder / path.name
            for path in released
            if fnmatch(path.stem, self._course.notebook_id) or not (folder / path.name).exists()
        ]
        self._recovered = {}
        for path in wanted:
            self._erase_marks(student, assignment, path.stem)
        classroom = Classroom(self.config)
        with classroom.gradebook() as gradebook:
            tests = tests_version(classroom, gradebook.find_assignment(assignment))
        digests = {"work": classroom.work_digest(student, assignment), "tests": tests.digest}
        recovered = recover(folder, {path.stem: nbformat.read(path, as_version=4) for path in released})
        self._recovered = {path: recovered[path.stem] for path in wanted}
        for each in self._recovered.values():
            each.status.model_copy(update=digests).attach_to(each.notebook)
        if wanted and folder == Path(max(self._converter.assignments)):
            self._last = self._folder("autograded", student, assignment) / wanted[-1].name
        if released:
            notebooks[:] = map(str, wanted)
        else:
            self.log.error("There is no released %s. Run `nbgrader generate_assignment %s`.", assignment, assignment)
        if self._instructors_hook:
            self._instructors_hook(notebooks=notebooks, **names)

    def _correct_timestamp(self, student: str, assignment: str) -> None:
        """Replace the time that nbgrader has just stored, since it reads an offset of -0500 as 500 seconds."""
        classroom = Classroom(self.config)
        if timestamp := classroom.timestamp(student, assignment):
            with classroom.gradebook() as gradebook:
                gradebook.update_or_create_submission(assignment, student, timestamp=timestamp)

    def _erase_marks(self, student: str, assignment: str, notebook: str) -> None:
        """Erase a notebook's automatic marks before grading, so that a failed regrade leaves no old ones."""
        save_status(Path(self._course.root), student, assignment, notebook, _UNFINISHED)
        (self._folder("autograded", student, assignment) / f"{notebook}.ipynb").unlink(missing_ok=True)
        with Gradebook(self._course.db_url, self._course.course_id) as gradebook:
            try:
                grades = gradebook.find_submission_notebook(notebook, assignment, student).grades
            except MissingEntry:
                return
            for grade in grades:
                grade.auto_score, grade.needs_manual_grade = None, True
            gradebook.db.commit()

    def _folder(self, step: str, student: str, assignment: str) -> Path:
        return Path(self._course.format_path(getattr(self._course, f"{step}_directory"), student, assignment))


def _drop_side_files(autograded: Path) -> None:
    """Delete a student's other files from autograded/.

    nbgrader copies them on to feedback/, and would release a student's own HTML as a feedback page.
    """
    for path in autograded.rglob("*"):
        if path.is_file() and path.suffix.lower() not in _KEPT_ENDINGS and path.name not in _KEPT_NAMES:
            path.unlink()
