"""The site in a reader's hands, opened from disk: its search, its quizzes, a keyboard and a phone."""

import re

import pytest

from autograder.lessons.chapters import chapters

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]
PHONE = {"width": 375, "height": 700}
UNSIGNED_TABLES = """() => [...document.querySelectorAll("article table")].filter(table =>
    table.getBoundingClientRect().right > innerWidth && !table.closest(".kc-wide[tabindex]")
).length"""


@pytest.fixture
def search(site, page):
    def search(words):
        page.goto(f"{(site / 'search.html').as_uri()}?q={words}")
        return page.locator("#search-results li")

    return search


def test_every_page_fits_a_phone_and_a_wide_table_says_that_it_scrolls(site, page):
    page.set_viewport_size(PHONE)
    for path in site.rglob("*.html"):
        page.goto(path.as_uri())
        buttons = page.get_by_text("Just show me")
        assert buttons.count() == path.read_text().count('class="kc-interactive"')
        buttons.evaluate_all("buttons => buttons.forEach(button => button.click())")
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path
        page.wait_for_function(f"({UNSIGNED_TABLES})() === 0")


def test_a_narrow_pages_menu_opens_and_closes_by_keyboard(site, page):
    page.set_viewport_size({"width": 700, "height": 700})
    page.goto((site / "index.html").as_uri())
    for key in ("Tab", "Tab", "Enter"):  # the first stop is "Skip to content"
        page.keyboard.press(key)
    expect(page.locator(".sidebar-drawer a:focus")).to_be_in_viewport()
    page.keyboard.press("Escape")
    expect(page.locator(".nav-overlay-icon")).to_be_focused()
    expect(page.locator(".sidebar-drawer")).to_be_hidden()


@pytest.mark.parametrize("word", ["TMA", "wgmma", "cp.async", "ncu", "mode", "occupancy", "__syncthreads"])
def test_search_shows_a_word_in_its_passage(search, word):
    assert search(word).locator("mark").first.inner_text().lower().startswith(word.lower())


@pytest.mark.parametrize("words", ["constructor", "__proto__", "<img src=x>", "(((", "zzzzqqq"])
def test_search_takes_any_text_as_text(search, page, words):
    search(words)
    assert page.locator("#search-status").inner_text().endswith(f"for “{words}”.")


def test_a_result_opens_at_its_passage_though_that_is_folded_away(search, page):
    search("Little's law").locator("a[href*=memory-hierarchy]").first.click()
    expect(page.locator("details[open] :target")).to_contain_text("Little")
    expect(page.locator(":target")).to_be_in_viewport()


def test_first_answers_are_remembered_until_the_quiz_is_retaken(site, page):
    chapter, contents = (site / chapters()[2].address).as_uri(), (site / "index.html").as_uri()
    page.goto(chapter)
    question = page.locator(".kc-quiz .kc-box").first
    for kind in ("fail", "pass"):
        question.locator(f"details:has(.kc-{kind}) summary").first.click()
    page.goto(contents)
    assert re.search(r"1 of \d+ questions answered, 0 right", page.locator(".kc-progress").inner_text())
    page.goto(chapter)
    assert question.locator("details[open] .kc-fail").count() == 1
    page.get_by_role("button", name="Retake").click()
    assert question.locator("details[open]").count() == 0
    question.locator("details:has(.kc-pass) summary").click()
    assert re.search(r"1 of \d+ questions answered, 1 right", page.locator(".kc-progress").inner_text())


def test_a_chapter_that_is_marked_read_is_ticked_in_the_contents(site, page):
    page.goto((site / chapters()[2].address).as_uri())
    page.get_by_label("I have read chapter 2").check()
    page.goto((site / "index.html").as_uri())
    assert [box.is_checked() for box in page.locator("[data-chapter] input").all()] == [n == 2 for n in chapters()]
