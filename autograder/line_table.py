"""PTX's `.file` and `.loc` directives, which say where in the source each instruction was written."""

import re
from collections.abc import Collection
from pathlib import PurePath

from autograder.plan import FILE_NAMES, Part

_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+(?:"[^"\n]*"\s+)?"([^"\n]*)"', re.MULTILINE)  # a folder may come first
_LOCATION = re.compile(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d+)")


def source_files(ptx: str) -> dict[int, str]:
    """Return the base name of each source file, by its number."""
    return {int(number): PurePath(path).name for number, path in _FILE.findall(ptx)}


def answer_files(ptx: str, part: Part) -> set[int]:
    """Return the numbers of the files that are this part of the answer."""
    return {number for number, name in source_files(ptx).items() if name == FILE_NAMES[part]}


def lines_named(text: str, files: Collection[int]) -> list[int]:
    """Return the lines of these files that a line of PTX names: its own and then its caller's. 0 stands for none."""
    return [int(line) for file, line in _LOCATION.findall(text) if int(file) in files]


def source_line(ptx: str, number: int, part: Part) -> int | None:
    """Return the latest line of the answer that the PTX's first `number` lines name, itself or as a caller."""
    files, before = answer_files(ptx, part), reversed(ptx.split("\n")[:number])
    return next((line for text in before for line in lines_named(text, files) if line), None)
