"""The site is built once, and each test that takes a browser runs in Chromium and in Firefox, unless it chooses."""

import pytest
from proof_files import COURSE

from autograder.site.build import build_site

# Firefox says so if it draws a formula that it has only partly read. test_site.py counts the children of each.
HALF_LOADED_MATHS = "Incorrect number of children for <m"


def pytest_generate_tests(metafunc):
    has_chosen = any(mark.args[0] == "browser" for mark in metafunc.definition.iter_markers("parametrize"))
    if "browser" in metafunc.fixturenames and not has_chosen:
        metafunc.parametrize("browser", ["chromium", "firefox"], indirect=True, scope="module")


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    build_site(COURSE, folder)
    return folder


@pytest.fixture(scope="module")
def tab(browser):
    """One tab for all of a module's tests, since a new one takes longer than most of them."""
    return browser.new_page()


@pytest.fixture
def page(tab):
    """A blank page, on which any error or any request to the network fails the test."""
    problems = []
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "console": lambda message: message.type == "error" and problems.append(message.text),
        "request": lambda request: request.url.startswith("http") and problems.append(request.url),
    }
    tab.goto("about:blank")
    tab.set_viewport_size({"width": 1280, "height": 720})
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert [problem for problem in problems if HALF_LOADED_MATHS not in str(problem)] == []
