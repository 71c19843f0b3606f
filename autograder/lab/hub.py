"""What the jupyterhub_config.py of `class hub` sets: one machine, on which everyone is a Unix user of their own."""

import json
import os
import pwd
import shutil
import stat
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from autograder.course import PACKAGE, Course, CourseError
from autograder.lab.roles import hidden_plugins
from autograder.lessons.chapters import SITE_VARIABLE

CONFIG = '''\
"""JupyterHub for Kernel Course, written by `kernel-course class hub`. docs/jupyterhub.md says how to run it."""

from pathlib import Path

from autograder.lab.hub import configure

c = get_config()  # noqa: F821
configure(
    c,
    Path(__file__).resolve().parent,
    course=Path({course!r}),
    course_id={course_id!r},
    exchange=Path({exchange!r}),
    instructor={instructor!r},
    students=[
{students}    ],
)

# Settings of your own, such as an address, TLS or an authenticator, go in local_config.py beside this file.
load_subconfig("local_config.py")  # noqa: F821
'''
_STUDENTS_SETTINGS = "c = get_config()\nc.CourseDirectory.course_id = {!r}\nc.Exchange.root = {!r}\n"


def configure(
    c: Any, folder: Path, course: Path, course_id: str, exchange: Path, instructor: str, students: Collection[str]
) -> None:
    """Set up a hub whose own files are in `folder`. Exit with a message if students could read what is not theirs."""
    try:
        _require_safe(course, instructor, students)
        _make_exchange(exchange, course_id, pwd.getpwnam(instructor))
        _close_home(instructor)  # their own copy of the course may lie there
    except (CourseError, OSError) as error:
        sys.exit(f"The hub was not started. {error}")
    private, shared = _folder(folder / "private", 0o700), _folder(folder / "shared", 0o755)
    _share(shared, _STUDENTS_SETTINGS.format(course_id, str(exchange)))
    scripts = Path(sys.executable).parent

    c.JupyterHub.bind_url = "http://127.0.0.1:8000"  # passwords must not cross a network without TLS
    c.JupyterHub.db_url = f"sqlite:///{private / 'jupyterhub.sqlite'}"
    c.JupyterHub.cookie_secret_file = str(private / "cookie_secret")
    c.ConfigurableHTTPProxy.pid_file = str(private / "proxy.pid")
    c.Authenticator.allowed_users = {instructor, *students}
    c.Authenticator.allow_existing_users = False  # or a student who has dropped could still sign in
    c.Authenticator.delete_invalid_users = True
    c.Spawner.cmd = [str(scripts / "jupyterhub-singleuser")]
    c.Spawner.default_url = "/lab"
    c.Spawner.start_timeout = c.Spawner.http_timeout = 180  # a whole class may sign in at once
    c.Spawner.args = [
        "--MappingKernelManager.transport_encryption=auto",  # or any user of the machine could read every cell run
        f"--ServerApp.extra_static_paths={shared / 'static'}",
        f"--LabApp.app_settings_dir={PACKAGE / 'cli/lab_settings'}",  # line numbers, which reports cite
        "--ServerApp.terminado_settings=shell_command=bash",  # not a login shell, which on Debian resets PATH
        "--LabApp.extension_manager=readonly",  # nobody but root can change the environment
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.news_url=None",
    ]

    def prepare(spawner: Any) -> None:
        name = spawner.user.name
        _close_home(name)
        spawner.environment = spawner.environment | {
            "PATH": os.pathsep.join([str(scripts), os.environ.get("PATH", os.defpath)]),
            "JUPYTER_PREFER_ENV_PATH": "1",
            "JUPYTER_CONFIG_PATH": str(course if name == instructor else shared),
            SITE_VARIABLE: f"{spawner.user.url}static/course",
        }

    c.Spawner.pre_spawn_hook = prepare


def _require_safe(course: Path, instructor: str, students: Collection[str]) -> None:
    if Course.shipped().solutions.exists():
        raise CourseError(f"{sys.prefix} has the solutions, and students run it. Start the hub from a handout's .venv.")
    if not Path(sys.prefix).with_name("site").is_dir():
        raise CourseError(f"{sys.prefix} has no site/ beside it. Start the hub from a handout's .venv.")
    python = Path(sys.executable).resolve()
    for folder in (*python.parents, Path(sys.prefix), *Path(sys.prefix).parents):
        if not folder.stat().st_mode & stat.S_IXOTH:
            raise CourseError(f"Students cannot enter {folder}, and so cannot run {sys.executable}. Install elsewhere.")
    if missing := [name for name in (instructor, *students) if not _is_user(name)]:
        raise CourseError(f"These have no account on this machine: {', '.join(missing)}. `useradd -m NAME` makes one.")
    if instructor in students:
        raise CourseError(f"{instructor} owns the course folder, and is on the roster.")
    if not course.resolve().is_relative_to(Path(pwd.getpwnam(instructor).pw_dir).resolve()):
        raise CourseError(f"Formgrader cannot open {course}. Move it into the home folder of {instructor}.")
    if course.stat().st_mode & 0o077 or course.stat().st_uid != pwd.getpwnam(instructor).pw_uid:
        raise CourseError(f"Others than {instructor} can open {course}. Give it to them, with mode 700.")


def _close_home(name: str) -> None:
    Path(pwd.getpwnam(name).pw_dir).chmod(0o700)


def _is_user(name: str) -> bool:
    try:
        return bool(pwd.getpwnam(name))
    except KeyError:
        return False


def _make_exchange(root: Path, course_id: str, instructor: pwd.struct_passwd) -> None:
    """Make the exchange with sticky folders. In nbgrader's own, one student can move and replace what is another's."""
    places = {root: 0o1777, root / course_id: 0o755, root / course_id / "inbound": 0o3733}
    for path, mode in places.items():
        if os.path.lexists(path) and (path.is_symlink() or path.stat().st_uid not in (0, instructor.pw_uid)):
            raise CourseError(f"{path} is a link, or belongs to someone other than {instructor.pw_name}.")
        path.mkdir(parents=True, exist_ok=True)
        os.chown(path, instructor.pw_uid, instructor.pw_gid)
        path.chmod(mode)


def _share(shared: Path, nbgrader_settings: str) -> None:
    """Write what students' servers read: where the exchange is, which menus are for staff, and the site."""
    hidden = dict.fromkeys(hidden_plugins("student"), True)
    files = {
        "nbgrader_config.py": nbgrader_settings,
        "labconfig/page_config.json": json.dumps({"disabledExtensions": hidden}),
    }
    for name, text in files.items():
        path = _folder((shared / name).parent, 0o755) / Path(name).name
        path.write_text(text, encoding="utf-8")
        path.chmod(0o644)
    site = _folder(shared / "static", 0o755) / "course"
    shutil.rmtree(site, ignore_errors=True)
    shutil.copytree(Path(sys.prefix).with_name("site"), site)  # the handout's; a server follows no link out of static/


def _folder(path: Path, mode: int) -> Path:
    path.mkdir(exist_ok=True)
    path.chmod(mode)
    return path
