"""Figures measured on a real GPU and kept for readers who have none. Each names its card and versions."""

import os
from datetime import date
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from autograder.course import Course, CourseError, files_in
from autograder.lessons.catalog import Lesson, all_lessons, courses, lesson_of
from autograder.plan import Record

FOLDER_VARIABLE = "KERNEL_COURSE_RESULTS"
_IN_A_CHOSEN_FOLDER = {"timings": "", "experiments": "notebooks", "profiles": "profiles"}


class Provenance(Record):
    card: str
    day: date
    versions: dict[str, str]

    @classmethod
    def here(cls, card: str, driver_cuda: str, nvrtc: str) -> Self:
        wanted = ("torch", "triton", "cupy-cuda12x", "cupy-cuda13x")
        installed = {package.name: package.version for name in wanted for package in metadata.distributions(name=name)}
        return cls(card=card, day=date.today(), versions={**installed, "nvrtc": nvrtc, "driver CUDA": driver_cuda})

    def __str__(self) -> str:
        return f"{self.card}, {self.day} ({', '.join(f'{name} {number}' for name, number in self.versions.items())})"


class SolutionTiming(Record):
    seconds: float
    speed: dict[str, float]  # the median paired ratio to each baseline


class Benchmark(Record):
    """One exercise's timed shape: its reference solution and further rungs, beside its baselines."""

    case: str
    nbytes: int
    flops: int
    baselines: dict[str, float]  # seconds
    solutions: dict[str, SolutionTiming]  # by file name
    shapes: list["Benchmark"] = []  # of several timed shapes, whose geometric means the figures above are


class Roofs(Record):
    """What a card was seen to reach, which is less than its data sheet says."""

    bandwidth: float  # bytes a second, of a bare read
    fp32_flops: float  # of cuBLAS on 4096^3
    fp16_flops: float


class BenchResults(Record):
    measured_on: Provenance
    roofs: Roofs
    exercises: dict[str, Benchmark]


class Experiment(Record):
    """What one of a notebook's `measure` calls returned."""

    measured_on: Provenance
    values: Any


def chosen_folder() -> Path | None:
    """Return the one folder that holds all the figures in place of the lessons' recorded/, if the user named one."""
    return Path(name) if (name := os.environ.get(FOLDER_VARIABLE)) else None


def recorded_path(kind: str, name: str, lesson: Lesson | None = None) -> Path:
    """Return where the figures of this kind and name are read from, or, given their lesson, are written to."""
    if folder := chosen_folder():
        return folder / _IN_A_CHOSEN_FOLDER[kind] / f"{name}.json"
    if lesson:
        return lesson.folder_in(Course.find()) / f"recorded/{kind}/{name}.json"
    if paths := _recorded(kind, name):
        return paths[-1]
    raise CourseError(f"No lesson has recorded/{kind}/{name}.json. It has to be recorded on a GPU first.")


def bench_path(notebook: str) -> Path:
    """Return where the timings of a notebook's exercises are written."""
    lesson = lesson_of(notebook)
    if lesson or chosen_folder():
        return recorded_path("timings", "bench", lesson)
    return Course.find().lessons / "common/recorded/timings/bench.json"


def experiment_path(key: str) -> Path:
    """Return where an experiment is written: in the lesson with whose key its own begins, or else in common/."""
    lessons = [each for each in all_lessons() if key.startswith(f"{each.key}_")]
    lessons += [each for each in all_lessons() if each.files(f"recorded/experiments/{key}.json")]
    if lessons or chosen_folder():
        return recorded_path("experiments", key, lessons[-1] if lessons else None)
    return Course.find().lessons / f"common/recorded/experiments/{key}.json"


def recorded_bench(exercise_id: str = "") -> BenchResults:
    """Return all the timings from one card: the one that timed this exercise, or else the course's own."""
    folder = chosen_folder()
    paths = [folder / "bench.json"] if folder else _recorded("timings", "bench")
    records = [BenchResults.model_validate_json(path.read_bytes()) for path in paths]
    main = next((each for each in reversed(records) if exercise_id in each.exercises), records[0])
    alike = (each for each in records if each.measured_on.card == main.measured_on.card)
    return main.model_copy(update={"exercises": {k: v for each in alike for k, v in each.exercises.items()}})


def has_recordings(lesson: Lesson) -> bool:
    """Return whether a lesson has timings or experiments that were recorded on a GPU."""
    return any(files_in(folder, f"recorded/{kind}/*") for folder in lesson.folders for kind in _IN_A_CHOSEN_FOLDER)


def recorded_experiment(key: str) -> Experiment:
    return Experiment.model_validate_json(recorded_path("experiments", key).read_bytes())


def _recorded(kind: str, name: str) -> list[Path]:
    """Return every such file, those of the shipped course first."""
    file = f"recorded/{kind}/{name}.json"
    return [
        path for each in courses() for top in ("common", "week*/*") for path in files_in(each.lessons, f"{top}/{file}")
    ]


def save(record: Record, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(record.model_dump_json(indent=1) + "\n", encoding="utf-8")
