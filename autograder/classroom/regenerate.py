"""`nbgrader generate_assignment`: only what is assigned, and on graded work too, which stock nbgrader refuses."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nbconvert.exporters import NotebookExporter
from nbformat import NotebookNode
from nbgrader.api import BaseCell, Comment, Grade, Gradebook, MissingEntry, Notebook, SubmittedNotebook
from nbgrader.converters import NbGraderException
from nbgrader.preprocessors import NbGraderPreprocessor, SaveCells

from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.lock import lock_for
from autograder.classroom.records.regrades import remember_marks
from autograder.classroom.records.standing import withhold_marks
from autograder.classroom.records.store import Grading, Withdrawn
from autograder.classroom.selection import Selection
from autograder.course import ASSIGNMENTS_FILE


class Release(NotebookExporter):
    """GenerateAssignment's exporter. It keeps release/ through a failure, and follows added and removed notebooks."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._converter = options["parent"]
        self._converter.convert_notebooks = self._guarding()(self._converter.convert_notebooks)

    @contextmanager
    def _guarding(self) -> Iterator[None]:
        converter, classroom = self._converter, Classroom(self.config)
        self._leave_out_the_unassigned(Selection.at(classroom.root))
        sources = {Path(folder).name: notebooks for folder, notebooks in converter.assignments.items()}
        folders = {week: Path(converter._format_dest(week, ".")) for week in sources}
        with lock_for(converter, shared=False), tempfile.TemporaryDirectory() as scratch:
            kept = {week: shutil.copytree(at, Path(scratch, week)) for week, at in folders.items() if at.is_dir()}
            if not converter.no_database and converter.coursedir.notebook_id == "*":
                for week in (week for week in sources if converter.force or week not in kept):
                    _follow_notebooks(classroom, week, {Path(path).stem for path in sources[week]})
            try:
                yield
            except BaseException:
                for week, copy in kept.items():
                    for path in filter(Path.is_file, copy.rglob("*")):
                        if not (target := folders[week] / path.relative_to(copy)).exists():
                            target.parent.mkdir(parents=True, exist_ok=True)
                            shutil.copy2(path, target)
                raise

    def _leave_out_the_unassigned(self, selection: Selection) -> None:
        if not selection:
            return
        converter, kept = self._converter, {}
        for folder, paths in converter.assignments.items():
            assigned = {path.name for path in selection.notebooks.get(Path(folder).name, ())}
            if notebooks := [path for path in paths if Path(path).name in assigned]:
                kept[folder] = notebooks
        if not kept:
            message = (
                f"{ASSIGNMENTS_FILE} does not assign that. After a change there, run `kernel-course class assign`."
            )
            converter.log.error("%s", message)
            raise NbGraderException(message)
        converter.assignments = kept


class SelectCells(NbGraderPreprocessor):
    """Make the notebook what assignments.toml asks for."""

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        return Selection.at(Classroom(self.config).root).applied(resources["nbgrader"]["assignment"], nb), resources


class FollowCells(SaveCells):
    """Bring the graded submissions into line with the notebook's cells, so that SaveCells accepts it."""

    def _create_notebook(self, nb: NotebookNode) -> None:
        try:
            notebook = self.gradebook.find_notebook(self.notebook_id, self.assignment_id)
        except MissingEntry:
            notebook = None
        if notebook is not None and notebook.submissions:
            self._follow(Classroom(self.config), notebook)
        super()._create_notebook(nb)

    def _follow(self, classroom: Classroom, notebook: Notebook) -> None:
        gradebook, week = self.gradebook, self.assignment_id
        for kind in ("grade", "solution", "task", "source"):
            wanted, cells = getattr(self, f"new_{kind}_cells"), {c.name: c for c in getattr(notebook, f"{kind}_cells")}
            if wanted.keys() != cells.keys():
                remember_marks(classroom, notebook.assignment)
                for submitted in notebook.submissions:
                    withhold_marks(
                        classroom, week, submitted.student.id, [notebook.name], "The notebook's cells have changed."
                    )
            _withdraw(classroom, gradebook, [cells[name] for name in cells.keys() - wanted.keys()])
            for name in wanted.keys() - cells.keys():
                cell = getattr(gradebook, f"add_{kind}_cell")(name, notebook.name, week, **wanted[name])
                for record in _RECORDS[kind]:
                    gradebook.db.add_all([record(cell_id=cell.id, notebook_id=s.id) for s in notebook.submissions])
                if _RECORDS[kind]:
                    gradebook.db.commit()
                    _restore(classroom, cell)
            for name in wanted.keys() & cells.keys() if Grade in _RECORDS[kind] else ():
                if cells[name].max_score != wanted[name]["max_score"]:
                    _reopen(classroom, cells[name])
            gradebook.db.commit()


