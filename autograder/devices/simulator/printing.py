"""C's printf, as a kernel calls it through vprintf."""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from autograder.findings import AnswerError

MAX_CHARACTERS = 100_000
MAX_CALLS = 4096
_MAX_FIELD = 1000
_SPECIFIER = re.compile(r"%([-+ #0]*)(\*|\d+)?(?:\.(\*|\d*))?(hh|h|ll|l|z|j|t)?([diuoxXcspfFeEgGaA%])")


class Output:
    """What a plan's kernels have printed, up to a cap."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._length = 0
        self.overflowed = False

    def has_room(self) -> bool:
        """Return whether more can be written. A refusal is remembered, and noted at the end of the text."""
        self.overflowed = self._length >= MAX_CHARACTERS or len(self._pieces) >= MAX_CALLS
        return not self.overflowed

    def write(self, text: str) -> None:
        self._pieces.append(text)
        self._length += len(text)

    def text(self) -> str:
        text = "".join(self._pieces)
        return text.removesuffix("\n") + "\n[further output is left out]\n" if self.overflowed else text

    @contextmanager
    def kept_on_fault(self) -> Iterator[None]:
        """Add what has been printed to an AnswerError that leaves the `with` block."""
        try:
            yield
        except AnswerError as error:
            error.printed = self.text()
            raise


class Arguments:
    """The packed arguments of one call, each aligned to its own size."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0
        self.taken = 0

    def take(self, code: str) -> int | float:
        size = struct.calcsize(code)
        start = -(-self._position // size) * size
        self._position = start + size
        self.taken += 1
        # A format that asks for more than was passed prints rubbish on a GPU as well.
        return struct.unpack(f"<{code}", self._data[start : start + size].ljust(size, b"\xff"))[0]


def format_text(template: str, arguments: Arguments, string_at: Callable[[int], str]) -> str:
    return _SPECIFIER.sub(lambda match: _field(match, arguments, string_at), template)


def _field(match: re.Match[str], arguments: Arguments, string_at: Callable[[int], str]) -> str:
    flags, width_text, precision_text, length, conversion = match.groups()
    if conversion == "%":
        return "%"
    width = int(arguments.take("i") if width_text == "*" else width_text or 0)
    padding = f"%{flags}{'-' if width < 0 else ''}{min(abs(width), _MAX_FIELD) or ''}"
    layout = padding
    if precision_text is not None:
        precision = int(arguments.take("i") if precision_text == "*" else precision_text or 0)
        layout += f".{min(precision, _MAX_FIELD)}" if precision >= 0 else ""
    if conversion == "s":
        address = int(arguments.take("Q"))
        return f"{layout}s" % (string_at(address) if address else "(null)")
    if conversion == "c":
        return f"{padding}s" % chr(int(arguments.take("I")) % 256)
    if conversion == "p":
        return f"{padding}s" % hex(int(arguments.take("Q")))
    if conversion in "aA":
        text = re.sub(r"\.?0*p", "p", float(arguments.take("d")).hex())
        return f"{padding}s" % (text.upper() if conversion == "A" else text)
    if conversion in "fFeEgG":
        return f"{layout}{conversion}" % arguments.take("d")
    bits = {None: 32, "h": 16, "hh": 8}.get(length, 64)
    number = int(arguments.take("Q" if bits == 64 else "I")) % (1 << bits)
    if conversion in "di" and number >> (bits - 1):
        number -= 1 << bits
    return (f"{layout}{conversion}" % number).replace("0o", "0")
