"""The built site: every chapter has its parts, every link leads somewhere, and it needs no network."""

import re
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
from bs4 import BeautifulSoup
from proof_files import COURSE

from autograder.authoring.leaks import fingerprints, solution_texts, solutions_held
from autograder.course import CourseError
from autograder.lessons import interactives
from autograder.lessons.catalog import all_lessons
from autograder.lessons.chapters import chapters
from autograder.site.build import build_site
from autograder.site.figures import figure

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]
LESSONS = all_lessons()
each_chapter = pytest.mark.parametrize("chapter", chapters().values(), ids=lambda chapter: chapter.slug)


@pytest.fixture(scope="module")
def pages(site):
    return {path: BeautifulSoup(path.read_text(), "html.parser") for path in site.rglob("*.html")}


def notebooks_linked(part):
    return {link["href"].partition("notebooks/")[2].removesuffix(".ipynb") for link in part.select("a.kc-notebook")}


@each_chapter
def test_a_chapter_has_its_parts(site, pages, chapter):
    page = pages[site / chapter.address].article
    assert chapter.title in page.h1.text
    assert len(page.select(".objectives li")) == 5
    bridge = [link["href"].partition("#")[0] for link in page.select(".bridge a")]
    assert (f"{chapters()[chapter.number - 1].slug}.html" if chapter.number > 1 else "../index.html") in bridge
    assert len(page.select(".kc-quiz")) >= 4 and page.select(".kc-spec") and page.select(".kc-progress input")
    assert len(page.select(".kc-interactive + script + .kc-expert")) == len(page.select(".kc-interactive")) > 0
    assert all(len(note.text.split()) > 25 for note in page.select(".kc-fold"))
    own = {each.notebook for each in LESSONS if each.manifest.chapter == chapter.number}
    assert own and own <= notebooks_linked(page.select_one("#build-it-yourself"))


def test_each_interactive_is_in_one_chapter_and_in_a_notebook(pages):
    shown = sorted(place["id"] for page in pages.values() for place in page.select(".kc-interactive"))
    code = "".join(cell.source for path in COURSE.notebooks("release") for cell in nbformat.read(path, 4).cells)
    assert shown == interactives.names() == sorted(set(re.findall(r'explore\("(.+?)"\)', code)))
    assert len(shown) == 22 and not any(page.iframe for page in pages.values())


def test_the_plan_has_every_notebook(site, pages):
    days = pages[site / "plan.html"].select(".kc-day")
    assert [name for day in days for name in notebooks_linked(day)] == [each.notebook for each in LESSONS]


def test_every_link_leads_somewhere_and_nothing_is_fetched_from_elsewhere(pages):
    ids = {path: {tag["id"] for tag in page.select("[id]")} for path, page in pages.items()}
    for path, page in pages.items():
        for tag in page.select("[href], [src]"):
            address = urlsplit(tag.get("href") or tag.get("src"))
            if address.netloc:
                assert tag.name == "a", (path, tag)
                continue
            target = (path.parent / unquote(address.path or path.name)).resolve()
            assert target.is_file() and (not address.fragment or address.fragment in ids[target]), (path, tag)


def test_the_site_gives_away_no_answer(pages):
    regions = fingerprints(solution_texts(COURSE))
    assert [name for page in pages.values() for name in solutions_held(page.get_text(), regions)] == []


def test_listings_come_from_files():
    for path in (COURSE.root / "course/book").rglob("*.md"):
        assert not re.search(r"^```+ *(python|cuda|c\+\+|cpp|\{code)", path.read_text(), re.MULTILINE), path


def test_each_script_and_fraction_of_a_formula_has_its_two_parts(pages):
    tags = [tag for page in pages.values() for tag in page.select("msub, msup, munder, mover, mfrac")]
    assert {len(tag.find_all(recursive=False)) for tag in tags} == {2}


def test_every_glossary_term_has_an_anchor_and_is_in_the_index(site, pages):
    anchors = {f"glossary.html#{term['id']}" for term in pages[site / "glossary.html"].select("dt")}
    assert "glossary.html#term-TMA" in anchors
    assert anchors == {link["href"] for link in pages[site / "genindex.html"].select("table a")}


def test_a_folder_with_other_files_is_refused(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(CourseError, match="Name a new folder"):
        build_site(COURSE, tmp_path)


def test_figures_come_from_the_benchmark():
    assert figure("percent vector_add / vector_add") == "100%" and figure("rate vector_add").endswith(" GB/s")
    with pytest.raises(CourseError, match="vector_sum"):
        figure("time vector_sum")
