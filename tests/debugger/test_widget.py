"""The widget in Chromium: on a bare page that is joined to its Python half, and once inside JupyterLab."""

import sys

import nbformat
import pytest
from debugged import REVERSE, reversing
from lab_browser import KERNEL, LAUNCHER, Notebook, expect, served, wait_until_loaded
from nbformat.v4 import new_code_cell, new_notebook

from autograder.debugger.widget import DebuggerWidget

MOUNT = """async ([script, first]) => {
  let page = first, changed;
  const model = {
    get: () => page,
    on: (_, listener) => (changed = listener),
    send: async (command) => { page = await carryOut(command); changed(); },
  };
  const module = await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
  module.default.render({ model, el: document.body });
}"""
WRONG = "out[i] = mine;", "out[i] = mine + (i >= 70);"


@pytest.fixture
def shown(browser):
    """A function that puts a debugger on a page."""
    page, errors = browser.new_page(viewport={"width": 1000, "height": 1000}), []
    page.on("pageerror", lambda error: errors.append(error))

    def show(debugger, commands=""):
        widget = DebuggerWidget(debugger, commands)
        page.expose_function("carryOut", lambda command: widget.carry_out(command) or widget.page)
        page.set_content(f"<!doctype html><style>{widget._css}</style>")
        page.evaluate(MOUNT, [widget._esm, widget.page])
        return page

    yield show
    page.close()
    assert errors == []


def row(page, name):
    return page.locator(f'[data-name="{name}"]')


def test_buttons_and_keys_step_both_ways(shown):
    page = shown(reversing())
    page.get_by_role("button", name="Run to a barrier").click()
    expect(page.get_by_role("status")).to_contain_text("after line 9")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".kd-line.kd-focus")).to_contain_text("float mine")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("status")).to_contain_text("after line 8")
    expect(page.get_by_role("button", name="Run to a barrier")).to_be_focused()


def test_clicking_a_line_runs_to_it_and_shows_its_lanes(shown):
    page = shown(reversing())
    page.locator(".kd-line", has_text="float twice").click()
    expect(page.locator(".kd-lanes .kd-active")).to_have_text([str(lane) for lane in range(1, 32, 2)])
    expect(row(page, "twice").locator("td").nth(1)).to_have_text("124")


def test_a_menu_changes_a_variables_format(shown):
    page = shown(reversing(), "line 10")
    page.get_by_label("Format of mine").select_option("hex")
    expect(row(page, "mine").locator("td").first).to_have_text("0x427c0000")


def test_clicking_an_output_element_leads_to_its_load(shown):
    page = shown(reversing(*WRONG))
    expect(page.locator("td.kd-m5")).to_have_count(58)
    page.locator('[data-at="3"]').click()
    expect(page.locator(".kd-details")).to_contain_text("It comes from x[60].")
    page.locator(".kd-details").get_by_role("button", name="line 8").click()
    expect(page.get_by_label("thread")).to_have_value("60")
    expect(page.locator(".kd-line.kd-focus")).to_contain_text("= x[i]")


def test_the_chosen_lane_and_its_cell_are_scrolled_into_sight(shown):
    page = shown(reversing(), "thread 31; line 8")
    expect(page.locator(".kd-cells .kd-focus")).to_have_text("31")
    expect(page.locator(".kd-cells .kd-focus")).to_be_in_viewport()
    expect(page.locator(".kd-lanes .kd-focus")).to_be_in_viewport()


def test_a_field_opens_another_block_or_says_why_not(shown):
    page = shown(reversing(), "line 7")
    for typed, place, text in (("1", row(page, "i"), "127"), ("7", page.get_by_role("alert"), "There is no block 7")):
        page.get_by_role("button", name="warp 1").click()
        expect(page.get_by_role("group", name="Debugger")).to_have_attribute("aria-busy", "false")
        page.get_by_label("block").fill(typed)
        page.keyboard.press("Enter")
        expect(place).to_contain_text(text)


def test_clicking_the_timeline_goes_to_that_moment(shown):
    page = shown(reversing())
    page.get_by_text("Timeline").click()
    page.locator(".kd-tracks rect.kd-wait").first.click()
    expect(page.get_by_role("status")).to_contain_text("after line 9")
    expect(page.locator(".kd-tracks")).to_be_visible()


def test_the_source_stays_text(shown):
    page = shown(reversing("__syncthreads();", '__syncthreads(); // <img src=x onerror="alert(1)">'), "barrier")
    expect(page.locator(".kd-line.kd-focus")).to_contain_text("<img src=x")
    expect(page.locator("img")).to_have_count(0)


@pytest.mark.slow
def test_a_learner_debugs_in_jupyterlab(browser, course, tmp_path):
    sources = [
        "import numpy as np\nfrom autograder.notebook import check, debug, kernels, setup\nsetup()",
        KERNEL.replace("i < n", "i <= n"),
        LAUNCHER,
        'check("vector_add")',
        'debug("vector_add")',
        f"%%cuda mine\n{REVERSE}",
        'kernels.reverse.debug(2, 64, (np.arange(128, dtype="f4"), np.zeros(128, "f4")), do="barrier")',
    ]
    metadata = nbformat.read(course.notebooks("release")[0], 4).metadata
    nbformat.write(new_notebook(cells=list(map(new_code_cell, sources)), metadata=metadata), tmp_path / "mine.ipynb")
    with served(browser, [sys.executable, "-m", "jupyterlab", "--allow-root"], tmp_path, tmp_path) as page:
        page.goto("/lab/tree/mine.ipynb")
        wait_until_loaded(page)
        notebook = Notebook(page)
        notebook.wait_until_idle()
        *_, report, failing, _, called = [
            notebook.run(source.split("\n")[-1 if "import numpy" in source else 0]) for source in sources
        ]
        expect(report).to_contain_text('debug("vector_add") steps through it')
        expect(failing.locator(".kd-problem")).to_contain_text("thread 1 of block 0")
        expect(failing.get_by_role("status")).to_contain_text("in line 4")
        called.get_by_role("button", name="Step", exact=True).click()
        page.keyboard.press("ArrowDown")  # which would otherwise leave the cell
        expect(called.get_by_role("status")).to_contain_text("after line 12")
        expect(called.get_by_text("Run this cell again")).to_be_hidden()
        notebook.restart()
        notebook.save_and_reload()
        expect(page.get_by_text("Run this cell again").first).to_be_visible()
