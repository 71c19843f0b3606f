"""The `class` commands that write what another system needs: Gradescope's autograder, and JupyterHub's settings."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from autograder.cli.class_common import Target, file_to_write, open_classroom
from autograder.cli.options import Week
from autograder.course import CourseError


def gradescope(
    week: Week,
    show: Annotated[
        Literal["visible", "after_due_date", "after_published", "hidden"],
        typer.Option(help="When students see their marks and reports, which name hidden cases."),
    ] = "after_due_date",
    minutes: Annotated[int, typer.Option(min=1, max=40, help="The timeout that you will set in Gradescope.")] = 40,
    to: Target = None,
) -> None:
    """Write an assignment's autograder zip for Gradescope. It holds the solutions, so keep it from students."""
    from autograder.authoring.gradescope import write_autograder

    classroom, path = open_classroom(week), to or Path(f"{week}-gradescope.zip")
    with file_to_write("gradescope", path) as draft:
        write_autograder(classroom, week, draft, show, minutes)
    with classroom.gradebook() as gradebook:
        points = gradebook.find_assignment(week).max_code_score
    print(f"Wrote {path}. In Gradescope, give it {points:g} points, {minutes} minutes and the largest container.")


def hub(to: Target = None) -> None:
    """Write a jupyterhub_config.py for this course folder, its owner and its roster."""
    from autograder.classroom.records.store import Term
    from autograder.lab.hub import CONFIG

    classroom, path = open_classroom(), to or Path("jupyterhub_config.py")
    exchange, root = Path(classroom.config.Exchange.get("root", ".")).resolve(), classroom.root.resolve()
    if exchange.is_relative_to(root):
        raise CourseError(
            "Students cannot reach an exchange in the course folder. In nbgrader_config.py, set one outside it, "
            'such as c.Exchange.root = "/srv/exchange".'
        )
    with classroom.gradebook() as gradebook:
        students = {each.id for each in gradebook.students} - {*Term.load(classroom.root).dropped}
    if not students:
        raise CourseError("There are no students yet. `kernel-course class roster FILE.csv` adds them.")
    if root.stat().st_uid == 0:
        raise CourseError(f"{root} belongs to root, who cannot sign in to a hub. Make it as the instructor's user.")
    with file_to_write("hub", path) as draft:
        names = {"course_id": classroom.config.CourseDirectory.course_id, "instructor": root.owner()}
        listed = "".join(f"        {student!r},\n" for student in sorted(map(str.lower, students)))  # as a hub has them
        draft.write_text(
            CONFIG.format(course=str(root), exchange=str(exchange), students=listed, **names), encoding="utf-8"
        )
    print(f"Wrote {path}, for {root.owner()} and {len(students)} students.")
