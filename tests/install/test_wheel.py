"""The built wheel, far from the checkout. It borrows this environment's other packages, so nothing is downloaded."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

from autograder.course import files_in
from autograder.lab import DATA

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("wheel")]


def install(wheel, folder):
    """Gives a function that runs the new environment's `kernel-course`."""
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--isolated", "--python", folder / "bin/python", "install", "--quiet"]
    subprocess.run([*pip, "--no-index", "--no-deps", "--no-compile", "--disable-pip-version-check", wheel], check=True)
    [packages] = folder.glob("lib/*/site-packages")
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if "kernel_course" not in path.name and path.name != "autograder":
            (packages / path.name).symlink_to(path)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(cwd, *arguments):
        line = [folder / "bin/kernel-course", *arguments]
        done = subprocess.run(line, cwd=cwd, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


@pytest.fixture(scope="module")
def wheel(course, tmp_path_factory):
    builders = pytest.importorskip("hatchling.builders.wheel")
    [path] = builders.WheelBuilder(str(course.root)).build(
        directory=tmp_path_factory.mktemp("dist"), versions=["standard"]
    )
    return path


def test_the_wheel_holds_every_file_of_the_package_and_the_course(course, wheel):
    def files(folder):
        paths = (path.relative_to(course.root) for path in (course.root / folder).rglob("*") if path.is_file())
        return {str(path) for path in paths if not {"__pycache__", ".ipynb_checkpoints"} & set(path.parts)}

    folders = ("course", "kernels_solution", "pins", "release", "source")
    names = {"nbgrader_config.py", "run"}.union(*map(files, folders))
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if not name.startswith("kernel_course-")}
    assert held == files("autograder") | {f"autograder/course_files/{name}" for name in names}


def test_the_wheel_gives_a_plain_jupyterlab_the_extension(course, wheel, tmp_path, browser):
    from lab_browser import served, write_break_mend_and_come_back

    install(wheel, tmp_path / "venv")
    shutil.copytree(course.root / "release/week1", tmp_path / "work/week1")
    command = [tmp_path / "venv/bin/python", "-m", "jupyterlab", "--allow-root"]
    borrowed = {"JUPYTERLAB_DIR": f"{sys.prefix}/share/jupyter/lab", "PYTHONPATH": ""}
    with served(browser, command, tmp_path / "work", tmp_path, **borrowed) as page:
        write_break_mend_and_come_back(page)


def test_the_wheel_makes_a_course_and_a_handout_of_one_week(wheel, tmp_path):
    instructor = install(wheel, tmp_path / "instructor")
    instructor(tmp_path, "init", "my course")
    instructor(tmp_path / "my course", "class", "handout", "week1", "--to", tmp_path / "handout.zip")
    with zipfile.ZipFile(tmp_path / "handout.zip") as archive:
        archive.extractall(tmp_path)
    handout = tmp_path / "kernel-course"
    plan = BeautifulSoup((handout / "site/plan.html").read_text(), "html.parser")
    linked = {handout / "site" / link["href"] for link in plan.select("a.kc-notebook")}
    assert linked == set(handout.glob("site/notebooks/*/*")) and len(linked) == len([*handout.glob("release/week1/*")])
    assert "(not in this copy)" in plan.select(".kc-day")[-1].text

    [checker] = handout.glob("*.whl")
    assert f"-c pins/sim.txt './{checker.name}[sim]'" in (handout / "README.md").read_text()
    with zipfile.ZipFile(checker) as archive:
        names = archive.namelist()
    assert "autograder/course.py" in names and "autograder/course_files/course/moved.toml" in names
    assert not [name for name in names if re.search("week[2-9]|kernels_solution|source/", name)]
    installed = {name.partition(".data/data/")[2] for name in names} - {""}
    assert installed == {str(path.relative_to(DATA)) for path in files_in(DATA)}
