"""Put a report under a cell."""

import zlib
from collections.abc import Mapping
from typing import Any

from IPython.display import display

from autograder.answer import MAGICS, lines_of
from autograder.judge.verdict import SpeedVerdict, Verdict
from autograder.report.content import Report
from autograder.report.data import as_data
from autograder.report.html import as_html
from autograder.report.text import as_text

METADATA_KEY = "kernel_course"


def show(report: Report, record: dict[str, Any] | None = None) -> None:
    """Display a report. `record` is saved with the output, so that a grade keeps its device, seed and timings."""
    bundle = {"text/plain": as_text(report), "text/html": as_html(report)}
    display(bundle, raw=True, metadata={METADATA_KEY: {"status": report.status, **(record or {})}})


def record_of(verdict: Verdict, speed: SpeedVerdict | None = None) -> dict[str, Any]:
    """Return a verdict as data, with the Adler-32 of each cell that was checked, by which JupyterLab sees an edit."""
    texts = (getattr(verdict.answer, part) for part in MAGICS[verdict.exercise.language])
    return as_data(verdict, speed) | {"checksums": [zlib.adler32("\n".join(lines_of(text)).encode()) for text in texts]}


def records_in(cell: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the verdicts that `show` saved under a cell, in the form of `report.data.as_data`."""
    records = (output.get("metadata", {}).get(METADATA_KEY, {}) for output in cell.get("outputs", []))
    return [record for record in records if "id" in record]
