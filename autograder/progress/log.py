"""The record of a learner's checks: one line of JSON for each, in a hidden file beside their notebooks."""

import contextlib
from datetime import UTC, datetime
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, ValidationError

from autograder.course import Course
from autograder.exercises.recordings import is_untouched
from autograder.judge.verdict import SpeedVerdict, Verdict

LOG_NAME = ".progress.jsonl"


class Entry(BaseModel, frozen=True):
    """Later releases may add fields, with defaults. They never change the meaning of these."""

    version: int = 1
    exercise: str
    when: AwareDatetime
    passed: bool
    hidden: bool = False  # the hidden cases ran too
    answer: str  # its digest
    device: str  # a card's name, or the simulator's
    speed_share: float | None = None  # of the speed marks
    speed: float | None = None  # beside the baseline, on a GPU
    estimated_speed: float | None = None  # the same by the time model, without one
    seconds: float | None = None  # of one call: measured if there is a `speed`, and otherwise estimated


def note(verdict: Verdict, speed: SpeedVerdict | None = None, hidden: bool = False) -> None:
    """Record a check made in a notebook. The course's own source/ and release/ hold nobody's progress."""
    if is_untouched(verdict.exercise.id, verdict.answer):
        return
    root = Course.find().root
    if Path.cwd().parent in (root / "source", root / "release"):
        return
    entry = Entry(
        exercise=verdict.exercise.id,
        when=datetime.now(UTC),
        passed=verdict.passed,
        hidden=hidden,
        answer=verdict.answer.digest(),
        device=verdict.device_name,
        speed_share=speed.share if speed else None,
        speed=speed.timing.speed if speed and speed.timing else None,
        estimated_speed=speed.estimated.speed if speed and speed.estimated else None,
        seconds=timing.seconds if speed and (timing := speed.timing or speed.estimated) else None,
    )
    with contextlib.suppress(OSError):  # a check is still worth having in a read-only folder
        append(Path.cwd(), entry)


def append(folder: Path, entry: Entry) -> None:
    """Append an entry in one write, so notebooks can share the file.

    It starts a new line even after a cut-off write.
    """
    with (folder / LOG_NAME).open("a", encoding="utf-8") as log:
        log.write(f"\n{entry.model_dump_json()}")


def last_attempt(folder: Path, verdict: Verdict) -> Entry | None:
    """Return the latest time in this folder's log of another answer to the same exercise, on the same device."""
    entries = (
        entry
        for entry in reversed(read(folder)[0])
        if (entry.exercise, entry.device) == (verdict.exercise.id, verdict.device_name) and entry.seconds
    )
    return next((entry for entry in entries if entry.answer != verdict.answer.digest()), None)


def read(working_copy: Path) -> tuple[list[Entry], list[str]]:
    """Return every entry, oldest first, and the places of any lines that could not be read."""
    entries, damaged = [], []
    for path in (*working_copy.glob(LOG_NAME), *sorted(working_copy.glob(f"*/{LOG_NAME}"))):
        for number, line in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").split("\n"), 1):
            try:
                entries += [Entry.model_validate_json(line)] if line.strip() else []
            except ValidationError:
                damaged.append(f"line {number} of {path}")
    return sorted(entries, key=lambda entry: entry.when), damaged
