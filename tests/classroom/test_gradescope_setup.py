"""Gradescope's setup.sh, with nothing on PATH but stand-ins that note how they were called."""

import shutil
import subprocess

import pytest

from autograder.authoring.gradescope import SCRIPTS

WORKS, SHIM, NO_SECCOMP = "exit 0", "exit 127", "[[ $2 != *libseccomp* ]]"


@pytest.fixture
def set_up(tmp_path):
    def run(programs, on_gradescope=False):
        """Return the exit status, what was printed, and the calls other than trials of a Python."""
        source, calls = tmp_path / "autograder/source", tmp_path / "calls"
        (source / "course").mkdir(parents=True)
        calls.touch()
        script = (SCRIPTS / "setup.sh").read_text().replace("/opt/", f"{tmp_path}/opt/")
        (source / "setup.sh").write_text(script.replace("/autograder/source", str(source)) if on_gradescope else script)
        for name, body in ({"first/apt-get": WORKS} | programs).items():
            (path := tmp_path / name).parent.mkdir(exist_ok=True)
            path.write_text(f'#!/bin/bash\n[[ $1 == -c ]] || echo "{name} $1" >> {calls}\n{body}\n')
            path.chmod(0o755)
        for name in ("chmod", "dirname"):
            (tmp_path / "first" / name).symlink_to(shutil.which(name))
        environment = {"PATH": f"{tmp_path}/first:{tmp_path}/second"}
        done = subprocess.run(["/bin/bash", source / "setup.sh"], env=environment, capture_output=True, text=True)
        return done.returncode, done.stderr, calls.read_text().splitlines()

    return run


@pytest.mark.parametrize("working", ["first/python3.11", "second/python3.13", "second/python3"])
def test_the_first_python_that_runs_is_taken(set_up, working):
    shims = {"first/python3.13": SHIM, "first/python3.12": SHIM}
    assert set_up(shims | {working: WORKS}, on_gradescope=True) == (0, "", [f"{working} run"])


@pytest.mark.parametrize(("python", "missing"), [(SHIM, "Python 3.11 to 3.14"), (NO_SECCOMP, "libseccomp2")])
def test_outside_gradescope_what_is_missing_is_named_and_not_installed(set_up, python, missing):
    status, printed, calls = set_up({"first/python3.12": python})
    assert (status, calls) == (1, []) and missing in printed


def test_a_missing_library_is_installed_with_no_second_python(set_up):
    calls = set_up({"first/python3.12": NO_SECCOMP}, on_gradescope=True)[2]
    assert calls == ["first/apt-get update", "first/apt-get install", "first/python3.12 run"]
