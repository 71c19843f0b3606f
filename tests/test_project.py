"""The docs agree with the recorded results, and their links lead somewhere."""

import re
import runpy

import pytest
from proof_files import COURSE

from autograder.exercises import all_exercises
from autograder.results import recorded_bench

CONTRIBUTING = COURSE.root / "CONTRIBUTING.md"


def test_every_timed_exercise_has_recorded_results_for_its_shape():
    timed = {name: exercise.speed.shape for name, exercise in all_exercises().items() if exercise.is_timed}
    assert {name: result.case for name, result in recorded_bench().exercises.items()} == timed


def test_the_performance_page_shows_the_recorded_results():
    script = runpy.run_path(str(COURSE.root / "tools/performance_table.py"))
    page = script["PAGE"].read_text()
    assert "| vector_add |" in page and script["updated"](page) == page


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*COURSE.root.glob("*.md"), *(COURSE.root / "docs").glob("*.md")], ids=lambda p: p.name
)
def test_links_in_the_docs_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    targets = [(page.parent / name if name else page, anchor) for name, anchor in links]
    assert [path for path, _ in targets if not path.exists()] == []
    assert [f"{path.name}#{anchor}" for path, anchor in targets if anchor and anchor not in anchors(path)] == []


@pytest.mark.parametrize(("module", "name"), re.findall(r"`([\w/]+\.py)`: `(\w+)`", CONTRIBUTING.read_text()))
def test_the_tour_of_a_check_names_real_code(module, name):
    assert re.search(rf"\b(def|class) {name}\b", (COURSE.root / "autograder" / module).read_text())
