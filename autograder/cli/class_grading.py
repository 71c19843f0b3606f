"""`class grade`."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

from autograder.cli.class_common import finish, open_classroom, printable, standings_of, tally
from autograder.cli.options import Week
from autograder.course import CourseError
from autograder.devices.choice import DeviceChoice, open_gpu
from autograder.install.extras import require

if TYPE_CHECKING:
    from autograder.classroom.batch.driver import Batch
    from autograder.classroom.batch.pools import Pool


def _tls_file(meaning: str) -> Any:
    return typer.Option(exists=True, dir_okay=False, help=meaning)


def grade(
    week: Week,
    student: Annotated[list[str] | None, typer.Option(help="Only this student. Repeat it for several.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Grade again, even if nothing has changed.")] = False,
    device: Annotated[DeviceChoice | None, typer.Option(help="Default: that of nbgrader_config.py.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Local workers. Default: one a core, or a GPU.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address, for its workers.")] = None,
    serial: Annotated[bool, typer.Option("--serial", help="One student at a time, in this process.")] = False,
    tls_ca_file: Annotated[Path | None, _tls_file("The authority that signed the scheduler's certificate.")] = None,
    tls_cert: Annotated[Path | None, _tls_file("Your certificate, for the scheduler.")] = None,
    tls_key: Annotated[Path | None, _tls_file("Your certificate's key.")] = None,
    no_tls: Annotated[bool, typer.Option("--no-tls", help="Accept a scheduler that anyone can use.")] = False,
) -> None:
    """Grade what is new, changed, unfinished or marked for a regrade. After an interruption, run it again."""
    from autograder.classroom.batch import pools
    from autograder.classroom.batch.driver import Batch
    from autograder.classroom.batch.queueing import enqueue
    from autograder.classroom.execute_tests import ExecuteTests
    from autograder.classroom.records.regrades import changed_marks
    from autograder.classroom.records.standing import HELD
    from autograder.planner.confinement import require_confinement

    if sum(map(bool, (workers, scheduler, serial))) > 1:
        raise CourseError("Give only one of --workers, --scheduler and --serial.")
    if not scheduler and (tls_ca_file or tls_cert or tls_key or no_tls):
        raise CourseError("The options for TLS go with --scheduler.")
    classroom = open_classroom(week)
    if scheduler:
        require("cluster")
    settings = ExecuteTests(config=classroom.config)
    kind = _device(device or settings.device, remote=bool(scheduler))
    if settings.confine and not scheduler:
        require_confinement()
    client = pools.connect(scheduler, tls_ca_file, tls_cert, tls_key, no_tls) if scheduler else None
    with client or nullcontext(), classroom.lock():
        batch = Batch(classroom, week, kind)
        if queue := enqueue(classroom, week, kind, student or (), force):
            print(f"Grading {len(queue)} on {'the simulator' if kind == 'sim' else 'GPUs'}.", flush=True)
            if client:
                opening = pools.scheduler_pool(client, kind)
            elif serial:
                opening = pools.serial_pool()
            else:
                most = min(len(queue), workers or len(os.sched_getaffinity(0)))
                opening = pools.local_pool(most, pools.visible_cards() if kind == "gpu" else ())
            _run(batch, queue, opening)
        rows = standings_of(classroom, week)
        with classroom.gradebook() as gradebook:
            scored = {row.student for row in rows if row.is_scored}
            changes = [*changed_marks(classroom, gradebook.find_assignment(week), scored)]
    if changes:
        print(f"The marks of {len(changes)} changed, before late penalties:", *changes, sep="\n  ")
    print(tally(rows) if queue else f"Nothing needed grading. {tally(rows)}")
    held = [row for row in rows if row.state in HELD and (not student or row.student in queue)]
    finish(f"{row.student}: {row.state}. {' '.join(row.notes[:3])}" for row in held)


def _device(choice: Any, remote: bool) -> DeviceChoice:
    """Return "gpu" or "sim", the one kind of device on which the whole class is graded."""
    if remote:
        if choice == "auto":
            raise CourseError("Say what the scheduler's workers grade on: --device gpu or --device sim.")
        return "gpu" if choice == "gpu" else "sim"
    gpu = open_gpu(choice)
    if gpu is None:
        return "sim"
    gpu.close()
    return "gpu"


def _run(batch: "Batch", queue: Sequence[str], opening: "AbstractContextManager[Pool]") -> None:
    console = Console(markup=False, highlight=False, soft_wrap=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    with opening as pool, Progress(*columns, console=console, transient=True, speed_estimate_period=900) as progress:
        if not pool.workers():
            console.print("Waiting for a worker. One that grades on a GPU needs `--resources GPU=1`.")
        for number, outcome in enumerate(progress.track(batch.run(queue, pool), total=len(queue)), start=1):
            failure = f" failed: {printable(outcome.problem)}" if outcome.problem else ""
            console.print(f"{number}/{len(queue)} {outcome.student}{failure}")
