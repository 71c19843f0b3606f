"""Confinement for other people's answers: they see Python and this package, and little else."""

import functools
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, get_args

from autograder.course import PACKAGE, Course, CourseError
from autograder.planner.isolation import SCRATCH_BYTES

Mechanism = Literal["bubblewrap", "Landlock"]
MECHANISMS: tuple[Mechanism, ...] = get_args(Mechanism)  # the first that works is used
# Each would do an exercise's work, so a Python answer finds it only where its exercise offers it.
LIBRARIES = ("gguf", "ml_dtypes", "torch", "transformers", "triton")

# Never all of /usr, or of a Python prefix: a course folder may stand in either.
_PARTS_OF_A_PREFIX = ("bin", "include", "lib", "lib64", "pyvenv.cfg")
_SYSTEM_FILES = ("/etc/hosts", "/etc/ld.so.cache", "/sys/devices/system/cpu")
_NEEDS = {
    "bubblewrap": "It needs version 0.8 or later (`apt install bubblewrap`), and a system that allows user namespaces.",
    "Landlock": "It needs Linux 5.13 or later with `landlock` in /sys/kernel/security/lsm, and libseccomp 2.5 or later "
    "(`apt install libseccomp2`). A container's seccomp profile must allow its system calls.",
}


class ConfinementError(CourseError):
    pass


def require_confinement() -> Mechanism:
    """Return the first mechanism that works here, or raise with what each one lacks."""
    for mechanism in MECHANISMS:
        if not problem(mechanism):
            return mechanism
    causes = "".join(f"\n- {mechanism}: {problem(mechanism)}" for mechanism in MECHANISMS)
    raise ConfinementError(f"Other people's answers must be confined. Make either of these work:{causes}")


@functools.cache
def problem(mechanism: Mechanism) -> str:
    """Return why a process cannot be confined in this way, and what it would take. Empty if it can."""
    try:
        command = confined([sys.executable, "-P", "-m", "autograder.planner.isolation"], mechanism)
        done = subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)
    except OSError as error:
        return f"{error}. {_NEEDS[mechanism]}"
    last_line = done.stderr.strip().rpartition("\n")[2][-300:].rstrip(".")
    return f"{last_line or f'status {done.returncode}'}. {_NEEDS[mechanism]}" if done.returncode else ""


def confined(command: Sequence[str], mechanism: Mechanism, hidden: Iterable[Path] = ()) -> list[str]:
    """Return the command line of a server whose children cannot read the `hidden` files and folders.

    The server gets one more argument, which is for `isolation.from_arguments`.
    """
    visible = _visible()
    unseen = [path.resolve() for path in (PACKAGE / "course_files", Course.shipped().lessons, *hidden) if path.exists()]
    resolved = list(dict.fromkeys(path.resolve() for path in visible))
    settings = json.dumps([mechanism, resolved, unseen], default=str)
    wrapper = _bubblewrap(visible, unseen) if mechanism == "bubblewrap" else []
    return [*wrapper, *command, f"--confinement={settings}"]


def _bubblewrap(visible: Sequence[Path], hidden: Sequence[Path]) -> list[str]:
    """Return what runs a command as process 1 of new namespaces, with loopback for a network."""
    bwrap = shutil.which("bwrap")
    if bwrap is None:
        raise FileNotFoundError("bwrap is not installed")
    options = ["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--hostname", "localhost"]
    options += ["--as-pid-1", "--die-with-parent", "--proc", "/proc", "--dev", "/dev"]
    for folder in ("/tmp", "/dev/shm"):
        options += ["--size", str(SCRATCH_BYTES), "--tmpfs", folder]
    for path in visible:
        options += ["--ro-bind", str(path), str(path)]
    # A link, such as a virtual environment's lib64, gives a hidden path a second name.
    names = {top / path.relative_to(top.resolve()) for top in visible for path in hidden if _holds(top, path)}
    outermost = sorted(name for name in names if names.isdisjoint(name.parents))
    emptied = [str(name) for name in outermost if name.is_dir()]
    for name in map(str, outermost):
        options += ["--tmpfs", name] if name in emptied else ["--ro-bind", os.devnull, name]
    for folder in (*emptied, "/proc", "/dev", "/"):
        options += ["--remount-ro", folder]
    return [bwrap, *options, "--chdir", "/tmp", "--"]


def _holds(folder: Path, resolved: Path) -> bool:
    return resolved.is_relative_to(folder.resolve())


def environment() -> dict[str, str]:
    """Return the environment of a confined server, which has none of the grader's variables.

    A CUDA toolkit's folder is named only because its headers may be the only ones.
    """
    toolkit = {"CUDA_HOME": str(found[0])} if (found := _toolkits()) else {}
    path = os.pathsep.join(str(folder) for folder in (PACKAGE.parent, *_site_folders()))
    return {"PATH": "/usr/bin:/bin", "USER": "student", "PYTHONPATH": path, **toolkit}


def paths_to_hide(offered: Iterable[str]) -> tuple[Path, ...]:
    """Return what an answer may not read: libraries that it was not offered, and our packages but the planner."""
    specs = (find_spec(name) for name in LIBRARIES if name not in offered)
    libraries = [Path(spec.origin).parent for spec in specs if spec and spec.origin]
    own = [path.parent for path in PACKAGE.glob("*/__init__.py") if path.parent != Path(__file__).parent]
    return (*libraries, *sorted(own))


def _visible() -> list[Path]:
    prefixes = ("/", "/usr", "/usr/local", sys.base_prefix, sys.prefix)
    paths = [Path(prefix, part) for prefix in prefixes for part in _PARTS_OF_A_PREFIX]
    paths += [*map(Path, _SYSTEM_FILES), *_toolkits(), *_site_folders(), PACKAGE]
    return [path for path in dict.fromkeys(paths) if os.access(path, os.F_OK)]


def _site_folders() -> list[Path]:
    return [Path(entry) for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]


def _toolkits() -> list[Path]:
    named = (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda")
    folders = (Path(name).resolve() for name in named if name)
    return [folder for folder in folders if folder != Path("/usr") and (folder / "include/cuda_fp16.h").exists()]
