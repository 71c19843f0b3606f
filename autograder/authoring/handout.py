"""What a class is given: the released notebooks, the site, and a checker to install. No solution, no hidden test."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from autograder.authoring.build import build
from autograder.authoring.checker import checker_files, write_installer
from autograder.authoring.leaks import fingerprints, solution_texts, solutions_held
from autograder.classroom.selection import Selection
from autograder.course import Course, CourseError, notebook_name
from autograder.site.build import build_site

_README = """# Kernel Course

You need Linux (or WSL2) and Python 3.11 to 3.14. You do not need a GPU. In this folder:

```sh
python3 run start
```

That installs the packages for this machine into `.venv`, copies the notebooks from `release/` to `work/`, and opens
them. Hand in those in `work/`. The lessons are in `site/index.html`.

`python3 run status` shows how far you are, and `python3 run doctor` says whether everything works. Wherever the course
says `./run` or `kernel-course`, `python3 run` does the same.

Unpack a later handout over this folder. `python3 run start` then adds the new notebooks, and never overwrites yours.

To install into an environment of your own, use this line, and then `kernel-course start`. With an NVIDIA GPU, write
`cu13` for `sim` in both places, or `cu12` if `nvidia-smi` shows CUDA 12.

```sh
pip install -c pins/sim.txt './{wheel}[sim]' jupyterlab
```
"""


def write_handout(course: Course, weeks: Sequence[str], target: Path) -> None:
    """Write the students' zip for these weeks or, with no `weeks`, for them all."""
    weeks = weeks or course.weeks("release")
    require_built(course, weeks)
    files = checker_files(course, weeks)
    if problems := list(checker_leaks(course, files)):
        raise CourseError("\n".join(problems))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "kernel-course")
        for week in weeks:
            _copy_week(course, week, folder / "release" / week)
        build_site(course, folder / "site", weeks)
        wheel = write_installer(files, folder)
        (folder / "README.md").write_text(_README.format(wheel=wheel.name), encoding="utf-8")
        shutil.move(shutil.make_archive(str(folder), "zip", scratch, folder.name), target)


def require_built(course: Course, weeks: Sequence[str]) -> None:
    """Raise CourseError unless these assignments are released as they now stand, and give nothing away."""
    known, selection = course.weeks("release"), Selection(course)
    if unknown := set(weeks) - set(known):
        raise CourseError(f"There is no assignment {min(unknown)!r}. The course has: {', '.join(known)}.")
    advice = f"Run `kernel-course {'class assign' if selection else 'build'}`."
    released = {notebook_name(path) for path in course.notebooks("release")}
    if selection and released != {
        f"{name}/{path.stem}" for name in selection.notebooks for path in selection.notebooks[name]
    }:
        raise CourseError(f"release/ is out of date. {advice}")
    names = [path.stem for path in course.notebooks("release") if path.parent.name in weeks]
    if stale := build(course, names, check=True):  # which also searches the notebooks for leaks
        raise CourseError(f"{stale[0]} is out of date. {advice}")


def _copy_week(course: Course, week: str, folder: Path) -> None:
    """Copy a week's released files. Only those with a file in source/ are copied, since a stray one may be private."""
    released = course.root / "release" / week
    for path in released.rglob("*"):
        name = path.relative_to(released)
        if (
            path.is_file()
            and ".ipynb_checkpoints" not in name.parts
            and (course.root / "source" / week / name).exists()
        ):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)


def checker_leaks(course: Course, files: Mapping[str, bytes]) -> Iterator[str]:
    marks = fingerprints(solution_texts(course))
    for name, data in files.items():
        for solution in solutions_held(data.decode(errors="replace"), marks):
            yield f"The checker would hold the solution of {solution}, in {name}."
