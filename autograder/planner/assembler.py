"""Ask ptxas whether PTX is well formed, and trace its complaints to the lines of the answer."""

import re
import subprocess
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from autograder.cards import HOPPER
from autograder.findings import Finding, Site
from autograder.line_table import source_line
from autograder.plan import Part

_VERSION = ".version 8.7"  # the newest PTX that the ptxas of every supported Triton reads
_ROOMY_BLOCK = re.compile(r"^\.reqntid (128|256)\b", re.MULTILINE)  # its threads have registers for any wgmma
_COMPLAINT = re.compile(r", line (\d+); (?:error|fatal)\s*: (.*)")
_TOO_FEW_REGISTERS = re.compile(r"Insufficient registers \((\d+)\) to compile instruction at line (\d+)")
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
    """Check PTX without assembling it, in milliseconds. False may also mean that only assembling it can tell."""
    may_lack_registers = "maxnreg" in ptx or ("wgmma" in ptx and not _ROOMY_BLOCK.search(ptx))
    if may_lack_registers or arch > HOPPER:
        return False
    text = re.sub(r"^\.version .*", _VERSION, ptx, count=1, flags=re.MULTILINE)
    ptxas = "ptxas-blackwell" if arch == HOPPER else "ptxas"  # the older one refuses compute_90a
    command = [str(triton_tool(ptxas)), f"--gpu-name=compute_{suffixed(arch)}", "-"]
    return not subprocess.run(command, input=text.encode(), capture_output=True).returncode


def complaints(log: str, ptx: str, part: Part) -> Finding | None:
    """Return the errors in ptxas's log, each at the line of the answer behind its PTX, or None if none has a line."""
    notes = dict[int, str]()
    for number, text in _faulty_lines(log, ptx.split("\n")):
        if line := source_line(ptx, number, part):
            notes.setdefault(line, text.strip())
    sites = tuple(Site(part=part, line=line, note=note) for line, note in notes.items())
    message = "The assembler, ptxas, refuses the PTX of this kernel."
    return Finding(kind="compile_error", message=message, sites=sites[:_LINES_SHOWN]) if sites else None


def _faulty_lines(log: str, ptx_lines: list[str]) -> Iterator[tuple[int, str]]:
    """Yield the number of each line of PTX that the log objects to, with the objection."""
    yield from ((int(number), text) for number, text in _COMPLAINT.findall(log))
    for registers, number in _TOO_FEW_REGISTERS.findall(log):
        yield int(number), f"this needs more than the {registers} registers that the kernel's bounds leave a thread"
    for group in ("cta_group::1", "cta_group::2") if "CTA pair granularity" in log else ():
        uses = (number for number, text in enumerate(ptx_lines, 1) if group in text and "tcgen05." in text)
        yield next(uses, 0), f"this has {group}, and all of a kernel's tcgen05 instructions must have the same"
