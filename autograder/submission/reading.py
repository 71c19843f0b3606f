"""Read an answer from where a learner keeps it: a saved notebook, or FILE.py with FILE.cu beside it."""

from pathlib import Path

from autograder.answer import MAX_ANSWER_CHARACTERS, Answer, cell_body
from autograder.course import Course, CourseError
from autograder.exercises.model import Exercise
from autograder.exercises.recordings import is_untouched
from autograder.notebook_file import read_cells

FILE_SUFFIXES = (".py", ".cu", ".ipynb")
_MAX_FILE_BYTES = 4 * MAX_ANSWER_CHARACTERS  # in UTF-8; the judge counts the characters of a smaller file


def answer_in(exercise: Exercise, path: Path) -> Answer:
    """Return the answer that a file holds, which may be the stub or empty."""
    suffix = path.suffix.lower()
    if suffix not in FILE_SUFFIXES:
        raise CourseError(f"Name the answer's .py or .cu file, or a notebook, not {path.name}.")
    if not path.is_file():
        raise CourseError(f"There is no file {path}.")
    if suffix == ".cu" and not path.with_suffix(".py").is_file():
        raise CourseError(
            f"{path} needs its launcher, the Python function {exercise.id}, in {path.with_suffix('.py')}."
        )
    if suffix == ".ipynb":
        return _in_notebook(exercise, path)
    return _in_files(exercise, path.with_suffix(".py") if suffix == ".cu" else path)


def read_answer(exercise: Exercise, path: Path) -> Answer:
    """Return the answer that a file holds. Raise CourseError if it is the stub or empty."""
    answer = answer_in(exercise, path)
    if is_untouched(exercise.id, answer):
        raise CourseError(f"{path} holds no answer to {exercise.id}. If you have written one, save it first.")
    return answer


def _in_files(exercise: Exercise, path: Path) -> Answer:
    beside = path.with_suffix(".cu")
    if exercise.language == "cuda" and not beside.exists():
        raise CourseError(f"{exercise.id} is a CUDA exercise, so its kernels go in {beside}.")
    for file in filter(Path.exists, (path, beside)):
        if file.stat().st_size > _MAX_FILE_BYTES:
            raise CourseError(f"{file} is over the limit for an answer, {MAX_ANSWER_CHARACTERS:,} characters.")
    try:
        return Answer.from_file(path)
    except UnicodeDecodeError:
        raise CourseError(f"{path}, or the .cu file beside it, is not UTF-8. Save it as UTF-8.") from None


def _in_notebook(exercise: Exercise, path: Path) -> Answer:
    """Return the answer in the cells that grading would take. The released notebook tells an answer from a stub."""
    from autograder.classroom.cells import answer_cells  # nbformat is slow to import
    from autograder.classroom.code_answers import code_answers

    released = Course.find().root / "release" / f"{exercise.notebook}.ipynb"
    cells = {cell.id: cell for cell in read_cells(released)} if released.exists() else {}
    stubs = {
        cell_id: cells.pop(cell_id).text if cell_id in cells else s
        for cell_id, s in answer_cells(exercise, Answer()).items()
    }
    found = code_answers(read_cells(path), stubs, {cell.lines for cell in cells.values()})
    return Answer(
        **{cell_id.rpartition("-")[2]: cell_body(each.text or stubs[cell_id]) for cell_id, each in found.items()}
    )
