"""Kernels that are not course solutions, and what a real card made of them.

Each table of a TOML file here is one launch of the kernel of that name:

    launch   grid, block and, optionally, bytes of dynamic shared memory
    cluster  its size in blocks, if there is one
    card     the card to simulate, "a100" unless it is given. For any other the source follows macros.cuh
    header   a file of further macros
    args     a number, or "DTYPE[LENGTH] CONTENT". CONTENT is LOW..HIGH, `bits`, `unwritten` (scratch), or none for 0
             An array named `maps` holds tensor maps that the kernel makes
    maps     for an array that is passed as a tensor map: the fields of plan.TensorMap
    oracle   for each array that changes, a NumPy expression of the arguments, which may use formats.py
             Every right kernel that an H100 can run must be recorded too
    ulps     how far a float may be from the card's; 0 unless the kernel uses an approximate instruction
    planted  for a faulty kernel: the simulator's kind of finding, words that its report has, and the tool of
             compute-sanitizer that applies. With no tool it is never run on a card, where it might hang.
             The report's first line is marked `// here`, and any other that it must name `// there`
    source   CUDA C++. Without it the kernel is in one of the *_kernels.py
    variant_of, edits   another kernel of the file, and the replacements that make this one of it

tools/record_simulator_fixtures.py writes recorded.json and recorded.npz.
`./run corpus` compares any card with the simulator.
"""

import hashlib
import re
import tomllib
import zlib
from importlib import import_module
from pathlib import Path

import numpy as np
from simulator.corpus import formats
from simulator.simulating import memory_of, plan_for

from autograder.devices.base import NAN_BYTE, fresh_scratch
from autograder.findings import Kind
from autograder.plan import Buffer, Record
from autograder.planner.nvrtc import compile_kernel
from autograder.results import Provenance

FOLDER = Path(__file__).parent
RECORDS, OUTPUTS = FOLDER / "recorded.json", FOLDER / "recorded.npz"
_GROUPS = "#include <cooperative_groups.h>\nnamespace cg = cooperative_groups;\n"
_ARRAY = re.compile(r"(\w+)\[(\d+)\] ?(.*)")


class Planted(Record):
    tool: str = ""
    kind: Kind
    says: str = ""


class Case(Record):
    name: str
    launch: list[int | list[int]]
    args: dict[str, int | str]
    cluster: list[int] = [1]
    card: str = "a100"
    maps: dict[str, dict] = {}
    oracle: dict[str, str] = {}
    ulps: int = 0
    planted: Planted | None = None
    source: str = ""

    @property
    def digest(self):
        """Changes with anything that would change a card's results."""
        text = self.source or _triton_kernel(self.name).src
        hopper = (self.cluster, self.maps) if self.card != "a100" else ()
        return hashlib.sha256(repr((text, self.launch, self.args, *hopper)).encode()).hexdigest()[:12]

    def arguments(self):
        return {name: _array(name, spec) if isinstance(spec, str) else spec for name, spec in self.args.items()}

    @property
    def compared(self):
        """The arrays that a card and the simulator must leave alike. A tensor map's bytes are opaque."""
        return [name for name, spec in self.args.items() if isinstance(spec, str) and name != "maps"]

    def expected(self):
        """Every array as the oracle leaves it."""
        args = self.arguments()
        results = {name: np.ravel(eval(text, vars(formats) | args)) for name, text in self.oracle.items()}
        return {name: results.get(name, args[name]) for name in self.compared}

    def plan(self, target):
        """The plan, and fresh memory for it."""
        args = self.arguments()
        memory = memory_of(args)
        if not self.source:
            from simulator.triton_compiling import triton_plan

            plan = triton_plan(_triton_kernel(self.name), self.launch[0], args, target=target)
            return plan, memory | fresh_scratch(plan)
        for name, spec in self.args.items():
            if str(spec).endswith("unwritten"):
                args[name] = Buffer(nbytes=args[name].nbytes, itemsize=args[name].itemsize, scratch=True)
        grid, block, *shared_mem = self.launch
        kernel = compile_kernel(self.source, self.name, target).kernel
        return plan_for(kernel, grid, block, args, *shared_mem, cluster=self.cluster, maps=self.maps), memory


class Report(Record):
    """What one tool of compute-sanitizer said about a kernel."""

    message: str  # the first; empty if it found nothing
    lines: list[int]


class Observed(Record):
    digest: str
    printed: str | None = None  # None if the kernel was not run to its end
    counts: dict[str, int] = {}  # by Nsight Compute's names
    sanitizer: dict[str, Report] = {}  # by tool


class Recording(Record):
    measured_on: Provenance
    kernels: dict[str, Observed]


def cases():
    tables = [tomllib.loads(path.read_text()) for path in sorted(FOLDER.glob("*.toml"))]
    return [_case(name, table) for table in tables for name in table]


def ulps_between(a, b):
    """Floats in order are integers in order, once the negative ones are reflected. All NaNs are alike."""
    bits = [x.view(f"i{x.itemsize}").astype(object) for x in (a, b)]
    ranks = [np.where(x < 0, -1 - (x & (1 << 8 * a.itemsize - 1) - 1), x) for x in bits]
    return np.where(np.isnan(a) & np.isnan(b), 0, np.where(np.isnan(a) | np.isnan(b), np.inf, abs(ranks[0] - ranks[1])))


def _case(name, table):
    fields = dict(table[name])
    if base := fields.pop("variant_of", ""):
        source = table[base]["source"].replace(base, name)
        for old, new in fields.pop("edits", {}).items():
            assert source.count(old) == 1, (name, old)
            source = source.replace(old, new)
        fields = table[base] | {"source": source} | fields
    if "card" in fields and "source" in fields:
        groups = _GROUPS if "cg::" in fields["source"] else ""  # it takes a second to compile
        header = (FOLDER / fields.pop("header")).read_text() if "header" in fields else ""
        fields["source"] = (FOLDER / "macros.cuh").read_text() + header + groups + fields["source"]
    return Case(name=name, **fields)


def _triton_kernel(name):
    modules = (import_module(f"{__name__}.{path.stem}") for path in sorted(FOLDER.glob("*_kernels.py")))
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def _array(name, spec):
    """Made from a generator's raw bits, which NumPy keeps the same in every version."""
    dtype, length, content = _ARRAY.fullmatch(spec).groups()
    if content in ("", "unwritten"):
        return np.full(int(length) * np.dtype(dtype).itemsize, NAN_BYTE if content else 0, np.uint8).view(dtype)
    bits = np.random.PCG64(zlib.crc32(f"{name} {spec}".encode())).random_raw(int(length))
    if content == "bits":
        return bits.astype(dtype)
    low, high = map(float, content.split(".."))
    values = low + (high - low) * ((bits >> 11) / 2**53)
    return (values if np.dtype(dtype).kind == "f" else np.floor(values)).astype(dtype)
