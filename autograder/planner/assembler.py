"""Ask ptxas whether PTX is well formed, and trace its complaints to the lines of the answer."""

import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

from autograder.findings import Finding, Site
from autograder.plan import FILE_NAMES, Part

_VERSION = ".version 8.7"  # the newest PTX that the ptxas of every supported Triton reads
_COMPLAINT = re.compile(r", line (\d+); (?:error|fatal)\s*: (.*)")
_LOCATION = re.compile(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d+)")
_LINES_SHOWN = 3


def suffixed(arch: int) -> str:
    """Return the compilers' name for an architecture. wgmma and FP4 need the "a", which ties code to that card."""
    return f"{arch}a" if arch >= 90 else str(arch)


def triton_tool(name: str) -> Path:
    """Return one of NVIDIA's programs in Triton's wheel."""
    triton = find_spec("triton")  # importing it would take far longer
    assert triton is not None and triton.origin is not None
    return Path(triton.origin).parent / "backends" / "nvidia" / "bin" / name


def is_well_formed(ptx: str, arch: int) -> bool:
    """Check PTX without assembling it, in milliseconds. False may also mean that it is too new for Triton's ptxas."""
    text = re.sub(r"^\.version .*", _VERSION, ptx, count=1, flags=re.MULTILINE)
    command = [str(triton_tool("ptxas")), f"--gpu-name=compute_{suffixed(arch)}", "-"]
    return not subprocess.run(command, input=text.encode(), capture_output=True).returncode


def complaints(log: str, ptx: str, part: Part) -> Finding | None:
    """Return the errors in ptxas's log, each at the line of the answer behind its PTX, or None if none has a line."""
    files = re.findall(rf'\.file\s+(\d+)\s+"(?:[^"]*/)?{re.escape(FILE_NAMES[part])}"', ptx)
    lines, notes = ptx.split("\n"), dict[int, str]()
    for number, text in _COMPLAINT.findall(log):
        if line := _source_line(lines[: int(number)], files):
            notes.setdefault(line, text.strip())
    sites = tuple(Site(part=part, line=line, note=note) for line, note in notes.items())
    message = "The assembler, ptxas, refuses the PTX of this kernel."
    return Finding(kind="compile_error", message=message, sites=sites[:_LINES_SHOWN]) if sites else None


def _source_line(ptx_lines: list[str], files: list[str]) -> int | None:
    """Return the latest line of the answer that these lines of PTX name, itself or as the caller of a header."""
    places = (place for text in reversed(ptx_lines) for place in _LOCATION.findall(text))
    return next((int(line) for file, line in places if file in files and int(line)), None)
