"""`./run`, the extras and what importing the package does. A recorder stands in for pip, so nothing is downloaded."""

import ast
import gc
import os
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from typer.testing import CliRunner

from autograder.cli import app
from autograder.course import PACKAGE, Course
from autograder.install import extras
from autograder.install.environment import KEPT_PINS, Environment
from autograder.startup import fewer_collections

ROOT = Course.shipped().root
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
TORCH = re.search(r"^torch==(.+)", (ROOT / "pins/sim.txt").read_text(), re.MULTILINE)[1]


def names(requirements):
    return {canonicalize_name(Requirement(line).name) for line in requirements}


DECLARED = names(PROJECT["dependencies"]).union(*map(names, PROJECT["optional-dependencies"].values()))


@pytest.fixture
def pip(monkeypatch):
    """Records each command, and fails those that hold a word in `failing`."""

    def record(command, check=False, **_):
        recorder.commands.append(" ".join(map(str, command)))
        failed = any(word in recorder.commands[-1] for word in recorder.failing)
        if failed and check:
            raise subprocess.CalledProcessError(1, command, stderr="No route to the index")
        return SimpleNamespace(returncode=int(failed))

    recorder = SimpleNamespace(commands=[], failing=[])
    monkeypatch.setattr(subprocess, "run", record)
    return recorder


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "pins", tmp_path / "pins")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/bin/python").touch()
    monkeypatch.delenv("KERNEL_COURSE_PINS", raising=False)
    return Environment(tmp_path, tmp_path)


def put_package(environment, name, version):
    info = environment.folder / f"lib/python3/site-packages/{name}-{version}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")


@pytest.mark.parametrize("minor", [10, 15])
def test_an_unsupported_python_is_told_so_before_pip_runs(pip, monkeypatch, minor):
    script = runpy.run_path(str(ROOT / "run"))
    monkeypatch.setattr(shutil, "which", lambda name: name == "python3.12")
    monkeypatch.setattr(sys, "argv", ["./run", "start"])
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
        patch.setattr(sys, "version_info", (3, minor, 0))
        script["main"]()
    assert str(ended.value).endswith(f"3.11 to 3.14, and this is 3.{minor}. Try: python3.12 ./run start")
    assert pip.commands == []


def test_run_and_pip_accept_the_same_pythons():
    accepted = SpecifierSet(PROJECT["requires-python"]).filter(f"3.{minor}" for minor in range(30))
    assert runpy.run_path(str(ROOT / "run"))["PYTHONS"] == tuple(accepted)


def test_run_needs_only_the_standard_library():
    code = "import autograder.install.environment, autograder.install.machine"
    assert subprocess.run([sys.executable, "-S", "-E", "-c", code], cwd=ROOT).returncode == 0


def test_run_keeps_a_gpu_set_while_the_card_is_away_and_never_mixes_two(checkout, pip):
    def start(usable, failing=()):
        pip.commands, pip.failing = [], failing
        checkout.install(checkout.choose(usable))
        return " ".join(pip.commands)

    with pytest.raises(SystemExit, match="resumes"):
        start("cu12", failing=["-m pip"])
    assert re.search(r"--clear .*\[cu13\]", start("cu13"))
    assert start("sim") == start("cu13") == ""
    assert re.search(r"--clear .*\[cu12\]", start("cu12"))


def test_without_a_gpu_torchs_cpu_build_goes_in_first(checkout, pip):
    checkout.install("sim")
    assert [line.split()[-1] for line in pip.commands[1:]] == [f"torch=={TORCH}+cpu", f"{checkout.root}[sim]"]


def test_uv_fetches_the_cpu_build_when_pips_sources_lack_it(checkout, pip):
    pip.failing = ["+cpu"]
    checkout.install("sim")
    assert pip.commands[-2].endswith(f"--torch-backend=cpu torch=={TORCH}")


def test_the_cuda_build_is_a_last_resort_and_is_announced(checkout, pip, capsys):
    pip.failing = ["+cpu", "--torch-backend"]
    checkout.install("sim")
    assert "CUDA build" in capsys.readouterr().err
    assert pip.commands[-1].endswith("[sim]")


def test_a_torch_that_is_already_there_is_kept(checkout, pip):
    put_package(checkout, "torch", TORCH)
    checkout.install("sim")
    assert "torch==" not in " ".join(pip.commands)


