"""`start`, in a browser. The tests share one JupyterLab, which takes seconds to start."""

import re
import sys

import pytest
from lab_browser import (
    KERNEL,
    LAUNCHER,
    Notebook,
    expect,
    from_the_menu,
    open_from_the_panel,
    served,
    write_break_mend_and_come_back,
)

pytestmark = pytest.mark.xdist_group("jupyterlab")
CHECK = 'check("vector_add")'


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):
    home, errors = tmp_path_factory.mktemp("home"), []
    with served(browser, [sys.executable, "-m", "autograder", "start", f"--folder={home}/work"], home, home) as page:
        page.on("pageerror", lambda error: "kernel-course" in (error.stack or "") and errors.append(error))
        yield page
    assert errors == []


@pytest.fixture
def notebook(page):
    return open_from_the_panel(page, "vector_add")


def colour_of(cell, text):
    return cell.locator(".cm-line span", has_text=text).first.evaluate("span => getComputedStyle(span).color")


def test_a_self_learner_sees_none_of_nbgraders_class_tools(page, notebook):
    expect(notebook.node.get_by_text("Validate", exact=True)).to_be_visible()
    expect(page.get_by_role("menuitem", name="Nbgrader")).to_have_count(0)
    expect(page.locator(".lm-TabBar-tab", has_text="Create Assignment")).to_have_count(0)


def test_a_cuda_cell_has_the_colours_of_cuda(notebook):
    notebook.edit("%%cuda double", "%%cuda double\n// it's\n#pragma once\n__global__ void f(int* x) { /* c */ }")
    cell = notebook.cell("%%cuda double")
    assert colour_of(cell, "// it's") == colour_of(cell, "/* c */") != colour_of(cell, "#pragma")
    assert colour_of(cell, "__global__") == colour_of(cell, "void")


def test_a_cuda_cell_is_indented_and_commented_as_cpp(page, notebook):
    notebook.edit("%%cuda double", "%%cuda double\n")
    page.keyboard.type("void f() {\nint i;")
    page.keyboard.press("Control+/")
    page.keyboard.type("\n}")
    lines = notebook.cell("%%cuda double").locator(".cm-line").all_text_contents()
    assert lines[1:] == ["void f() {", "    // int i;", "}"]


def test_an_interactive_and_a_quiz_outlast_their_kernel(page, notebook):
    interactive, quiz = notebook.run("index-calculator"), notebook.run("day03/spare_threads")
    quiz.locator("details:has(.kc-fail) summary").first.click()
    notebook.restart()
    notebook.save_and_reload()
    expect(quiz.locator("details[open] .kc-fail")).to_have_count(1)
    interactive.get_by_label("Your prediction").focus()
    page.keyboard.type("-1\n")
    expect(interactive.get_by_role("status")).to_contain_text("You said -1")


def test_a_widget_whose_model_is_gone_says_what_to_do(notebook):
    view = {"application/vnd.jupyter.widget-view+json": {"model_id": "gone", "version_major": 2}}
    notebook.edit("import shutil", f"display({view}, raw=True)")
    expect(notebook.run("model_id").locator(".kc-lost-widget")).to_be_visible()


def test_a_learner_writes_breaks_mends_and_comes_back(page):
    write_break_mend_and_come_back(page)


def test_the_hidden_tests_run_from_a_passing_check(page, notebook):
    notebook.edit("%%cuda vector_add", KERNEL)
    notebook.edit("%%launcher vector_add", LAUNCHER)
    notebook.run(CHECK).get_by_role("button", name="Run the hidden tests").click()
    expect(page.locator(".kc-exercise", has_text="passed hidden tests")).to_contain_text("vector_add")
    expect(notebook.cell(CHECK)).to_contain_text("speed marks")


def test_a_chapters_link_leads_to_the_jupyterlab_that_is_open(page, notebook):
    with page.context.expect_page() as opened:
        notebook.run("import numpy as np").get_by_role("link", name="chapter 3").click()
    opened.value.locator("#build-it-yourself a.kc-notebook:not([href*=day03])").first.click()
    expect(page.locator("#jp-main-dock-panel .lm-TabBar-tab.lm-mod-current")).not_to_contain_text("day03")
    assert page.context.pages == [page, opened.value]
    opened.value.close()


def test_the_terminal_finds_the_command_and_status_names_the_folder(page):
    received = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: received.append(str(frame))))
    from_the_menu(page, "File", "New", "Terminal")
    page.locator(".xterm-screen").click()
    while not any("stdout" in frame for frame in received):
        page.wait_for_timeout(100)
    page.keyboard.type("kernel-course status; echo ended $?\n")
    while not re.search(r"ended \d", "".join(received)):
        page.wait_for_timeout(100)
    assert re.search(r"Your progress in /\S+/work:.*ended 0", "".join(received))


def test_the_panel_opens_the_next_exercise(page):
    page.get_by_role("button", name="Open the next: gemv_python").click()
    expect(Notebook(page).node.get_by_role("heading", name="Exercise: gemv_python")).to_be_in_viewport()
