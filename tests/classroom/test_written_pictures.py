"""Showing a written answer fetches nothing from an address that the student chose."""

from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nbconvert.filters.markdown_mistune import markdown2html_mistune
from nbformat.v4 import new_markdown_cell

from autograder.classroom.sanitize import sanitize
from autograder.classroom.tidy_feedback import TidyFeedback

REMOTE = "https://example.invalid/a.png"


def shown(markdown):
    """The addresses of the page's pictures, those of its links, and its text."""
    pictures, links, text = [], [], []
    parser = HTMLParser()
    parser.handle_data = text.append
    parser.handle_starttag = lambda _, pairs: [
        {"src": pictures, "href": links}.get(name, []).append(value) for name, value in pairs
    ]
    parser.feed(markdown2html_mistune(sanitize(markdown)))
    return pictures, links, "".join(text)


@pytest.mark.parametrize(
    "markdown",
    [
        f"![a]({REMOTE})",
        f'![a]( {REMOTE} "title")',
        f"![a][b]\n\n[b]: {REMOTE}",
        f"![a]\n\n[a]:\n  {REMOTE}",
        f"![a](own.png oops)\n\n[a]: {REMOTE}",
        f"![a [b](own.png) c]({REMOTE})",
        f"![a `](own.png)` c]({REMOTE})",
        f"[![a]({REMOTE})](own.png)",
        f"| a |\n|---|\n| ![a]({REMOTE}) |",
        "![a](//example.invalid/a.png)",
        "![a](/logout)",
        "![a](../../logout)",
        f'<img src="{REMOTE}">',
    ],
)
def test_no_picture_comes_from_elsewhere(markdown):
    assert shown(markdown)[0] == []


def test_a_remote_picture_becomes_a_link_and_the_students_own_stay():
    pictures, links, _ = shown(f'![a]({REMOTE}) ![my plot (log)](plots/b.PNG "title")')
    assert (pictures, links) == (["plots/b.PNG"], [REMOTE])


def test_an_own_picture_may_be_given_by_reference():
    assert shown("![a][b]\n\n[b]: own.png")[0] == ["own.png"]


def test_feedback_on_work_that_an_earlier_release_graded_has_no_remote_picture():
    fields = {"grade": True, "grade_id": "why", "locked": False, "points": 1, "schema_version": 3, "solution": True}
    cell, _ = TidyFeedback().preprocess_cell(new_markdown_cell(f"![a]({REMOTE})", metadata={"nbgrader": fields}), {}, 0)
    assert "<img" not in markdown2html_mistune(cell.source)


PIECES = ["![a]", "![", "]", "(own.png)", "(own.png ", f"({REMOTE})", "[a]", f"\n\n[a]: {REMOTE}\n", *'!`$\\"()\n ']


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_no_mixture_of_brackets_shows_a_remote_picture(markdown):
    assert [address for address in shown(markdown)[0] if "example" in address] == []


@pytest.mark.parametrize(
    ("markdown", "command"),
    [
        (rf"$\mmlToken{{mglyph}}[src='{REMOTE}']{{}}$", r"\mmlToken"),
        (rf"$\style{{cursor: url({REMOTE}), auto}}{{x}}$", r"\style"),
        (rf"$\bbox[cursor: url({REMOTE}), auto]{{x}}$", r"\bbox"),
        (rf"\$&#92;style{{cursor: url({REMOTE}), auto}}{{x}}\$", r"\style"),
        (r"$\href{javascript:1}{x}$", r"\href"),
    ],
)
def test_mathjax_gets_no_command_that_takes_an_address(markdown, command):
    assert command not in shown(markdown)[2]


def test_ordinary_mathematics_is_left_alone():
    markdown = r"$\displaystyle \left(\frac{n!}{k!}\right) \leq \mathbb{E}[x]$ and `![1, 2]`"
    assert sanitize(markdown) == markdown
