"""Keep a learner's progress on a class's own exercise from counting for a shipped exercise that has the same id."""

from pathlib import Path

from autograder.lessons.assignments import exercises_asked
from autograder.progress.log import LOG_NAME
from autograder.stored import replacing


def set_namesakes_apart(folder: Path, foreign: list[Path], arriving: list[Path]) -> None:
    """Rename the logged checks of each exercise that one of the `arriving` notebooks is about to take the id of.

    `foreign` are the notebooks that the learner got from another course. A check of ID, in NAME, becomes NAME/ID.
    """
    had = {each: path.stem for path in foreign for each in exercises_asked(path)}
    taken = {each for path in arriving if had and path.suffix == ".ipynb" for each in exercises_asked(path)}
    for exercise in taken & had.keys():
        old, new = (f'"exercise":"{each}"'.encode() for each in (exercise, f"{had[exercise]}/{exercise}"))
        for log in (*folder.glob(LOG_NAME), *folder.glob(f"*/{LOG_NAME}")):
            with replacing(log) as draft:
                draft.write_bytes(log.read_bytes().replace(old, new))
