"""An answer is text: Python, and for a CUDA exercise the C++ beside it."""

import hashlib
import re
from pathlib import Path
from typing import Self

from autograder.plan import Part, Record

MAX_ANSWER_CHARACTERS = 200_000
# By an exercise's language: the magic that begins the cell of each part of its answer.
MAGICS: dict[str, dict[Part, str]] = {
    "cuda": {"cuda": "cuda", "python": "launcher"},
    "triton": {"python": "triton"},
    "python": {"python": "answer"},
}
MAGIC_PARTS = {magic: part for magics in MAGICS.values() for part, magic in magics.items()}
AnswerPart = tuple[str, Part]  # an answer's name, and one of its parts
_KERNEL = re.compile(r"__global__[^;{]{0,200}?\b(?!__)(\w{1,200})\s{0,20}\(")


class Answer(Record):
    python: str = ""
    cuda: str = ""

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Read FILE.py, and FILE.cu if there is one. Either may be a notebook's cell, pasted with its magic line."""
        beside = path.with_suffix(".cu")
        cuda = beside.read_text(encoding="utf-8-sig") if beside.exists() else ""
        return cls(python=cell_body(path.read_text(encoding="utf-8-sig")), cuda=cell_body(cuda))

    def line(self, part: Part, number: int) -> str:
        lines = getattr(self, part).split("\n")
        return lines[number - 1].strip() if 0 < number <= len(lines) else ""

    def fingerprint(self) -> str:
        """Return a hash that is equal for answers which differ only in white space."""
        return hashlib.sha256("".join((self.cuda + self.python).split()).encode()).hexdigest()[:16]

    def digest(self) -> str:
        """Return a hash that ignores blank lines and trailing spaces.

        Unlike in `fingerprint`, indentation counts, since it may be all that fixes a Python answer.
        """
        return hashlib.sha256("\n".join(lines_of(f"{self.cuda}\n{self.python}")).encode()).hexdigest()[:16]


class Reference(Answer):
    """The course's own answer, where it runs beside a student's. The two never share a sandbox."""


def lines_of(text: str) -> tuple[str, ...]:
    """Return the non-blank lines without trailing spaces, so that texts compare equal whichever editor saved them."""
    return tuple(line.rstrip() for line in text.split("\n") if line.strip())


def kernel_names(source: str) -> set[str]:
    """Return the names of the `__global__` functions in CUDA C++."""
    return set(_KERNEL.findall(source))


def answer_part(source: str) -> AnswerPart | None:
    """Return what a cell's magic line names, or None if it begins with no magic of the course's."""
    magic, *words = source.lstrip().partition("\n")[0].split() or [""]
    part = MAGIC_PARTS.get(magic[2:]) if magic.startswith("%%") else None
    return (" ".join(word for word in words if word != "--ptx"), part) if part else None


def cell_body(source: str) -> str:
    """Return a cell's text with its `%%magic` line blanked, so that line numbers stay those of the cell."""
    stripped = source.lstrip()
    if not stripped.startswith("%%"):
        return source
    return "\n" * (source[: -len(stripped)].count("\n") + 1) + stripped.partition("\n")[2]


def includes_own_file(cuda: str) -> bool:
    """Return whether CUDA C++ includes a file of the learner's, which can change while the text stays the same."""
    return '#include "' in cuda
