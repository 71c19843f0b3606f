"""`start`."""

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import Annotated

import typer

from autograder.cli.options import FolderOption
from autograder.cli.updating import update_course_folder, update_working_copy
from autograder.course import Course, CourseError
from autograder.lab import DATA
from autograder.lessons.chapters import SITE_VARIABLE
from autograder.progress.course_folder import old_files
from autograder.progress.migration import is_old
from autograder.progress.working_copy import copy_missing, default_folder, outdated, own_notebooks
from autograder.site.build import refresh_site
from autograder.startup import module_command

SITE_ADDRESS = "/static/course"  # the site's links.js and web/lab/links.ts know it too


def start(
    folder: FolderOption = None,
    port: Annotated[int, typer.Option(help="The first port to try.")] = 8888,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
    ip: Annotated[str, typer.Option(help="The address to listen on. In a container, 0.0.0.0.")] = "localhost",
) -> None:
    """Open JupyterLab on your own copy of the notebooks. Notebooks that you have are never overwritten."""
    course = Course.find()
    folder = (folder or default_folder(course)).absolute()
    if old_files(course):
        update_course_folder(course)
    added = copy_missing(course, folder)
    if any(map(is_old, own_notebooks(folder))):
        update_working_copy(course, folder)
    print(f"Your notebooks are in {folder} ({len(added)} added).", flush=True)
    if stale := outdated(course, folder):
        print(f"The course has newer versions of {len(stale)}. `kernel-course update` merges them with your work.")
    shell = shlex.quote(os.environ.get("SHELL") or shutil.which("bash") or "sh")
    command = [
        *module_command("jupyterlab"),
        *(f"--ServerApp.root_dir={folder}", f"--ip={ip}", f"--port={port}"),
        f"--LabApp.app_settings_dir={Path(__file__).with_name('lab_settings')}",  # line numbers, which reports cite
        "--MappingKernelManager.transport_encryption=auto",  # or any user of the machine could read every cell run
        f"--ServerApp.terminado_settings=shell_command={shell}",  # not a login shell, which on Debian resets PATH
        "--LabApp.default_url=/lab",
    ]
    first = folder / course.notebooks("release")[0].relative_to(course.root / "release")
    if first in added:  # later, JupyterLab reopens whatever was open
        command[-1] += f"/tree/{first.relative_to(folder)}"
    command += [] if browser else ["--no-browser"]
    command += ["--allow-root"] if os.geteuid() == 0 else []  # as in a container
    environment = _environment()
    if SITE_VARIABLE not in environment and _built_site(course, folder / ".site"):
        command.append(f"--ServerApp.extra_static_paths={folder / '.site'}")
        environment[SITE_VARIABLE] = SITE_ADDRESS
    sys.stdout.flush()
    os.chdir(folder)
    os.execve(sys.executable, command, environment)


def _environment() -> dict[str, str]:
    """Return JupyterLab's environment: this one, with the course's command and its extension first on their paths."""
    first = {
        "PATH": sysconfig.get_path("scripts"),
        "JUPYTER_PATH": str(DATA / "share/jupyter"),  # a checkout's may be newer than the copy that pip installed
        "JUPYTER_CONFIG_PATH": str(DATA / "etc/jupyter"),
    }
    paths = {name: os.pathsep.join(filter(None, [path, os.environ.get(name)])) for name, path in first.items()}
    return os.environ | paths | {"JUPYTER_PREFER_ENV_PATH": "1"}


def _built_site(course: Course, static: Path) -> bool:
    """Build the site for JupyterLab to serve, so that each can link to the other. Return whether that worked."""
    try:
        refresh_site(course, static / Path(SITE_ADDRESS).name)
    except CourseError as error:
        print(f"The notebooks will not link to their chapters. {error}", file=sys.stderr)
        return False
    return True
