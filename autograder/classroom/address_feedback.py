"""Put beside a feedback page what the exchange needs in order to deliver it."""

import secrets
from pathlib import Path
from typing import Any

from nbformat import NotebookNode
from nbgrader.preprocessors import NbGraderPreprocessor

from autograder.classroom.records.folder import Classroom
from autograder.classroom.status import Status


class AddressFeedback(NbGraderPreprocessor):
    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        names = resources["nbgrader"]
        folder = Classroom(self.config).folder("feedback", names["student"], names["assignment"])
        folder.mkdir(parents=True, exist_ok=True)
        # Work that did not come through the exchange lacks these, and would stop `release_feedback` for everyone.
        for name, text in (("timestamp.txt", ""), ("submission_secret.txt", secrets.token_hex(64))):
            if not (folder / name).exists():
                (folder / name).write_text(text, encoding="utf-8")
        # `fetch_feedback` asks for the page under the name that the student gave the file.
        if file := Status.of(nb).file:
            alias = folder / f"{Path(file).stem}.html"
            is_released = Path(resources["metadata"]["path"], f"{alias.stem}.ipynb").exists()
            if not is_released and not alias.is_symlink():
                alias.symlink_to(f"{names['notebook']}.html")
        return nb, resources
