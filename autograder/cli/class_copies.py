"""`class copies`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.progress import track

from autograder.cli.class_common import open_classroom, printable
from autograder.cli.options import JsonOption, Week
from autograder.course import CourseError

if TYPE_CHECKING:
    from autograder.classroom.copies.search import Match

LEAST = 0.8  # docs/copying.md has the measurements behind it
PRINTED_PAIRS = 50


def copies(
    week: Week,
    earlier: Annotated[
        list[Path] | None,
        typer.Option(exists=True, file_okay=False, help="An earlier term's course folder. Repeat it for several."),
    ] = None,
    least: Annotated[float, typer.Option(min=0.3, max=1, help="The lowest similarity to list.")] = LEAST,
    text_only: Annotated[bool, typer.Option("--text-only", help="Compile nothing, which is much quicker.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Rank the pairs of answers that are alike, the reference solutions included. No mark changes."""
    from autograder.classroom.copies.search import Search, by_pair, record_of
    from autograder.classroom.execute_tests import ExecuteTests
    from autograder.planner.confinement import require_confinement

    classroom, console = open_classroom(week), Console(stderr=True)
    confine, students = ExecuteTests(config=classroom.config).confine, classroom.submitters(week)
    if not students:
        raise CourseError(f"Nobody has submitted {week}. Run `kernel-course class import` or `nbgrader collect`.")
    if confine and not text_only:
        require_confinement()
    search = Search(classroom, week)
    for folder in earlier or ():
        search.add_earlier(folder)
    shown: dict[str, Any] = {"console": console, "transient": True, "disable": not sys.stderr.isatty()}
    for student in track(students, "Reading", **shown):
        search.add(student, classroom.folder("submitted", student, week))
    if not text_only:
        search.compile(confine, lambda works: track(works, "Compiling", **shown))
    pairs = by_pair(matches := search.matches(least))
    record_of(pairs).save(classroom.root, week)
    if as_json:
        print(json.dumps([*map(_as_data, matches)]))
        return
    for own in pairs[:PRINTED_PAIRS]:
        exercises = ", ".join(f"{match.exercise} {match.likeness.similarity:.0%}" for match in own)
        print(printable(f"{' and '.join(own[0].students)}: {exercises}"))
    more = f" These are the first {PRINTED_PAIRS}; --json lists them all." if len(pairs) > PRINTED_PAIRS else ""
    print(f"Pairs with answers that are alike, among {len(students)} students: {len(pairs)}.{more}")
    if search.left_out:
        print(f"Too short to compare: {', '.join(search.left_out)}.")
    if pairs:
        print(f"`kernel-course class page {week}` shows them side by side.")


def _as_data(match: "Match") -> dict[str, object]:
    found = match.likeness
    figures = {"similarity": found.similarity, "text": found.text, "compiled": found.compiled}
    rounded = {name: value and round(value, 3) for name, value in figures.items()}
    return {"exercise": match.exercise, "students": match.students, **rounded, "crowd": match.crowd}
