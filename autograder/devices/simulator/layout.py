"""Where things lie in the simulated address space.

Every buffer and variable outside shared memory sits in the middle of a wide slot of its own. An index that is far off,
or negative, still lands in the slot of the array that it was meant for, so the fault can name that array.

Shared arrays have addresses like a GPU's, because descriptors hold them in 14 bits and swizzles depend on them: an
offset below 256 KiB, with the block's rank in its cluster from bit 24 up. `provenance` finds their stray indices.
"""

import re
from dataclasses import dataclass, replace

from autograder.devices.simulator.parser import Declaration
from autograder.devices.simulator.values import UnsupportedError

SLOT_BITS = 44
# Local addresses must survive being cut to 32 bits, so that space divides one slot into narrow ones.
NARROW_SLOT_BITS = 22
_NARROW_SLOTS = 1 << (32 - NARROW_SLOT_BITS)
WINDOWS = {"shared": 0x18 << (SLOT_BITS - 4), "local": 0x28 << (SLOT_BITS - 4)}
SHARED_SLOT, _LOCAL_SLOT, _FIRST_VARIABLE_SLOT = 1, 2, 3
_FIRST_BUFFER_SLOT = 1 << 14
ROW_ALIGNMENT = 16  # the widest access to shared or local memory
WIDEST_ACCESS = 32  # to global memory
RANK_SHIFT = 24
DYNAMIC = -1  # the number of the shared array whose size the launch chooses
# A GPU keeps the first KiB of shared memory for itself. Here a KiB also follows each of the first arrays, so that a
# small overrun is found even where the pointer's origin is unknown. That leaves all alignments as they were.
_SHARED_GAP, _MOST_GAPS = 1024, 24
_RESERVED = "cooperative_groups::scratch"


@dataclass(frozen=True)
class Region:
    """A buffer or a variable."""

    name: str
    space: str  # global, const, param, shared or local
    address: int
    nbytes: int
    itemsize: int  # PTX keeps only a variable's alignment, so for a variable this is an upper bound
    start: int = 0  # the offset in the storage of a block's shared memory, or of a thread's local memory
    symbol: str = ""  # a variable's name in the PTX
    is_buffer: bool = False
    is_dynamic: bool = False  # the shared memory whose size the launch chooses
    is_zeroed: bool = False  # shared memory that starts as zeros


def slot_of(address: int) -> int:
    """Return a number that is equal for all addresses in and around one region, or in all of shared memory."""
    slot = address >> SLOT_BITS
    if slot == _LOCAL_SLOT:
        return -(slot * _NARROW_SLOTS + (address >> NARROW_SLOT_BITS) % _NARROW_SLOTS)
    return slot


def is_local(address: int) -> bool:
    return address >> SLOT_BITS == _LOCAL_SLOT


def buffer_address(number: int) -> int:
    return _middle(_FIRST_BUFFER_SLOT + number, SLOT_BITS)


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


class Layout:
    """Gives an address to each variable that a kernel uses."""

    def __init__(self) -> None:
        self.regions: list[Region] = []  # all but those in shared memory
        self.row_bytes = {"shared": 0, "local": 0}
        self.declared_shared_bytes = 0  # without the simulator's padding
        self._shared: list[Region] = []
        self._dynamic: Declaration | None = None  # all extern arrays are the same memory
        self._locals = 0

    def place(self, variable: Declaration, space: str) -> Region:
        name = demangle(variable.name)
        if space == "local":
            self._locals += 1
            if self._locals >= _NARROW_SLOTS:
                raise UnsupportedError(f"more than {_NARROW_SLOTS - 1} local variables")
            address = WINDOWS[space] + _middle(self._locals, NARROW_SLOT_BITS)
            region = Region(name, space, address, variable.nbytes, variable.align, self.row_bytes[space])
            self.row_bytes[space] += round_up(variable.nbytes, ROW_ALIGNMENT)
        else:
            address = _middle(_FIRST_VARIABLE_SLOT + len(self.regions), SLOT_BITS)
            region = Region(name, space, address, variable.nbytes, variable.align, symbol=variable.name)
        self.regions.append(region)
        return region

    def place_shared(self, variable: Declaration) -> int:
        """Return the array's number: its index in what `shared_arrays` returns."""
        if variable.extern:
            first = self._dynamic or variable
            self._dynamic = replace(first, align=max(first.align, variable.align))
            return DYNAMIC
        self.declared_shared_bytes += variable.nbytes
        return self._add_shared(self._next_shared(variable))

    def place_reserved(self) -> int:
        start = self.row_bytes["shared"]
        return self._add_shared(Region(_RESERVED, "shared", WINDOWS["shared"], _SHARED_GAP, 4, start, is_zeroed=True))

    def shared_arrays(self, dynamic_bytes: int) -> list[Region]:
        if not self._dynamic:
            return self._shared
        dynamic = self._next_shared(self._dynamic)
        return [*self._shared, replace(dynamic, nbytes=dynamic_bytes, itemsize=ROW_ALIGNMENT, is_dynamic=True)]

    def _next_shared(self, variable: Declaration) -> Region:
        start, gaps = self.row_bytes["shared"], 1 + min(len(self._shared), _MOST_GAPS)
        start = round_up(start, min(variable.align, _SHARED_GAP))
        address = WINDOWS["shared"] + start + gaps * _SHARED_GAP
        return Region(demangle(variable.name), "shared", address, variable.nbytes, variable.align, start)

    def _add_shared(self, region: Region) -> int:
        self._shared.append(region)
        self.row_bytes["shared"] = region.start + round_up(region.nbytes, ROW_ALIGNMENT)
        return len(self._shared) - 1


def _middle(slot: int, bits: int) -> int:
    return (2 * slot + 1) << (bits - 1)


def demangle(name: str) -> str:
    """Return the last length-prefixed word of a mangled name: `tile` from `_ZZ9transposePfiE4tile`."""
    if name.startswith("_Z"):
        for digit in reversed(list(re.finditer(r"(?=([1-9]\d*)[A-Za-z_])", name))):
            start = digit.start() + len(digit[1])
            end = start + int(digit[1])
            if end <= len(name) and re.fullmatch(r"E?(_+\d+_?)?(_\$_\d+)*", name[end:]):
                return name[start:end]
    return name
