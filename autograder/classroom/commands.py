"""Run stock nbgrader commands, and set up the folder that they work in."""

import atexit
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from autograder.course import Course, CourseError
from autograder.startup import module_command

COURSE_FILES = ("source", "release", "kernels_solution", "nbgrader_config.py")
_idle_servers: dict[str | None, list["subprocess.Popen[str]"]] = {}  # by the PYTHONPATH that they imported from


def nbgrader_environment() -> dict[str, str]:
    """nbgrader looks for alembic on PATH, and Jupyter must find this environment's kernel first."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    return {"PATH": path, "JUPYTER_PREFER_ENV_PATH": "1"}


def nbgrader(folder: Path, *arguments: str) -> None:
    environment = os.environ | nbgrader_environment()
    idle = _idle_servers.setdefault(environment.get("PYTHONPATH"), [])
    try:
        server = idle.pop()  # in one step, since the demo calls from several threads
    except IndexError:
        server = _start_server(environment)
    assert server.stdin and server.stdout
    print(json.dumps([str(folder.absolute()), environment, arguments]), file=server.stdin, flush=True)
    if reply := server.stdout.readline():
        idle.append(server)
    status, log = json.loads(reply) if reply else (1, "Its process ended.")
    if status:
        raise CourseError(f"`nbgrader {' '.join(arguments)}` failed:\n{log}")


def _start_server(environment: dict[str, str]) -> "subprocess.Popen[str]":
    command = module_command("autograder.classroom.nbgrader_server")
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, text=True)
    atexit.register(server.communicate)  # it exits when its input closes
    return server


def create_course(original: Course, folder: Path, assignments: str = "*") -> Course:
    """Copy a course into a new or empty folder, and enter its assignments in a fresh gradebook."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CourseError(f"{folder} exists and is not an empty folder. Name a new one.")
    if missing := [name for name in COURSE_FILES if not (original.root / name).exists()]:
        raise CourseError(f"This needs the instructor's copy of the course; {original.root} has no {missing[0]}.")
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)  # it holds the solutions and the marks, and students may share the machine
    junk = shutil.ignore_patterns("__pycache__", ".ipynb_checkpoints")
    for name in COURSE_FILES:
        if (original.root / name).is_dir():
            shutil.copytree(original.root / name, folder / name, ignore=junk)
        else:
            shutil.copyfile(original.root / name, folder / name)
    (folder / "exchange").mkdir()
    nbgrader(folder, "generate_assignment", assignments, "--force")
    return Course(folder)
