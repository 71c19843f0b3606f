"""A stand-in for a notebook's editor, in this process, and answers to `roofline` for it to run."""

import json
from pathlib import Path

from IPython.utils.capture import capture_output
from proof_files import COURSE

from autograder.classroom.cells import answer_cells
from autograder.classroom.regions import with_stubs
from autograder.exercises import find_exercise

OWN = "roofline-python"
RIGHT = answer_cells(find_exercise("roofline"), COURSE.solution("roofline"))[OWN]
STUB = with_stubs(RIGHT)
BARE = "def roofline(*arguments):\n    return 0"
WRONG = f"%%answer roofline\n{BARE}"
CHECK = "check('roofline')"


class Editor:
    """Runs cells in IPython, and tells it only what a test gives: ids, a saved file, or the open cells."""

    def __init__(self, shell):
        self.shell = shell

    def run(self, source, cell_id=None, session="editor", **metadata):
        self.shell.parent_header = {"header": {"session": session}, "metadata": {"cellId": cell_id, **metadata}}
        with capture_output() as captured:
            self.shell.run_cell(source)
        return captured.stdout + "".join(output.data["text/plain"] for output in captured.outputs)

    def save(self, variable="__session__", **sources):
        path = Path.cwd() / "mine.ipynb"
        path.write_text(json.dumps({"cells": cells_of(sources)}))
        self.shell.user_ns[variable] = str(path)

    def check_with_open(self, call=CHECK, **sources):
        self.shell.meta.kernel_course_cells = {"session": "editor", "cellId": "check", "cells": cells_of(sources)}
        return self.run(call, "check")


def cells_of(sources):
    return [{"id": OWN if name == "own" else name, "source": source} for name, source in sources.items()]
