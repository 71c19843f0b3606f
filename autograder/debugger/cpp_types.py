"""C++ types, as DWARF describes them: their names, and the plain values that they are made of."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

from autograder.debugger.dwarf import Entry, Tag

_POINTERS = (Tag.POINTER, Tag.REFERENCE, Tag.RVALUE_REFERENCE)
_RECORDS = (Tag.STRUCT, Tag.CLASS, Tag.UNION)
_ENCODINGS = {2: "bool", 4: "float", 5: "int", 6: "int"}  # the others are unsigned
# The structs that stand for numbers, by how their names start.
_NUMBERS = {
    "__half": "half", "__nv_bfloat16": "bfloat16", "__nv_fp8_e4m3": "fp8", "__nv_fp8x2_e4m3": "fp8",
    "__nv_fp8x4_e4m3": "fp8", "__nv_fp8_e5m2": "e5m2", "__nv_fp8x2_e5m2": "e5m2", "__nv_fp8x4_e5m2": "e5m2",
    "__nv_fp4": "fp4",
}  # fmt: skip


class Leaf(NamedTuple):
    path: str  # from the variable, such as "[2].x"
    offset: int
    size: int
    format: str
    stride: int = 0  # of a pointer: the bytes of what it points to, or of that array's elements


def plain(kind: Entry) -> Entry:
    """Return a type without its aliases and qualifiers."""
    while kind.tag not in (*_POINTERS, *_RECORDS, Tag.ARRAY, Tag.BASE, Tag.ENUMERATION) and kind.get("type"):
        kind = kind.get("type")
    return kind


def dimensions(kind: Entry) -> tuple[list[int], Entry]:
    """Return an array's sizes, with 0 for one that is not given, and the type of its elements."""
    if (kind := plain(kind)).tag != Tag.ARRAY:
        return [], kind
    inner, element = dimensions(kind.get("type"))
    return [each.get("count", each.get("last", -1) + 1) for each in kind.children] + inner, element


def size_of(kind: Entry) -> int:
    sizes, element = dimensions(kind)
    return prod(sizes) * int(8 if element.tag in _POINTERS else element.get("size", 0))


def type_name(kind: Entry | None) -> str:
    if kind is None or kind.get("name"):
        return str(kind.get("name") if kind else "void").partition("<")[0].replace("unsigned int", "unsigned")
    if kind.tag == Tag.ARRAY:
        sizes, element = dimensions(kind)
        return type_name(element) + "".join(f"[{size or ''}]" for size in sizes)
    return type_name(kind.get("type")) + ("*" if kind.tag == Tag.POINTER else "&" * (kind.tag in _POINTERS))


def leaves(kind: Entry, path: str = "", offset: int = 0) -> Iterator[Leaf]:
    sizes, element = dimensions(kind)
    name, size = element.get("name", ""), size_of(element)
    if sizes:
        for number, index in enumerate(product(*map(range, sizes))):
            yield from leaves(element, path + "".join(f"[{each}]" for each in index), offset + number * size)
    elif element.tag in _POINTERS:
        target = element.get("type")
        yield Leaf(path, offset, size, "pointer", size_of(dimensions(target)[1]) if target else 0)
    elif number_format := next((form for start, form in _NUMBERS.items() if name.startswith(start)), None):
        yield Leaf(path, offset, size, number_format)
    elif element.tag in _RECORDS:
        for member in element.children:
            if member.tag in (Tag.MEMBER, Tag.INHERITANCE) and member.get("offset") and not member.get("bits"):
                is_base = member.tag == Tag.INHERITANCE or member.get("name", "__b_").startswith("__b_")
                step = "" if is_base else f".{member.get('name')}"
                yield from leaves(member.get("type"), path + step, offset + member.get("offset").offset)
    elif size:
        form = "int" if element.tag == Tag.ENUMERATION else _ENCODINGS.get(element.get("encoding"), "unsigned")
        yield Leaf(path, offset, size, "double" if (form, size) == ("float", 8) else form)
