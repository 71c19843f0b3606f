"""A kernel's machine code (SASS), from the ptxas and nvdisasm that come with Triton. Neither needs a GPU."""

import hashlib
import json
import re
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from autograder.findings import fault
from autograder.plan import Kernel
from autograder.planner import assembler
from autograder.shared_cache import shared_cache
from autograder.stored import replacing

NO_SCOREBOARD = 7
_TOOL_SECONDS = 300
_ROW = re.compile(
    r'^\s*//## File "[^"]*", line (?P<line>\d+)'
    r"|^(?P<label>[.$\w]+):"
    r"|^\s*/\*[0-9a-f]+\*/\s+(?P<text>[^;]*);\s*/\*.*\n\s*/\* 0x(?P<control>[0-9a-f]{16})",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Operation:
    """One machine instruction, with the schedule that ptxas has written into it."""

    text: str
    opcode: str  # LDG.E.128
    is_guarded: bool
    ptx_line: int
    labels: tuple[str, ...]
    stall: int  # cycles until its warp may issue the next
    sets: int  # the scoreboard that is held until its result has come
    releases: int  # and the one that is held until its operands have been read
    waits: int  # a bit for each scoreboard that must be free before it issues

    @cached_property
    def name(self) -> str:
        return self.opcode.partition(".")[0]

    @property
    def target(self) -> str:
        """The label that it jumps to or calls, if it has one."""
        return self.text.partition("`(")[2].partition(")")[0]


@dataclass(frozen=True, eq=False)
class MachineCode:
    operations: tuple[Operation, ...]
    cubin: bytes


def machine_code(kernel: Kernel, arch: int) -> MachineCode:
    """Triton has two assemblers, and keeps the newer for Blackwell. That one is also nearer to NVRTC's own."""
    return _assembled(kernel.ptx, kernel.entry, kernel.part == "cuda" or arch >= 100, arch)


@lru_cache(maxsize=64)
def _assembled(ptx: str, entry: str, wants_newest: bool, arch: int) -> MachineCode:
    """Of Triton's two assemblers the newer is nearer to NVRTC's own. Triton uses it only for Blackwell."""
    target = f"sm_{assembler.suffixed(arch)}"
    ptx = re.sub(r"^\.version .*", f".version {'8.8' if wants_newest else '8.7'}", ptx, count=1, flags=re.MULTILINE)
    ptx = re.sub(r"^\.target \w+", f".target {target}", ptx, count=1, flags=re.MULTILINE)
    ptxas = "ptxas-blackwell" if wants_newest else "ptxas"
    listing, cubin = _kept(ptxas, target, entry, ptx)
    return MachineCode(_operations(listing), bytes.fromhex(cubin))


def _kept(ptxas: str, target: str, entry: str, ptx: str) -> list[str]:
    """Assemble, or read the result from the folder of compiled kernels if the user has named one."""
    if not (folder := shared_cache()):
        return _assemble(ptxas, target, entry, ptx)
    key = repr((assembler.triton_tool(ptxas).stat().st_size, target, entry, ptx))
    path = Path(folder, f"{hashlib.sha256(key.encode()).hexdigest()}.sass")
    with suppress(OSError, ValueError):
        return list(json.loads(path.read_bytes()))
    made = _assemble(ptxas, target, entry, ptx)
    with suppress(OSError), replacing(path) as draft:
        draft.write_text(json.dumps(made), encoding="utf-8")
    return made


def _assemble(ptxas: str, target: str, entry: str, ptx: str) -> list[str]:
    """Return the kernel's listing, and its cubin in hexadecimal."""
    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        source.write_text(ptx, encoding="utf-8")
        _run(ptxas, "-lineinfo", f"--gpu-name={target}", f"--entry={entry}", str(source), "-o", str(cubin))
        listing = _run("nvdisasm", "--print-code", "-gp", "-hex", "--no-dataflow", str(cubin))
        return [listing.partition(f"\n.text.{entry}:")[2].partition(".section")[0], cubin.read_bytes().hex()]


def _run(tool: str, *arguments: str) -> str:
    command = [str(assembler.triton_tool(tool)), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_TOOL_SECONDS)
    except subprocess.TimeoutExpired:
        raise fault("unsupported", f"{tool} was still at work on this kernel after {_TOOL_SECONDS} seconds.") from None
    if done.returncode:
        reason = done.stderr.strip().partition("\n")[0].rpartition(" : ")[2]
        raise fault("unsupported", f"{tool} makes no machine code of this kernel: {reason}")
    return done.stdout


def _operations(listing: str) -> tuple[Operation, ...]:
    operations, line, labels = [], 0, list[str]()
    for row in _ROW.finditer(listing):
        if row["line"]:
            line = int(row["line"])
        elif row["label"]:
            labels.append(row["label"])
        else:
            words, control = row["text"].split(), int(row["control"], 16) >> 41
            is_guarded = words[0].startswith("@")
            schedule = control & 15, control >> 5 & 7, control >> 8 & 7, control >> 11 & 63
            operations.append(Operation(" ".join(words), words[is_guarded], is_guarded, line, tuple(labels), *schedule))
            labels = []
    return tuple(operations)
