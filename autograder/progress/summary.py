"""A learner's progress through the course, as `status` and JupyterLab's course panel both show it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from autograder.course import Course
from autograder.lessons.assignments import released_exercises
from autograder.lessons.catalog import all_lessons
from autograder.progress.log import Entry
from autograder.progress.standing import Standing, next_steps, standings, within


@dataclass(frozen=True)
class Summary:
    folder: Path
    standings: list[Standing]
    next: list[str]

    @classmethod
    def of(cls, course: Course, folder: Path, entries: Iterable[Entry]) -> Self:
        """Sum up the entries of the learner's folder, for the exercises that have been handed out."""
        given = within(standings(entries), released_exercises(course, folder))
        return cls(folder.absolute(), given, next_steps(given, has_hidden_tests=bool(course.notebooks("source"))))

    def as_data(self) -> dict[str, Any]:
        titles = {lesson.notebook: lesson.manifest.title for lesson in all_lessons()}
        rows = [_row(standing, titles) for standing in self.standings]
        return {"folder": str(self.folder), "exercises": rows, "next": self.next}


def marks_of(standing: Standing) -> tuple[float, int]:
    """Return the marks of a passing answer, with those of the best speed so far, and the most that there are."""
    exercise, best = standing.exercise, standing.best
    speed_marks = exercise.speed.marks if exercise.speed else 0
    for_speed = math.floor(round(100 * speed_marks * (best.speed_share or 0), 6)) / 100 if best else 0
    return round(exercise.marks + for_speed, 2) if standing.passed else 0, exercise.marks + speed_marks


def _row(standing: Standing, titles: dict[str, str]) -> dict[str, Any]:
    exercise, best = standing.exercise, standing.best
    marks, max_marks = marks_of(standing)
    return {
        "id": exercise.id,
        "week": exercise.week,
        "notebook": standing.notebook,
        "title": titles.get(exercise.notebook, exercise.notebook.partition("/")[2]),
        "state": standing.state,
        "passed": standing.passed,
        "marks": marks,
        "max_marks": max_marks,
        "best": best.model_dump(include={"speed", "estimated_speed", "speed_share", "device"}) if best else None,
        "best_speed": standing.best_speed,
    }
