"""The documented Colab line, against the packages that Colab publishes."""

import re
import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from autograder.course import Course
from autograder.install import machine

ROOT = Course.shipped().root
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
COLAB = tomllib.loads((ROOT / "tests/data/colab.toml").read_text())
[LINE] = re.findall(r"^!unzip .*", (ROOT / "docs/installing.md").read_text(), re.MULTILINE)
LINES_EXTRAS = re.findall(r"\w+", "".join(re.findall(r"\[(.*?)\]", LINE)))


def packages(runtime):
    return dict(pin.split("==") for pin in f"{COLAB['both']} {COLAB[runtime]}".split())


def changes(runtime, extras):
    """What pip would add, and what it would replace. An added package needs what it needs in this environment."""
    present, added, replaced = packages(runtime), set(), set()
    waiting = [*PROJECT["dependencies"], *(line for x in extras for line in PROJECT["optional-dependencies"][x])]
    while waiting:
        wanted = Requirement(waiting.pop())
        name = canonicalize_name(wanted.name)
        if wanted.marker and not wanted.marker.evaluate({"extra": "", "python_version": COLAB["python"][:4]}):
            continue
        if name in present and not wanted.specifier.contains(present[name]):
            replaced.add(name)
        elif name not in present and name not in added:
            added.add(name)
            waiting += [line for found in metadata.distributions(name=name) for line in found.requires or ()]
    return added, replaced


def test_colabs_python_is_supported():
    assert COLAB["python"] in SpecifierSet(PROJECT["requires-python"])


def test_the_line_names_no_pins():
    assert not {"-c", "--constraint", "-U", "--upgrade"} & set(LINE.split())


@pytest.mark.parametrize(("runtime", "extras"), [("gpu", LINES_EXTRAS), ("cpu", ["sim"])])
def test_the_line_replaces_none_of_colabs_packages(runtime, extras):
    assert changes(runtime, extras)[1] == set()


def test_the_line_adds_neither_nbgrader_nor_jupyterlab():
    assert not {"nbgrader", "jupyterlab"} & changes("gpu", LINES_EXTRAS)[0]


def test_a_gpu_runtime_has_what_the_cuda_12_set_would_bring():
    assert changes("gpu", ["cu12"])[0] == changes("gpu", [])[0]


def test_doctor_finds_no_fault_in_a_gpu_runtime():
    assert machine.packages_problem(machine.Driver(cuda=12, error=0, arch=75), packages("gpu")) == ""


@pytest.mark.parametrize(("extra", "victim"), [("teach", "ipython"), ("cu12", "torch")])
def test_a_replacement_would_be_noticed(extra, victim):
    assert victim in changes("gpu", [extra])[1]
