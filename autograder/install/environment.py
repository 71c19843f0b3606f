"""Make the `.venv` of a checkout or a handout, for `./run`. Only the standard library is there to import."""

import hashlib
import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

PIN_SETS = ("sim", "cu12", "cu13")
KEPT_PINS = "kernel-course-pins.txt"  # in .venv, so that an extra installed later has its tested version too
_PIN = re.compile(r"^([\w.-]+)==([\w.]+).*$", re.MULTILINE)
_FAILED = "The installation failed; the lines above say why. Running this again resumes it."


class Environment:
    """The `.venv` in `root`. `source` is what pip installs there: `root` itself, or a handout's wheel."""

    def __init__(self, root: Path, source: Path) -> None:
        self.root, self.source, self.folder = root, source, root / ".venv"
        self.python, self.stamp = self.folder / "bin" / "python", self.folder / "installed-pins"
        self.pip = (self.python, "-m", "pip", "install", "--quiet", "--constraint", self.folder / KEPT_PINS)

    def choose(self, usable: str) -> str:
        """Name the pin set to use. A GPU set stays when the card is away, as on a cluster's login node."""
        kept = self._stamped().partition(" ")[0] if usable == "sim" else ""
        return os.environ.get("KERNEL_COURSE_PINS") or kept or usable

    def install(self, name: str) -> None:
        """Install the checker with the pin set `name`, unless it is there and up to date."""
        if name not in PIN_SETS:
            sys.exit(f"KERNEL_COURSE_PINS is {name!r}; it can be sim, cu12 or cu13.")
        pins = b"".join((self.root / "pins" / f"{each}.txt").read_bytes() for each in (name, "common"))
        project = b"" if self.source.is_file() else (self.source / "pyproject.toml").read_bytes()
        stamp, stamped = f"{name} {hashlib.sha256(pins + project + bytes(self.source)).hexdigest()}", self._stamped()
        if stamped == stamp:
            return
        print(f"Installing the {name} packages into {self.folder}. This takes a few minutes, once.", file=sys.stderr)
        clear = ["--clear"] if stamped and not stamped.startswith(name) else []  # CUDA 12 and 13 must never mix
        if not _succeeds(sys.executable, "-m", "venv", *clear, self.folder):
            sys.exit(_FAILED)
        self.stamp.write_text(name)
        lines = list(_PIN.finditer(pins.decode()))
        (self.folder / KEPT_PINS).write_text("".join(f"{line[0]}\n" for line in lines))
        pinned, installed = {_canonical(line[1]): line[2] for line in lines}, self._versions()
        if name == "sim" and installed.get("torch") != pinned["torch"]:
            self._install_cpu_torch(pinned["torch"])
        editable = [] if self.source.is_file() else ["--editable"]
        # pip moves only what it is asked for, and an extra that is already here must follow its pins too.
        outdated = sorted(each for each, version in installed.items() if pinned.get(each, version) != version)
        if not _succeeds(*self.pip, *editable, f"{self.source}[{name}]", *outdated):
            sys.exit(_FAILED)
        self.stamp.write_text(stamp)

    def _install_cpu_torch(self, version: str) -> None:
        """Install torch's CPU build if it can be had. PyPI's build cannot be imported without its CUDA libraries.

        pip's own sources come first, for a mirror or a folder of wheels. Otherwise uv fetches it from PyTorch's index.
        """
        if _succeeds(*self.pip, "--no-deps", f"torch=={version}+cpu", silent=True):
            return
        uv = (self.python, "-m", "uv", "pip", "install", "--python", self.python, "--no-cache", "--no-deps")
        if not (_succeeds(*self.pip, "uv") and _succeeds(*uv, "--torch-backend=cpu", f"torch=={version}")):
            print("torch's CPU build is out of reach. Installing its CUDA build, 3 GB more.", file=sys.stderr)

    def _stamped(self) -> str:
        """Return the name of the set in .venv and, once it is all there, a digest of what was asked for."""
        return self.stamp.read_text() if self.stamp.exists() and self.python.exists() else ""

    def _versions(self) -> dict[str, str]:
        """Return the version of each package in .venv, without a build's label such as `+cpu`."""
        found = metadata.distributions(path=list(map(str, self.folder.glob("lib/*/site-packages"))))
        return {_canonical(each.name): each.version.partition("+")[0] for each in found if each.name}


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _succeeds(*command: str | Path, silent: bool = False) -> bool:
    output = subprocess.DEVNULL if silent else sys.stderr  # standard output belongs to the command, and may be JSON
    return subprocess.run(command, stdout=output, stderr=output).returncode == 0
