"""Put a report under a cell."""

from collections.abc import Mapping
from typing import Any

from IPython.display import display

from autograder.report.content import Report
from autograder.report.html import as_html
from autograder.report.text import as_text

METADATA_KEY = "kernel_course"


def show(report: Report, record: dict[str, Any] | None = None) -> None:
    """Display a report. `record` is saved with the output, so that a grade keeps its device, seed and timings."""
    bundle = {"text/plain": as_text(report), "text/html": as_html(report)}
    display(bundle, raw=True, metadata={METADATA_KEY: {"status": report.status, **(record or {})}})


def records_in(cell: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the verdicts that `show` saved under a cell, in the form of `report.data.as_data`."""
    records = (output.get("metadata", {}).get(METADATA_KEY, {}) for output in cell.get("outputs", []))
    return [record for record in records if "id" in record]
