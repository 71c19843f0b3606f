"""A kernel's PTX or machine code for reading: its instructions, under the source lines that they came from."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from autograder.answer import Answer
from autograder.line_table import answer_files, lines_named
from autograder.plan import Kernel
from autograder.report.content import Report
from autograder.report.html import render
from autograder.report.text import as_text
from autograder.time_model.machine_code import machine_code
from autograder.time_model.matching import ptx_of

_CLUTTER = re.compile(r"\s*(//|\.reg\b|\$L__(tmp|func)|$)")


@dataclass(frozen=True, repr=False)
class Listing:
    title: str
    rows: tuple[tuple[bool, str], ...]  # whether each is a line of the source, and its text

    def only(self, *words: str) -> "Listing":
        """Return the instructions that hold any of these words, under their source lines."""
        rows, source, shown = list[tuple[bool, str]](), "", ""
        for is_source, text in self.rows:
            if is_source:
                source = text
            elif any(word in text for word in words):
                rows += [(True, source)] * (source != shown) + [(False, text)]
                shown = source
        return Listing(f"{self.title}, only {', '.join(words)}", tuple(rows))

    def __repr__(self) -> str:
        return as_text(Report("waiting", self.title, "\n".join(text for _, text in self.rows)))

    def _repr_html_(self) -> str:
        return render("ptx.html", listing=self)


def listing(kernel: Kernel, answer: Answer, arch: int) -> Listing:
    return Listing(f"{kernel.name}: PTX for sm_{arch}", tuple(_rows(kernel, answer)))


def sass_listing(kernel: Kernel, answer: Answer, arch: int) -> Listing:
    instructions, rows, shown = ptx_of(kernel).instructions, list[tuple[bool, str]](), 0
    for operation in machine_code(kernel, arch).operations:
        rows += [(False, f"{label}:") for label in operation.labels]
        line = instructions[operation.ptx_line].line if operation.ptx_line in instructions else 0
        if line and line != shown:
            shown = line
            rows.append((True, f"// line {line}: {answer.line(kernel.part, line)}"))
        rows += [(False, f"    {operation.text}")] * (operation.name != "NOP")
    return Listing(f"{kernel.name}: machine code for sm_{arch}", tuple(rows))


def _rows(kernel: Kernel, answer: Answer) -> Iterator[tuple[bool, str]]:
    own = answer_files(kernel.ptx, kernel.part)
    body = kernel.ptx.partition(f".entry {kernel.entry}(")[2].partition("\n{\n")[2]
    shown, depth = 0, 1
    for text in body.splitlines():
        depth += text.count("{") - text.count("}")
        if not depth:
            return
        if text.split()[:1] == [".loc"]:
            line = next(iter(lines_named(text, own)), 0)
            if line and line != shown:
                shown = line
                yield True, f"// line {line}: {answer.line(kernel.part, line)}"
        elif not _CLUTTER.match(text):
            yield False, "    " * text[0].isspace() + " ".join(text.split())
