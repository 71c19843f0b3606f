"""The fields of wgmma's matrix descriptor, and what is wrong with one."""

from numbers import Integral
from typing import Any, NamedTuple

from autograder.exercises.mistakes import Explained


class Field(NamedTuple):
    name: str
    low: int  # its lowest bit
    bits: int
    advice: str

    def of(self, descriptor: int) -> int:
        return descriptor >> self.low & (1 << self.bits) - 1


FIELDS = (
    Field("start", 0, 14, "It counts in 16 bytes. A row is `swizzle` bytes long, and a step is one FP16 number."),
    Field("leading", 16, 14, "If you did write 1, the address has spilt into it: keep only its lowest 18 bits."),
    Field("stride", 32, 14, "It is the distance from one band of 8 rows to the next, counted in 16 bytes."),
    Field("base", 49, 3, "It is 0 for a tile that starts where its pattern does."),
    Field("swizzle", 62, 2, "The widest swizzle has the smallest code."),
)


def first_wrong_field(result: Any, expected: int, **_: int) -> str | None:
    """Return what is wrong with a descriptor, by its lowest wrong field, or None if it is right."""
    if not isinstance(result, Integral) or not 0 <= int(result) < 2**64:
        return f"A descriptor is a whole number from 0 to 2**64 - 1, and the result is {result!r:.80}."
    for field in FIELDS:
        if (got := field.of(int(result))) != (wanted := field.of(expected)):
            place = f"Bits {field.low} to {field.low + field.bits - 1}, `{field.name}`,"
            return Explained(f"wrong_{field.name}", f"{place} hold {got} and should hold {wanted}. {field.advice}")
    stray = int(result) ^ expected
    return Explained("stray_bit", f"Bit {stray.bit_length() - 1} is set, and is in no field.") if stray else None
