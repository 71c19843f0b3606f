"""The tests run on the simulator. KERNEL_COURSE_DEVICE=gpu runs them on a GPU, and adds those that need one."""

import os
import shutil
import tempfile

if "PYTEST_XDIST_WORKER" in os.environ:  # every core has a worker, so a library's own threads would only spin
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

from autograder.startup import tune_process

tune_process()

import pytest

from autograder.course import Course
from autograder.judge.diagnosis import kernels as diagnosis
from autograder.judge.judge import Judge
from autograder.lessons.catalog import SHIPPED_PACKAGE
from autograder.mounting import mount
from autograder.shared_cache import CACHE_VARIABLE

mount({SHIPPED_PACKAGE: Course.shipped().lessons})  # or `import course` would find tests/course/
os.environ.setdefault("KERNEL_COURSE_DEVICE", "sim")
os.environ.setdefault("JUPYTER_PREFER_ENV_PATH", "1")
diagnosis.MAX_CPU_SECONDS = 3600  # what a test finds must not depend on the speed of the machine

# The longest go first, so that the short ones fill in at the end.
FIRST = ("test_autograde", "test_own_course", "test_browser_round", "test_workers", "test_notebooks")
LAST = "test_a_wrong_answer_fails_for_its_reason"
# Each takes seconds to set up, so the tests that share one go to one worker.
COSTLY_FIXTURES = {"graded", "own", "site", "small", "wheel"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Leave out the slow, GPU and browser tests.")


def pytest_configure(config):
    """Apply `--quick`, and give the workers, and all that they start, one cache of compiled kernels."""
    if config.getoption("quick"):
        chosen = [f"({config.option.markexpr})"] if config.option.markexpr else []
        config.option.markexpr = " and ".join([*chosen, "not (slow or gpu or browser)"])
    if CACHE_VARIABLE not in os.environ:
        os.environ[CACHE_VARIABLE] = folder = tempfile.mkdtemp(prefix="kernel-course-cache-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups, and `-m` the markers
def pytest_collection_modifyitems(items):
    for item in items:
        for name in {"browser", "gpu"}.intersection(item.fixturenames):  # each fixture has a marker of its name
            item.add_marker(name)
        if COSTLY_FIXTURES.intersection(item.fixturenames) and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    items.sort(key=lambda item: (item.path.stem not in FIRST, item.path.stem == "test_proofs", LAST in item.name))


@pytest.fixture(autouse=True)
def no_chosen_course(monkeypatch):
    """`setup()` fixes its process's course folder, which must not outlast the test."""
    monkeypatch.setattr("autograder.lessons.catalog._chosen", [])


@pytest.fixture(scope="session")
def course():
    return Course.shipped()


@pytest.fixture(scope="session")
def judge():
    with Judge() as judge:
        yield judge


@pytest.fixture(scope="session")
def gpu(judge):
    return judge.gpu or pytest.skip("needs KERNEL_COURSE_DEVICE=gpu")


@pytest.fixture(scope="session")
def student_copy(course, tmp_path_factory):
    """A folder with what a handout's checker holds: no source/ and no kernels_solution/."""
    from autograder.authoring.checker import checker_files

    folder = tmp_path_factory.mktemp("student")
    for name, data in checker_files(course).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


@pytest.fixture(scope="module")
def browser(request):
    """The system's Chromium, or the browser whose command a test gives as this fixture's parameter."""
    playwright, command = pytest.importorskip("playwright.sync_api"), getattr(request, "param", "chromium")
    path = shutil.which(command) or pytest.skip(f"needs {command} on PATH")
    with playwright.sync_playwright() as driver:
        kind, channel = (driver.chromium, None) if command == "chromium" else (driver.firefox, "moz-firefox")
        with kind.launch(executable_path=path, channel=channel) as launched:
            yield launched
