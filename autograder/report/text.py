"""A report for the terminal."""

import re

from autograder.report.content import Report
from autograder.report.profile import ProfileReport

MAP_SYMBOLS = ".x?"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # an answer's text must not steer the terminal


def as_text(report: Report) -> str:
    lines = report.message.splitlines()
    lines += _columns([(excerpt.place, excerpt.code, excerpt.note) for excerpt in report.excerpts])
    lines += _columns([("ok" if row.met else "missed", row.name, row.value, row.wanted) for row in report.measures])
    lines += report.advice.splitlines()
    if report.output_map is not None:
        lines.append("The output (. right, x wrong, ? never written):")
        lines += ["  " + "".join(MAP_SYMBOLS[cell] for cell in row) for row in report.output_map]
    if report.stray:
        lines += [report.stray.caption, *(f"  {line}" for line in report.stray.text)]
    if report.printed:
        lines += ["It printed:", *(f"  {line}" for line in report.printed.splitlines())]
    if report.profile:
        lines += _profile(report.profile)
    lines += report.footer.splitlines()
    return printable("\n  ".join([report.title, *lines]))


def printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)


def _profile(profile: ProfileReport) -> list[str]:
    lines = [f"{profile.lines_title}:"] if profile.lines else []
    for row in profile.lines:
        lines += [f"  {row.place}  {row.code}", f"  {' ' * len(row.place)}    {row.note}"]
    for picture in profile.warps:
        lines += [picture.caption, *(f"  {line}" for line in picture.text)]
    lines += profile.resources
    if profile.roofline:
        lines += [profile.roofline.caption, *(f"  {line}" for line in profile.roofline.text)]
    return lines


def _columns(rows: list[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
