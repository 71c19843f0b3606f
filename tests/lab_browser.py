"""A real JupyterLab on loopback, and a learner's hands on it."""

import os
import re
import secrets
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

expect = pytest.importorskip("playwright.sync_api").expect
PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)

KERNEL = """%%cuda vector_add
__global__ void add_kernel(const float* a, const float* b, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a[i] + b[i];
}"""
LAUNCHER = """%%launcher vector_add
from autograder import kernels
def vector_add(a, b, out):
    kernels.add_kernel((len(a) // 256 + 1,), (256,), (a, b, out, len(a)))"""


@contextmanager
def served(browser, command, folder, home, **variables):
    """Run a command that serves JupyterLab, and give a page on it that can reach nothing else."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, token, log = f"http://127.0.0.1:{port}", secrets.token_hex(), home / "server.log"
    settings = home / ".jupyter/lab/user-settings/@jupyterlab"
    for name, text in {
        "apputils-extension/notification": '{"fetchNews": "false", "checkForUpdates": false}',
        "extensionmanager-extension/plugin": '{"enabled": false}',
    }.items():
        (settings / name).parent.mkdir(parents=True, exist_ok=True)
        (settings / f"{name}.jupyterlab-settings").write_text(text)
    environment = os.environ | {"HOME": str(home), "JUPYTER_TOKEN": token, **variables}
    with log.open("w") as file:
        line = [*command, f"--port={port}", "--ip=127.0.0.1", "--no-browser"]
        server = subprocess.Popen(line, cwd=folder, env=environment, stdout=file, stderr=file)
    context = browser.new_context(base_url=address, viewport={"width": 1300, "height": 1000})
    try:
        context.set_default_timeout(PATIENCE_MS)
        context.route(re.compile(f"^(?!{re.escape(address)})"), lambda route: route.abort())
        while "is running at" not in log.read_text():
            assert server.poll() is None, log.read_text()
            time.sleep(0.2)
        page = context.new_page()
        page.goto(f"/lab?token={token}")
        wait_until_loaded(page)
        yield page
    finally:
        for number, page in enumerate(context.pages):
            page.screenshot(path=home / f"last-{number}.png")
        context.close()
        server.terminate()
        server.wait()


def wait_until_loaded(page):
    page.locator("#jp-main-dock-panel .jp-MainAreaWidget:visible").first.wait_for()
    page.locator("#jupyterlab-splash").wait_for(state="detached")


def from_the_menu(page, menu, *items):
    page.get_by_role("menuitem", name=menu, exact=True).click()
    for item in items:
        page.locator(".lm-Menu").get_by_text(item, exact=True).click()


class Notebook:
    """The notebook in front. A cell is found by some of its text."""

    def __init__(self, page):
        self.page = page
        self.node = page.locator(".jp-NotebookPanel:not(.lm-mod-hidden, [style*='content-visibility: hidden'])")

    def wait_until_idle(self):
        self.page.get_by_text("| Idle").wait_for()

    def cell(self, text):
        return self.node.locator(".jp-CodeCell").filter(has=self.page.locator(".jp-InputArea", has_text=text)).first

    def select(self, text):
        self.cell(text).locator(".jp-InputPrompt").click()
        return self.cell(text)

    def edit(self, text, source):
        self.select(text).locator(".cm-content").focus()
        self.page.keyboard.press("Control+a")
        self.page.keyboard.insert_text(source)

    def run(self, text):
        """Run a cell, wait for it to end, and return its outputs."""
        cell = self.select(text)
        prompt = cell.locator(".jp-InputPrompt")
        prompt.evaluate("prompt => prompt.textContent = 'asked'")
        self.page.keyboard.press("Control+Enter")
        expect(prompt).to_have_text(re.compile(r"\[\d+\]"))
        return cell.locator(".jp-OutputArea")

    def restart(self):
        from_the_menu(self.page, "Kernel", "Restart Kernel…")
        with self.page.expect_response(lambda response: response.url.partition("?")[0].endswith("/restart")):
            self.page.locator(".jp-Dialog").get_by_text("Restart", exact=True).click()
        self.wait_until_idle()

    def save_and_reload(self):
        with self.page.expect_response(lambda r: r.request.method == "PUT" and ".ipynb" in r.url):
            self.page.keyboard.press("Control+s")
        expect(self.page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
        self.page.reload()
        wait_until_loaded(self.page)
        self.wait_until_idle()


def open_from_the_panel(page, exercise_id):
    panel = page.locator(".kc-panel")
    if not panel.is_visible():
        page.get_by_title("Course", exact=True).click()
    panel.locator(".kc-exercise").get_by_text(exercise_id, exact=True).click()
    notebook = Notebook(page)
    notebook.cell(f'check("{exercise_id}")').wait_for()
    notebook.wait_until_idle()
    return notebook


def write_break_mend_and_come_back(page):
    """Take `vector_add` through a learner's round. No answer cell is ever run, and nor is the setup cell."""
    notebook, check = open_from_the_panel(page, "vector_add"), 'check("vector_add")'
    standing = page.locator(".kc-exercise").filter(has=page.get_by_text("vector_add", exact=True))
    notebook.edit("%%cuda vector_add", KERNEL)
    notebook.edit("%%launcher vector_add", LAUNCHER)
    expect(notebook.run(check)).to_contain_text("That is 4 marks")
    expect(standing).to_contain_text("4/6")

    notebook.edit("%%cuda vector_add", KERNEL.replace("i < n", "i <= n"))
    expect(notebook.cell(check).locator(".kc-outdated")).to_be_visible()
    report = notebook.run(check)
    expect(report).to_contain_text("out of bounds")
    expect(standing.get_by_role("img")).to_have_accessible_name("failing")
    expect(notebook.node.locator(".kc-marked-line")).to_have_text("if (i <= n) out[i] = a[i] + b[i];")

    report.get_by_role("link", name="line 4").first.click()
    expect(notebook.cell("%%cuda vector_add").locator(".cm-content")).to_be_focused()
    for key in [*["ArrowRight"] * len("if (i <"), "Delete"]:
        page.keyboard.press(key)
    expect(notebook.node.locator(".kc-marked-line")).to_have_count(0)

    notebook.restart()
    notebook.save_and_reload()
    expect(notebook.run(check)).to_contain_text("vector_add: passed")
    return notebook
