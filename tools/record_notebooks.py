"""Run source notebooks on this GPU, and record what their `measure` calls return for readers who have none.

python tools/record_notebooks.py [START_OF_A_NAME ...]
"""

import os
import sys
import tempfile

import nbformat
from nbclient import NotebookClient

from autograder.classroom.cells import is_test
from autograder.course import Course
from autograder.devices.choice import DEVICE_VARIABLE
from autograder.notebook.measuring import RECORD_VARIABLE


def main(names: tuple[str, ...]) -> None:
    os.environ |= {DEVICE_VARIABLE: "gpu", RECORD_VARIABLE: "1"}
    for path in Course.shipped().notebooks("source"):
        if path.stem.startswith(names or ""):
            notebook = nbformat.read(path, as_version=4)
            notebook.cells = [cell for cell in notebook.cells if not is_test(cell) and "ladder(" not in cell.source]
            for cell in notebook.cells:
                if "measure(" not in cell.source:  # a plot may want figures that are not recorded yet
                    cell.metadata.tags = ["raises-exception"]
            with tempfile.TemporaryDirectory() as folder:
                NotebookClient(notebook, timeout=900, resources={"metadata": {"path": folder}}).execute()
            print(f"Recorded {path.stem}")


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