_RECORDS = {
    "grade": [Grade],
    "solution": [Comment],
    "task": [Grade, Comment],
    "source": [],
}  # a submission's, for a cell


def _follow_notebooks(classroom: Classroom, week: str, names: set[str]) -> None:
    with classroom.gradebook() as gradebook:
        assignment = next((each for each in gradebook.assignments if each.name == week), None)
        if assignment is None or not assignment.submissions:
            return
        known = {notebook.name: notebook for notebook in assignment.notebooks}
        for name in known.keys() - names:
            remember_marks(classroom, assignment)
            _remember(classroom, [*known[name].grade_cells, *known[name].solution_cells, *known[name].task_cells])
            gradebook.remove_notebook(name, week)
        for name in names - known.keys():
            notebook = gradebook.add_notebook(name, week, kernelspec="{}")
            submissions = assignment.submissions
            gradebook.db.add_all([SubmittedNotebook(notebook_id=notebook.id, assignment_id=s.id) for s in submissions])
            gradebook.db.commit()


def _withdraw(classroom: Classroom, gradebook: Gradebook, cells: list[Any]) -> None:
    _remember(classroom, [cell for cell in cells if isinstance(cell, BaseCell)])
    for cell in cells:
        for record in (*getattr(cell, "grades", ()), *getattr(cell, "comments", ()), cell):
            gradebook.db.delete(record)


def _remember(classroom: Classroom, cells: Iterable[BaseCell]) -> None:
    """Keep the marks and comments of cells that are about to leave the gradebook."""
    for cell in cells:
        week, records = cell.notebook.assignment.name, [each.to_dict() for each in (*cell.grades, *cell.comments)]
        withdrawn = Withdrawn.load(classroom.root, week)
        withdrawn.changed(records=[*withdrawn.records, *records]).save(classroom.root, week)
        settled = (grade for grade in cell.grades if grade.manual_score is not None and not grade.needs_manual_grade)
        for student in (grade.student.id for grade in settled):
            grading = Grading.load(classroom.root, week, student)
            marked = sorted({*grading.marked, f"{cell.notebook.name}/{cell.name}"})
            grading.changed(marked=marked).save(classroom.root, week, student)


def _restore(classroom: Classroom, cell: BaseCell) -> None:
    """Give a cell that is assigned again the marks and comments that people gave before it was withdrawn."""
    records = Withdrawn.load(classroom.root, cell.notebook.assignment.name).records
    own = [each for each in records if (each["notebook"], each["name"]) == (cell.notebook.name, cell.name)]
    grades = {each["student"]: each for each in own if "manual_score" in each}
    comments = {each["student"]: each["manual_comment"] for each in own if "manual_comment" in each}
    for grade in cell.grades:
        if (old := grades.get(grade.student.id)) and old["manual_score"] is not None and old["max_score"]:
            grade.manual_score = round(old["manual_score"] * cell.max_score / old["max_score"], 6)
            grade.extra_credit = old["extra_credit"]
    for comment in cell.comments:
        comment.manual_comment = comments.get(comment.student.id)


def _reopen(classroom: Classroom, cell: BaseCell) -> None:
    """Ask again for each mark that a person gave when the cell was worth something else."""
    week, name = cell.notebook.assignment.name, f"{cell.notebook.name}/{cell.name}"
    for grade in (grade for grade in cell.grades if grade.manual_score):
        grade.needs_manual_grade = True
        grading = Grading.load(classroom.root, week, grade.student.id)
        if name in grading.marked:
            grading.changed(marked=sorted(set(grading.marked) - {name})).save(classroom.root, week, grade.student.id)
