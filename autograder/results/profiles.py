"""Nsight Compute's reports on reference solutions, kept for readers who cannot make their own."""

import csv
import re
from collections import defaultdict

from autograder.plan import Record
from autograder.results import Provenance, recorded_path

_STALL = re.compile(r"smsp__average_warps_issue_stalled_(\w+)_per_issue_active\.ratio")


class Section(Record):
    rows: dict[str, str]  # "value unit" by label, as ncu prints them
    notes: list[str]  # what ncu's rules say about them


class Profile(Record):
    """One launch."""

    measured_on: Provenance
    case: str
    kernel: str
    grid: str
    block: str
    sections: dict[str, Section]  # by title
    metrics: dict[str, float]  # by ncu's own names, in base units
    stalls: dict[str, float]  # the cycles that a warp spends in each state, for each instruction that it issues


def recorded_profile(name: str) -> Profile:
    return Profile.model_validate_json(recorded_path("profiles", name).read_bytes())


def parse_sections(details_csv: str) -> list[dict[str, Section]]:
    """Parse each launch's sections from `ncu --csv --page details`. A rule's row follows its section's metrics."""
    launches: dict[str, dict[str, Section]] = defaultdict(dict)
    for row in _rows(details_csv):
        sections = launches[row["ID"]]
        if row["Metric Name"]:
            section = sections.setdefault(row["Section Name"], Section(rows={}, notes=[]))
            section.rows[row["Metric Name"]] = f"{row['Metric Value']} {row['Metric Unit']}".strip()
        elif sections and row.get("Rule Description"):
            [*sections.values()][-1].notes.append(row["Rule Description"])
    return list(launches.values())


def parse_raw(raw_csv: str) -> list[dict[str, str]]:
    """Parse every column of each launch from `ncu --csv --page raw`. The row that has no ID holds the units."""
    return [row for row in _rows(raw_csv) if row["ID"]]


def number(text: str) -> float:
    return float(text.replace(",", ""))


def stalls_in(raw: dict[str, str]) -> dict[str, float]:
    return {match[1]: number(value) for name, value in raw.items() if (match := _STALL.fullmatch(name))}


def _rows(text: str) -> list[dict[str, str]]:
    return list(csv.DictReader(line for line in text.splitlines() if not line.startswith("==")))  # ncu's own messages
