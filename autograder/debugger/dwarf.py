"""Read the DWARF 2 that NVRTC writes into a debug build's PTX. Addresses stay labels, and registers have names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count
from typing import Any


class Tag(IntEnum):
    ARRAY = 0x01
    CLASS = 0x02
    ENUMERATION = 0x04
    PARAMETER = 0x05
    BLOCK = 0x0B
    MEMBER = 0x0D
    POINTER = 0x0F
    REFERENCE = 0x10
    STRUCT = 0x13
    UNION = 0x17
    INHERITANCE = 0x1C
    INLINED = 0x1D
    SUBRANGE = 0x21
    BASE = 0x24
    FUNCTION = 0x2E
    VARIABLE = 0x34
    RVALUE_REFERENCE = 0x42


_ATTRIBUTES = {
    0x02: "location", 0x03: "name", 0x0B: "size", 0x0D: "bits", 0x11: "low", 0x12: "high", 0x2F: "last", 0x31: "origin",
    0x37: "count", 0x38: "offset", 0x3A: "file", 0x3B: "line", 0x3E: "encoding", 0x47: "origin", 0x49: "type",
    0x59: "call_line", 0x2007: "symbol",
}  # fmt: skip
_FIXED_FORMS = {0x01: 8, 0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x10: 4, 0x11: 1, 0x12: 2, 0x13: 4, 0x19: 0}
_BLOCK_FORMS = {0x0A: 1, 0x03: 2, 0x04: 4}  # each with the bytes of its length
_STRING, _NUMBERS = 0x08, (0x0D, 0x0F)
_ADDRESS, _PLUS, _REGISTER = 0x03, 0x23, 0x90  # operations
_UNIT_HEADER = 11


@dataclass(frozen=True)
class Location:
    """A register by its name, or memory at an offset from a symbol. With neither, a member's offset in its struct."""

    register: str = ""
    symbol: str = ""
    offset: int = 0


@dataclass(eq=False)
class Entry:
    """A function, a block, a variable or a type."""

    tag: int
    attributes: dict[str, Any]
    children: list["Entry"] = field(default_factory=list)

    def get(self, name: str, default: Any = None) -> Any:
        """Return an attribute, which an inlined copy may have only through its original."""
        origin = self.attributes.get("origin")
        return self.attributes.get(name, origin.get(name, default) if origin else default)


class _Section:
    """A cursor over a section's bytes, among which a label takes the place of an address."""

    def __init__(self, ptx: str, name: str) -> None:
        body = re.search(rf"\.section\s+\.{name}\s*\{{([^}}]*)\}}", ptx)
        self._data, self._labels, self.position = bytearray(), dict[int, str](), 0
        for bits, items in re.findall(r"\.b(\d+)\s+([^\n/]*)", body[1] if body else ""):
            size = int(bits) // 8
            for item in items.replace(" ", "").split(","):
                number = item.removeprefix(".debug_loc").removeprefix("+") or "0"
                if not number.lstrip("-").isdigit():
                    self._labels[len(self._data)], number = item, "0"
                self._data += (int(number) % (1 << 8 * size)).to_bytes(size, "little")

    @property
    def at_end(self) -> bool:
        return self.position >= len(self._data)

    def fixed(self, size: int) -> Any:
        start, self.position = self.position, self.position + size
        return size and self._labels.get(start) or int.from_bytes(self._data[start : self.position], "little")

    def leb128(self) -> int:
        number = 0
        for shift in count(0, 7):
            number |= ((byte := self.fixed(1)) & 0x7F) << shift
            if byte < 0x80:
                break
        return number

    def string(self) -> str:
        start, self.position = self.position, self._data.index(0, self.position) + 1
        return self._data[start : self.position - 1].decode(errors="replace")

    def location(self, length: int) -> Location | None:
        """Read an expression. Return None for one that does more than name a place."""
        end, parts = self.position + length, dict[str, Any]()
        while self.position < end:
            operation = self.fixed(1)
            if operation == _REGISTER:  # its number spells its name
                parts["register"] = self.leb128().to_bytes(16, "big").lstrip(b"\0").decode()
            elif operation == _ADDRESS:
                parts["symbol"] = self.fixed(8)
            elif operation == _PLUS:
                parts["offset"] = self.leb128()
            else:
                self.position = end
                return None
        return Location(**parts)

    def value(self, form: int) -> Any:
        if form in _BLOCK_FORMS:
            return self.location(self.fixed(_BLOCK_FORMS[form]))
        if form in _NUMBERS:
            return self.leb128()
        return self.string() if form == _STRING else self.fixed(_FIXED_FORMS[form])


def read_entries(ptx: str) -> list[Entry]:
    """Return every entry. A `location` is a Location, or a list of (first label, last label, Location)."""
    info, locations = _Section(ptx, "debug_info"), _Section(ptx, "debug_loc")
    abbreviations = dict(_abbreviations(_Section(ptx, "debug_abbrev")))
    entries, parents, info.position = dict[int, Entry](), list[Entry](), _UNIT_HEADER
    while not info.at_end:
        start, code = info.position, info.leb128()
        if not code:
            del parents[-1:]
            continue
        tag, has_children, forms = abbreviations[code]
        values = ((_ATTRIBUTES.get(attribute), info.value(form)) for attribute, form in forms)
        entry = entries[start] = Entry(tag, {name: value for name, value in values if name})
        if parents:
            parents[-1].children.append(entry)
        if has_children:
            parents.append(entry)
    for attributes in (entry.attributes for entry in entries.values()):
        attributes.update({name: entries.get(attributes[name]) for name in ("type", "origin") if name in attributes})
        if isinstance(attributes.get("location"), int):
            attributes["location"] = list(_location_list(locations, attributes["location"]))
    return list(entries.values())


def _abbreviations(section: _Section) -> Iterator[tuple[int, tuple[int, bool, list[tuple[int, int]]]]]:
    while code := section.leb128():
        tag, has_children = section.leb128(), bool(section.fixed(1))
        yield code, (tag, has_children, list(iter(lambda: (section.leb128(), section.leb128()), (0, 0))))


def _location_list(section: _Section, start: int) -> Iterator[tuple[str, str, Location | None]]:
    section.position = start
    while (first := section.fixed(8), last := section.fixed(8)) != (0, 0):
        yield first, last, section.location(section.fixed(2))
