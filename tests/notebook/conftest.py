import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell
from ipython_editor import Editor
from traitlets.config import Config

from autograder.notebook.workspace import workspace


@pytest.fixture
def editor(tmp_path, monkeypatch, judge):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it
    monkeypatch.setattr("autograder.notebook.page.serve_kernels", lambda _: None)
    monkeypatch.setattr("atexit.register", lambda *_: None)
    workspace.cache_clear()
    workspace().judge = judge
    editor = Editor(InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}), colors="nocolor"))
    editor.run("from autograder.notebook import *\nfrom autograder.notebook.solved import solved\nsetup()")
    yield editor
    InteractiveShell.clear_instance()
    workspace.cache_clear()