def test_an_installed_extra_follows_its_pin(checkout, pip):
    put_package(checkout, "Sphinx", "1.0")
    checkout.install("cu13")
    assert pip.commands[-1].endswith("[cu13] sphinx")


def test_a_handout_installs_its_newest_wheel(checkout, pip):
    shutil.copy(ROOT / "run", checkout.root)
    for made, name in enumerate("ba"):
        wheel = checkout.root / f"kernel_course-{name}.whl"
        wheel.touch()
        os.utime(wheel, (made, made))
        Environment(checkout.root, runpy.run_path(str(checkout.root / "run"))["find_source"]()).install("cu13")
        assert pip.commands[-1].endswith(f"{KEPT_PINS} {wheel}[cu13]")


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A virtual environment that has `site`, too old a `lab`, and no `teach`."""
    declared = ["pytest; extra == 'site'", "pytest>=999; extra == 'lab'", "not-here>=1; extra == 'teach'", "base"]
    monkeypatch.setattr(metadata, "requires", lambda name: declared)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    return tmp_path


def test_an_extra_that_is_there_starts_no_pip(bare, pip):
    extras.require("site")
    assert pip.commands == []


@pytest.mark.parametrize(("extra", "requirement"), [("teach", "not-here>=1"), ("lab", "pytest>=999")])
def test_what_an_extra_lacks_is_installed(bare, pip, extra, requirement):
    extras.require(extra)
    assert pip.commands == [f"{sys.executable} -m pip install {requirement} --quiet"]


def test_an_extra_gets_the_pins_that_run_left(bare, pip):
    (bare / KEPT_PINS).touch()
    extras.require("teach")
    assert f"--constraint {bare / KEPT_PINS}" in pip.commands[0]


def test_a_shared_python_is_told_the_command_and_left_alone(bare, pip, monkeypatch):
    monkeypatch.setattr(sys, "base_prefix", sys.prefix)
    with pytest.raises(extras.MissingExtraError, match="pip install 'not-here>=1'"):
        extras.require("teach")
    assert pip.commands == []


@pytest.mark.parametrize("line", ["demo", "build", "init new", "class status week1", "start", "install teach"])
def test_a_command_stops_with_pips_reason_when_its_extra_cannot_be_installed(bare, pip, monkeypatch, line):
    monkeypatch.chdir(bare)
    pip.failing = ["-m pip"]
    assert str(CliRunner().invoke(app, line.split()).exception).startswith("No route to the index\nThis needs")


def test_help_installs_nothing(bare, pip):
    assert CliRunner().invoke(app, ["class", "roster", "--help"]).exit_code == 0
    assert pip.commands == []


def test_every_extra_can_be_asked_for():
    assert {"sim", "cu12", "cu13", *extras.EXTRAS} == set(PROJECT["optional-dependencies"])


def test_everything_declared_is_pinned():
    pins = "".join(path.read_text() for path in (ROOT / "pins").iterdir())
    assert DECLARED - names(re.findall(r"^(\S+)==", pins, re.MULTILINE)) == {"kernel-course"}


def test_everything_imported_is_declared():
    nodes = [node for path in PACKAGE.rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    tops = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - {"autograder"}
    providers = metadata.packages_distributions() | {"cupy": ["cupy-cuda13x"]}
    assert [top for top in sorted(tops) if not DECLARED & names(providers.get(top, [top]))] == []


def printed_by(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip()


def test_the_command_starts_without_any_extra():
    code = "import sys, autograder.cli; print({'nbgrader', 'jupyterlab', 'sphinx', 'dask', 'bs4'} & set(sys.modules))"
    assert printed_by(code) == "set()"


def test_importing_the_package_changes_no_setting_and_blocks_no_module():
    state = "gc.get_threshold(), gc.isenabled(), [name for name, each in sys.modules.items() if each is None]"
    code = f"import gc, sys; before = {state}; import autograder.notebook, autograder.cli; print(before == ({state}))"
    assert printed_by(code) == "True"


def test_the_collectors_setting_is_restored_after_an_error():
    tuned = gc.get_threshold()
    gc.set_threshold(123)
    try:
        with pytest.raises(ValueError), fewer_collections():
            assert gc.get_threshold()[0] > 123
            raise ValueError
        assert gc.get_threshold()[0] == 123
    finally:
        gc.set_threshold(*tuned)
