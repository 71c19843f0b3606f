"""What a class's zips install, with this environment's other packages, so that nothing is downloaded."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path
from unittest import mock

from autograder.install.environment import Environment

PACKAGES = Path(sysconfig.get_path("purelib"))


def unzip(archive, folder):
    """As `unzip` does, which keeps a file's mode."""
    with zipfile.ZipFile(archive) as opened:
        for member in opened.infolist():
            Path(opened.extract(member, folder)).chmod(member.external_attr >> 16 & 0o777 or 0o644)


def install_checker(folder, python=sys.executable, packages=PACKAGES):
    """Make the .venv that `./run` would make in this folder."""
    [wheel], prefix = folder.glob("*.whl"), folder / ".venv"
    subprocess.run([python, "-m", "venv", "--without-pip", prefix], check=True)
    [own] = prefix.glob("lib/*/site-packages")
    (own / "borrowed.pth").write_text(str(packages))
    unzip(wheel, own)
    for part in ("etc", "share"):  # Jupyter's settings and extensions
        for top in (Path(sys.prefix), *own.glob("*.data/data")):
            shutil.copytree(top / part, prefix / part, dirs_exist_ok=True)
    with mock.patch("autograder.install.environment._succeeds", return_value=True):
        Environment(folder, wheel).install("sim")
    return prefix / "bin"


class Container:
    """Gradescope's /autograder, in a folder. It has no bubblewrap, and nothing with which to install."""

    def __init__(self, archive, folder):
        self.root, programs = folder / "autograder", folder / "bin"
        unzip(archive, self.root / "source")
        shutil.copy(self.root / "source/run_autograder", self.root)
        python = install_checker(self.root / "source") / "python"
        programs.mkdir()
        for name in ("bash", "chmod", "dirname"):
            (programs / name).symlink_to(shutil.which(name))
        (programs / f"python3.{sys.version_info.minor}").symlink_to(python.resolve())
        self._environment = {"PATH": str(programs), "HOME": str(folder)} | {
            name: value for name, value in os.environ.items() if name in ("LD_LIBRARY_PATH", "TMPDIR")
        }
        assert (done := self._run("bash", "source/setup.sh")).returncode == 0, done.stdout

    def grade(self, files):
        """What results.json holds, or None, and what was printed."""
        shutil.rmtree(self.root / "submission", ignore_errors=True)
        (self.root / "submission").mkdir()
        for name, text in files.items():
            (self.root / "submission" / name).write_text(text)
        printed, results = self._run("./run_autograder").stdout, self.root / "results/results.json"
        return json.loads(results.read_text()) if results.exists() else None, printed

    def _run(self, *command):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, cwd=self.root, env=self._environment, **output)


def gradescope_export(submissions):
    """The files of Export Submissions, for each email address's files and time."""
    files, metadata = {}, ""
    for number, (email, (work, when)) in enumerate(submissions.items(), start=7001):
        files |= {f"assignment_1_export/submission_{number}/{name}": text for name, text in work.items()}
        metadata += f"submission_{number}:\n  :submitters:\n  - :name: Some Name\n    :sid:\n    :email: {email}\n"
        metadata += f"  :created_at: {when}\n  :score: 0.0\n  :history: []\n"
    return files | {"assignment_1_export/submission_metadata.yml": f"---\n{metadata}"}
