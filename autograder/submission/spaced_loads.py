"""Rewrite a kernel's PTX so that it reads rows which lie apart as if they were adjacent. It is copied into the file.

The kernel still computes the address that it would read in a contiguous array. Just before each load, that address is
moved on by one gap for every row before it.
"""

import re
import typing

_WIDEST_LOAD = 32  # bytes. If rows are multiples of it, no load spans two of them, and each stays aligned.
# By opcode: the sets of source operands that may be addresses in the array, if the result is to be one.
_ADDRESS_ARITHMETIC = {"mov": [[1]], "cvta": [[1]], "add": [[1], [2]], "sub": [[1]], "mad": [[3]], "selp": [[1, 2]]}
_PTX_LOAD = re.compile(r"(ldu?|prefetch|cp\.async\.c[ag])\.")
_PTX_NAME = re.compile(r"[%$\w]+")
_PTX_ADDRESS = re.compile(r"\[\s*([%$\w]+)\s*(?:\+\s*(-?\w+)\s*)?\]")
_PTX_STATEMENT = re.compile(r"(?P<scopes>(?:[\s{}]|[$\w]+:)*)(?P<text>(?:@\S+\s+)?(?P<opcode>[\w.:]+)(?P<rest>[^;]*);)")


class _SpacingError(Exception):
    """The kernel cannot be made to read spaced rows. The message says why."""


class _Spacing(typing.NamedTuple):
    parameter: int  # the position of the kernel's pointer to the first row
    row_bytes: int
    gap_bytes: int


def _with_spaced_loads(ptx: str, entry: str, spacings: typing.Iterable[_Spacing]) -> str:
    """Return a module's PTX, with the loads of its kernel `entry` stepping over the gaps."""
    functions = re.split(r"(?=\.(?:entry|func)\s)", re.sub(r"//.*", "", ptx))
    [at] = (index for index, text in enumerate(functions) if re.match(rf"\.entry\s+{re.escape(entry)}\s*\(", text))
    for spacing in spacings:
        if spacing.row_bytes % _WIDEST_LOAD or spacing.gap_bytes % _WIDEST_LOAD:
            raise _SpacingError(f"rows of {spacing.row_bytes} bytes are no multiple of {_WIDEST_LOAD}")
        functions[at] = _spaced_kernel(functions[at], f"{entry}_param_{spacing.parameter}", spacing)
    return "".join(functions)


def _spaced_kernel(kernel: str, parameter: str, spacing: _Spacing) -> str:
    """Rewrite each load through `parameter`. Any use of an address that cannot be followed is refused."""
    addresses = {parameter}  # and every register that is computed from it
    statements = list(_PTX_STATEMENT.finditer(kernel))
    while found := {_new_address(each, parameter, addresses) for each in statements} - {"", *addresses}:
        addresses |= found
    # ptxas would really divide by a row's length. This reciprocal is exact for offsets below 2^31.
    shift = (spacing.row_bytes - 1).bit_length() - 1
    reciprocal = -(-(1 << 32 + shift) // spacing.row_bytes)

    def rewritten(statement: re.Match[str]) -> str:
        opcode = statement["opcode"]
        used = [name for name in _PTX_NAME.findall(statement["rest"]) if name in addresses]
        if not used or opcode.startswith((".", "setp.")) or _new_address(statement, parameter, addresses):
            return statement[0]
        places = [place for place in _PTX_ADDRESS.finditer(statement["text"]) if [place[1]] == used != [parameter]]
        if not (places and _PTX_LOAD.match(opcode)):
            raise _SpacingError(f"it uses their address in `{opcode}`")
        [place] = places
        return f"""{statement["scopes"]}{{
            .reg .b64 %spaced_at, %spaced_offset;
            .reg .b32 %spaced_row;
            add.s64 %spaced_at, {place[1]}, {place[2] or 0};
            ld.param.u64 %spaced_offset, [{parameter}];
            sub.s64 %spaced_offset, %spaced_at, %spaced_offset;
            cvt.u32.u64 %spaced_row, %spaced_offset;
            mul.hi.u32 %spaced_row, %spaced_row, {reciprocal};
            shr.u32 %spaced_row, %spaced_row, {shift};
            mad.wide.u32 %spaced_at, %spaced_row, {spacing.gap_bytes}, %spaced_at;
            {statement["text"].replace(place[0], "[%spaced_at]")}
        }}"""

    return _PTX_STATEMENT.sub(rewritten, kernel)


def _new_address(statement: re.Match[str], parameter: str, addresses: set[str]) -> str:
    """Return the register that a statement sets to an address in the array, or "" if it sets none."""
    operands = [operand.strip() for operand in statement["rest"].split(",")]
    if not _PTX_NAME.fullmatch(operands[0]):
        return ""
    if statement["opcode"].startswith("ld.param."):
        return operands[0] if statement["opcode"].endswith("64") and operands[1] == f"[{parameter}]" else ""
    sources = [index for index, operand in enumerate(operands) if index and operand in addresses - {parameter}]
    return operands[0] if sources in _ADDRESS_ARITHMETIC.get(statement["opcode"].partition(".")[0], ()) else ""
